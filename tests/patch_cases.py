"""Random calls of patches and fold, each with the tables that the reference takes."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from reference import patches as reference

EDGES = ("constant", "edge", "reflect", "symmetric", "wrap")


class Case(NamedTuple):
    shape: tuple
    size: tuple
    options: dict
    tables: dict
    order: tuple  # the reference's axes, in the order of the result


def make_case(
    layout, shape, size, *, order=None, stride=1, dilation=1, padding=0, inflate=1, edge="constant"
):
    """`padding` is a number or a pair for each axis; the other per-axis options are as for `patches`."""
    spatial = [axis for axis, letter in enumerate(layout) if letter in "DHW"]
    size, stride, dilation, inflate = (
        tuple(np.broadcast_to(value, len(spatial)).tolist()) for value in (size, stride, dilation, inflate)
    )
    padding = np.broadcast_to(padding, (len(spatial), 2)).tolist()
    tables = {
        axis: reference.taps(shape[axis], *per_axis, edge, gap)
        for axis, gap, *per_axis in zip(spatial, inflate, size, stride, dilation, padding)
    }
    letters = layout + "".join(layout[axis].lower() for axis in spatial)
    if order is None:
        patch = [letter if letter == "C" else letter.lower() for letter in layout if letter != "N"]
        order = "".join([letter for letter in layout if letter != "C"] + patch)
    options = dict(stride=stride, dilation=dilation, padding=padding, inflate=inflate, edge=edge)
    options |= dict(layout=layout, order=order)
    return Case(tuple(shape), size, options, tables, tuple(map(letters.index, order)))


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    layout = str(
        rng.choice(["W", "NW", "WC", "CW", "HW", "HWC", "CHW", "NHWC", "NCHW", "HCW", "DHWC", "CDHW"])
    )
    spatial = [letter for letter in layout if letter in "DHW"]
    longest = (40, 9, 4)[len(spatial) - 1]
    shape = [int(rng.integers(1, 1 + (longest if letter in spatial else 4))) for letter in layout]
    size, stride, dilation, inflate = (
        rng.choice(values, len(spatial))
        for values in ([1, 2, 3, 3, 4], [1, 1, 2, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2, 3])
    )
    padding = rng.choice([0, 0, 1, 2, 7], (len(spatial), 2))
    lengths = np.array([shape[layout.index(letter)] for letter in spatial])
    padding[:, 1] += np.maximum((size - 1) * dilation - (lengths - 1) * inflate - padding.sum(1), 0)
    letters = [*layout, *(letter.lower() for letter in spatial)]
    order = "".join(rng.permutation(letters)) if rng.random() < 0.5 else None
    options = dict(stride=stride, dilation=dilation, padding=padding, inflate=inflate)
    return make_case(layout, shape, size, order=order, edge=str(rng.choice(EDGES)), **options)


def random_region(problem, rng):
    return tuple(
        slice(0, length) if source is None else slice(*sorted(rng.choice(length + 1, 2, False).tolist()))
        for length, source in zip(problem.outputs[0].shape, problem.sources)
    )
