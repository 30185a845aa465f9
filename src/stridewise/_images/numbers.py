"""Numbers in a file's metadata, as its writer spelled them."""

from __future__ import annotations

import math
import re

_UNKNOWN = ("", "n/a", "none", "null")
_MAY_MARK_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def stated_number(name: str, value: object, default: float = 0.0) -> float:
    """`default` if it is absent or not finite. Some writers follow their locale, and put a decimal comma."""
    text = str(value).strip()
    if _MAY_MARK_THOUSANDS.fullmatch(text):
        raise ValueError(f"its {name} is {value!r}, whose comma may mark thousands; write it with a point")
    try:
        number = math.nan if text.lower() in _UNKNOWN else float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"its {name} is {value!r}, which is not a number") from None
    return number if math.isfinite(number) else default
