"""Every kernel compiles for an NVIDIA and an AMD GPU, with or without one at hand."""

import re
import subprocess

import numpy as np
import pytest
import torch
import triton
from gpu_cases import BF16, CHOSEN, with_gradient
from gpu_mock import mock_device
from triton.backends.compiler import GPUTarget

import stridewise as sw
from stridewise._geometry.spec import spec
from stridewise._gpu.compiler import compile_code
from stridewise._gpu.job import make_job
from stridewise._problems.tiles import Blend

HOPPER, MI300 = GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)
# Between them these have every kernel, and every construct of the language.
TAILORED = ["max blocked"]
NAMES = [
    *("transpose odd", "reblock", "patches reflect", "fold mean", "argmax wide", "avg global", "avg"),
    *("unpool anywhere", "lrn wide", "nearest", "opencv linear to (37, 56)", "labels float", "resize argmax"),
    *("preprocess gray", "warp", "remap spline", "clipped", "clipped constant", "None lanczos to (9, 11)"),
    *TAILORED,
]


def codes_of(problem, tailored):
    job = make_job(problem, tailored=tailored, interpreted=False)
    return [kernel.code() for kernel in job.kernels()]


def problem_of(operator, shape, dtype, *args, **options):
    return operator.__wrapped__(sw.Spec(shape, dtype), *args, **options).problem


def assert_compiles(codes):
    assert codes
    for code in codes:
        assert compile_code(code, HOPPER).asm["cubin"] and compile_code(code, MI300).asm["hsaco"]


@pytest.mark.parametrize("name", NAMES)
def test_kernels_compile_for_both_makers(name):
    for problem, _ in with_gradient(*CHOSEN[name]()):
        assert_compiles(codes_of(problem, name in TAILORED))


def test_those_are_all_the_kernels():
    def names(cases):
        problems = [(problem, name) for name in cases for problem, _ in with_gradient(*CHOSEN[name]())]
        return {code.name for problem, name in problems for code in codes_of(problem, name in TAILORED)}

    assert names(NAMES) == names(CHOSEN)


@pytest.mark.parametrize(
    "problem",
    [
        problem_of(sw.transpose, (4096, 4096), "float16"),
        problem_of(sw.reorder, (8, 512, 512, 3), "uint8", "NHWC", "NCHW"),
        problem_of(sw.patches, (32, 64, 56, 56), "float32", 3, padding=1, like="torch"),
        problem_of(sw.max_pool, (32, 112, 112, 64), BF16, 2, layout="NHWC"),
        problem_of(sw.lrn, (32, 56, 56, 96), "float32", 5, layout="NHWC"),
        problem_of(sw.resize, (32, 64, 64, 64), "float32", scale=0.5, antialias=False, layout="NHWC"),
    ],
    ids=lambda problem: type(problem).__name__,
)
def test_large_jobs_move_whole_vectors_and_spill_nothing(problem, tmp_path):
    (code,) = codes_of(problem, tailored=True)
    (cubin := tmp_path / "kernel.cubin").write_bytes(compile_code(code, HOPPER).asm["cubin"])
    sass = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-sass", cubin], text=True)
    assert "LDG.E.128" in sass and "STG.E.128" in sass and "LDL" not in sass
    amd = compile_code(code, MI300).asm["amdgcn"]
    assert "_load_dwordx4" in amd and re.search(r"vgpr_spill_count:\s+0", amd)


def test_photographs_of_many_sizes_share_a_few_kernels(rng):
    shapes = [(*rng.integers(240, 700, 2).tolist(), 3) for _ in range(100)]
    problems = [problem_of(sw.resize, shape, "uint8", (224, 224), like="pillow") for shape in shapes]
    assert len({code.source for problem in problems for code in codes_of(problem, False)}) <= 12


@pytest.mark.parametrize("tailored", [False, True])
@pytest.mark.parametrize(
    "problem",
    [
        problem_of(sw.max_pool, (10**5, 10**5), "float32", (10**4, 10**4), stride=100),
        problem_of(sw.avg_pool, (10**5, 10**5), "float32", (10**4, 10**4), stride=1).gradient().problem,
        problem_of(sw.patches, (10**6,), "float32", 10**5).gradient().problem,
        problem_of(sw.lrn, (8, 10**6), "float32", 10**5, layout="NC").gradient().problem,
        problem_of(sw.resize, (8, 10**6), "float32", 2, axes=1),
    ],
    ids=lambda problem: type(problem).__name__,
)
def test_a_huge_window_is_a_loop(problem, tailored):
    assert all(len(code.source.splitlines()) < 500 for code in codes_of(problem, tailored))


def test_a_job_past_one_launch_is_refused():
    with pytest.raises(MemoryError, match="too large for one GPU launch"):
        codes_of(problem_of(sw.max_pool, (10**7, 10**7), "float32", (2, 2)), False)


@pytest.mark.parametrize(("held", "given", "sums"), [("f4", BF16, "f4"), ("u1", "u1", "f8")])
def test_blending_tiles_compiles_for_both_makers(held, given, sums):
    arrays = zip((3, 3, 1, 1), (held, given, sums, sums))
    problem = Blend(*[spec((channels, 40, 50), np.dtype(dtype)) for channels, dtype in arrays])
    assert_compiles(codes_of(problem, False) + codes_of(problem, True))


@pytest.mark.parametrize("options", [dict(dtype=BF16), dict(method="label", dtype="uint8")], ids=str)
def test_the_kernels_of_a_list_compile_for_both_makers(options):
    with mock_device() as device:
        sw.preprocess([torch.empty(20, 30, 3, dtype=torch.uint8)] * 2, 16, **options)
    assert_compiles([code for code, _, _ in device.launches])


def test_long_sums_compile_for_both_makers():
    assert_compiles(codes_of(problem_of(sw.resize, (10**6,), "float32", 2), False))
    assert_compiles(codes_of(problem_of(sw.adaptive_avg_pool, (10**6,), "float64", 1), False))
