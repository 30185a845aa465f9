"""Draws docs/img/resize.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import stridewise as sw

SIZE = 28
y, x = np.mgrid[-1:1:160j, -1:1:160j]
rings = (127.5 + 127.5 * np.cos(38 * (x**2 + y**2))).astype(np.uint8)
IMAGES = {
    'like="pillow"': {"like": "pillow"},
    'like="opencv"': {"like": "opencv"},
    'like="torch"\ncoords="align_corners"': {"like": "torch", "coords": "align_corners"},
    'like="opencv"\nmethod="area"': {"like": "opencv", "method": "area"},
}
WEIGHTS = {
    'method="nearest"': {"method": "nearest"},
    'method="nearest"\nlike="torch"': {"method": "nearest", "like": "torch"},
    'like="pillow"': {"like": "pillow"},
    'like="opencv"': {"like": "opencv"},
    'like="scipy"': {"like": "scipy"},
}

figure = plt.figure(figsize=(9, 4.1), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=(3, 1.7))
top.suptitle(f"Rings of 160 x 160 pixels, resized to {SIZE} x {SIZE}", fontsize=11)
panels = {"source": rings} | {name: sw.resize(rings, (SIZE, SIZE), **how) for name, how in IMAGES.items()}
for axis, (title, panel) in zip(top.subplots(1, 5), panels.items()):
    axis.imshow(panel, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
    axis.set_title(title, fontsize=9)
    axis.axis("off")
bottom.suptitle("The weight that each of 4 outputs (rows) gives each of 11 inputs (columns)", fontsize=11)
for axis, (title, how) in zip(bottom.subplots(1, 5), WEIGHTS.items()):
    axis.pcolormesh(
        sw.resize(np.eye(11), 4, axes=0, **how), cmap="Blues", vmin=0, vmax=1, edgecolors="0.8", lw=0.4
    )
    axis.set(title=title, aspect=1, ylim=(4, 0))
    axis.title.set_fontsize(9)
    axis.axis("off")
figure.savefig(Path(__file__).parent.parent / "img" / "resize.png", dpi=100)
