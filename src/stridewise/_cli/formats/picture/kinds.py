"""What each of Pillow's formats holds."""

from __future__ import annotations

from typing import NamedTuple

from PIL import Image as Pillow

MOST_PIXELS = 2**29
Pillow.MAX_IMAGE_PIXELS = MOST_PIXELS // 2  # it refuses twice this; its default refuses some phones' pictures


class Kind(NamedTuple):
    name: str  # Pillow's
    holds: frozenset[str]
    longest: int  # side


_HOLDS = {
    "AVIF": "alpha frames profile loss",
    "BMP": "bilevel",
    "DIB": "bilevel",
    "EPS": "",
    "GIF": "alpha frames palette",
    "JPEG": "inks profile loss",
    "JPEG2000": "alpha depth",
    "MPO": "inks pages profile loss",
    "MSP": "bilevel",
    "PCX": "bilevel",
    "PDF": "bilevel inks pages loss",
    "PNG": "alpha bilevel depth frames palette profile tone",
    "PPM": "depth",
    "WEBP": "alpha frames profile",
    "XBM": "bilevel",
}
_LONGEST = {"GIF": 65535, "ICO": 256, "JPEG": 65500, "MPO": 65500, "WEBP": 16383}


def kind_of(suffix: str) -> Kind | None:
    """None if Pillow cannot write it."""
    name = Pillow.registered_extensions().get(suffix.lower(), "")
    holds = {".pbm": "bilevel", ".pfm": "floats"}.get(suffix.lower(), _HOLDS.get(name, "alpha"))
    return (
        Kind(name, frozenset(holds.split()), _LONGEST.get(name, MOST_PIXELS)) if name in Pillow.SAVE else None
    )
