import mmap
import sys

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import stridewise as sw
from stridewise._dispatch.mappings import map_one_file

X = random_array((40, 40))


@pytest.mark.parametrize("shift", [0, 1, -41, 1599])
def test_out_may_overlap_the_input(shift):
    plan = sw.plan(sw.transpose, X)
    memory = np.zeros(5000, "f4")
    x, out = (memory[at : at + 1600].reshape(40, 40) for at in (1000, 1000 + shift))
    for _ in range(3):
        plan(X, out=out)
        x[...] = X
        assert plan(x, out=out) is out
        assert_same_bits(out, X.T)


def read_only():
    out = np.zeros_like(X)
    out.flags.writeable = False
    return out


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        (read_only(), ValueError, "read-only"),
        (np.zeros((40, 41), "f4"), ValueError, r"shape \(40, 41\)"),
        (np.zeros((40, 40), "i4"), TypeError, "dtype int32"),
        (as_strided(np.zeros(80, "f4"), (40, 40), (4, 4)), ValueError, "overlaps itself"),
        (np.ma.zeros((40, 40), "f4"), TypeError, "MaskedArray"),
        ([[0] * 40] * 40, TypeError, "list"),
    ],
)
def test_a_bad_out_is_refused_before_any_write(out, error, words):
    for _ in range(3):
        sw.transpose(X, out=np.zeros_like(X))
    with pytest.raises(error, match=words):
        sw.transpose(X, out=out)
    assert not np.any(out)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-14, 14)), min_size=1, max_size=3))
def test_exactly_the_outs_that_overlap_themselves_are_refused(axes):
    shape, strides = zip(*axes)
    starts = np.sort(np.indices(shape).reshape(len(shape), -1).T @ strides)
    x, out = random_array(shape, "i2"), np.ndarray(shape, "i2", bytearray(400), 200, strides)
    if (np.diff(starts) < 2).any():
        with pytest.raises(ValueError, match="overlaps itself"):
            sw.contiguous(x, out=out)
    else:
        assert_same_bits(sw.contiguous(x, out=out), x)


def test_two_results():
    expected = sw.argmax_pool(X, 2, layout="HW")
    records = np.zeros((20, 20), "f4,u1")
    for out in ((np.zeros((20, 20), "f4"), np.zeros((20, 20), "u1")), [records["f0"], records["f1"]]):
        for _ in range(3):
            got = sw.argmax_pool(X, 2, layout="HW", out=out)
            assert got.values is out[0]
            assert got.indices is out[1]
        for ours, theirs in zip(got, expected):
            assert_same_bits(ours, theirs)
    with pytest.raises(TypeError, match="tuple of 2"):
        sw.argmax_pool(X, 2, layout="HW", out=expected.values)
    with pytest.raises(ValueError, match="overlap"):
        sw.argmax_pool(X, 2, layout="HW", out=(expected.values, expected.values.view("u1")[:, :20]))


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot remove a file that is still mapped")
@pytest.mark.parametrize("kind", ["memmap", "ndarray", "mmap", "tensor"])
def test_out_may_be_a_second_mapping_of_the_inputs_file(kind, tmp_path):
    def mapped(name):
        if kind == "mmap":
            with open(tmp_path / name, "r+b") as file:
                return np.ndarray(x.shape, x.dtype, mmap.mmap(file.fileno(), 0))
        array = np.memmap(tmp_path / name, x.dtype, "r+", shape=x.shape)
        return (
            pytest.importorskip("torch").from_numpy(array)
            if kind == "tensor"
            else np.asarray(array)
            if kind == "ndarray"
            else array
        )

    x = random_array((300, 300))
    for name in "ab":
        x.tofile(tmp_path / name)
    (tmp_path / "link").hardlink_to(tmp_path / "a")
    for _ in range(3):  # until the launcher does the checks
        sw.transpose(mapped("a"), out=mapped("b"))
    assert not map_one_file(mapped("a"), mapped("b"))  # which would cost a temporary
    sw.transpose(mapped("a"), out=mapped("link"))
    assert_same_bits(np.asarray(mapped("a")), x.T)
