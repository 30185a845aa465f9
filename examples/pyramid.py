"""Build a pyramid of a Zarr volume: with the command, which writes OME-Zarr, and one level with Dask.

python examples/pyramid.py
"""

import subprocess
import sys
import tempfile

import dask.array as da
import numpy as np
import zarr

import stridewise as sw

with tempfile.TemporaryDirectory() as folder:
    volume = np.random.default_rng(0).integers(0, 4096, (45, 300, 530), "uint16")
    zarr.create_array(f"{folder}/volume.zarr", data=volume, chunks=(32, 128, 128))

    arguments = ["pyramid", f"{folder}/volume.zarr", f"{folder}/volume.ome.zarr", "--levels", "3"]
    subprocess.run([sys.executable, "-m", "stridewise", *arguments], check=True)
    pyramid = zarr.open_group(f"{folder}/volume.ome.zarr", mode="r")
    for level in pyramid.attrs["ome"]["multiscales"][0]["datasets"]:
        scale, translation = (np.round(step[step["type"]], 3) for step in level["coordinateTransformations"])
        print(f"level {level['path']}: scale {scale}, translation {translation}")

    # The same level from Python. Nothing is read until it is stored, and the chunks leave no seams.
    half = sw.resize(da.from_zarr(f"{folder}/volume.zarr"), scale=0.5, layout="ZYX")
    half.to_zarr(f"{folder}/half.zarr")
    whole = sw.resize(volume, scale=0.5, layout="ZYX")
    assert np.array_equal(zarr.open_array(f"{folder}/half.zarr")[...], whole)
    assert np.array_equal(pyramid["1"][...], whole)
