"""What the names of a DataArray's dims say of `layout` and `axes`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from stridewise._geometry import arguments
from stridewise._geometry.layout import split_layout

Dims: TypeAlias = Sequence[Hashable]

# The letters that a layout may give each dim; the first is the usual one. N, B and S pass over any dim.
_LETTERS = {"t": "T", "c": "C", "z": "DZL", "y": "HYL", "x": "WXL"}
_BATCH = "NBS"


def _key(dim: Hashable) -> str:
    return str(dim).lower()


def is_spatial(dim: Hashable) -> bool:
    return _key(dim) in ("z", "y", "x")


def is_known(dim: Hashable) -> bool:
    return _key(dim) in _LETTERS


def layout_of(dims: Dims, spelling: str = "") -> str:
    """Other dims are batch axes. It has Z, Y and X for D, H and W if `spelling`, another layout, does."""
    keys = list(map(_key, dims))
    if any(keys.count(key) > 1 for key in _LETTERS):
        raise ValueError(f"the dims {tuple(dims)} differ only in case; give layout= or axes=")
    choice = not set(spelling.upper()).isdisjoint("ZYX")
    spare, letters = [*_BATCH, *"T" * ("t" not in keys)], ""
    for place, key in reversed(list(enumerate(keys))):
        if key in _LETTERS:
            letters = _LETTERS[key][choice and is_spatial(key)] + letters
        elif spare:
            letters = spare.pop(0) + letters
        elif any(key in _LETTERS and key != "t" for key in keys[:place]):
            raise ValueError(f"a layout has too few batch letters for the dims {tuple(dims)}; give axes=")
        else:
            return "..." + letters
    return letters


def check_layout(layout: Any, dims: Dims) -> None:
    _, letters, block = split_layout("layout", layout)
    named = dims[:-1] if block else dims
    letters = letters.replace("C", "") if len(letters) > len(named) else letters  # a grey picture
    for dim, letter in zip(reversed(named), reversed(letters)):
        if is_known(dim) and letter not in _LETTERS[_key(dim)] + _BATCH:
            raise ValueError(
                f"layout is {layout!r}, which takes the dim {dim!r} of {tuple(dims)} for {letter}; "
                "leave it out, or name the dims to work on in axes="
            )


def numbered(axes: Any, dims: Dims) -> Any:
    """`axes`, with a number for each name."""
    if arguments.is_sequence(axes):
        return [numbered(axis, dims) for axis in axes]
    if isinstance(axes, str) and axes not in dims:
        raise ValueError(f"axes holds {axes!r}, which is none of the dims {tuple(dims)}")
    return dims.index(axes) if isinstance(axes, str) else axes


def layout_and_axes(
    dims: Dims, layout: Any, axes: Any, size: Any = None, spelling: str = ""
) -> tuple[Any, Any]:
    """The caller's, checked and by number. If there are none, the layout that the dims give."""
    if layout is not None:
        check_layout(layout, dims)
    elif axes is None and (count := sum(map(is_spatial, dims))):
        names_more = arguments.is_sequence(size) and count < len(size) == len(dims)
        if not names_more:
            layout = layout_of(dims, spelling)
    return layout, numbered(axes, dims)
