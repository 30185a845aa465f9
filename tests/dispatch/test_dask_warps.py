"""Warps of Dask arrays: the bits of the whole array, from just the boxes that are read."""

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from reference.warp import points_of

import stridewise as sw

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from stridewise._dispatch.dask import boxes  # noqa: E402

X = random_array((2, 70, 80))
TURN = np.array([[0.9, 0.4, -20.2], [-0.3, 1.1, 11.7]])
TILT = np.vstack([TURN, [0.001, -0.02, 1]])  # its horizon crosses the result
POINTS = points_of(TURN, (40, 48)).astype("f4")


class Recorded:
    """A stored array that notes what is read of it."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.ndim, self.reads = (
            array,
            array.shape,
            array.dtype,
            array.ndim,
            [],
        )

    def __getitem__(self, box):
        if self.array[box].size:
            self.reads.append(tuple(part.start for part in box))
        return self.array[box].copy()


def stored(x, chunks):
    source = Recorded(x)
    return source, da.from_array(source, chunks, name=False)


@pytest.mark.parametrize(
    ("matrix", "options"),
    [
        (TURN, dict(fill=(1, 2))),
        (TURN, dict(edge="wrap")),
        (TURN, dict(method="nearest")),
        (TURN, dict(method="spline", edge="reflect")),
        (TILT, dict(method="nearest", edge="symmetric")),
        (TURN * np.nan, dict(fill=(1, 2))),
    ],
)
def test_a_warp_has_the_bits_of_the_whole(matrix, options):
    options = dict(options, layout="CHW")
    lazy = sw.warp(stored(X, (2, 35, 32))[1], matrix, (70, 96), **options)
    assert lazy.npartitions == 6
    assert_same_bits(lazy.compute(), sw.warp(X, matrix, (70, 96), **options))


@pytest.mark.parametrize("lazy", ["x", "points", "both"])
def test_either_array_of_a_remap_may_be_lazy(lazy):
    x = X if lazy == "points" else da.from_array(X, (1, 35, 40))
    points = POINTS if lazy == "x" else da.from_array(POINTS, (20, 24, 1))
    assert_same_bits(sw.remap(x, points, layout="CHW").compute(), sw.remap(X, POINTS, layout="CHW"))


def test_gradients_are_lazy_too():
    matrices, x = np.stack([TURN, TURN[::-1]]), da.from_array(X, (1, 35, 40))
    found = sw.warp_backward(x, x, matrices, layout="NHW")
    for got, expected in zip(dask.compute(*found), sw.warp_backward(X, X, matrices, layout="NHW")):
        assert_same_bits(got, expected)


def test_a_chunk_reads_only_its_box():
    source, x = stored(random_array((32, 32, 64)), 16)
    deskewed = sw.warp(x, [[1, 0, 0, 0], [0, 1, 0, 0], [-1.5, 0, 1, 0]], (32, 32, 112))
    assert not source.reads
    deskewed[16:, :16, 28:56].compute()
    assert sorted(source.reads) == [(16, 0, 0), (16, 0, 16)]
    source.reads.clear()
    assert not sw.warp(x, np.c_[np.eye(3), [1000] * 3]).compute().any() and not source.reads


@pytest.mark.parametrize("is_cast", [False, True])
def test_a_large_source_is_read_again_rather_than_held(is_cast, monkeypatch):
    source, x = stored(X[0].astype("f8" if is_cast else "f4"), (35, 32))
    x = x.astype("f4")
    once = sw.warp(x, TURN).compute()
    assert len(source.reads) == len(set(source.reads))
    monkeypatch.setattr(boxes, "HELD_BYTES", 0)
    source.reads.clear()
    assert_same_bits(sw.warp(x, TURN).compute(), once)
    assert len(source.reads) > len(set(source.reads)) if is_cast else len(source.reads) <= x.npartitions
    assert any(row % 35 for row, _ in source.reads) != is_cast


def test_a_shrinking_warp_gets_smaller_chunks():
    x = da.zeros((4096, 4096), chunks=256, dtype="uint8")
    with dask.config.set({"array.chunk-size": "256KiB"}):
        assert np.prod(sw.warp(x, np.eye(2, 3) * 16, 512).chunksize) <= 32 * 64
