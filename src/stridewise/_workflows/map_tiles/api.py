"""`map_tiles` and its arguments."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from stridewise._dispatch.call import Array
from stridewise._dispatch.kinds import named_axes, spec_of, xarray_side
from stridewise._dispatch.out import check_out, may_overlap
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.layout import Layout, find_spatial_axes, names_every_axis
from stridewise._geometry.origins import Origin, cells
from stridewise._geometry.spec import Shape, spec
from stridewise._geometry.weights import check_weights, window_weights
from stridewise._workflows.map_tiles.canvas import Canvas, Ending
from stridewise._workflows.map_tiles.grid import Grid, Line
from stridewise._workflows.map_tiles.host import Host, is_torch, torch_side
from stridewise._workflows.map_tiles.loop import run
from stridewise._workflows.map_tiles.model import Model, named_parts, one_array, prepared
from stridewise._workflows.map_tiles.order import Order, orders
from stridewise._workflows.map_tiles.source import Source, StoredSource, chunk_shape

MAX_TILE = 2**31  # elements


def map_tiles(
    fn: Callable[[Any], Any],
    x: Array,
    size: int | Sequence[int],
    *,
    overlap: float | Sequence[float] = 0,
    margin: int | Sequence[int] = 0,
    weights: Any = "gaussian",
    mask: Array = None,
    fill: Any = 0,
    batch: int = 1,
    finish: Any = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    to: str | None = None,
    out: Array = None,
    progress: bool = False,
) -> Array:
    """Run a model over an array in overlapping tiles, and blend its outputs.

    Only one row of tiles is in memory at a time. The last tile on each axis is moved back so that it ends
    with the array, and an axis that is shorter than a tile is padded with zeros.

    Args:
        fn: The model. It takes a batch of tiles, each with the channel and spatial axes of `x`. It returns a
            batch of outputs, or a tuple or a dict of batches. It may change the dtype, change or drop the
            channels, and upsample or downsample by a whole number. If it is a torch module, or `x` is a
            tensor, it gets tensors and runs without gradients.
        x: An array in memory, a tensor on a GPU, or a Zarr, HDF5, Dask or memory-mapped array.
        size: The length of a tile on each spatial axis, including its margins.
        overlap: How many elements neighbouring tiles share, not counting their margins. A number below 1 is a
            fraction of the tile.
        margin: How many elements `fn` cuts from each side of a tile. `x` is mirrored that far past its
            borders.
        weights: The weights with which float outputs are averaged: `"gaussian"`, `"hann"`, None for equal
            weights, or an array. An array has the spatial shape of a tile without its margins, in the axis
            order of `x`. For integer outputs, the tile with the greatest weight wins.
        mask: Booleans over the spatial axes, at any resolution. A tile that touches no true element is
            skipped.
        fill: The result where no tile was run: a number, or a list of one for each channel.
        batch: The greatest number of tiles in one call of `fn`.
        finish: A function that is applied to each blended part of the result before it is stored, such as an
            argmax. It gets all the result's axes. It may change the dtype, and change or drop the channels.
        layout: The axes of `x`, such as `"CZYX"`. Batch axes are looped over.
        axes: The spatial axes, given in place of `layout`. The rest are batch axes.
        to: The layout of a tile as `fn` takes and returns it, such as `"CYX"`. The result has the layout of
            `x`.
        out: A NumPy, torch, Zarr, HDF5 or memory-mapped array to write into. Each chunk is written once.
        progress: Whether to show a progress bar, which needs the package Rich.

    Returns:
        An array, or a tuple or a dict of arrays if `fn` returns one. In that case `out` must be a tuple or a
        dict too, and `fill` and `finish` may be.

    Examples:
        >>> sw.map_tiles(lambda tiles: 2 * tiles, np.arange(7.0), 4, overlap=2)
        array([ 0.,  2.,  4.,  6.,  8., 10., 12.])
        >>> sw.map_tiles(lambda tiles: tiles[:, 2:], np.arange(6), 5, margin=1, mask=[True, False], fill=-1)
        array([ 1,  2,  3, -1, -1, -1])
    """
    with arguments.errors_named("map_tiles"):
        named, (layout, axes) = x, named_axes(x, layout, axes, size, to)
        if labels := xarray_side(x):
            x, mask = labels.data_of(x), labels.data_of(labels.in_order_of(x, mask))
        batch, has_tensors = arguments.whole("batch", batch), is_torch(x)
        with_torch = has_tensors or any(is_torch(f, "Module") for f in (fn, *named_parts(finish).values()))
        place = torch_side().place_of(x) if with_torch else Host()
        call, source = prepared("fn", fn, has_tensors), _readable(place, "x", x)
        shape = tuple(source.shape)
        found = find_spatial_axes(shape, layout, axes, names_every_axis=names_every_axis(size, shape))
        x_order, stack_order, result_order = orders(found, len(shape), to)
        lines = _lines(shape, found, size, overlap, margin)
        weights, mask = _weights(weights, lines), _mask(mask, lines)
        finishes = {key: _finish(place, part, has_tensors) for key, part in named_parts(finish).items()}
        fills = {key: _fill(part) for key, part in named_parts(fill).items()}
        outs = {key: _writable(part, source) for key, part in named_parts(out).items()}
        targets = [target for target in outs.values() if target is not None]
        items = x_order.working(shape)[: x_order.channel]
        together = _items_together(result_order, targets)
    if 0 in shape:
        return _like(x, place.new(shape, place.dtype_of(source))) if out is None else out

    source, in_place = _safe_to_overwrite(source, targets)
    kind = Source if (isinstance(source, np.ndarray) and not in_place) or is_torch(source) else StoredSource
    model = Model(place, call, stack_order)

    def canvases_for(grid: Grid, results: list[Any]) -> list[Canvas]:
        is_by_channel = model.is_single and isinstance(fill, tuple)
        endings = map(
            Ending,
            model.for_each_result("finish", finishes),
            [_fill(fill)] if is_by_channel else model.for_each_result("fill", fills),
            model.for_each_result("out", outs, is_shared=False),
        )
        own = [result_order if has else result_order.without_channels() for has in model.has_channels]
        return [Canvas(place, grid, weights, in_place, *each) for each in zip(own, results, endings)]

    with sys.modules["torch"].no_grad() if with_torch else nullcontext():
        source_for = functools.partial(kind, place, source, x_order, stack_order)
        canvases = run(model, source_for, canvases_for, Grid(lines, items, together, mask), batch, progress)
    given = model.for_each_result("out", named_parts(out), is_shared=False)

    def result(canvas: Canvas) -> Any:
        y = _like(x, canvas.out)
        return labels.labelled(y, _origins(shape, x_order, y.shape, result_order), [named]) if labels else y

    return model.packed([result(canvas) if own is None else own for canvas, own in zip(canvases, given)])


def _origins(shape: Shape, order: Order, new_shape: Shape, new_order: Order) -> list[Origin]:
    """The channels are the model's own, and it multiplies or divides each length by a whole number."""
    origins = []
    for place, new in zip((new_order.of_rank(len(new_shape)) or new_order).places, new_shape):
        axis = order.places.index(place) if place in order.places else None
        if axis is None or place == order.channel:
            origins.append(Origin(axis, None))
            continue
        steps = [k for k in range(-(-shape[axis] // new), shape[axis] + 1)[:2] if -(-shape[axis] // k) == new]
        step = shape[axis] / new if new >= shape[axis] else steps[0] if len(steps) == 1 else None
        origins.append(Origin(axis, cells(step) if step else None))
    return origins


def _lines(shape: Shape, found: Layout, size: Any, overlap: Any, margin: Any) -> list[Line]:
    """By rising axis."""
    sizes = arguments.wholes_per_axis("size", size, len(found.spatial))
    overlaps = arguments.per_axis("overlap", overlap, len(sizes))
    margins = arguments.wholes_per_axis("margin", margin, len(sizes), least=0)
    if math.prod(sizes) > MAX_TILE:
        raise MemoryError(f"map_tiles: size is {size!r}; a tile may hold at most {MAX_TILE} elements")
    return [
        Line.of(shape[axis], *rest) for axis, *rest in sorted(zip(found.spatial, sizes, overlaps, margins))
    ]


def _weights(weights: Any, lines: list[Line]) -> Any:
    window = tuple(line.size for line in lines)
    if is_torch(weights):
        weights = Host().take("weights", weights)
    is_single = type(weights) is np.ndarray and (weights.shape, weights.dtype) == (window, np.float32)
    if is_single and 0 <= weights.min() <= weights.max() < np.inf:
        return weights  # to widen them costs as much as to blend several tiles
    checked = check_weights(weights, window)
    if not isinstance(checked, bytes):
        return checked
    values = window_weights(checked, window)
    if values.min() < 0:
        raise ValueError(f"weights holds {values.min()}; none may be negative")
    return values


def _mask(mask: Any, lines: list[Line]) -> Any:
    if mask is None:
        return None
    mask = _readable(Host(), "mask", mask)
    if mask.dtype.kind not in "biu":
        raise TypeError(f"mask has dtype {mask.dtype}; it must be boolean, as mask > 0.5 is")
    if len(mask.shape) != len(lines) or 0 in mask.shape:
        raise ValueError(
            f"mask has shape {mask.shape}; it needs the {len(lines)} spatial axes of x, none empty"
        )
    return mask


def _fill(fill: Any) -> Any:
    values = np.asarray(fill)
    if not dtypes.is_number(values.dtype) or values.ndim > 1:
        raise TypeError(f"fill is {fill!r}; it must be a number, or a list of one for each channel")
    return values


def _finish(place: Host, finish: Any, takes_tensors: bool) -> Callable[[Any], Any] | None:
    if finish is None:
        return None
    call = prepared("finish", finish, takes_tensors)
    return lambda band: one_array(place, "finish", call(band))


def _items_together(order: Order, outs: list[Any]) -> Shape:
    """For each batch axis, how many items a chunk of the results holds."""
    counts = (1,) * order.channel
    for out in outs:
        if (own := order.of_rank(len(out.shape))) is None:
            raise ValueError(f"out has shape {tuple(out.shape)}; it needs the {len(order.places)} axes of x")
        counts = tuple(map(max, counts, own.working(chunk_shape(out))))
    return counts


def _readable(place: Host, name: str, x: Any) -> Any:
    """`x` as an array of `place`, unless it is stored and can be read in slices."""
    if is_torch(x):
        return place.take(name, x)
    if hasattr(x, "__dask_graph__"):
        spec_of(name, x)  # refuses masks and unknown shapes
    is_stored = hasattr(x, "shape") and isinstance(getattr(x, "dtype", None), np.dtype)
    source = x if is_stored and not isinstance(x, np.ndarray | np.generic | tuple) else place.take(name, x)
    dtypes.require_movable(name, source.dtype)
    return source


def _writable(out: Any, x: Any) -> Any:
    if is_torch(out):
        out = torch_side().to_write(out, x)
    if isinstance(out, np.ndarray):
        check_out(out, (spec(out.shape, out.dtype),))
    elif out is not None and (hasattr(out, "dask") or not hasattr(out, "shape")):
        raise TypeError(f"out is a {type(out).__name__}; give a NumPy, Zarr or HDF5 array, or a tensor")
    return out


def _safe_to_overwrite(x: Any, outs: list[Any]) -> tuple[Any, bool]:
    """`x` or a copy, and whether it is itself a result, whose rows are stored after their last reading."""
    if is_torch(x):
        memory = x.untyped_storage().data_ptr()
        is_shared = any(is_torch(out) and out.untyped_storage().data_ptr() == memory for out in outs)
        return x.clone() if is_shared else x, False
    if not isinstance(x, np.ndarray):
        return x, False
    shared = [out for out in outs if isinstance(out, np.ndarray) and may_overlap(x, out)]
    if all(out.__array_interface__ == x.__array_interface__ for out in shared):
        return x, bool(shared)
    return x.copy(), False


def _like(x: Any, result: Any) -> Any:
    if (jax := sys.modules.get("jax")) is not None and isinstance(x, jax.Array):
        return jax.numpy.asarray(result)
    return torch_side().to_tensor(result) if is_torch(x) else result
