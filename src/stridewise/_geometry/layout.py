"""What each axis of an array means."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

from stridewise._geometry import arguments
from stridewise._geometry.spec import Region, Shape, whole_region

SPATIAL, BATCH = "DHWZYXL", "NBTS"
_FORM = re.compile(r"(\.\.\.)?([A-Z]*)(?:([1-9][0-9]{0,8})C)?")


class Layout(NamedTuple):
    spatial: tuple[int, ...]  # in the order that per-axis values follow
    channel: int | None = None  # in a blocked layout, the axis that counts blocks
    block: int | None = None  # the length of the last axis of a blocked layout
    letters: str = ""  # upper case, "." for each axis of a leading "...", none for lanes; "" if unnamed


class Blocks(NamedTuple):
    """The channels of a blocked array: channel c is at `c // block` on `axis`, `c % block` on the last."""

    axis: int
    block: int
    channels: int

    def unused(self, shape: Shape) -> Region:
        """The lanes of the last block that hold no channel."""
        region = list(whole_region(shape))
        last, used = divmod(self.channels, self.block)
        region[self.axis], region[-1] = slice(last, last + 1), slice(used, self.block)
        return tuple(region)


def split_layout(name: str, layout: Any) -> tuple[bool, str, int | None]:
    """Whether a layout starts with "...", its letters in upper case, and its block size."""
    if not isinstance(layout, str):
        raise TypeError(f"{name} is {layout!r}; it must be a string such as 'NCHW' or 'HWC'")
    form = _FORM.fullmatch(layout.upper()) if layout.isascii() else None
    if form is None or set(form[2]) - set(SPATIAL + BATCH + "C"):
        raise ValueError(
            f"{name} is {layout!r}; give one letter for each axis, as in 'NCHW', '...HW' or 'nChw8c': "
            f"{' '.join(SPATIAL)} are spatial, C is the channel axis, and {' '.join(BATCH)} are batch axes"
        )
    if len(set(form[2])) != len(form[2]):
        raise ValueError(f"{name} is {layout!r}; each letter may stand only once")
    if form[3] and "C" not in form[2]:
        raise ValueError(f"{name} is {layout!r}; a blocked layout needs an axis C, as in 'nChw8c'")
    return bool(form[1]), form[2], int(form[3]) if form[3] else None


@functools.lru_cache(256)
def _parse(layout: str, rank: int) -> Layout | None:
    dots, letters, block = split_layout("layout", layout)
    extra = rank - len(letters) - bool(block)
    if extra < 0 or (extra and not dots):
        return None
    letters = "." * extra + letters
    spatial = tuple(axis for axis, letter in enumerate(letters) if letter in SPATIAL)
    return Layout(spatial, letters.index("C") if "C" in letters else None, block, letters)


def parse_layout(layout: Any, shape: Shape) -> Layout:
    if not isinstance(layout, str):
        split_layout("layout", layout)
    parsed = _parse(layout, len(shape))
    if parsed is None:
        raise ValueError(
            f"layout is {layout!r}, but shape {shape} needs one letter for each of {len(shape)} axes"
        )
    if parsed.block and shape[-1] != parsed.block:
        raise ValueError(
            f"layout is {layout!r}, so the last axis of shape {shape} must be {parsed.block} long"
        )
    return parsed


def find_spatial_axes(
    shape: Shape,
    layout: Any,
    axes: Any,
    *,
    peer_layout: str | None = None,
    names_every_axis: bool = False,
    takes_blocks: bool = False,
) -> Layout:
    """The caller's axes, from `layout`, `axes`, the peer or a size, in that order. Never a guess."""
    if layout is not None and axes is not None:
        raise ValueError(f"layout is {layout!r} and axes is {axes!r}; give only one of them")
    if axes is not None:
        found = Layout(arguments.axis_numbers("axes", axes, len(shape)))
    elif layout is not None or peer_layout is not None:
        found = parse_layout(peer_layout if layout is None else layout, shape)
    elif names_every_axis or len(shape) == 1:
        found = Layout(tuple(range(len(shape))))
    else:
        raise ValueError(
            f"say which axes of shape {shape} are spatial: give layout= (such as 'HW', 'HWC' or 'NCHW') "
            "or axes= (such as (-2, -1))"
        )
    if not found.spatial:
        given = f"layout is {layout!r}" if axes is None else f"axes is {axes!r}"
        raise ValueError(f"{given} for shape {shape}; at least one axis must be spatial")
    if found.block and not takes_blocks:
        raise ValueError(f"layout is {layout!r}, which is blocked; reorder to a plain one such as 'NHWC'")
    return found


def names_every_axis(size: Any, shape: Shape) -> bool:
    return arguments.is_sequence(size) and len(size) == len(shape)


def find_blocks(layout: Layout, shape: Shape, channels: Any) -> Blocks | None:
    """The blocks of a blocked layout, with `channels=` checked against any layout."""
    if layout.channel is None:
        if channels is not None:
            raise ValueError(f"channels is {channels!r}, but no axis is C; give a layout such as 'nChw8c'")
        return None
    block = layout.block or 1
    lanes = shape[layout.channel] * block
    count = lanes if channels is None else arguments.whole("channels", channels, 0, arguments.MAX_LENGTH)
    if not lanes - block < count <= lanes:
        held = f"{max(lanes - block + 1, 0)} to {lanes}" if block > 1 else lanes
        raise ValueError(f"channels is {count}, but shape {shape} holds {held} channels")
    return Blocks(layout.channel, block, count) if layout.block else None
