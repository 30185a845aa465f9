"""How an axis is continued past its ends, as `np.pad` continues it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stridewise._jit import maximum, minimum

EDGES = ("constant", "edge", "reflect", "symmetric", "wrap")


def period_of(edge: str, length: Any) -> Any:
    """After how many positions the continued axis repeats; 0 if it does not."""
    if edge == "reflect":
        return maximum(2 * length - 2, 1)
    return {"wrap": 1, "symmetric": 2}.get(edge, 0) * length


def bring_inside(
    edge: str,
    position: Any,
    length: Any,
    period: Any,
    least: Callable[[Any, Any], Any] = minimum,
    greatest: Callable[[Any, Any], Any] = maximum,
) -> Any:
    """The position on the axis that stands for this one. Under "constant" there is none, and it stays.

    It serves Python's ints and a kernel's values; for others, give their own `least` and `greatest`.
    """
    if edge == "constant":
        return position
    if edge == "edge":
        return least(greatest(position, 0), length - 1)
    phase = position % period
    return phase if edge == "wrap" else least(phase, period - (edge == "symmetric") - phase)
