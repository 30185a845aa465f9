"""The resize kernel against the formulas of its problems. The cases aim at each stage and at its edges."""

import sys

import numpy as np
import pytest
from arrays import FORMS, assert_same_bits, laid_out, random_array
from resize_model import problem_of, run_resize
from small_kernels import runnable_targets

import stridewise as sw
from stridewise._cpu.resize import lower
from stridewise._cpu.resize.columns import Columns
from stridewise._cpu.resize.float_columns import FloatColumns
from stridewise._cpu.resize.signals import Signals
from stridewise._cpu.resize.traffic import Traffic
from stridewise._dispatch.numpy import runner_for
from stridewise._jit import Operand, steps, target
from stridewise._jit.targets import using
from stridewise._runtime.program import Program


def fenced(x):
    return laid_out(x, "page end")


def check(x, size, operator=sw.resize, out_form="page end", **options):
    problem = problem_of(operator, x, size, **options)
    expected = run_resize(problem, x)
    got = operator(x, size, out=laid_out(np.ones_like(expected, order="C"), out_form), **options)
    if problem.arithmetic.kind != "float" or not problem.arithmetic.fused:
        assert_same_bits(got, expected)
    elif got.dtype.kind in "iu":  # the model does not fuse, which can tip a half
        assert np.abs(got.astype(float) - expected).max() <= 1
        assert (got != expected).mean() < 0.01
    else:
        tolerance = {2: 8e-3, 4: 2e-6, 8: 1e-14}[got.dtype.itemsize]
        np.testing.assert_allclose(got.astype(float), expected.astype(float), tolerance, tolerance * 4)
    return got


def step_of(x, size, **options):
    problem = problem_of(sw.resize, x, size, **options)
    (step,) = lower(problem, Operand.of(0, x), Operand.of(1, np.empty(*problem.outputs[0][:2])))
    return step


@pytest.fixture
def threads():
    before = sw.get_num_threads()
    yield sw.set_num_threads
    sw.set_num_threads(before)


@pytest.mark.parametrize(
    ("shape", "size", "axes"),
    [
        ((9, 7), (13,), (1,)),  # rows shorter than a vector
        ((1001,), (333,), (0,)),  # a single row
        ((9, 14, 7), (29, 5), (1, 2)),  # small planes, joined into rows
        ((70, 130), (131, 271), (0, 1)),  # through the ring
        ((131, 271), (70, 130), (0, 1)),
        ((40, 1100), (9, 65), (0, 1)),  # a window for every lane or two
        ((33, 70, 3), (20, 31), (0, 1)),
        ((11, 300, 3), (9, 40), (0, 1)),  # padded pixels
        ((2, 9, 10, 21), (13, 17), (1, 2)),
        ((9, 40, 260), (20, 70), (0, 1)),  # long pixels, in tiles
        ((7, 3, 80), (11, 99), (0, 2)),  # an axis passes through between two passes
        ((6, 50, 90), (13, 71, 100), (0, 1, 2)),
        ((4, 5, 6, 7), (6, 3, 9, 5), (0, 1, 2, 3)),
        ((1, 1, 2), (3, 70), (0, 1)),
        ((70, 90), (1, 1), (0, 1)),
    ],
)
def test_floats(shape, size, axes):
    check(fenced(random_array(shape)), size, axes=axes, method="cubic")


@pytest.mark.parametrize("dtype", ["f2", "bfloat16", "f8", "u1", "i1", "u2", "i4", ">f4", ">i2"])
@pytest.mark.parametrize("size", [(40, 133), (9, 67)])
def test_dtypes(dtype, size):
    if dtype == "bfloat16":
        dtype = pytest.importorskip("ml_dtypes").bfloat16
    check(fenced(random_array((21, 90), dtype)), size, method="cubic", antialias=False)


def test_bools_of_any_byte_count_as_one():
    x = (random_array((21, 90), "u1") & 6).view(bool)
    assert_same_bits(
        sw.resize(x, (40, 133), dtype="f4"), sw.resize((x.view("u1") != 0).astype("f4"), (40, 133))
    )


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", ">i8", "V3", "c16", "V70"])
@pytest.mark.parametrize(("shape", "size"), [((30, 70), (41, 150)), ((30, 400, 3), (11, 77))])
def test_nearest_moves_any_element(dtype, shape, size):
    check(fenced(random_array(shape, dtype)), size, axes=(0, 1), method="nearest")


@pytest.mark.parametrize("channels", [65, 127, 128, 129, 255, 256])
def test_lengths_that_share_a_design(channels):
    check(fenced(random_array((3, 9, channels), "u1")), (2, 20), axes=(0, 1), method="nearest")


@pytest.mark.parametrize(
    ("shape", "dtype", "size", "options"),
    [
        ((40, 900, 3), "f4", (9, 11), dict(like="opencv")),
        ((40, 1900, 1), "u1", (9, 3), dict(method="cubic", antialias=False)),
        ((9, 2000, 3), "u1", (20, 7), dict(like="opencv")),  # its table reaches outside the rows
        ((20, 900, 21), "f2", (7, 5), dict(method="lanczos", antialias=False)),
        ((11, 15, 21), "f4", (5, 7), dict(antialias=False)),
        ((5, 7, 40), "i2", (9, 11), dict(method="nearest", dtype="f4")),
        ((2, 3, 5), "f4", (1, 20000), dict(method="nearest")),
    ],
)
def test_outputs_that_share_nothing(shape, dtype, size, options):
    x = fenced(random_array(shape, dtype))
    assert "directly" in step_of(x, size, layout="HWC", **options).code.name
    check(x, size, layout="HWC", **options)
    check(x[::-1, ::-1], size, layout="HWC", **options)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (random_array((11, 45, 21), "f2").transpose(2, 0, 1), dict(antialias=False)),
        (random_array((2, 60, 140), "i2")[..., ::2], dict(method="nearest")),
    ],
)
def test_views_that_are_read_without_a_copy(x, options):
    assert "directly" in step_of(x, (3, 7), layout="CHW", **options).code.name
    check(x, (3, 7), layout="CHW", **options)


def test_channels_out_of_order_are_not_taken_for_skipped_inputs():
    x = random_array((40, 40, 21))
    for view, layout in ((x[..., ::-1], "HWC"), (x[..., ::2], "HWC"), (x.transpose(2, 0, 1), "CHW")):
        assert "directly" not in step_of(view, 10, layout=layout).code.name


def test_nearest_volume():
    check(fenced(random_array((5, 30, 70), "u2")), (9, 21, 99), method="nearest")


FIXED = [
    ("pillow", "lanczos"),  # 22-bit weights
    ("torch", "cubic"),  # 16-bit weights
    ("opencv", "linear"),  # truncated
    ("opencv", "cubic"),  # wide
    (None, "lanczos"),  # shorts
]


@pytest.mark.parametrize(("like", "method"), FIXED)
@pytest.mark.parametrize(
    ("shape", "size"), [((50, 91, 3), (23, 44)), ((20, 410, 3), (33, 37)), ((9, 70), (20, 141))]
)
def test_bytes(like, method, shape, size):
    check(fenced(random_array(shape, "u1")), size, axes=(0, 1), like=like, method=method)


@pytest.mark.parametrize(
    ("like", "shape", "size"),
    [
        (None, (40, 101, 1), (19, 37)),
        (None, (40, 75, 4), (19, 70)),
        (None, (19, 90, 2), (40, 3)),  # into int16, and less than a block of that
        (None, (3, 17, 300, 3), (17, 2)),  # strips within slabs
        ("pillow", (37, 1001, 3), (20, 33)),
        ("pillow", (18, 700, 7), (18, 5)),  # more channels than stay in registers
    ],
)
def test_turned_strips(like, shape, size):
    x = fenced(random_array(shape, "u1"))
    problem = problem_of(sw.resize, x, size, axes=(-3, -2), like=like, method="lanczos")
    expected = run_resize(problem, x)
    y = fenced(np.ones_like(expected, order="C"))
    with using(next((each for each in runnable_targets() if each.name == "AVX2"), target())):
        (step,) = lower(problem, Operand.of(0, x), Operand.of(1, y))
    assert Columns in map(type, step.constants["variant"].stages)
    Program([step]).run(x, y)
    assert_same_bits(y, expected)


@pytest.mark.parametrize(
    ("shape", "dtype", "size"),
    [
        ((19, 801, 1), "f4", 67),  # its last run moves back
        ((7, 150, 2), ">i2", 70),
        ((19, 90, 3), "f2", 1),  # less than a block of sums
        ((9, 401, 1), "f8", 33),
    ],
)
def test_turned_strips_of_floats(shape, dtype, size):
    x, options = fenced(random_array(shape, dtype)), dict(axes=(1,), method="cubic")
    if x.dtype.kind == "f":
        x[2, 0], x[3, 77], x[-1, -1] = np.inf, np.nan, -np.inf
    with using(next((each for each in runnable_targets() if each.name == "AVX2"), target())):
        y = fenced(np.ones_like(expected := run_resize(problem_of(sw.resize, x, (size,), **options), x)))
        (step,) = lower(problem_of(sw.resize, x, (size,), **options), Operand.of(0, x), Operand.of(1, y))
        # These shapes take the strips on AVX2; narrower vectors may choose another kernel.
        assert FloatColumns in map(type, step.constants["variant"].stages) or target().name != "AVX2"
    Program([step]).run(x, y)
    tolerance = 0 if y.dtype.kind == "i" else 8 * np.finfo(y.dtype).eps
    np.testing.assert_allclose(y.astype(float), expected.astype(float), tolerance, tolerance or 1)


@pytest.mark.parametrize(
    ("dtype", "size", "like"), [("f4", 37, None), ("f8", 3, None), (">i2", 1500, None), ("u1", 93, "pillow")]
)
def test_a_signal_has_the_bits_that_it_has_among_many(dtype, size, like):
    x, options = fenced(random_array((2, 1001), dtype)), dict(method="cubic", like=like)
    if x.dtype.kind == "f":
        x[0, 0], x[0, 500], x[-1, -1] = np.inf, np.nan, -np.inf
    assert Signals in map(type, step_of(x, (size,), axes=(1,), **options).constants["variant"].stages)
    many = sw.resize(np.tile(x.T, 32).astype(x.dtype, order="C"), (size,), axes=(0,), **options)
    got = sw.resize(x, (size,), axes=(1,), out=fenced(np.ones((2, size), many.dtype)), **options)
    np.testing.assert_array_equal(got, many.T[:2])


@pytest.mark.parametrize("size", [(23, 5), (2, 5)])
def test_a_short_run_spills_only_into_the_next(size):
    check(fenced(random_array((9, 11, 5))), size, axes=(1, 2))


@pytest.mark.parametrize("columns", [np.s_[:], np.s_[3:-2]])
def test_a_streamed_result_of_any_alignment(monkeypatch, threads, columns):
    x = random_array((3, 40, 50), "u1")
    whole = fenced(np.ones((3, 300, 301), "u1"))
    y, size = whole[..., columns], whole[..., columns].shape[1:]
    problem, expected = problem_of(sw.resize, x, size, layout="CHW"), whole.copy()
    expected[..., columns] = run_resize(problem, x)
    monkeypatch.setattr(
        sys.modules["stridewise._cpu.resize.schedule"], "traffic_for", lambda *_: Traffic(streams=True)
    )
    threads(3)
    Program(lower(problem, Operand.of(0, x), Operand.of(1, y))).run(x, y)
    assert_same_bits(whole, expected)


@pytest.mark.parametrize(("like", "method"), FIXED)
def test_bytes_whose_first_pass_lies_across_memory(like, method):
    x = np.asfortranarray(random_array((150, 90), "u1"))
    check(x, (70, 41), axes=(0, 1), like=like, method=method)


@pytest.mark.parametrize(
    ("dtype", "size", "like", "method"),
    [
        ("u1", (23, 37), "opencv", "area"),  # not fused
        ("u1", (20, 40), "opencv", "area"),  # a factor
        ("i2", (30, 60), "opencv", "area"),  # halves go away from zero
        ("u2", (23, 37), "pillow", "cubic"),  # every pass rounds
    ],
)
def test_roundings_are_exact(dtype, size, like, method):
    x = random_array((60, 120, 3), dtype)
    expected = run_resize(problem_of(sw.resize, x, size, like=like, method=method), x)
    assert_same_bits(sw.resize(x, size, like=like, method=method), expected)


@pytest.mark.parametrize("method", ["nearest", "linear"])
@pytest.mark.parametrize("size", [(170, 400), (9, 31)])
def test_gradients(method, size):
    check(fenced(random_array((2, *size))), (2, 21, 70), sw.resize_backward, layout="CHW", method=method)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((30, 70), (90, 210)), ((90, 210), (30, 70)), ((7, 9, 16), (21, 27)), ((5, 7), (15, 21))],
)
def test_nan_and_infinity_reach_only_outputs_that_weigh_them(shape, size):
    x = random_array(shape)
    x[0, 0], x[3, 4], x[-1, -1] = np.inf, np.nan, -np.inf
    got = check(x, size, axes=(0, 1))  # thirds: some taps in the window weigh nothing
    assert np.isfinite(got).any()


@pytest.mark.parametrize("form", FORMS)
def test_bits_do_not_depend_on_strides(form):
    x = random_array((2, 33, 70, 3))
    x[0, :9] = -1e-45  # sums of these are -0.0, which adding a +0.0 would change
    expected = sw.resize(x, (20, 45), layout="NHWC", method="cubic")
    out = laid_out(np.ones_like(expected), form, 1)
    sw.resize(laid_out(x, form), (20, 45), layout="NHWC", method="cubic", out=out)
    assert_same_bits(out, expected)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[..., 2::-1],
        lambda x: x[:, ::-1],
        lambda x: x[:, ::2, 1],
        lambda x: np.broadcast_to(x[:, :1], x.shape),
    ],
)
def test_views_of_a_photograph(view):
    check(view(fenced(random_array((20, 150, 4), "u1"))), (11, 70), like="pillow")


def test_rows_with_gaps_are_read_and_written_in_place():
    x, whole = fenced(random_array((20, 150)))[:, 7:], np.ones((33, 210), "f4")
    sw.resize(x, (33, 200), out=whole[:, 3:203])
    assert_same_bits(whole[:, 3:203], check(x.copy(), (33, 200)))
    assert (whole[:, :3] == 1).all() and (whole[:, 203:] == 1).all()


@pytest.mark.parametrize("size", [(20, 70), (90, 150)])
def test_a_box_reads_part_of_each_axis(size):
    check(fenced(random_array((200, 300))), size, box=((120.5, 160), (190, 300)))


@pytest.mark.parametrize(
    ("shape", "size"), [((20, 9000), (31, 13001)), ((20, 13001), (9, 9000)), ((5, 4), (5, 99999))]
)
def test_tiles_along_a_pass(shape, size):
    x = fenced(random_array(shape))
    assert step_of(x, size).work.tasks > size[0]
    check(x, size)


def test_bits_do_not_depend_on_threads_batch_or_restriction(threads):
    x, options = random_array((3, 150, 200)), dict(layout="CHW", method="cubic")
    threads(1)
    expected = sw.resize(x, (331, 290), **options)
    threads(3)
    assert_same_bits(sw.resize(x, (331, 290), **options), expected)
    assert_same_bits(sw.resize(x[1:2], (331, 290), **options), expected[1:2])
    for region in (np.s_[0:3, 100:231, 150:290], np.s_[2:3, 330:331, 0:5]):
        part, (need,) = problem_of(sw.resize, x, (331, 290), **options).restrict(region)
        assert_same_bits(runner_for(part)(x[need]), expected[region])


def test_every_width_next_to_a_vector_boundary():
    x = random_array((5, 200, 3), "u1")
    for width in range(126, 131):
        for size in range(62, 67):
            check(fenced(x[:, :width]), (4, size), like="pillow")


@pytest.mark.parametrize(("like", "method"), [("pillow", "cubic"), (None, "linear")])
def test_photographs_of_any_size_share_a_few_kernels(like, method, rng):
    pixels, kernels = random_array((700 * 700 * 3,), "u1"), set()
    for count, (height, width) in enumerate(rng.integers(240, 701, (300, 2)).tolist()):
        x = pixels[: height * width * 3].reshape(height, width, 3)
        kernels.add(step_of(x, (224, 224), layout="HWC", like=like, method=method).code.address)
        if count % 30 == 0:
            check(x, (224, 224), layout="HWC", like=like, method=method)
    assert len(kernels) <= 8


def test_a_large_image_that_shrinks_to_a_few_pixels_is_many_tasks():
    x, options = random_array((500, 600, 3), "u1")[..., ::-1], dict(layout="HWC")
    step = step_of(x, (9, 8), **options)
    assert step.work.tasks == 9
    assert step.scratch < x.nbytes / 2
    check(x, (9, 8), **options)


def test_a_table_that_takes_long_is_built_on_another_thread(monkeypatch):
    aside, run_aside = [], steps._run_aside
    monkeypatch.setattr(steps, "_LONG_BUILD_BYTES", 4000)
    monkeypatch.setattr(steps, "_run_aside", lambda *given: aside.append(given) or run_aside(*given))
    for length in (1003, 1004, 1005):  # by the third, a tape would have taken over
        x, aside[:] = random_array((length,)), []
        got = sw.resize(x, (333,), method="cubic", cubic_a=-0.61)
        assert aside
        assert_same_bits(got, check(x, (333,), method="cubic", cubic_a=-0.61))


def test_a_huge_tap_count_loops():
    x = random_array((3, 300_000), "f8")
    assert len(step_of(x, (3, 2)).code.ir) < 100_000
    np.testing.assert_allclose(
        sw.resize(x, (3, 2)), run_resize(problem_of(sw.resize, x, (3, 2)), x), 0, 1e-13
    )


@pytest.mark.parametrize(
    ("shape", "size"), [((3000, 3000), (2000, 4000)), ((200, 300, 300), (300, 200, 400))]
)
def test_scratch_is_far_less_than_an_image(shape, size):
    x = np.empty(shape, "f4")
    assert step_of(x, size, method="cubic").scratch < x.nbytes / 20
