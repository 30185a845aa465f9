"""Larger than memory: Dask and tiled inference.

    python benchmarks/large.py [PART ...] [--folder DIR]

The parts `memory`, `deskew` and `slide` need about 10 GB of disk in the folder. dask-image is left out if it
is not installed.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
import zarr
from timing import best_times

import stridewise as sw

CHUNK = (256, 256, 256)  # 32 MiB of uint16


def noise(shape, dtype="uint16"):
    """About as hard to compress as a microscope's."""
    return np.random.default_rng(0).integers(100, 164, shape, "uint8").astype(dtype)


def graph(folder):
    """Seconds to build a graph."""
    for counts in ((10, 10, 10), (25, 20, 20), (10_000, 1, 1)):
        x = da.zeros(np.multiply(counts, CHUNK), chunks=CHUNK, dtype="uint16")
        calls = {
            "resize": lambda x=x: sw.resize(x, scale=0.5, layout="ZYX"),
            "argmax_pool": lambda x=x: sw.argmax_pool(x, 3, stride=2, padding=1, layout="ZYX"),
        }
        times = best_times(calls, seconds=0)
        print(f"graph of {counts} chunks:", ", ".join(f"{name} {t:.2f} s" for name, t in times.items()))


def speed(folder):
    """A volume in memory, halved whole and in chunks of 32 MiB."""
    x = np.tile(noise(CHUNK), (2, 2, 4))
    lazies = {
        "slices of one array": da.from_array(x, CHUNK, name=False),
        "cubes of their own": da.from_array(x, CHUNK, name=False).map_blocks(np.copy).persist(),
        "slabs of their own": da.from_array(x, (32, -1, -1), name=False).map_blocks(np.copy).persist(),
    }
    out = np.zeros([n // 2 for n in x.shape], x.dtype)
    for threads in (1, 2):
        calls = {"whole": lambda: sw.resize(x, scale=0.5, layout="ZYX")}
        for name, lazy in lazies.items():
            calls[name] = lambda lazy=lazy, n=threads: sw.resize(lazy, out.shape).persist(num_workers=n)
        with sw.threads(threads):
            times = best_times(calls, seconds=1.5)
        for name, seconds in times.items():
            rate, ratio = x.nbytes / seconds / 1e9, seconds / times["whole"]
            print(f"{threads} threads, {name:20} {rate:5.2f} GB/s  {ratio:.2f}x the whole array's time")


def peers(folder):
    """The same job in chunks of 32 MiB. Ours antialiases; the peers are spared that."""
    from skimage.transform import resize

    x = da.from_array(np.tile(noise(CHUNK), (1, 2, 2)), CHUNK, name=False).map_blocks(np.copy).persist()
    half, size = tuple(n // 2 for n in CHUNK), tuple(n // 2 for n in x.shape)
    options = dict(order=1, anti_aliasing=False, preserve_range=True)
    results = {
        "ours": sw.resize(x, size),
        "scikit-image": x.map_blocks(resize, half, chunks=half, dtype=float, **options),
    }
    if importlib.util.find_spec("dask_image"):
        from dask_image.ndinterp import affine_transform

        results["dask-image"] = affine_transform(x, 2 * np.eye(3), 0.5, size, order=1, output_chunks=half)
    times = best_times({name: result.persist for name, result in results.items()}, seconds=1)
    for name, seconds in times.items():
        print(f"{name:13} {x.nbytes / seconds / 1e9:5.2f} GB/s  {seconds / times['ours']:5.1f}x our time")


def stored(path, shape, chunk, dtype):
    """A compressed Zarr array whose chunks are links to one file of noise, so it is made at once."""
    lz4 = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    array = zarr.create_array(path, shape=shape, chunks=chunk, dtype=dtype, compressors=lz4)
    array[tuple(map(slice, chunk))] = noise(chunk, dtype)
    first, *others = (Path(path, "c", *map(str, place)) for place in np.ndindex(array.cdata_shape))
    for file in others:
        file.parent.mkdir(parents=True, exist_ok=True)
        os.link(first, file)
    return array


class Used(NamedTuple):
    cpu: float
    seconds: float
    peak: float  # bytes

    def __str__(self):
        return f"{self.seconds:5.1f} s, {self.cpu:5.2f} s of CPU, peak {self.peak / 1e9:.2f} GB"


# A child's peak starts at its parent's, so a small process stands between it and this one.
MEASURE = """
import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def in_a_process(*arguments):
    start, words = time.perf_counter(), [sys.executable, "-S", "-c", MEASURE, sys.executable, *arguments]
    # An installed package has its bytecode, and so must this clone.
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    cpu, peak = map(float, subprocess.check_output(list(map(str, words)), env=settings).split())
    return Used(cpu, time.perf_counter() - start, peak)


def memory(folder, counts=((3, 4, 2), (30, 4, 2), (4, 8, 8))):
    """Zarr to Zarr, each job in a process of its own."""
    script = (
        "import sys, zarr, dask.array as da, stridewise as sw; x = zarr.open_array(sys.argv[1]);"
        "sw.resize(da.from_zarr(x), scale=0.5, layout='ZYX').to_zarr(sys.argv[2], compressors=x.compressors)"
    )
    for count in counts:
        with tempfile.TemporaryDirectory(dir=folder) as here:
            source = stored(Path(here, "a.zarr"), np.multiply(count, CHUNK).tolist(), CHUNK, "uint16")
            used = in_a_process("-c", script, Path(here, "a.zarr"), Path(here, "b.zarr"))
            print(f"{'sw.resize':16} {source.nbytes / 1e9:5.2f} GB: {used}")


def deskew(folder, shape=(2048, 1024, 2048), shear=1.5):
    """A light-sheet stack, each plane of which lies further along than the last, from Zarr to Zarr."""
    size = (*shape[:2], shape[2] + int(shear * shape[0]))
    script = (
        "import sys, zarr, dask.array as da, stridewise as sw; x = zarr.open_array(sys.argv[1]);"
        f"y = sw.warp(da.from_zarr(x), [[1, 0, 0, 0], [0, 1, 0, 0], [{-shear}, 0, 1, 0]], {size});"
        "y.to_zarr(sys.argv[2], compressors=x.compressors)"
    )
    with tempfile.TemporaryDirectory(dir=folder) as here:
        source = stored(Path(here, "a.zarr"), shape, CHUNK, "uint16")
        used = in_a_process("-c", script, Path(here, "a.zarr"), Path(here, "b.zarr"))
        print(f"{'deskew':16} {source.nbytes / 1e9:5.2f} GB: {used}")


def slide(folder):
    """An identity model over 40,000 x 40,000, from Zarr to Zarr."""
    script = (
        "import sys, zarr, stridewise as sw; x = zarr.open_array(sys.argv[1]);"
        "out = zarr.from_array(sys.argv[2], data=x, write_data=False);"
        "sw.map_tiles(lambda stack: stack, x, 512, overlap=64, batch=4, layout='YX', out=out)"
    )
    for dtype in ("uint8", "float32"):
        with tempfile.TemporaryDirectory(dir=folder) as here:
            source = stored(Path(here, "a.zarr"), (40_000, 40_000), (1024, 1024), dtype)
            used = in_a_process("-c", script, Path(here, "a.zarr"), Path(here, "b.zarr"))
            print(f"tiles, {dtype:9} {source.nbytes / 1e9:5.2f} GB: {used}")


PARTS = {part.__name__: part for part in (graph, speed, peers, memory, deskew, slide)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--folder", help="for temporary files")
    given = parser.parse_args()
    for chosen in given.parts or PARTS:
        PARTS[chosen](given.folder)
