"""Large images go block by block, within little memory, and give what one call would."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

pytest.importorskip("zarr")
from stridewise._images import blocks
from stridewise._images.job import Job
from stridewise._images.streaming import Filter, Stretch, resized

FILTERS = [Filter(name) for name in ("linear", "cubic", "label", "nearest")] + [Filter("linear", "scipy")]


def counted(x, chunks, access, reads):
    def read(box):
        reads[str(box)] += 1
        return x[box].copy()

    return blocks.Lazy(read, x.shape, x.dtype, chunks, access)


@pytest.mark.parametrize("access", ["dense", "chunks", "once", "no room"])
@pytest.mark.parametrize("how", FILTERS, ids=lambda how: f"{how.method}-{how.like}")
def test_any_way_gives_the_bits_of_one_call(small_blocks, tmp_path, monkeypatch, rng, access, how):
    if access == "no room":
        access = "chunks"
        monkeypatch.setattr(Job, "has_room", lambda *_: False)
    for _ in range(3):
        x = rng.integers(0, 5, (2, *rng.integers(40, 90, 2)), "uint16") * np.uint16(9999)
        size = [int(n * rng.uniform(0.3, 1.6)) for n in x.shape[1:]]
        stretches, reads, job = dict(zip("YX", map(Stretch, size))), Counter(), Job(tmp_path)
        source = counted(x, (1, *rng.integers(1, 30, 2).tolist()), access, reads)
        got = job.in_memory(resized(source, "CYX", stretches, how, job))
        assert_same_bits(got, sw.resize(x, size, layout="CYX", **how._asdict()))
        assert access != "once" or set(reads.values()) == {1}


@pytest.mark.parametrize("access", ["dense", "chunks"])
@pytest.mark.parametrize(
    ("shape", "size", "method"),
    [
        ((160, 160, 160), (1, 2, 3), "linear"),
        ((160, 160, 160), (12, 12, 12), "label"),
        ((160, 160, 160), (80, 80, 80), "linear"),
        ((20, 20, 20), (160, 160, 160), "linear"),
    ],
)
def test_memory_follows_the_block(tmp_path, monkeypatch, shape, size, method, access):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 16)
    x, job, got = random_array(shape, "uint16") % 999, Job(tmp_path), np.empty(size, "uint16")
    source, stretches = counted(x, (16, 16, 16), access, Counter()), dict(zip("ZYX", map(Stretch, size)))
    with sw.threads(1):
        for is_measured in (False, True):  # the first run compiles
            is_measured and tracemalloc.start()
            job.store(resized(source, "ZYX", stretches, Filter(method), job), got)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2e6  # a quarter of the larger array
    assert abs(got - sw.resize(x, size, method=method).astype(int)).max() <= (size == (1, 2, 3))
