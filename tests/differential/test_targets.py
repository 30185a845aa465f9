"""Kernels for every instruction set compile here, and need nothing that a process may lack."""

import re

import pytest
from sampling import every
from trials import MAKERS, Dice, make_trial

import stridewise as sw
from stridewise._jit.compiler import IMPLIED_SYMBOLS
from stridewise._jit.targets import neon, using, x86_level

TARGETS = [x86_level("x86-64-v2"), x86_level("x86-64-v3"), x86_level("x86-64-v4"), neon()]
SSE, AVX2, AVX512, NEON = TARGETS


@pytest.mark.parametrize("target", every(2, [NEON, AVX2, AVX512, SSE]), ids=lambda target: target.name)
@pytest.mark.parametrize("name", [name for name in MAKERS if name not in ("remap", "warp_backward")])
def test_no_kernel_calls_an_unlisted_symbol(name, target):
    trial = make_trial(name, Dice(TARGETS.index(target)))
    with using(target):
        steps = sw.plan(trial.op, *trial.arrays, *trial.args, **trial.options)._steps()
    for step in steps:
        assert (
            set(re.findall(r"\t(?:callq?|jmp|bl?)\t\*?([A-Za-z_]\w+)", step.code.assembly()))
            <= IMPLIED_SYMBOLS
        )


@pytest.mark.parametrize(
    ("target", "instruction"),
    list(zip(TARGETS, [r"movntps\t%xmm|movntdq\t%xmm", r"vmovnt\w+\t%ymm", r"vmovnt\w+\t%zmm", "zip1"])),
)
def test_a_large_transpose_uses_the_widest_vectors(target, instruction):
    with using(target):
        (step,) = sw.plan(sw.transpose, sw.Spec((4096, 4096), "f4"))._steps()
    assert re.search(instruction, step.code.assembly())


def test_spilled_vectors_are_aligned():
    with using(x86_level("x86-64-v3")):
        (step,) = sw.plan(sw.lrn, sw.Spec((8, 64, 56, 56), "f4"), 5, beta=0.6, layout="NCHW")._steps()
    assert set(re.findall(r"(vmov\w+)\t%ymm\d+, -?\d*\(%r[sb]p\)", step.code.assembly())) <= {
        "vmovaps",
        "vmovdqa",
    }
