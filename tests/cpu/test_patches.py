"""The kernels that cut patches, against the plain reference."""

import numpy as np
import pytest
from arrays import assert_same_bits, forms, laid_out, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from patch_cases import EDGES, cases, make_case
from reference import patches as reference
from sampling import every

import stridewise as sw
from stridewise._cpu.patches import cutting, staging
from stridewise._cpu.patches.sweeps import has_masked_loads
from stridewise._jit import Operand
from stridewise._runtime.program import Program


def check(case, dtype="f4", form="page end", out_form="page end", seed=0):
    x, fill = random_array(case.shape, dtype, seed), random_array((), dtype, seed + 1)[()]
    expected = reference.patches(x, case.tables, fill).transpose(case.order)
    out = laid_out(np.zeros_like(expected), out_form, seed)
    sw.patches(laid_out(x, form, seed), case.size, fill=fill, out=out, **case.options)
    assert_same_bits(out, expected)


@given(cases(), st.sampled_from(["u1", ">i2", "V3", "f4", "f8", "V16", "V70"]), forms, forms, seeds)
def test_any_cut_of_any_array(case, dtype, form, out_form, seed):
    check(case, dtype, form, out_form, seed)


def kernel_of(case, dtype="f4"):
    return sw.plan(sw.patches, sw.Spec(case.shape, dtype), case.size, **case.options).explain()


@pytest.mark.parametrize(
    ("kernel", "dtype", "layout", "shape", "size", "options"),
    [
        ("bricks", "f4", "NHWC", (2, 21, 37, 3), 3, dict(padding=1)),
        ("bricks", "f4", "HWC", (13, 29, 3), 7, dict(padding=3)),
        ("bricks", "f4", "HWC", (30, 41, 3), 11, dict(padding=5, stride=4)),
        ("bricks", "f4", "HWC", (12, 35, 3), 5, dict(padding=8, dilation=4)),
        ("bricks", "u1", "HWC", (9, 70, 3), 3, dict(padding=1, stride=2, edge="reflect")),
        ("bricks", "f4", "CHW", (19, 6, 7), 3, dict(padding=1)),
        ("bricks", "f4", "NCHW", (2, 3, 28, 135), 3, dict(padding=1, stride=2, order="NChwHW")),
        ("bricks", "f2", "CHW", (2, 5, 45), 3, dict(padding=2, inflate=2, order="ChwHW")),
        ("bricks", "f4", "CHW", (2, 70, 301), 7, dict(padding=3, stride=2, order="ChwHW")),  # from phases
        ("bricks", "u1", "CHW", (3, 17, 40), 5, dict(padding=4, stride=3, dilation=2, order="ChwHW")),
        ("bricks", "i2", "W", (50_003,), 11, dict(padding=5, stride=4, edge="reflect", order="wW")),
        ("bricks", "f8", "WC", (2500, 3), 2, dict(padding=1)),  # several tiles in a row
        ("lines", "f4", "HWC", (7, 9, 32), 3, dict(padding=1)),
        ("lines", "u1", "HWC", (7, 9, 301), 3, dict(padding=2, dilation=2, edge="wrap")),
        ("lines", "f4", "CHW", (2, 5, 75), 3, dict(padding=1, order="ChwHW")),
        *[  # each place in the window is one shifted copy of a plane
            ("lines", dtype, "CHW", (2, height, 37), size, dict(padding=size // 2, edge=edge, order="ChwHW"))
            for dtype, height, size, edge in [
                ("f4", 9, 3, "constant"),
                ("f4", 120, 7, "constant"),
                ("u1", 30, 45, "constant"),
                ("i2", 9, 5, "reflect"),
            ]
        ],
    ],
)
def test_each_kind_of_cut(kernel, dtype, layout, shape, size, options):
    case = make_case(layout, shape, size, **options)
    assert f"copy_{kernel}" in kernel_of(case, dtype)
    check(case, dtype)
    check(case, dtype, "page start", "page start")


SHORT_ROWS = [
    ("f4", "NCHW", (2, 3, 6), 3, dict(padding=1, stride=2, order="NChwHW")),
    ("f8", "CDHW", (2, 3, 4), (2, 3, 4), dict(padding=(1, 5), dilation=(1, 2, 3), order="dhwCDHW")),
    (">i4", "CW", (5,), 5, dict(padding=(11, 2), stride=2, dilation=3, order="CwW")),
    ("u1", "CHW", (2, 5), 3, dict(padding=2, inflate=(2, 1), order="ChHwW")),
]


@pytest.mark.parametrize("kind", every(4, SHORT_ROWS))
def test_planes_with_short_rows_of_every_length(kind):
    dtype, layout, shape, size, options = kind
    for width in range(6, 70, 3):
        check(
            make_case(layout, (*shape, width), size, **options), dtype, ("page start", "page end")[width % 2]
        )
    case = make_case(layout, (*shape, 7), size, **options)
    assert ("short_rows" in kernel_of(case, dtype)) == has_masked_loads(np.dtype(dtype))


def test_a_long_item_is_shared_among_tasks():
    x = sw.Spec((4, 10**9), "f4")
    (step,) = sw.plan(sw.patches, x, 3, padding=1, layout="WC")._steps()
    assert step.work.cost // step.work.tasks <= 4 * cutting.MOST_TASK_BYTES


def test_an_item_that_is_cut(monkeypatch):
    monkeypatch.setattr(cutting, "MOST_TASK_BYTES", cutting.TASK_BYTES)
    for edge in ("constant", "wrap"):
        check(make_case("WC", (3, 60_001), 3, padding=1, edge=edge))


def test_lines_of_every_length_that_the_padding_leaves():
    for length in range(1, 70):
        check(make_case("W", (length,), 300, stride=149, padding=[(299, 299)]), "u1")


@pytest.mark.parametrize("offset", [0, 4])
def test_a_result_that_is_streamed(offset, monkeypatch):
    case = make_case("HWC", (24, 24, 1024), 3, padding=1)
    x = random_array(case.shape)
    expected = reference.patches(x, case.tables, 5).transpose(case.order)
    memory = np.zeros(expected.nbytes + 128, np.uint8)
    out = np.ndarray(expected.shape, "f4", memory, -memory.ctypes.data % 64 + offset)
    assert np.array_equal(sw.patches(x, 3, fill=5, out=out, **case.options), expected)


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize(
    ("layout", "shape", "order"),
    [("CHW", (3, 150, 131), "ChwHW"), ("HWC", (30, 31, 101), None), ("W", (50_001,), "wW")],
)
def test_a_result_that_is_streamed_by_way_of_a_stage(layout, shape, order, offset, monkeypatch):
    monkeypatch.setattr(cutting, "_way_to_write", lambda *_: ("stage", 1))
    monkeypatch.setattr(cutting, "STREAMING_BYTES", 100_000)
    case = make_case(layout, shape, 3, padding=1, order=order)
    x = random_array(shape, "u1")
    expected = reference.patches(x, case.tables, 5 + offset).transpose(case.order)
    memory = np.zeros(expected.nbytes + 128, np.uint8)
    out = np.ndarray(expected.shape, "u1", memory, -memory.ctypes.data % 64 + offset)
    with sw.threads(3):
        assert np.array_equal(sw.patches(x, 3, fill=5 + offset, out=out, **case.options), expected)
    out[...] = 0
    assert not memory.any()


@pytest.mark.parametrize(("channels", "options"), [(3, {}), (67, {}), (80, dict(dilation=2, edge="wrap"))])
def test_any_number_of_rows_and_patches_on_four_fronts(monkeypatch, channels, options):
    monkeypatch.setattr(cutting, "_way_to_write", lambda *_: ("store", 4))
    monkeypatch.setattr(staging, "is_cold", lambda cost: True)
    for length in range(8, 14):
        case = make_case("NHWC", (2, length - 5, length + 9, channels), 3, padding=2, **options)
        x = random_array(case.shape)
        expected = reference.patches(x, case.tables, 0).transpose(case.order)
        out = laid_out(np.ones_like(expected), "page end")
        problem = sw.patches._definition.body(sw.Spec(x.shape, x.dtype), 3, **case.options).problem
        Program(cutting.cut_patches(problem, Operand.of(0, x), Operand.of(1, out))).run(x, out)
        assert_same_bits(out, expected)


@pytest.mark.parametrize("channels", [3, 64])
def test_threads_share_the_tiles(channels):
    case = make_case("NHWC", (3, 40, 3200 // channels // 8, channels), 3, padding=1, edge="symmetric")
    with sw.threads(3):
        check(case)


def test_a_broadcast_image():
    x = np.broadcast_to(np.float32([1, 2, 3]), (6, 40, 3))
    case = make_case("HWC", x.shape, 3, padding=1)
    expected = reference.patches(x, case.tables, 0).transpose(case.order)
    assert_same_bits(sw.patches(x, 3, **case.options), expected)


@pytest.mark.parametrize("edge", EDGES)
def test_time_follows_the_taps_and_not_the_padding(edge):
    far = 2**31 - 1
    options = dict(stride=far, dilation=far, padding=far, edge=edge)
    ends = {"constant": (0, 0), "edge": (1, 3), "reflect": (2, 2), "symmetric": (1, 2), "wrap": (3, 2)}[edge]
    columns = sw.patches(np.float32([1, 2, 3]), 2, **options)
    assert columns.tolist() == [[ends[0], 1], [1, ends[1]]]
    counts = np.bincount(columns.astype(int).ravel(), minlength=4)[1:]
    assert sw.fold(np.ones((2, 2)), (3,), 2, **options).tolist() == counts.tolist()


def test_many_spatial_axes():
    x = random_array((2,) * 9)
    columns = sw.patches(x, (2,) * 9, padding="same")
    assert_same_bits(columns, np.lib.stride_tricks.sliding_window_view(np.pad(x, (0, 1)), (2,) * 9).copy())
    np.testing.assert_allclose(sw.fold(columns, x.shape, (2,) * 9, padding="same", reduce="mean"), x, 1e-4)
