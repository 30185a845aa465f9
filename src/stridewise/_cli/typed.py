"""Sizes, factors and lengths, as people type them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from stridewise._images import units

_EXAMPLES = {
    "size": "480,640 (height, width) or 640x480 (width by height)",
    "scale": "0.5, 50% or 1/2",
    "spacing": "1.5, 500um or 1,1,2.5",
    "voxel-size": "0.5, 250nm or 2,0.5,0.5",
    "factors": "auto or 1,2,2",
    "chunks": "64,128,128",
    "shards": "256,512,512",
}
_NUMBER = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?)(?:/(\d+\.?\d*))?(\D*)")
_TIMES = re.compile(r"\s*(?:(?<!p)(?<!pi)x|[\u00d7\u2715\u0445*]|by)\s*")  # but not the x of "px" or "pixels"


class Typed(NamedTuple):
    option: str
    values: list[Any]
    is_x_first: bool  # written as 1920x1080

    def by_letter(self, orders: Sequence[str], every: str) -> dict[str, Any]:
        """One value is for the axes `every`, and a list for the first of `orders` that is as long."""
        if len(self.values) == 1:
            return dict.fromkeys(every, self.values[0])
        for order in orders:
            if len(order) == len(self.values) and not (self.is_x_first and set(order) - set("XYZ")):
                return dict(zip(sorted(order) if self.is_x_first else order, self.values))
        raise ValueError(
            f"--{self.option} has {len(self.values)} values, but the spatial axes are {orders[0]}"
        )


def wholes(option: str, text: str) -> Typed:
    """In a size such as 800x or x600, the length that is left out is None."""
    words, is_x_first = _words(option, text)
    if len(words) == 1 and "," in words[0]:
        if (
            re.fullmatch(r"\d,\d{3}\D*|\d{1,3}(,\d{3})*(,0\d\d)(,\d{3})*\D*", words[0])
            and option != "factors"
        ):
            plain, spaced = words[0].replace(",", ""), words[0].replace(",", ", ")
            raise ValueError(
                f"--{option} is {text!r}, whose comma may mark thousands; write {plain} or '{spaced}'"
            )
        words = words[0].split(",")
    if any(re.match(r"\d+[,.']\d{3}|0\d\d", word) for word in words):
        raise ValueError(
            f"--{option} is {text!r}, which may mark thousands; write each length in digits alone"
        )
    is_open = option == "size" and is_x_first and len(words) == 2 and any(words)
    words = words if is_open or not is_x_first else [word for word in words if word]
    suffixes = dict.fromkeys(("", "px", "pixel", "pixels", "voxels"), 1)
    values = [None if is_open and not word else _number(option, text, word, suffixes) for word in words]
    if not values or any(value and value.denominator > 1 for value in values):
        raise _wrong(option, text, "whole numbers")
    return Typed(option, [value and int(value) for value in values], is_x_first)


def reals(option: str, text: str, unit: str | None = None) -> Typed:
    """Factors, or with a `unit` lengths in it. A unit or a % after the last number holds for all."""
    words, is_x_first = _words(option, text)
    words = [word for word in words if word]
    if len(words) == 1 and not re.fullmatch(r"0,\d+\D*", words[0]):
        if re.fullmatch(r"\d+,\d+\D*", words[0]):
            point, spaced = words[0].replace(",", "."), words[0].replace(",", ", ")
            raise ValueError(
                f"--{option} is {text!r}, which may be one number or two; write {point} or '{spaced}'"
            )
        words = words[0].split(",")
        if "0" in words[:-1]:
            raise ValueError(f"--{option} is {text!r}; in a list, write decimals with a point, as in 0.5,0.5")
    if any(re.match(r"[1-9]\d{0,2},\d{3}(?!\d)", word) for word in words):
        raise ValueError(
            f"--{option} is {text!r}, whose comma may mark thousands; write decimals with a point"
        )
    written = [re.sub(r".*\d\.?", "", word) for word in words]
    if not words or (any(written) and not written[-1]):
        raise _wrong(option, text, "numbers")
    suffixes = {"": Fraction(1), "%": Fraction(1, 100)} if unit is None else {"": Fraction(1)}
    for suffix in written:
        if unit and (name := units.named(suffix)) in units.LENGTHS:
            suffixes[suffix] = Fraction(str(units.ratio(name, unit)))
    words = [word.replace(",", ".") + ("" if own else written[-1]) for word, own in zip(words, written)]
    return Typed(option, [float(_number(option, text, word, suffixes)) for word in words], is_x_first)


def name(text: str | None) -> str | None:
    """Of a method or a peer."""
    return None if text is None else text.strip().lower().replace("_", "-")


def _words(option: str, text: str) -> tuple[list[str], bool]:
    """Splits at all that can only separate numbers, and so not at a comma between two digits."""
    seen = "".join(each for each in text if unicodedata.category(each) != "Cf")  # Windows copies such marks
    plain = unicodedata.normalize("NFKC", seen).lower().replace("\u2044", "/").replace("\u2019", "'")
    plain = plain.strip().strip("\"'()[]{}\u201c\u201d\u2018").strip().rstrip(",;")
    plain = re.sub(r"\s*/\s*", "/", plain)
    if re.fullmatch(r"\d \d{3}", plain):
        raise ValueError(f"--{option} is {text!r}, whose space may mark thousands; leave it out, or put ', '")
    crossed = _TIMES.split(plain)
    words = crossed if len(crossed) > 1 else re.split(r"\s*;\s*|\s+,\s*|,\s+|\s+(?=[\d.])", plain)
    if len(crossed) > 1 and any(re.search(r"\d\s+\d", word) for word in words):
        raise ValueError(f"--{option} is {text!r}, whose space may mark thousands; leave it out")
    return [re.sub(r"\s", "", word) for word in words], len(crossed) > 1


def _number(option: str, text: str, word: str, suffixes: dict[str, Any]) -> Fraction:
    found = _NUMBER.fullmatch(word)
    if (
        not found
        or found[3] not in suffixes
        or not all(0 < float(n or 1) < math.inf for n in found.groups()[:2])
    ):
        raise _wrong(option, text, "numbers")
    return Fraction(found[1]) / Fraction(found[2] or 1) * suffixes[found[3]]


def _wrong(option: str, text: str, what: str) -> ValueError:
    return ValueError(f"--{option} is {text!r}; give {what} above 0, such as {_EXAMPLES[option]}")
