"""Pillow images. An operator says how to read one as a picture, or else takes its stored numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stridewise._dispatch import numpy
from stridewise._dispatch.registry import kind_by_type
from stridewise._dispatch.request import Planner, Request

spec_of, runs_kernels_here = numpy.spec_of, numpy.runs_kernels_here


class Picture(NamedTuple):
    image: Any  # the Pillow image whose numbers the operator reads
    options: Mapping[str, Any] = {}  # those that change
    finish: Callable[[Any, Any], Any] | None = None  # from the operator's result and `out` to the caller's


def read(request: Request, arrays: tuple[Any, ...]) -> tuple[Request, tuple[Any, ...], Any]:
    """The call with an array for each Pillow image, and its `finish`."""
    operator, changes, finish, plain = request.operator, {}, None, list(arrays)
    options = dict(zip(operator.positional, request.args)) | request.options
    for place, array in enumerate(arrays):
        if getattr(kind_by_type([array]), "Picture", None):
            if operator.read_picture:
                array, changes, finish = operator.read_picture(array, options)
            plain[place] = np.asarray(array)
    return Request(operator, request.names, request.args, request.options | changes), tuple(plain), finish


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    given = planner._request()
    request, arrays, finish = read(given, arrays)
    kind = kind_by_type(arrays)
    if request.options.keys() == given.options.keys() and all(
        request.options[name] is value for name, value in given.options.items()
    ):
        return finish(kind.apply(planner, arrays, None), out) if finish else kind.apply(planner, arrays, out)
    if planner is not given:  # a plan refuses other shapes
        planner._job([x.shape for x in arrays], tuple([x.dtype for x in arrays]))
    return finish(kind.apply(request, arrays, None), out) if finish else kind.apply(request, arrays, out)
