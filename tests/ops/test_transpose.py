import numpy as np
import pytest
from arrays import assert_same_bits, forms, laid_out, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from reference import transpose as reference

import stridewise as sw

LAYOUTS = ["nchw", "nhwc", "chwn", "nChw8c", "nChw16c", "nChw3c", "nhwC12c"]


@given(st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS), st.integers(1, 60), forms, seeds)
def test_reorder(layout, to, channels, form, seed):
    plain = random_array((2, channels, 3, 7), "f4", seed)
    x = reference.reorder(plain, "nchw", layout)
    x[x == 0] = np.nan  # whatever the input's unused lanes hold stays out of the result
    expected = reference.reorder(plain, "nchw", to)
    out = laid_out(np.full_like(expected, 7), form, seed)
    assert_same_bits(sw.reorder(x, layout, to, channels=channels, out=out), expected)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("dtype", "channels", "to"),
    [("u1", 3, "nChw8c"), ("f4", 19, "nChw16c"), ("u1", 2, "nChw3c"), ("i2", 1, "nChw4c")],
)
def test_a_few_channels_in_the_last_block(layout, dtype, channels, to):
    plain = random_array((2, channels, 5, 31), dtype)
    expected = reference.reorder(plain, "nchw", to)
    out = laid_out(np.full_like(expected, 7), "page end")
    assert_same_bits(sw.reorder(reference.reorder(plain, "nchw", layout), layout, to, out=out), expected)


def test_reorder_takes_leading_dots_and_every_lane_by_default():
    x = random_array((2, 3, 2, 5, 4), "i2")
    assert_same_bits(sw.reorder(x, "...CW4c", "...WC"), x.transpose(0, 1, 3, 2, 4).reshape(2, 3, 5, 8))


@pytest.mark.parametrize("like", [None, "torch"])
@pytest.mark.parametrize("sides", [(2, 2), (3, 1), (4,), (2, 3, 2)])
@pytest.mark.parametrize("last", [False, True])
def test_space_and_depth(like, sides, last):
    x = random_array((2, 3, *(side * n for side, n in zip(sides, (17, 3, 2)))), "i2")
    deep, letters = reference.space_to_depth(x, sides, like is None), "DHW"[-len(sides) :]
    if last:
        x, deep = (np.moveaxis(a, 1, -1) for a in (x, deep))
    options = dict(layout=f"N{letters}C" if last else f"NC{letters}", like=like)
    assert_same_bits(sw.space_to_depth(x, sides, **options), deep)
    assert_same_bits(sw.depth_to_space(deep, sides, out=laid_out(np.zeros_like(x), "gapped"), **options), x)


@pytest.mark.parametrize("dtype", ["M8[s]", "c8", ">f4", "i1,>f8", "U3", "V0", np.longdouble])
def test_any_dtype_without_references(dtype):
    x = np.ndarray((5, 7), dtype, bytearray(np.arange(35 * 16, dtype="u1") % 9))
    got = sw.transpose(x)
    assert got.dtype == x.dtype
    assert got.tobytes() == x.T.tobytes()


def test_no_axes_and_no_elements():
    assert sw.transpose(np.float32(3)).shape == ()
    assert sw.contiguous(np.array(3)) == 3
    assert sw.transpose(np.zeros((0, 3))).shape == (3, 0)
    assert sw.reorder(np.zeros((0, 3, 2)), "NCW", "NCW8c").shape == (0, 1, 2, 8)
    assert sw.space_to_depth(np.zeros((0, 3, 2)), 2, layout="NCW").shape == (0, 6, 1)


X = np.zeros((2, 3, 4, 8), "f4")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sw.transpose(X, (0, 1)), ValueError, "all 4 axes"),
        (lambda: sw.transpose(X, (0, 1, 1, 2)), ValueError, "only once"),
        (lambda: sw.transpose(X, (0, 1, 2, 4)), ValueError, "-4 to 3"),
        (lambda: sw.transpose(X, (0, 1, 2, 3.0)), TypeError, "whole number"),
        (lambda: sw.transpose(X.astype(object)), TypeError, "references"),
        (lambda: sw.reorder(X, "NCHW", "NHW"), ValueError, "same letters"),
        (lambda: sw.reorder(X, "NCHW", "any"), ValueError, "to is 'any'"),
        (lambda: sw.reorder(X, "NCHH", "NCHW"), ValueError, "only once"),
        (lambda: sw.reorder(X, "NCW", "NWC"), ValueError, "each of 4 axes"),
        (lambda: sw.reorder(X, "nCw16c", "nwc"), ValueError, "must be 16 long"),
        (lambda: sw.reorder(X, "nCw8c", "nwc", channels=16), ValueError, "17 to 24"),
        (lambda: sw.reorder(X, "NCHW", "NHWC", dtype="c8"), TypeError, "complex64"),
        (lambda: sw.reorder(X, "NCHW", "NHWC", dtype="flat"), TypeError, "dtype is 'flat'"),
        (lambda: sw.space_to_depth(X, 2), ValueError, "layout="),
        (lambda: sw.space_to_depth(X, 2, layout="NTHW"), ValueError, "channel axis"),
        (lambda: sw.space_to_depth(X, 3, like="torch"), ValueError, "does not divide axis 2"),
        (lambda: sw.depth_to_space(X, 2, like="onnx"), ValueError, "multiple of 4"),
        (lambda: sw.depth_to_space(X, 2, like="eigen"), ValueError, "'torch'"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()
