"""Build an OME-Zarr pyramid of a light-sheet stack, from Python and with the command.

python examples/pyramid.py
"""

import subprocess
import sys
import tempfile

import numpy as np
import zarr

import stridewise as sw

with tempfile.TemporaryDirectory() as folder:
    volume = np.random.default_rng(0).integers(0, 4096, (45, 300, 530), "uint16")
    stack = zarr.create_array(f"{folder}/stack.zarr", data=volume, chunks=(32, 128, 128))

    # Z is four times as coarse as Y and X, so the first level halves only those two.
    pyramid = sw.pyramid(stack, f"{folder}/a.ome.zarr", layout="ZYX", spacing=(2, 0.5, 0.5), factors="auto")
    for level in pyramid.attrs["ome"]["multiscales"][0]["datasets"]:
        scale, translation = (step[step["type"]] for step in level["coordinateTransformations"])
        print(f"level {level['path']}: scale {scale}, translation {translation}")
    assert np.array_equal(pyramid["1"][...], sw.resize(volume, scale=0.5, axes=(1, 2)))

    words = [f"{folder}/stack.zarr", f"{folder}/b.ome.zarr", "--voxel-size", "2,0.5,0.5", "--factors", "auto"]
    subprocess.run([sys.executable, "-m", "stridewise", "pyramid", *words], check=True)
    assert np.array_equal(zarr.open_array(f"{folder}/b.ome.zarr/2")[...], pyramid["2"][...])
