"""Checks of single arguments. Each error names the argument, its value and what would be right."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from stridewise._jit.symbols import Symbol, value_of

MAX_OPTION = 2**31 - 1  # of a window, stride, padding or the like
MAX_LENGTH = 2**62


@contextmanager
def errors_named(function: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        error.args = (f"{function}: {error}",)
        raise


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def whole(name: str, value: Any, least: int = 1, most: int = MAX_OPTION) -> int:
    if type(value_of(value)) is not int:
        try:
            if isinstance(value, bool):
                raise TypeError
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{name} is {value!r}; it must be a whole number") from None
    if not least <= value <= most:
        bound = f"at least {least}" if value < least else f"at most {most}"
        raise ValueError(f"{name} is {value}; it must be {bound}")
    return value


def wholes(name: str, values: Any, least: int = 1, most: int = MAX_OPTION) -> tuple[int, ...]:
    if not is_sequence(values):
        raise TypeError(f"{name} is {values!r}; it must be a sequence of whole numbers")
    return tuple([whole(name, value, least, most) for value in values])


def shape(name: str, value: Any) -> tuple[int, ...]:
    return wholes(name, value if is_sequence(value) else (value,), least=0, most=MAX_LENGTH)


def real(name: str, value: Any) -> float:
    if type(value) is Symbol:  # a tape takes only finite numbers
        return 1.0 * value
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} is {value!r}; it must be a number")
    if (isinstance(value, int) and value.bit_length() > 1023) or not math.isfinite(value):
        raise ValueError(f"{name} is {value}; it must be finite")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
        raise TypeError(f"{name} is {value!r}; it must be True or False")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, choices))}")
    return value


def per_axis(name: str, value: Any, count: int) -> tuple[Any, ...]:
    """One value for each of `count` spatial axes, from one for all or one each."""
    if not is_sequence(value):
        return (value,) * count
    if len(value) != count:
        raise ValueError(f"{name} is {value!r}; give one value, or one for each of the {count} spatial axes")
    return tuple(value)


def wholes_per_axis(name: str, value: Any, count: int, least: int = 1) -> tuple[int, ...]:
    return wholes(name, per_axis(name, value, count), least)


def axis_numbers(name: str, value: Any, rank: int) -> tuple[int, ...]:
    """Distinct axes of an array, counted from the front."""
    given = wholes(name, value if is_sequence(value) else (value,), least=-MAX_OPTION)
    if given and not rank:
        raise ValueError(f"{name} is {value!r}, but the array has no axes")
    if any(not -rank <= axis < rank for axis in given):
        raise ValueError(f"{name} is {value!r}; an array of {rank} axes has axes {-rank} to {rank - 1}")
    axes = tuple(axis % rank for axis in given)
    if len(set(axes)) != len(axes):
        raise ValueError(f"{name} is {value!r}; name each axis only once")
    return axes
