"""What the axes of the images, of the data and of the result mean."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from stridewise._geometry.framing import DATA
from stridewise._geometry.layout import SPATIAL, split_layout
from stridewise._geometry.spec import Shape
from stridewise._problems.preprocess import Batch

# An image's shape, its strides, its address, and that of a list of its rows or 0.
Place = tuple[Shape, Shape, int, int]

_WANTED = {
    "boxes": "integers of shape (N, 4): top, left, height and width",
    "size": "one size, or integers of shape (N, 2)",
    "flip": "one bool, or bools of shape (N,)",
}


def _letters(name: str, layout: Any) -> tuple[str, str]:
    """All of them, and the two spatial ones."""
    dots, letters, block = split_layout(name, layout)
    spatial = letters.replace("C", "").replace("T", "")
    if dots or block or len(spatial) != 2 or set(spatial) - set(SPATIAL):
        raise ValueError(
            f"{name} is {layout!r}; it must name the axes of one image, as 'HWC' or 'CHW' do, or of one clip"
        )
    return letters, spatial


def _completed(letters: str) -> str:
    return letters + "".join([letter for letter in "TC" if letter not in letters])


class Axes:
    """A `layout` and a `to`, with H for the rows and W for the columns whatever the caller calls them."""

    def __init__(self, layout: Any, to: Any) -> None:
        (letters, spatial), (wanted, same) = _letters("layout", layout), _letters("to", to)
        if set(same) != set(spatial) or ("T" in wanted and "T" not in letters):
            raise ValueError(f"to is {to!r}; it must have the same spatial letters as layout {layout!r}")
        self.is_sideways = "HYWX".find(spatial[0]) // 2 > "HYWX".find(spatial[1]) // 2
        upright = str.maketrans(spatial, "WH" if self.is_sideways else "HW")
        self.layout, self.to, self._letters = layout, to, letters.translate(upright)
        self._wanted = "T" * ("T" in letters and "T" not in wanted) + wanted.translate(upright)
        self._outer = "NT" if self._wanted[0] == "T" else "N"  # these stay in front of the patches
        self.source = _completed("N" + self._letters)
        self.target = _completed(
            self._outer + ("wh" if self.is_sideways else "hw") + self._wanted.lstrip("T")
        )
        flat = {2: self._letters.replace("C", "")} if "T" not in letters else {}
        ranks = flat | {len(letters): self._letters, len(letters) + 1: "N" + self._letters}
        self._readers = {rank: self._reader(own) for rank, own in ranks.items()}

    @staticmethod
    def _reader(letters: str) -> Any:
        """From a shape, its strides, two addresses, a 1 and a 0, all in a row, to the fields of an Image."""
        rank = len(letters)
        lengths = [letters.index(letter) if letter in letters else -2 for letter in "HWCTN"]
        strides = [-1 if axis < 0 else rank + axis for axis in lengths]
        return operator.itemgetter(*lengths + [-4, -3] + strides)  # noqa: RUF005

    @property
    def has_channels(self) -> bool:
        return "C" in self._wanted

    def is_stack(self, shape: Shape) -> bool:
        return len(shape) > len(self._letters)

    def images(self, places: Sequence[Place], listed: bool) -> list[tuple[int, ...]]:
        """The fields of an Image for each."""
        if not places:
            raise ValueError("images is an empty list; give at least one image, or an empty stack")
        readers = self._readers
        for rank, shape in {len(place[0]): place[0] for place in places}.items():
            if rank not in readers or (listed and self.is_stack(shape)):
                raise ValueError(
                    f"images has an array of shape {tuple(shape)}; with layout {self.layout!r} "
                    + (
                        "each in a list must be one image"
                        if listed
                        else "it must be an image or a stack of them"
                    )
                )
        return [
            readers[len(shape)]((*shape, *strides, at, rows, 1, 0)) for shape, strides, at, rows in places
        ]

    def shape_of(self, image: Sequence[int]) -> Shape:
        """With the axes `source`."""
        return tuple([image["HWCTN".index(letter)] for letter in self.source])

    def result_shape(self, batch: Batch, is_batch: bool) -> Shape:
        """As the caller sees it."""
        lengths, outer, (height, width) = batch.shape, len(self._outer), batch.canvas
        grid, patch = lengths[outer : outer + 2], lengths[outer + 2 :]
        if batch.patch is None:
            return (*lengths[not is_batch : outer], *patch[: len(self._wanted.lstrip("T"))])
        if height % batch.patch[0] or width % batch.patch[1]:
            raise ValueError(
                f"patch is {batch.patch}; it must divide the height {height} and the width {width}"
            )
        return (*lengths[not is_batch : outer], math.prod(grid), math.prod(patch))


_cached_axes = functools.lru_cache(64)(Axes)


def axes_of(layout: Any, to: Any) -> Axes:
    return (_cached_axes if type(layout) is type(to) is str else Axes)(layout, to)


def count_images(
    images: Sequence[Sequence[int]], is_batch: bool, data: Mapping[str, Any]
) -> tuple[int, bool]:
    """The images of the result, and whether it has an axis for them. `data` has shapes and dtypes."""
    count, frames = len(images) * images[0][4], images[0][3]
    if len(images) > 1 and any([image[3] != frames for image in images]):
        raise ValueError(
            f"images has clips of {sorted({int(image[3]) for image in images})} frames; give one length"
        )
    for name, array in data.items():
        shape, dtype = array.shape, array.dtype
        if not shape or shape[1:] != (() if name == "flip" else (DATA[name],)):
            raise ValueError(f"{name} has shape {shape}; it must be {_WANTED[name]}")
        if dtype.kind not in ("biu" if name == "flip" else "iu"):
            raise TypeError(f"{name} has dtype {dtype}; it must be {_WANTED[name]}")
        if name == "boxes" and len(images) == 1 and (not is_batch or count == 1):
            count, is_batch = shape[0], True
        if shape[0] != count:
            raise ValueError(f"{name} has {shape[0]} rows, but there are {count} images; give one for each")
    return count, is_batch
