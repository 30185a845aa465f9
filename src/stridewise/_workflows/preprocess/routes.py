"""Runs a call: directly where its images allow that, and otherwise as their kind runs any problem."""

from __future__ import annotations

import struct
import sys
from collections.abc import Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from stridewise._dispatch import numpy, pillow
from stridewise._dispatch.options import freeze, freeze_exactly, is_exact, plain
from stridewise._dispatch.registry import kind_by_type
from stridewise._dispatch.request import Planner, Request
from stridewise._geometry.arguments import errors_named
from stridewise._geometry.dtypes import DType
from stridewise._geometry.framing import DATA, Record, canvas_for, known_canvas, records_of
from stridewise._geometry.spec import MAX_BYTES, Shape, Spec, nbytes, spec
from stridewise._problems.preprocess import Batch, Image
from stridewise._runtime.cache import SIZES
from stridewise._runtime.each import Rows
from stridewise._workflows.preprocess.arrays import Arrays
from stridewise._workflows.preprocess.options import check_options
from stridewise._workflows.preprocess.placement import Placement, placement_of
from stridewise._workflows.preprocess.shapes import Place, axes_of, count_images

_pack_image = struct.Struct(f"{len(Image._fields)}q").pack  # twice as fast as NumPy reads ints
_checked: dict[tuple[Any, ...], Batch] = {}


class Layout(NamedTuple):
    """A call that has been checked."""

    batch: Batch
    images: Rows  # of Image
    records: Rows  # of Record
    result: Spec


def hangs_on_data(names: Sequence[str], options: Any, has_size: bool) -> bool:
    """Whether the result's shape does."""
    is_fixed = options.get("crop") is not None or not isinstance(options.get("pad"), str | None)
    return not is_fixed and ("size" in names or ("boxes" in names and not has_size))


def places_images(planner: Any) -> bool:
    """Whether the call may ask for a Placement."""
    if isinstance(planner, Request):
        return planner.options.get("return_placement", False) is not False
    return b"return_placement" in planner._frozen  # a plan's options are pickled


def _is_ordinary(planner: Planner, arrays: tuple[Any, ...], out: Any) -> bool:
    """One array in and one out, as for any operator. A size that comes again then costs no planning."""
    if planner._names != ("images",) or places_images(planner):
        return False
    return kind_by_type(arrays) is not pillow and (out is None or _is_tensor(out) == _is_tensor(arrays[0]))


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    if _is_ordinary(planner, arrays, out):
        return None
    request = planner._request()
    count = len(arrays) - sum([name in DATA for name in request.names[-len(DATA) :]])
    images, data = arrays[:count], dict(zip(request.names[count:], arrays[count:]))
    defaults = {"size": None, **(request.operator.body.__kwdefaults__ or {})}
    options = defaults | request.options | dict(zip(request.operator.positional, request.args))
    if len(options) > len(defaults) or len(request.args) + ("size" in request.options) > 1:
        request.call(())  # Python says what is wrong
    kind = kind_by_type(images)
    with errors_named("preprocess"):
        if kind is numpy or kind is pillow:
            held: Any = Arrays(request.names, images, options)
        else:
            held = _torch().hold(request.names, images) if _is_tensor(images[0]) else None
    if held is None:
        return _by_kind(kind, planner, images, data, options, out)
    with errors_named("preprocess"):
        data = {name: _on_host(name, array) for name, array in data.items()}
        if planner is not request:  # a plan refuses other shapes
            shapes = [*[place[0] for place in held.places], *[array.shape for array in data.values()]]
            planner._job(shapes, (*held.dtypes, *[array.dtype for array in data.values()]))
        layout = _lay_out(request, options, held.places, held.dtypes, data)
    y = held.run(*layout, out, varies=bool(data) or request.names[0] != "images")
    return (y, _placement(layout, images[0])) if options["return_placement"] else y


def _torch() -> Any:
    from stridewise._workflows.preprocess import torch

    return torch


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def _on_host(name: str, array: Any) -> np.ndarray[Any, Any]:
    try:
        found = array.numpy(force=True) if _is_tensor(array) else numpy.as_ndarray(name, array)
    except ValueError:
        raise ValueError(f"{name} has rows of several lengths; each must have {DATA[name]} numbers") from None
    if found.shape == (0,):  # an empty list has no dtype
        return np.zeros((0, DATA[name]) if name != "flip" else 0, np.int64)
    return found


def _lay_out(
    request: Request, options: Any, places: Sequence[Place], dtypes: Sequence[DType], data: dict[str, Any]
) -> Layout:
    axes, listed = axes_of(options["layout"], options["to"]), request.names[:1] != ("images",)
    found = axes.images(places, listed)
    kinds, channels, given = {*dtypes}, {image[2] for image in found}, (request.args, request.options)
    key: tuple[Any, ...] = (freeze(given), tuple(data), *kinds, *channels)
    if (batch := _checked.get(key)) is None and not is_exact(key[0]):
        batch = _checked.get(key := (freeze_exactly(given), *key[1:]))
    if batch is None:
        batch = check_options(plain(options), axes, kinds, list(channels), data)
        if key[0] is not None:
            SIZES.keep(_checked, key, batch, 4 * len(key[0]) + 256 * len(batch.colours.gains))
    count, is_batch = count_images(found, listed or axes.is_stack(places[0][0]), data)
    images = np.ndarray(
        (len(found), len(Image._fields)), np.int64, bytearray().join(starmap(_pack_image, found))
    )
    records = records_of(batch.framing, images[:, :2], data, count if data else len(found))
    if (canvas := known_canvas(batch.framing, "size" in data)) is None:
        canvas = _canvas_of(batch, records)
    batch = batch._replace(count=count, frames=found[0][3], canvas=canvas)
    result = spec(axes.result_shape(batch, is_batch), batch.colours.dtype)
    if nbytes(result) > MAX_BYTES:
        raise MemoryError(f"preprocess: shape {result.shape} is past the limit of 2**62 bytes")
    return Layout(batch, images, records, result)


def _canvas_of(batch: Batch, records: Rows) -> Shape:
    record = Record.of(records.T)
    extents = [side.extent.tolist() or [0] for side in (record.rows, record.columns)]
    return canvas_for(batch.framing, list(map(min, extents)), list(map(max, extents)))


def _placement(layout: Layout, like: Any) -> Placement:
    placement = placement_of(layout.batch, layout.records)
    return (
        Placement(*[_torch().beside(like, array) for array in placement]) if _is_tensor(like) else placement
    )


def _by_kind(
    kind: Any, planner: Planner, images: tuple[Any, ...], data: dict[str, Any], options: Any, out: Any
) -> Any:
    request, layout = planner._request(), None
    if planner is request:  # a shortcut under its key would skip all this
        planner = request = request._replace(frozen=None)
    hangs = hangs_on_data(request.names, options, options["size"] is not None)
    is_known = {name: isinstance(array, np.ndarray | list | tuple) for name, array in data.items()}
    with errors_named("preprocess"):
        known = {name: _on_host(name, data[name]) for name in data if is_known[name]}
        # Data that is at hand is checked now, and not when a lazy result is computed.
        if (
            hangs
            or options["return_placement"]
            or (data and len(known) == len(data) and not _is_tensor(images[0]))
        ):
            known = {name: _on_host(name, array) for name, array in data.items()}
            specs = [kind_by_type([x]).spec_of(name, x) for name, x in zip(request.names, images)]
            places = [(x.shape, (0,) * len(x.shape), 0, 0) for x in specs]
            layout = _lay_out(request, options, places, [x.dtype for x in specs], known)
    if layout and hangs and layout.batch.count:
        pad = layout.batch.canvas[:: -1 if layout.batch.framing.is_sideways else 1]
        planner = request._replace(options=request.options | {"pad": pad})
    arrays = list((data | known).values())
    if _is_tensor(images[0]):
        arrays = [_torch().beside(images[0], array) for array in arrays]
    y = kind.apply(planner, (*images, *arrays), out)
    return (y, _placement(layout, images[0])) if layout and options["return_placement"] else y
