"""Each kind of source and layer that Dask makes, where the rims come from a second reading."""

import itertools

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from processes import run_python

import stridewise as sw

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
zarr = pytest.importorskip("zarr")

from stridewise._dispatch.dask import reads as dask_reads  # noqa: E402

SHAPE, CHUNK = (64, 96), 32
IMAGE = random_array(SHAPE)


def stored():
    return da.from_zarr(zarr.create_array({}, data=IMAGE, chunks=(CHUNK, CHUNK)))


def generator():
    return da.random.default_rng(0)


def noisy(chunk):
    return chunk + np.random.default_rng().random(np.shape(chunk), "float32")


def counting():
    calls = itertools.count()
    return lambda value: float(next(calls))


def delayed_blocks():
    def block():
        return da.from_delayed(dask.delayed(noisy)(IMAGE[:CHUNK, :CHUNK]), (CHUNK, CHUNK), "float32")

    return da.block([[block() for _ in range(3)] for _ in range(2)])


def annotated():
    with dask.annotate(retries=2):
        return stored() + 1


READ_TWICE = {
    "generator": lambda: generator().random(SHAPE, chunks=CHUNK, dtype="f4"),
    "integers": lambda: generator().integers(0, 200, SHAPE, "uint8", chunks=CHUNK),
    "unseeded": lambda: da.random.random(SHAPE, chunks=CHUNK),
    "random state": lambda: da.random.RandomState(0).normal(1, 2, SHAPE, chunks=CHUNK),
    "array parameter": lambda: generator().normal(IMAGE, 1, chunks=CHUNK),
    "lazy parameter": lambda: generator().normal(stored(), 1, chunks=CHUNK),
    "full": lambda: da.full(SHAPE, 3.0, chunks=CHUNK) + da.ones(SHAPE, chunks=CHUNK),
    "arange": lambda: da.arange(64.0, chunks=CHUNK)[:, None] * da.linspace(0, 1, 96, chunks=CHUNK),
    "eye": lambda: da.eye(64, chunks=CHUNK),
    "zarr": stored,
    "inlined": lambda: da.from_array(zarr.create_array({}, data=IMAGE), CHUNK, inline_array=True, lock=True),
    "elementwise": lambda: da.where(stored() > 0, np.sin(stored()) * 2, 1).astype("float64").clip(0, 1),
    "in memory": lambda: da.from_array(IMAGE, CHUNK) + 1,
    "sliced": lambda: stored()[1:, ::-1].T,
    "joined": lambda: da.concatenate([stored(), generator().random(SHAPE, chunks=CHUNK, dtype="f4")]),
}
READ_ONCE = {
    "function": lambda: stored().map_blocks(noisy, dtype="float32") + 1,
    "function of the place": lambda: stored().map_blocks(lambda x, block_id: noisy(x), dtype="float32"),
    "frompyfunc": lambda: da.map_blocks(np.frompyfunc(counting(), 1, 1), stored(), dtype=object).astype("f4"),
    "vectorize": lambda: stored().map_blocks(np.vectorize(counting()), dtype="float64", meta=np.ones((0, 0))),
    "global noise": lambda: stored().map_blocks(np.random.normal, dtype="float64"),
    "live generator": lambda: stored().map_blocks(np.random.default_rng(0).normal, dtype="float64"),
    "choice": lambda: generator().choice(9, SHAPE, chunks=CHUNK).astype("float32"),
    "getitem": lambda: da.from_array(IMAGE, CHUNK, lock=True, getitem=lambda x, box: noisy(x[box])),
    "delayed": delayed_blocks,
    "overlap": lambda: stored().map_overlap(noisy, 1, boundary="reflect", dtype="float32"),
    "rechunked": lambda: stored().rechunk(48),
    "reduced": lambda: stored() - stored().mean(),
    "cumulative": lambda: stored().cumsum(0),
    "annotated": annotated,
    "our own": lambda: sw.resize(stored(), scale=(1.5, 1.5)),
}


@pytest.mark.parametrize("name", [*READ_TWICE, *READ_ONCE])
def test_rims_hold_the_values_of_their_chunks(name, monkeypatch):
    monkeypatch.setattr(dask_reads, "RIM_BYTES", 0)
    monkeypatch.setattr(dask_reads, "HELD_BYTES", 0)
    x = (READ_TWICE | READ_ONCE)[name]()
    result = sw.resize(x, scale=(0.5, 0.5))
    (rims,) = (
        layer for layer in result.dask.layers if layer.startswith("rim") and layer not in x.dask.layers
    )
    assert bool(result.dask.dependencies[rims]) == (name in READ_ONCE)
    whole, got = dask.compute(x, result, scheduler="sync")
    assert_same_bits(got, sw.resize(whole, scale=(0.5, 0.5)))


def test_a_large_generated_array():
    x = generator().random((1024, 1024, 768), chunks=256, dtype="f4")
    graph = sw.resize(x, scale=0.5, layout="ZYX").dask
    graph.validate()
    assert len(graph) == 4 * x.npartitions  # two readings, the rims and the result


def test_query_planning():
    run_python("""
        import dask
        dask.config.set({"array.query-planning": True, "scheduler": "sync"})
        import dask.array as da, numpy as np, stridewise as sw
        from stridewise._dispatch.dask import reads
        reads.RIM_BYTES = reads.HELD_BYTES = 0

        image = np.random.default_rng(0).random((64, 96))
        noise = da.random.default_rng(0).random(image.shape, chunks=32)
        plain, other = da.from_array(image, 32), da.from_array(image, (24, 40))
        unaligned = da.blockwise(np.add, "yx", plain, "yx", other, "yx", dtype=float)
        sources = plain, noise, unaligned, (noise * 2).rechunk(48)[1:].T, noise.persist()
        for x in (*sources, sw.resize(noise, (70, 70)), da.core.from_array(image, 32)):
            result, expected = sw.resize(x, (30, 50)), sw.resize(x.compute(), (30, 50))
            assert type(result) is type(x) and np.array_equal(result.compute(), expected)
        for x in sources:
            result, expected = sw.resize(x, (30, 50)), sw.resize(x.compute(), (30, 50))
            assert np.array_equal((result + 1)[3:, ::2].compute(), (expected + 1)[3:, ::2])
            assert np.array_equal(result.persist().compute(), expected)

        values, indices = sw.argmax_pool(image, (3, 3))
        assert all(map(np.array_equal, dask.compute(*sw.argmax_pool(plain, (3, 3))), (values, indices)))
        got = sw.unpool(values, da.from_array(indices, 7), image.shape, (3, 3))
        assert np.array_equal(got.compute(), sw.unpool(values, indices, image.shape, (3, 3)))
        assert np.array_equal(sw.map_tiles(np.negative, plain, (20, 20), mask=plain > 0), -image)
        assert sw.resize(da.zeros((0, 6, 6), chunks=3), 4, layout="NHW").compute().shape == (0, 4, 4)
    """)
