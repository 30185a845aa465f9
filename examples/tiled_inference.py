"""Segment a Zarr image with a torch model, tile by tile, into a Zarr array of labels.

python examples/tiled_inference.py
"""

import tempfile

import numpy as np
import torch
import zarr

import stridewise as sw

# A stand-in for a trained network. It scores two classes: darker and brighter than 128 after smoothing.
model = torch.nn.Conv2d(1, 2, 9, padding=4).eval()
with torch.no_grad():
    model.weight[0], model.weight[1] = 0, 1 / 81
    model.bias[:] = torch.tensor([128.0, 0.0])

with tempfile.TemporaryDirectory() as folder:
    rows, columns = np.ogrid[:700, :900]
    cells = np.sin(rows / 17) * np.sin(columns / 23) > 0.3
    pixels = np.random.default_rng(0).normal(np.where(cells, 176, 80), 30).clip(0, 255).astype("uint8")
    image = zarr.create_array(f"{folder}/image.zarr", data=pixels[None], chunks=(1, 256, 256))
    labels = zarr.create_array(f"{folder}/labels.zarr", shape=cells.shape, chunks=(256, 256), dtype="uint8")

    sw.map_tiles(
        model,
        image,
        192,
        overlap=32,
        batch=4,
        layout="CYX",
        finish=lambda scores: scores.argmax(axis=0),  # the scores of the whole image are never held
        out=labels,
        progress=True,
    )
    right = (labels[...] == cells).mean()

print(f"{right:.1%} of the pixels have the right label")
assert right > 0.97
