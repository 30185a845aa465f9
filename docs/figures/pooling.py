"""Draws docs/img/pooling.png: an array through argmax_pool and back through unpool."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import stridewise as sw

x = np.random.default_rng(3).integers(1, 10, (4, 6))
values, indices = sw.argmax_pool(x, (2, 2))
back = sw.unpool(values, indices, x.shape, (2, 2))
panels = {  # the numbers, which of them are maxima, and the side of a window
    "x": (x, back > 0, 2),
    "argmax_pool:\nvalues": (values, values > 0, 1),
    "indices: the place\nin the window": (indices, values < 0, 1),
    "unpool": (back, back > 0, 2),
}
figure = Figure(figsize=(9, 2.3), layout="constrained")
for axes, (title, (numbers, marked, side)) in zip(
    figure.subplots(1, 4, width_ratios=(2, 1, 1, 2)), panels.items()
):
    axes.imshow(marked, cmap="Oranges", vmin=0, vmax=3)
    for (row, column), number in np.ndenumerate(numbers):
        axes.text(column, row, number, ha="center", va="center")
    rows, columns = (np.arange(0, length + 1, side) - 0.5 for length in numbers.shape)
    axes.hlines(rows, columns[0], columns[-1], "dimgray")
    axes.vlines(columns, rows[0], rows[-1], "dimgray")
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
figure.savefig(Path(__file__).resolve().parent.parent / "img" / "pooling.png", dpi=80)
