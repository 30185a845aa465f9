"""Where the axes of a result lie in the inputs, for arrays that carry names and coordinates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from stridewise._geometry.bins import Bins
from stridewise._geometry.spec import Spec
from stridewise._geometry.window import Window


class Line(NamedTuple):
    """Element o of a result's axis lies at index `start + o * step` of an input's axis."""

    start: float = 0.0
    step: float = 1.0

    def inverse(self) -> Line | None:
        return Line(-self.start / self.step, 1 / self.step) if self.step else None


class Origin(NamedTuple):
    axis: int | None  # of the input whose name it takes; None if it is new, or merges several
    line: Line | None = Line()  # None if its elements have no place on that axis
    part: str = ""  # "window" or "lane", if it is not that axis itself
    array: int = 0  # the place of that input


NEW = Origin(None, None)


def along(axes: Iterable[int], lines: Mapping[int, Line | None] = {}, array: int = 0) -> list[Origin]:
    """These axes of an input, unchanged unless they have a line."""
    return [Origin(axis, lines.get(axis, Line()), array=array) for axis in axes]


def unmoved(x: Spec) -> Callable[[int], list[Origin]]:
    return lambda _: along(range(len(x.shape)))


def inverse(origins: Sequence[Origin], rank: int) -> list[Origin]:
    """From the result back to an input of this rank, as a gradient goes."""
    found = {
        axis: Origin(place, line and line.inverse())
        for place, (axis, line, part, _) in enumerate(origins)
        if not part
    }
    return [found.get(axis, NEW) for axis in range(rank)]


def cells(step: float) -> Line:
    """The centres of cells of `step` elements that tile an axis."""
    return Line((step - 1) / 2, step)


def centres(window: Window | Bins, inflate: int = 1) -> Line:
    if isinstance(window, Bins):
        return cells(window.whole / window.bins)
    return Line(((window.span - 1) / 2 - window.before) / inflate, window.stride / inflate)
