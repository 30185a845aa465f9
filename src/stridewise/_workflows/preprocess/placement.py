"""Where each image went."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.framing import Record
from stridewise._problems.preprocess import Batch
from stridewise._runtime.each import Rows


class Placement(NamedTuple):
    """Where `preprocess` put each of N images, for mapping boxes and points to the result and back.

    A point `(y, x)` of an image, measured from its top left corner, lies at `point * scale + offset` in the
    result. The fields are tensors if the images were, and otherwise NumPy arrays.

    Attributes:
        scale: The factors for y and x, as float64 of shape `(N, 2)`. A flip makes that for x negative.
        offset: The offsets for y and x, as float64 of shape `(N, 2)`.
        region: The top, left, height and width of the part that is not padding, as int64 of shape `(N, 4)`.

    Examples:
        >>> _, where = sw.preprocess(np.zeros((50, 100), "uint8"), longest=20, pad=20, return_placement=True)
        >>> where.region.tolist(), (([15, 20] - where.offset) / where.scale).tolist()
        ([[5, 0, 10, 20]], [[50.0, 100.0]])
    """

    scale: Any
    offset: Any
    region: Any


def placement_of(batch: Batch, records: Rows) -> Placement:
    rows, columns, flip = Record.of(records.T)
    scale, offset, region = (
        np.empty((batch.count, 2)),
        np.empty((batch.count, 2)),
        np.empty((batch.count, 4), "i8"),
    )
    for axis, (side, flips) in enumerate([(rows, 0), (columns, flip)]):
        place, sign = side.place(batch.canvas[axis], batch.framing.centres), 1 - 2 * flips
        scale[:, axis] = sign * side.size / side.length
        offset[:, axis] = place + flips * side.kept - sign * side.first - side.start * scale[:, axis]
        region[:, axis], region[:, 2 + axis] = place, side.kept
    return Placement(scale, offset, region)
