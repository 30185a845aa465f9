"""Draws docs/img/transposes.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import stridewise as sw

hues = np.array([[0.85, 0.25, 0.2], [0.2, 0.6, 0.3], [0.2, 0.4, 0.85]])
x = np.arange(1, 13).reshape(3, 4)  # three channels of four pixels; 0 is an unused lane
layouts = ["CW", "WC", "Cw2c", "Cw4c"]
figure, axes = plt.subplots(len(layouts), figsize=(7, 2.2), layout="constrained")
for axis, layout in zip(axes, layouts):
    memory = sw.reorder(x, "CW", layout).ravel()
    channel, pixel = np.divmod(memory - 1, 4)
    axis.imshow(np.where(memory[:, None] > 0, hues[channel], 0.85)[None], aspect="auto")
    for at, value in enumerate(memory):
        text = f"{'RGB'[channel[at]]}{pixel[at]}" if value else "0"
        axis.text(at, 0, text, ha="center", va="center", color="white" if value else "black")
        axis.axvline(at + 0.5, color="white", linewidth=2)
    axis.text(-0.7, 0, f'"{layout}"', ha="right", va="center", family="monospace")
    axis.set_xlim(-0.5, 15.5)
    axis.axis("off")
figure.savefig(Path(__file__).parent.parent / "img" / "transposes.png", dpi=100)
