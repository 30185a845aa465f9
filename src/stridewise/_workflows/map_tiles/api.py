"""Running a model over an array in overlapping tiles."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from stridewise._dispatch.call import Array
from stridewise._dispatch.kinds import spec_of
from stridewise._dispatch.numpy import as_ndarray
from stridewise._dispatch.out import check_out
from stridewise._dispatch.runner import NDArray
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.layout import find_spatial_axes, names_every_axis
from stridewise._geometry.spec import Shape, spec
from stridewise._geometry.weights import check_weights, window_weights
from stridewise._workflows.map_tiles.bands import Source, chunk_shape
from stridewise._workflows.map_tiles.canvas import Canvas, Tiling, is_shared
from stridewise._workflows.map_tiles.grid import Line, Tile, tiles

MAX_TILE = 2**31  # elements


def map_tiles(
    fn: Callable[[Any], Any],
    x: Array,
    size: int | Sequence[int],
    *,
    overlap: float | Sequence[float] = 0,
    weights: Any = "gaussian",
    batch: int = 1,
    finish: Callable[[Any], Any] | None = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    out: Array = None,
    progress: bool = False,
) -> Array:
    """Call `fn` on overlapping tiles of `x`, and blend its answers. Only a band of tiles is in memory.

    The last tile on an axis lies flush with the end; an axis shorter than the tile is padded with zeros.

    Args:
        fn: Takes a stack of tiles, each with the channel and spatial axes of `x`, and returns a stack. It may
            change the dtype, change or drop the channels, and scale the tile by a whole factor. It gets
            tensors, without gradients, if it is a torch module or `x` is a tensor.
        x: An array in memory, or a Zarr, HDF5, Dask or memory-mapped one.
        size: The length of a tile on each spatial axis.
        overlap: The elements that neighbouring tiles share, or a fraction of `size` below 1.
        weights: `"gaussian"`, `"hann"`, None for equal weights, or an array of a tile's spatial shape in
            the axis order of `x`. Float answers are averaged with them. For integer answers the
            heaviest tile wins.
        batch: The most tiles in a stack.
        finish: Applied to each finished band, which has the axes of the result, before it is stored. It may
            change the dtype, and change or drop the channels.
        layout: The axes of `x`, such as `"CZYX"`. Batch axes are looped over.
        axes: The spatial axes, in place of `layout`; the rest are batch axes.
        out: A NumPy, torch, Zarr, HDF5 or memory-mapped array to write into. Each chunk is written once.
        progress: Whether to show a progress bar, which needs Rich.

    Examples:
        >>> sw.map_tiles(lambda tiles: 2 * tiles, np.arange(7.0), 4, overlap=2)
        array([ 0.,  2.,  4.,  6.,  8., 10., 12.])
    """
    with arguments.errors_named("map_tiles"):
        batch, has_tensors = arguments.whole("batch", batch), _is_torch(x, "Tensor")
        model = _on_arrays("fn", fn, has_tensors)
        finisher = None if finish is None else _on_arrays("finish", finish, has_tensors)
        source, target = _readable(x), _writable(out)
        tiling = _tiling(tuple(source.shape), size, overlap, weights, layout, axes)
    if is_shared(source, target) and source.__array_interface__ != target.__array_interface__:
        source = source.copy()  # in place, rows are stored after their last reading; no other overlap is safe

    if 0 in tiling.shape:
        result = np.empty(tiling.shape, source.dtype)
    else:
        order = tiles(tiling.shape, tiling.lines, _items_together(tiling, target))
        canvas = None
        with _progress_bar(tiling, progress) as advance:
            for tile, answer in _answers(model, source, tiling, order, batch):
                canvas = canvas or Canvas(tiling, answer, finisher, target, source)
                canvas.add(tile, answer)
                advance()
                del answer  # so that the next stack takes this one's memory, which is in the cache
            assert canvas is not None
            canvas.flush()
        result = canvas.out
    if out is not None:
        return out
    if (jax := sys.modules.get("jax")) is not None and isinstance(x, jax.Array):
        return jax.numpy.asarray(result)
    return _torch().to_tensor(result) if has_tensors else result


def _tiling(shape: Shape, size: Any, overlap: Any, weights: Any, layout: Any, axes: Any) -> Tiling:
    found = find_spatial_axes(shape, layout, axes, names_every_axis=names_every_axis(size, shape))
    sizes = arguments.wholes_per_axis("size", size, len(found.spatial))
    overlaps = arguments.per_axis("overlap", overlap, len(sizes))
    if math.prod(sizes) > MAX_TILE:
        raise MemoryError(f"map_tiles: size is {size!r}; a tile may hold at most {MAX_TILE} elements")
    lines = [Line.of(axis, shape[axis], n, shared) for axis, n, shared in zip(found.spatial, sizes, overlaps)]
    lines.sort()
    window = tuple(line.size for line in lines)
    checked: Any = check_weights(weights, window)
    if isinstance(checked, bytes):
        checked = window_weights(checked, window)
        if checked.min() < 0:
            raise ValueError(f"weights holds {checked.min()}; none may be negative")
    return Tiling(shape, lines, found.channel, checked)


def _items_together(tiling: Tiling, out: Any) -> dict[int, int]:
    """For each batch axis, how many items one chunk of `out` holds."""
    chunks = [1] * len(tiling.shape) if out is None else list(chunk_shape(out))
    if tiling.channel is not None and len(chunks) < len(tiling.shape):
        chunks.insert(tiling.channel, 1)
    if len(chunks) != len(tiling.shape):
        raise ValueError(f"map_tiles: out has shape {out.shape}; it needs the axes of x, {tiling.shape}")
    return {axis: count for axis, count in enumerate(chunks) if axis not in tiling.tile_axes}


def _answers(
    model: Callable[[NDArray], NDArray], x: Any, tiling: Tiling, order: Iterator[Tile], batch: int
) -> Iterator[tuple[Tile, NDArray]]:
    source, first = Source(x, tiling.lines, tiling.places[0]), None
    shape, kept = tiling.tile_shape(True), tiling.tile_shape(False)
    dtype = (
        dtypes.native(x.dtype) if dtypes.is_number(x.dtype) else x.dtype
    )  # torch has no big-endian tensors
    while some := list(itertools.islice(order, batch)):
        stack = (np.empty if shape == kept else np.zeros)((len(some), *shape), dtype)
        for tile, room in zip(some, stack[:, *map(slice, kept)]):
            source.copy(tile, room)
        answers = model(stack)
        first = first or (answers.shape[1:], answers.dtype)
        if (answers.shape, answers.dtype) != ((len(some), *first[0]), first[1]):
            raise ValueError(
                f"fn turned a stack of shape {stack.shape} into {answers.dtype} of shape {answers.shape}; "
                "it must give one answer for each tile, all of one shape and dtype"
            )
        yield from zip(some, answers)
        del stack, room, answers


def _readable(x: Any) -> Any:
    """`x` as a NumPy array, unless it is stored and can be read in slices."""
    if _is_torch(x, "Tensor"):
        return _torch().on_host("x", x)
    if hasattr(x, "__dask_graph__"):
        spec_of("x", x)  # refuses masks and unknown shapes
    is_stored = hasattr(x, "shape") and isinstance(getattr(x, "dtype", None), np.dtype)
    source = x if is_stored and not isinstance(x, np.ndarray | np.generic | tuple) else as_ndarray("x", x)
    dtypes.require_movable("x", source.dtype)
    return source


def _writable(out: Any) -> Any:
    if _is_torch(out, "Tensor"):
        out = _torch().to_write(out)
    if isinstance(out, np.ndarray):
        check_out(out, (spec(out.shape, out.dtype),))
    elif out is not None and (hasattr(out, "dask") or not hasattr(out, "shape")):
        raise TypeError(f"out is a {type(out).__name__}; give a NumPy, Zarr or HDF5 array, or a tensor")
    return out


def _on_arrays(name: str, fn: Any, takes_tensors: bool) -> Callable[[NDArray], NDArray]:
    if not callable(fn):
        raise TypeError(f"{name} is {fn!r}; it must be a function or a model")
    call = _torch().given_tensors(fn) if takes_tensors or _is_torch(fn, "Module") else fn

    def on_arrays(array: NDArray) -> NDArray:
        answer = call(array)
        if _is_torch(answer, "Tensor"):
            return _torch().to_array(f"the answer of {name}", answer)
        if answer is None or isinstance(answer, dict | tuple):
            raise TypeError(f"{name} returned a {type(answer).__name__}; it must return one array")
        return as_ndarray(f"the answer of {name}", answer)

    return on_arrays


def _is_torch(value: Any, kind: str) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module if kind == "Module" else torch.Tensor)


def _torch() -> Any:
    from stridewise._workflows.map_tiles import torch as map_tiles_torch

    return map_tiles_torch


@contextmanager
def _progress_bar(tiling: Tiling, is_shown: bool) -> Iterator[Callable[[], None]]:
    if not is_shown:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    items = math.prod(n for axis, n in enumerate(tiling.shape) if axis not in tiling.tile_axes)
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task("tiles", total=items * math.prod(len(line.starts) for line in tiling.lines))
        yield lambda: bar.advance(task)
