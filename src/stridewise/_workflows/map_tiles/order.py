"""Between the caller's orders of axes and the working order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from stridewise._geometry.layout import BATCH, Layout, split_layout

T = TypeVar("T")


class Order:
    """For each axis of an array, its place in the working order. The array may lack the channel axis."""

    def __init__(self, places: Sequence[int], channel: int) -> None:
        self.places, self.channel, self.has_channels = tuple(places), channel, channel in places
        self._all = self.places if self.has_channels else (*places, channel)
        self._axes = tuple(sorted(range(len(self._all)), key=self._all.__getitem__))
        self._is_working = self.places == tuple(range(len(self._all)))

    def without_channels(self) -> Order:
        return Order([place for place in self.places if place != self.channel], self.channel)

    def of_rank(self, rank: int) -> Order | None:
        """This order, or this one without its channel axis, whichever has `rank` axes."""
        order = self if rank == len(self.places) else self.without_channels()
        return order if len(order.places) == rank else None

    def own(self, working: Sequence[T]) -> tuple[T, ...]:
        """The array's shape, or a box of it, from the working one."""
        return tuple([working[place] for place in self.places])

    def working(self, own: Sequence[int]) -> tuple[int, ...]:
        return tuple([(*own, 1)[axis] for axis in self._axes])

    def working_view(self, array: Any) -> Any:
        if self._is_working:
            return array
        return _permuted(array if self.has_channels else array[..., None], self._axes)

    def own_view(self, working: Any) -> Any:
        array = _permuted(working, self._all)
        return array if self.has_channels else array[..., 0]


def _permuted(array: Any, axes: tuple[int, ...]) -> Any:
    return array.transpose(axes) if isinstance(array, np.ndarray) else array.permute(axes)


def orders(layout: Layout, rank: int, to: Any) -> tuple[Order, Order, Order]:
    """Those of `x`, of a stack, and of the result."""
    channel = rank - len(layout.spatial) - (layout.channel is not None)
    batch, spatial = iter(range(channel)), iter(range(channel + 1, rank + 1))
    places = [
        channel if axis == layout.channel else next(spatial if axis in layout.spatial else batch)
        for axis in range(rank)
    ]
    x = Order(places, channel)
    tile = [place for place in places if place >= channel] if to is None else _tile_places(to, layout, x)
    if channel in tile and not x.has_channels:
        places.insert(rank if tile[-1] == channel else places.index(channel + 1), channel)
    return x, Order([0, *(place - channel + 1 for place in tile)], 1), Order(places, channel)


def _tile_places(to: Any, layout: Layout, x: Order) -> list[int]:
    dots, letters, block = split_layout("to", to)
    if not layout.letters:
        raise ValueError(f"to is {to!r}, but the axes of x have no letters; give layout= too")
    places = {letter: place for letter, place in zip(layout.letters, x.places) if place >= x.channel}
    letters = letters[1:] if letters[:1] in BATCH else letters  # the stack's own axis
    if dots or block or set(letters) not in ({*places}, {*places, "C"}):
        raise ValueError(f"to is {to!r}; it must put the axes of a tile, {''.join(places)}, in some order")
    return [places.get(letter, x.channel) for letter in letters]
