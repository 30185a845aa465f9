"""The one description of an image, which every format reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from stridewise._images.geometry import Geometry

COLOURS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_SAME_LETTERS = str.maketrans("DHWNB", "ZYXTT")


@dataclass(frozen=True)
class Meaning:
    """What the values stand for. A result carries each of these, or has it applied to its values."""

    colour: str | None = None  # "L", "RGB" or "CMYK", then "A" for straight alpha; None for measurements
    ends_in_alpha: bool = False  # the last channel is straight alpha, and the others are measurements
    palette: NDArray[Any] | None = None  # the RGB or RGBA bytes that each value is an index of
    lut: NDArray[Any] | None = None  # the RGB bytes that each of 256 measured values is shown as
    bits: int | None = None  # in use, where that is fewer than the dtype has
    profile: bytes | None = None  # ICC
    tone: dict[str, bytes] = field(default_factory=dict)  # gamma, primaries and HDR, as PNG's chunks
    scaling: tuple[Any, Any] | None = None  # a slope and an intercept, or one of each for every channel
    is_curved: bool = False  # ImageJ's calibration is not a straight line
    nodata: float | None = None
    is_labels: bool = False

    @property
    def has_alpha(self) -> bool:
        return (self.colour or "").endswith("A")


class Channel(NamedTuple):
    name: str | None = None
    colour: str | None = None  # as RRGGBB
    window: tuple[float, float] | None = None  # the values that are shown as black and as white


@dataclass(frozen=True)
class Description:
    """What a result keeps if its format has a place for it."""

    name: str | None = None
    channels: tuple[Channel, ...] = ()
    exif: bytes | None = None
    xmp: bytes | None = None
    text: dict[str, str] = field(default_factory=dict)  # under PNG's keywords, such as "Comment"
    attributes: dict[str, Any] = field(default_factory=dict)  # JSON
    duration: float | None = None  # of a frame, in milliseconds
    native: dict[str, Any] = field(default_factory=dict)  # what only one format holds, under its name


@dataclass(frozen=True)
class Image:
    data: Any  # a NumPy array; or, if large, a Lazy or a Dask array
    layout: str  # of the letters T, C, Z, Y and X; empty until they are named, if the file does not say
    meaning: Meaning = field(default_factory=Meaning)
    geometry: Geometry = field(default_factory=Geometry)
    description: Description = field(default_factory=Description)
    labels: dict[str, Image] = field(default_factory=dict)

    @property
    def lengths(self) -> dict[str, int]:
        return dict(zip(self.layout, self.data.shape))

    @property
    def spatial(self) -> dict[str, int]:
        """The lengths of the spatial axes, in the array's order."""
        return {letter: length for letter, length in self.lengths.items() if letter in "ZYX"}

    def meaning_now(self, data: Any, **changes: Any) -> Image:
        """With other values, which mean something else."""
        return replace(self, data=data, meaning=replace(self.meaning, **changes))

    def ordered(self, letters: str) -> Image:
        """A view with the axes in the order that they have in `letters`."""
        layout = "".join(letter for letter in letters if letter in self.layout)
        if layout == self.layout:
            return self
        return replace(self, data=self.data.transpose([self.layout.index(a) for a in layout]), layout=layout)


@dataclass(frozen=True)
class Parts:
    """What a file holds. Series are separate images; pages and frames belong together."""

    read: Callable[[int], Image]
    count: int = 1
    kind: Literal["series", "pages", "frames"] = "series"
    names: Sequence[str] = ()
    together: Callable[[], Image] | None = None  # gives all as one array, for a user who names its axes
    files: Collection[Path] = ()  # that it is spread over, if several


def whole(image: Image) -> Parts:
    return Parts(lambda _: image)


def checked_layout(layout: object, shape: tuple[int, ...]) -> str:
    letters = str(layout).upper().translate(_SAME_LETTERS)
    if not len(set(letters) & set("TCZYX")) == len(letters) == len(shape) or "X" not in letters:
        raise ValueError(
            f"--layout is {layout!r}; the image has shape {shape}, so give {len(shape)} of the letters "
            "T, C, Z, Y and X, each once and X among them"
        )
    return letters
