"""Where an image goes in a batch: its box, its new size, what a crop keeps of that, and the padding."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.arguments import MAX_OPTION
from stridewise._geometry.spec import Shape
from stridewise._jit import maximum, minimum
from stridewise._runtime.each import Rows, words_of_each
from stridewise._runtime.tape import Tape

DATA = {"boxes": 4, "size": 2, "flip": 1}  # what may differ from image to image, and its numbers
CROP_ROUNDS = ("floor", "even", "trunc")


class Framing(NamedTuple):
    """The options that all images share. Pairs are a height and a width."""

    size: Shape | None = None
    shortest: int | None = None
    longest: int | None = None
    crop: Shape | None = None
    crop_round: str = "floor"
    flip: bool = False
    pad: Shape | None = None
    pads_to_largest: bool = False
    multiple: int = 1
    centres: bool = True
    is_sideways: bool = False  # the images have their width first, and so has each one's own size


class Side(NamedTuple):
    """One axis of one image. `length` pixels from `start` are resized to `size`.

    `kept` of those, from `first`, lie at `offset` in a crop of `extent` pixels.
    """

    start: Any
    length: Any
    size: Any
    first: Any
    kept: Any
    offset: Any
    extent: Any

    def place(self, canvas: Any, centres: Any) -> Any:
        """Where the kept pixels start in the result."""
        return self.offset + centres * ((canvas - self.extent) // 2)


class Record(NamedTuple):
    """One image's geometry. The fields may be columns of a table, and then it is that of every image."""

    rows: Side
    columns: Side
    flip: Any  # 0 or 1

    @staticmethod
    def of(words: Any) -> Record:
        return Record(Side(*words[:7]), Side(*words[7:14]), words[14])

    @property
    def words(self) -> list[Any]:
        return [*self.rows, *self.columns, self.flip]

    def resized(self) -> Record:
        """For an image that is already what this one keeps."""
        sides = [Side(0, s.kept, s.kept, 0, s.kept, s.offset, s.extent) for s in (self.rows, self.columns)]
        return Record(sides[0], sides[1], self.flip)


RECORD_WORDS = 15


def _new_size(framing: Framing, lengths: Sequence[int]) -> Sequence[int]:
    shortest, longest = framing.shortest, framing.longest
    short, long = minimum(*lengths), maximum(*lengths)
    size = [math.floor(shortest * n / short) for n in lengths] if shortest else lengths
    if not longest:
        return size
    fitted = [maximum((2 * n * longest + long) // (2 * long), 1) for n in lengths]
    passes = minimum(maximum(maximum(*size) - longest, 0), 1) if shortest else 1  # a tape keeps one branch
    return [n + passes * (other - n) for n, other in zip(size, fitted)]


def _side(start: int, length: int, size: int, crop: int, rounding: str, flip: int) -> Side:
    kept = minimum(size, crop)
    first = round((size - kept) / 2) if rounding == "even" else (size - kept) // 2
    before = (crop - kept + (rounding == "floor")) // 2
    return Side(start, length, size, first, kept, before + flip * (crop - kept - 2 * before), crop)


def record_of(framing: Framing, number: int, shape: Sequence[int], data: Mapping[str, Any]) -> Record:
    """For an image of this height and width, with its own numbers for any of DATA."""
    top, left, *lengths = box = data.get("boxes", (0, 0, *shape))
    if "boxes" in data and not all(0 <= a < a + n <= end for a, n, end in zip(box, lengths, shape)):
        raise ValueError(
            f"boxes[{number}] is {list(box)}; as top, left, height and width it must hold a pixel, "
            f"and lie within its image of {shape[0]} x {shape[1]}"
        )
    if not all(0 < n <= MAX_OPTION for n in lengths):
        raise ValueError(f"image {number} is {shape[0]} x {shape[1]}; sides must be 1 to {MAX_OPTION}")
    size = (
        data.get("size", ())[:: -1 if framing.is_sideways else 1]
        or framing.size
        or _new_size(framing, lengths)
    )
    if not all(0 < n <= MAX_OPTION for n in size):
        raise ValueError(f"image {number} is to be resized to {tuple(size)}; sides must be 1 to {MAX_OPTION}")
    (flip,) = data.get("flip", [int(framing.flip)])
    if not 0 <= flip <= 1:
        raise ValueError(f"flip[{number}] is {flip}; it must be True or False")
    extents = framing.crop or size
    if framing.pad and any(n > most for n, most in zip(extents, framing.pad)):
        raise ValueError(f"pad is {framing.pad}, but image {number} is {tuple(extents)}, which does not fit")
    rows = _side(top, lengths[0], size[0], extents[0], framing.crop_round, 0)
    return Record(rows, _side(left, lengths[1], size[1], extents[1], framing.crop_round, flip), flip)


@functools.lru_cache(256)
def _tape(framing: Framing, names: tuple[str, ...]) -> Tape[bool]:
    def words(number: int, height: int, width: int, *numbers: int) -> tuple[bool, list[int]]:
        rest = iter(numbers)
        data = {name: list(itertools.islice(rest, DATA[name])) for name in names}
        return True, record_of(framing, number, (height, width), data).words

    return Tape(words, lambda size, value: None)


def records_of(framing: Framing, shapes: Rows, data: Mapping[str, Any], count: int) -> Rows:
    """A Record in each of `count` rows. `shapes` has heights and widths, and `data` NumPy arrays."""
    tables = [np.ascontiguousarray(data[name], np.int64).reshape(-1, DATA[name]) for name in data]
    return words_of_each(_tape(framing, tuple(data)), [shapes, *tables], count, RECORD_WORDS)


def known_canvas(framing: Framing, has_sizes: bool) -> Shape | None:
    """The height and width of the result, if the options alone tell them."""
    sides = framing.pad or framing.crop or (None if has_sizes else framing.size)
    return sides and _rounded_up(sides, framing.multiple)


def canvas_for(framing: Framing, least: Sequence[int], most: Sequence[int]) -> Shape:
    """From the least and the greatest extents of the images."""
    canvas = _rounded_up(most, framing.multiple)
    if not framing.pads_to_largest and _rounded_up(least, framing.multiple) != canvas:
        raise ValueError(
            f"images come out from {tuple(least)} to {tuple(most)}; a batch needs size= or crop=, or pad="
        )
    return canvas


def _rounded_up(sides: Sequence[int], multiple: int) -> Shape:
    return tuple([(n + multiple - 1) // multiple * multiple for n in sides])
