"""Draws docs/img/lrn.png: a photograph normalized across and within its channels."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import stridewise as sw
from stridewise._cli.showcase import SAMPLE

x = sw.resize(Image.open(SAMPLE), (256, 256), dtype="float32", layout="HWC") / 255
pictures = {
    "input (photograph: NASA)": x,
    "across the channels:\nbrightness goes, hue stays": sw.lrn(x, 5, alpha=5, beta=0.5, k=0.01, layout="HWC"),
    "within 15x15:\neach neighbourhood is levelled": sw.lrn(
        x, 15, alpha=2.5, beta=0.5, k=0.01, mode="within", layout="HWC"
    ),
}
figure = Figure(figsize=(8, 3.4), layout="constrained")
for axes, (title, picture) in zip(figure.subplots(1, 3), pictures.items()):
    axes.imshow(np.clip(picture, 0, 1))
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
figure.savefig(Path(__file__).resolve().parent.parent / "img" / "lrn.png", dpi=90, bbox_inches="tight")
