"""The command's pyramids beside tensorstore's, and its memory where the source or the result is large.

    python benchmarks/pyramid.py [PART ...] [--folder DIR]

Each job runs in a process of its own, start-up included. `speed` needs tensorstore, and
`memory` about 3 GB of disk in the folder.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import zarr
from large import in_a_process, noise, stored

SHAPE = (256, 1024, 1024)  # 0.5 GB of uint16
LZ4 = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
SOURCES = {
    "64": dict(chunks=(64, 64, 64), compressors=LZ4),
    "128": dict(chunks=(128, 128, 128), compressors=LZ4),
    "256": dict(chunks=(256, 256, 256), compressors=LZ4),
    "planes": dict(chunks=(1, 1024, 1024), compressors=LZ4),
    "zstd": dict(chunks=(64, 256, 256)),
    "shards": dict(chunks=(32, 64, 64), shards=(128, 256, 256), compressors=LZ4),
}
# The same levels with the same chunks and codecs. It takes plain means of 2x2x2, and like us does not sync.
TENSORSTORE = """
import json, pathlib, sys, tensorstore as ts
context = ts.Context({"file_io_sync": False})
def at(path, **spec):
    return {"driver": "zarr3", "kvstore": {"driver": "file", "path": path}, **spec}
level = ts.open(at(sys.argv[1]), context=context).result()
for number in range(3):
    level = ts.downsample(level, [2, 2, 2], "mean") if number else level
    metadata = json.loads(pathlib.Path(sys.argv[3], str(number), "zarr.json").read_text())
    out = ts.open(at(f"{sys.argv[2]}/{number}", metadata=metadata), create=True, context=context).result()
    out.write(level).result()
    level = out
"""
COMMAND = ("-m", "stridewise")


def speed(folder, names=tuple(SOURCES)):
    """Three levels from each kind of Zarr array; the best of three runs."""
    volume = noise(SHAPE)
    for name in names:
        with tempfile.TemporaryDirectory(dir=folder) as here:
            source, ours, theirs = (Path(here, f"{each}.zarr") for each in ("source", "ours", "theirs"))
            zarr.create_array(source, data=volume, **SOURCES[name])
            jobs = {
                ours: (*COMMAND, "pyramid", source, ours, "--levels", 3),
                theirs: ("-c", TENSORSTORE, source, theirs, ours),
            }
            runs = {result: [] for result in jobs}
            for result in [ours, theirs] * 3:
                shutil.rmtree(result, ignore_errors=True)
                runs[result].append(in_a_process(*jobs[result]))
            best = {result: min(used) for result, used in runs.items()}
            lead = best[theirs].cpu / best[ours].cpu
            print(f"{name:7} ours {best[ours]}; tensorstore {best[theirs]}; {lead:.2f}x", flush=True)


def memory(folder):
    """Jobs whose source or result is many times the memory that they take."""
    with tempfile.TemporaryDirectory(dir=folder) as here:
        small, volume, slide = (Path(here, name) for name in ("small.npy", "volume.zarr", "slide.zarr"))
        np.save(small, noise((250, 250, 250)))
        stored(volume, (1024, 2048, 2048), (256, 256, 256), "uint16")
        stored(slide, (60_000, 60_000), (1024, 1024), "uint8")
        jobs = {
            "0.03 GB to 2.3 GB": (small, "out.zarr", "--scale", 4.2),
            "8.6 GB to 16 x 32 x 32": (volume, "out.zarr", "--size", "16,32,32"),
            "3.6 GB to 256 x 256": (slide, "out.png", "--size", 256),
        }
        for name, (source, result, *options) in jobs.items():
            used = in_a_process(*COMMAND, "resize", source, Path(here, result), *options)
            print(f"{name:24} {used}", flush=True)
            shutil.rmtree(Path(here, "out.zarr"), ignore_errors=True)


PARTS = {part.__name__: part for part in (speed, memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--folder", help="for temporary files")
    given = parser.parse_args()
    for chosen in given.parts or PARTS:
        PARTS[chosen](given.folder)
