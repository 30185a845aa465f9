"""The units of length and time in OME-Zarr, OME-TIFF and ImageJ, under OME-Zarr's names."""

from __future__ import annotations

import re

_PREFIXES = {
    **{"yocto": ("y", -24), "zepto": ("z", -21), "atto": ("a", -18), "femto": ("f", -15), "pico": ("p", -12)},
    **{"nano": ("n", -9), "micro": ("\u00b5", -6), "milli": ("m", -3), "centi": ("c", -2), "deci": ("d", -1)},
    **{"": ("", 0), "deca": ("da", 1), "hecto": ("h", 2), "kilo": ("k", 3), "mega": ("M", 6)},
    **{"giga": ("G", 9), "tera": ("T", 12), "peta": ("P", 15), "exa": ("E", 18), "zetta": ("Z", 21)},
    "yotta": ("Y", 24),
}
# OME-TIFF's symbol for each unit, and its size in metres or seconds.
LENGTHS = {f"{name}meter": (f"{symbol}m", 10.0**power) for name, (symbol, power) in _PREFIXES.items()} | {
    "angstrom": ("\u00c5", 1e-10),
    "thou": ("thou", 0.0254e-3),
    "point": ("pt", 0.0254 / 72),
    "line": ("li", 0.0254 / 12),
    "inch": ("in", 0.0254),
    "foot": ("ft", 0.3048),
    "yard": ("yd", 0.9144),
    "mile": ("mi", 1609.344),
    "astronomical unit": ("ua", 149597870700.0),
    "light year": ("ly", 9460730472580800.0),
    "parsec": ("pc", 3.0856775814913673e16),
}
TIMES = {f"{name}second": (f"{symbol}s", 10.0**power) for name, (symbol, power) in _PREFIXES.items()} | {
    "minute": ("min", 60.0),
    "hour": ("h", 3600.0),
    "day": ("d", 86400.0),
}
_UNITS = LENGTHS | TIMES
_BY_SYMBOL = {symbol: name for name, (symbol, _) in _UNITS.items()}
_SPELLINGS = {
    **{symbol: name for symbol, name in _BY_SYMBOL.items() if symbol.islower()},
    **{name: name for name in _UNITS},
    **{"micron": "micrometer", "a": "angstrom", "\u00e5": "angstrom", "\u00e5ngstr\u00f6m": "angstrom"},
    **{"inches": "inch", "feet": "foot", "hr": "hour", "sec": "second", "msec": "millisecond"},
    **{"\u00b5sec": "microsecond", "nsec": "nanosecond"},
}
# OME-TIFF has these and OME-Zarr does not.
OUTSIDE_OME_ZARR = {
    **dict.fromkeys(("decameter", "astronomical unit", "light year"), "meter"),
    **dict.fromkeys(("thou", "point", "line"), "inch"),
    "decasecond": "second",
}


def named(text: object) -> str | None:
    """The unit that a file or a person means. A unit that we do not know stays as it is; pixels are none."""
    word = str(text or "").strip()
    # The last spelling of "micro" is its UTF-8, which some writers have read as Latin-1.
    plain = re.sub("^([u\u03bc]|\u00e2\u00b5)", "\u00b5", word.lower()).replace("metre", "meter")
    known = _BY_SYMBOL.get(word) or _SPELLINGS.get(plain) or _SPELLINGS.get(plain.removesuffix("s"))
    return known or (None if plain in ("", "pixel", "pixels", "px", "frame", "reference frame") else word)


def symbol(unit: str | None) -> str | None:
    return _UNITS[unit][0] if unit in _UNITS else None


def ratio(unit: str, other: str) -> float:
    """How many of `other` make one `unit`."""
    return float(f"{_UNITS[unit][1] / _UNITS[other][1]:.15g}")  # so that 1 mm is 1000 micrometres exactly
