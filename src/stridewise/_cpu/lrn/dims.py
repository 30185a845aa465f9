"""The axes of a problem's operands, merged where their strides allow, and the choice of one for the lanes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stridewise._jit import Grid, Operand, fitting_lanes
from stridewise._problems.lrn import SHORT_REACH, Halo, Lrn, LrnBackward

MOST_UNROLLED = 2 * SHORT_REACH + 1  # taps
SHORT_ROW = 4  # vectors; an axis no longer may share the lanes with the one outside it


class Part(NamedTuple):
    """One of the window's axes within a Dim. `step` and `period` are those of Taps."""

    reach: Halo
    unrolls: bool
    step: int = 1
    period: int | None = None


class Dim(NamedTuple):
    """An axis of all the operands, or several merged."""

    length: int  # of the inputs
    start: int  # of the outputs
    count: int  # type: ignore[assignment]
    strides: tuple[int, ...]  # for each operand
    parts: tuple[Part, ...] = ()
    halo: int = 0  # back and forward together
    block: int | None = None
    block_strides: tuple[int, ...] = ()

    def lanes(self, most: int) -> int:
        return fitting_lanes(self.block or self.count, most)


def grid_of(dims: list[Dim], operands: Sequence[Operand]) -> Grid:
    return Grid.of(
        [dim.count for dim in dims], *([dim.strides[i] for dim in dims] for i in range(len(operands)))
    )


def find_dims(problem: Lrn | LrnBackward, operands: Sequence[Operand]) -> list[Dim]:
    """The window's axes, and the others merged; the shortest stride comes last."""
    strides = list(zip(*(operand.strides for operand in operands)))
    dims = dict(enumerate(map(Dim, problem.x.shape, problem.start, problem.shape, strides)))
    window, blocks, windowed = problem.norm.window, problem.norm.blocks, []
    for reach, (_, *halo) in zip(window, problem.halo):
        if blocks or (sum(halo) and dims[reach.axis].length > 1):
            part = Part(reach, reach.back + reach.forward < MOST_UNROLLED)
            dim = dims.pop(reach.axis)._replace(parts=(part,), halo=sum(halo))
            if blocks:
                counts = (blocks.channels, dim.start * blocks.block, dim.count * blocks.block)
                dim = Dim(
                    *counts,
                    dims.pop(len(strides) - 1).strides,
                    dim.parts,
                    dim.halo,
                    blocks.block,
                    dim.strides,
                )
            windowed.append(dim)
    grid = grid_of(_by_stride(list(dims.values())), operands)
    return _by_stride(windowed + [Dim(n, 0, n, steps) for n, steps in zip(grid.shape, zip(*grid.strides))])


def _by_stride(dims: list[Dim]) -> list[Dim]:
    return sorted(dims, key=lambda dim: -abs(dim.strides[0]))


def choose_lanes(
    dims: list[Dim], operands: Sequence[Operand], most: int, merges: bool
) -> tuple[Dim, list[Dim]]:
    """The axis to put in vectors of up to `most` lanes, and the rest."""

    def cycles_an_element(dim: Dim) -> float:
        lanes = dim.lanes(most)
        strided = sum(abs(stride) != operand.dtype.itemsize for stride, operand in zip(dim.strides, operands))
        vector = 8 + strided * lanes + 3 * any(part.period for part in dim.parts)
        return (vector * -(-dim.count // lanes) + 3) / dim.count

    return min(_choices(dims, SHORT_ROW * most * merges), key=lambda choice: cycles_an_element(choice[0]))


def _choices(dims: list[Dim], short: int) -> Iterator[tuple[Dim, list[Dim]]]:
    for i, dim in enumerate(dims):
        if dim.block or not any(other.block for other in dims):
            yield dim, dims[:i] + dims[i + 1 :]
        if i and dim.count <= short and (both := _merged(dims[i - 1], dim)):
            yield both, dims[: i - 1] + dims[i + 1 :]


def _merged(outer: Dim, inner: Dim) -> Dim | None:
    n = inner.length
    if outer.block or inner.block or inner.count < n or outer.strides != tuple(n * s for s in inner.strides):
        return None
    if inner.parts and not all(part.unrolls for part in outer.parts + inner.parts):
        return None
    parts = (*(p._replace(step=n) for p in outer.parts), *(p._replace(period=n) for p in inner.parts))
    return Dim(
        outer.length * n, outer.start * n, outer.count * n, inner.strides, parts, outer.halo * n + inner.halo
    )
