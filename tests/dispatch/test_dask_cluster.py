"""On a cluster of processes."""

import os
import signal
from functools import partial

import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from stridewise._dispatch.dask import reads as dask_reads  # noqa: E402

VOLUME = random_array((64, 96, 96), "uint16")


@pytest.fixture(scope="module")
def client():
    patient = {"distributed.comm.timeouts.connect": "180s", "distributed.comm.timeouts.tcp": "180s"}
    local = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False})
    with (
        dask.config.set(patient),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, timeout=180) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(dask_reads, "RIM_BYTES", 0)
    monkeypatch.setattr(dask_reads, "HELD_BYTES", 0)


def test_chunks_held_by_the_workers(client):
    x = da.from_array(VOLUME, 32).persist()
    options = dict(stride=2, padding=1, index="flat", layout="ZYX")
    for got, expected in zip(
        dask.compute(*sw.argmax_pool(x, 3, **options)), sw.argmax_pool(VOLUME, 3, **options)
    ):
        assert_same_bits(got, expected)


def test_a_worker_is_killed_midway(client, tmp_path):
    def die_once(marker, chunk, block_id=None):
        if block_id == (1, 1, 1) and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    workers = set(client.run(os.getpid).values())
    result = sw.resize(da.from_array(VOLUME, 32) + 0, (30, 50, 41))
    result = result.map_blocks(partial(die_once, tmp_path / "killed"), dtype=result.dtype, meta=result._meta)
    assert_same_bits(result.compute(), sw.resize(VOLUME, (30, 50, 41)))
    assert int((tmp_path / "killed").read_text()) in workers
