import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from small_kernels import map_vectors

from stridewise import _jit as jit


@pytest.mark.parametrize(
    ("dtype", "side"), [("u1", 4), ("u1", 16), ("u1", 32), ("u2", 8), ("f4", 16), ("f8", 8), ("f8", 1)]
)
def test_transpose_square(dtype, side):
    x = random_array((side, side), dtype)
    assert_same_bits(
        map_vectors(lambda *rows: jit.transpose_square(rows), dtype, *x, size=x.size), x.T.ravel()
    )


@pytest.mark.parametrize("count", [2, 3, 5])
def test_interleave_and_back(count):
    x = random_array((count, 16), "u1")
    assert_same_bits(map_vectors(lambda *rows: jit.interleave(rows), "u1", *x, size=x.size), x.T.ravel())
    got = map_vectors(lambda *rows: jit.deinterleave(rows), "u1", *x, size=x.size)
    assert_same_bits(got, x.reshape(16, count).T.ravel())


def test_uneven_parts():
    x = random_array(12, "i4")
    got = map_vectors(
        lambda v: jit.concat([v[:5], v[11], v[7:9], jit.pick(jit.split(v, 4), [9, 0, 5])]), "i4", x, size=11
    )
    assert_same_bits(got, x[[0, 1, 2, 3, 4, 11, 7, 8, 9, 0, 5]])


@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("tables", [1, 2, 3])
def test_permute(each_target, rng, size, tables):
    x = random_array((tables, each_target.vector_bytes // size), f"u{size}")
    picks = rng.integers(0, x.size, x.shape[1]).astype(x.dtype)
    assert_same_bits(
        map_vectors(lambda picks, *rows: jit.permute(rows, picks), x.dtype, picks, *x), x.ravel()[picks]
    )


def test_lookup_blocks(each_target, rng):
    x, picks = random_array((4, 16), "u1"), rng.choice([*range(16), 128, 255], (4, 16)).astype("u1")
    expected = np.take_along_axis(x, picks & 15, 1) * (picks < 128)
    assert_same_bits(map_vectors(jit.lookup_blocks, "u1", x, picks), expected.ravel())
