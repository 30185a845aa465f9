"""The chunks of a PNG, for those that Pillow does not pass on."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterable, Iterator

from PIL.PngImagePlugin import putchunk

TONE = ("gAMA", "cHRM", "sRGB", "cICP", "mDCV", "cLLI")
_FIRST = 33  # where the chunk after IHDR starts


def chunks(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Those between the header and the pixels."""
    at = _FIRST
    while (name := data[at + 4 : at + 8]) not in (b"IDAT", b""):
        (length,) = struct.unpack_from(">I", data, at)
        yield name.decode("latin-1"), data[at + 8 : at + 8 + length]
        at += length + 12


def with_chunks(data: bytes, more: Iterable[tuple[str, bytes]]) -> bytes:
    framed = io.BytesIO()
    for name, content in more:
        putchunk(framed, name.encode(), content)
    return data[:_FIRST] + framed.getvalue() + data[_FIRST:]
