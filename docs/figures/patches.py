"""Draws docs/img/patches.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import stridewise as sw

y, x = np.mgrid[0:1:16j, 0:1:16j]
ring = np.abs(np.hypot(y - 0.45, x - 0.55) - 0.27) < 0.08
image = np.stack([0.2 + 0.7 * x, 0.3 + 0.5 * y, 0.9 - 0.6 * x], -1) * np.where(ring, 0.25, 1)[..., None]

options = dict(stride=4, layout="HWC", order="HhWwC")
tiles = sw.patches(image, 8, **options)
spaced = np.pad(tiles, [(0, 0), (0, 1), (0, 0), (0, 1), (0, 0)], constant_values=1)
panels = {
    "x": image,
    "patches(x, 8, stride=4)": spaced.reshape(27, 27, 3)[:-1, :-1],
    'fold, "sum" (shown / 4)': sw.fold(tiles, image.shape, 8, **options) / 4,
    'fold, "mean"': sw.fold(tiles, image.shape, 8, reduce="mean", **options),
}
figure, axes = plt.subplots(1, len(panels), figsize=(8, 2.3), layout="constrained")
for axis, (title, panel) in zip(axes, panels.items()):
    axis.imshow(panel, interpolation="nearest")
    axis.set_title(title, fontsize=10)
    axis.axis("off")
figure.savefig(Path(__file__).parent.parent / "img" / "patches.png", dpi=100)
