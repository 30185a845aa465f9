import itertools

import numpy as np
import pytest
from arrays import assert_same_bits, forms, laid_out, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from reference.transpose import cast
from sampling import every

import stridewise as sw
from stridewise._cpu.transpose import copy, move, schedules
from stridewise._jit import Operand
from stridewise._runtime import machine
from stridewise._runtime.program import Program


def check(x, axes=None):
    out = laid_out(np.zeros(x.transpose(axes).shape, x.dtype), "page end")
    assert_same_bits(sw.transpose(x, axes, out=out), x.transpose(axes))


@pytest.mark.parametrize("size", [1, 2, 3, 4, 8, 13])
def test_every_height_and_width_around_a_tile(size):
    tile = max(64 // size, 4)
    sides = sorted(
        {1, 2, 3, *range(8, 2 * tile + 1, 1 if size > 2 else 5), tile, tile + 1, 2 * tile, 19 * tile}
    )
    whole = random_array(sides[-1] ** 2, f"V{size}")
    for height, width in itertools.product(sides, sides):
        if min(height, width) not in range(9, 13):  # each of those is a kernel of its own
            check(laid_out(whole[: height * width].reshape(height, width), "page end"))


@pytest.mark.parametrize("size", [1, 3, 4, 8, 21])
@pytest.mark.parametrize(
    ("row_gaps", "gaps"),
    [
        ((5, 0), (0, 0)),
        ((0, 7), (0, 0)),
        ((5, 7), (0, 0)),
        ((0, 0), (11, 0)),
        ((0, 0), (0, 13)),
        ((5, 7), (17, 11)),
    ],
)
def test_gaps_in_the_output_are_untouched(size, row_gaps, gaps):
    def spread(shape, row_gap, gap):
        strides = (shape[1] * (size + gap) + row_gap, size + gap)
        memory = random_array(shape[0] * strides[0], "u1", seed=gap + row_gap + shape[0])
        return memory, lambda memory: np.ndarray(shape, f"V{size}", memory, 0, strides)

    (source, view_x), (memory, view_y) = map(spread, ((67, 131), (131, 67)), row_gaps, gaps)
    expected = memory.copy()
    view_y(expected)[...] = view_x(source).T
    sw.transpose(view_x(source), out=view_y(memory))
    assert_same_bits(memory, expected)


@given(
    st.lists(st.sampled_from([1, 2, 3, 5, 17, 40]), max_size=4),
    st.sampled_from(["u1", "i2", "V3", "f4", "c16", "V6"]),
    forms,
    forms,
    seeds,
)
def test_any_axes_and_strides(shape, dtype, x_form, out_form, seed):
    x = laid_out(random_array(shape, dtype, seed), x_form, seed)
    axes = np.random.default_rng(seed).permutation(x.ndim)
    out = laid_out(np.zeros(x.transpose(axes).shape, dtype), out_form, seed + 1)
    assert_same_bits(sw.transpose(x, axes, out=out), x.transpose(axes))


@pytest.mark.parametrize("seed", range(4))
def test_twenty_axes_of_two(seed):
    check(random_array((2,) * 20, "f4"), np.random.default_rng(seed).permutation(20))


VIEWS = {
    "channels reversed": lambda x: x[..., ::-1],
    "mirrored": lambda x: x[:, ::-1],
    "every other pixel": lambda x: x[::2, ::2],
    "a channel dropped": lambda x: x[..., :2],
    "one channel": lambda x: x[..., 1],
    "planes": lambda x: x.transpose(2, 0, 1),
    "reversed planes": lambda x: x[..., ::-1].transpose(2, 0, 1),
    "from planes": lambda x: x.reshape(3, 9, -1).transpose(1, 2, 0),
    "grey to colour": lambda x: np.broadcast_to(x.reshape(9, -1, 1), (9, x.size // 9, 3)),
    "turned": np.rot90,
    "cropped": lambda x: x[1:, 5:-7],
    "broadcast": lambda x: np.broadcast_to(x[:, :1, :1], x.shape),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_views_of_a_photograph(view, dtype):
    for form in ("page end", "page start"):
        x = VIEWS[view](laid_out(random_array((9, 1031, 3), dtype), form))
        assert_same_bits(sw.contiguous(x), x)


@pytest.mark.parametrize("channels", [1, 3, 40])
@pytest.mark.parametrize(
    ("old", "new"), [("u1", "f4"), ("f4", "u1"), (">f8", bfloat16), ("i8", ">i2"), ("?", "f2"), ("f2", "?")]
)
def test_casts_are_fused(old, new, channels):
    x = random_array((700, channels), old)
    if x.dtype.kind == "f":
        x *= 200
        x[:3, 0] = np.nan, np.inf, 2.5
    got, expected = sw.reorder(x, "WC", "CW", dtype=new), cast(x.T, new)
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got.astype("f8"), expected.astype("f8"))


@pytest.mark.parametrize("dtype", ["u1", "u2", "V3", "f8"])
@pytest.mark.parametrize(
    "shape", [(1024, 128), (1, 70001), (577, 203), (2049, 70), (64, 64), (289, 1031), (320, 2049)]
)
@pytest.mark.parametrize("pick", [0, 1, 2])
def test_streaming_at_any_alignment(monkeypatch, shape, dtype, pick):
    monkeypatch.setattr(schedules, "choose", lambda _, options, *kind: options[pick])
    monkeypatch.setattr(schedules, "LONG_ROW", schedules.STREAMED_HEIGHT)
    monkeypatch.setattr(move, "STREAMING_BYTES", 0)
    x = random_array(shape, dtype).T
    memory = np.empty(x.nbytes + 200, "u1")
    for shift in (0, 1, 16, 63):
        memory[:] = 0
        start = -memory.ctypes.data % 64 + 64 + shift
        y = np.ndarray(x.shape, dtype, memory, start)
        with sw.threads(3):
            Program(copy(Operand.of(0, x), Operand.of(1, y))).run(x, y)
        assert_same_bits(y, x)
        assert not memory[:start].any()
        assert not memory[start + x.nbytes :].any()


@pytest.mark.parametrize(
    "kind",
    every(
        6,
        [
            ("V3", "V3", True),
            ("u1", "u1", False),
            ("u2", "u2", True),
            ("f4", "f4", False),
            ("u1", "f4", False),
            ("c16", "c16", True),
        ],
    ),
)
@pytest.mark.parametrize("pitch", [4096, 1001])
def test_every_schedule_of_a_matrix_that_leaves_the_caches(monkeypatch, kind, pitch):
    old, new, streams = kind
    monkeypatch.setattr(move, "NEAR_BYTES", 0)
    monkeypatch.setattr(machine, "LAST_CACHE_BYTES", 0)
    monkeypatch.setattr(schedules, "LONG_ROW", schedules.STREAMED_HEIGHT if streams else 1 << 30)
    monkeypatch.setattr(move, "STREAMING_BYTES", 0)
    whole = random_array((601, pitch), old)
    for pick, (height, width) in itertools.product(range(4), [(601, 533), (41, 70)]):
        monkeypatch.setattr(
            schedules, "choose", lambda _, options, *kind, at=pick: options[at % len(options)]
        )
        x = whole[-height:, -width:].T
        y = laid_out(np.zeros(x.shape, new), "page end")
        Program(copy(Operand.of(0, x), Operand.of(1, y))).run(x, y)
        assert_same_bits(y, x.astype(new))
