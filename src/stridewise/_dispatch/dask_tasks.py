"""What Dask's workers run."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from stridewise._dispatch.dask_chunks import Merged
from stridewise._dispatch.numpy_kind import as_ndarray
from stridewise._dispatch.runner import NDArray, runner_for
from stridewise._geometry.spec import Region, Spec, region_shape, spec
from stridewise._jit.steps import address_of
from stridewise._problems.base import Problem
from stridewise._runtime.threads import threads

Spans: TypeAlias = tuple[tuple[tuple[int, int], ...], ...]  # on each axis, where some chunks start and stop


@dataclass(frozen=True)
class Rim:
    """Copies the faces of a chunk: for each axis, the first layers and then the last."""

    chunk: Spec
    depths: list[list[int]]

    def __call__(self, chunk: Any) -> list[NDArray]:
        chunk = _as_declared(chunk, self.chunk)
        return [
            chunk[(*[slice(None)] * axis, part)].copy()
            for axis, (first, last) in enumerate(self.depths)
            for part in (slice(first), slice(chunk.shape[axis] - last, None))
        ]


@dataclass(frozen=True)
class Chunk:
    """Computes one box of the results, from the chunks or rims of each input in turn, in C order."""

    problem: Problem
    output: Merged
    box: Region
    views: tuple[Merged, ...]
    spans: tuple[Spans, ...]

    def __call__(self, *chunks: Any) -> Any:
        part, needs = self.problem.restrict(self.output.inner_box(self.box))
        arrays = []
        for whole, view, spans, need in zip(self.problem.inputs, self.views, self.spans, needs):
            count = math.prod(map(len, spans))
            arrays.append(_read(need, whole.dtype, view, spans, chunks[:count]))
            chunks = chunks[count:]
        with threads(1):  # Dask has a thread for each core already
            results = runner_for(part)(*arrays)
        shape = region_shape(self.box)
        return (
            results.reshape(shape) if len(part.outputs) == 1 else tuple([r.reshape(shape) for r in results])
        )


def _read(need: Region, dtype: Any, view: Merged, spans: Spans, chunks: tuple[Any, ...]) -> NDArray:
    """A box of one of the problem's inputs."""
    if 0 in region_shape(need):
        return np.empty(region_shape(need), dtype)
    box = view.box(need)
    block = _joined(_pieces(box, dtype, spans, chunks), region_shape(box), dtype)
    hull = view.inner_box(box)
    within = [slice(part.start - held.start, part.stop - held.start) for part, held in zip(need, hull)]
    return block.reshape(region_shape(hull))[(*within, ...)]


def _pieces(box: Region, dtype: Any, spans: Spans, chunks: tuple[Any, ...]) -> list[tuple[Region, NDArray]]:
    """Each chunk's share of the box, with its place in the box."""
    rows = []
    for part, row in zip(box, spans):
        shares = [(start, stop, max(start, part.start), min(stop, part.stop)) for start, stop in row]
        assert sum(max(high - low, 0) for _, _, low, high in shares) == part.stop - part.start
        rows.append(
            [
                (stop - start, slice(low - start, high - start), slice(low - part.start, high - part.start))
                for start, stop, low, high in shares
            ]
        )
    pieces = []
    for chunk, shares in zip(chunks, itertools.product(*rows)):
        shape, taken, place = zip(*shares) if shares else ((), (), ())
        if all(part.start < part.stop for part in taken):
            is_rim = type(chunk) is list
            piece = (
                _from_rim(chunk, shape, taken)
                if is_rim
                else _as_declared(chunk, spec(shape, dtype))[*taken, ...]
            )
            pieces.append((place, piece))
    return pieces


def _from_rim(faces: list[NDArray], shape: tuple[int, ...], taken: Region) -> NDArray:
    for number, face in enumerate(faces):
        axis, is_last = divmod(number, 2)
        offset = (shape[axis] - face.shape[axis]) * is_last
        part = slice(taken[axis].start - offset, taken[axis].stop - offset)
        if part.start >= 0 and part.stop <= face.shape[axis]:
            return face[*taken[:axis], part, *taken[axis + 1 :]]
    raise AssertionError("no face of the rim holds the box")


def _joined(pieces: list[tuple[Region, NDArray]], shape: tuple[int, ...], dtype: Any) -> NDArray:
    """The pieces as one array: a view if they already lie side by side, as slices of one array do."""
    first = pieces[0][1]
    if len(pieces) == 1:
        return first
    origin, strides = address_of(first), first.strides
    if all(
        piece.strides == strides
        and address_of(piece) == origin + sum([part.start * step for part, step in zip(place, strides)])
        for place, piece in pieces
    ):
        return as_strided(first.view(f"V{dtype.itemsize}"), shape, strides).view(dtype)
    block = np.empty(shape, dtype)
    for place, piece in pieces:
        block[place] = piece
    return block


def _as_declared(chunk: Any, declared: Spec) -> NDArray:
    """Dask takes a function's word for what it returns."""
    array = as_ndarray("a chunk", chunk)
    if array.shape != declared.shape or not np.can_cast(array.dtype, declared.dtype, "equiv"):
        raise ValueError(
            f"a chunk has shape {array.shape} and dtype {array.dtype}, but its Dask array declares shape "
            f"{declared.shape} and dtype {declared.dtype}; give map_blocks the right chunks= and dtype="
        )
    return array.astype(declared.dtype, copy=False)
