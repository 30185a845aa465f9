"""Copies between any two strided views: transposes, reorders and casts."""

from __future__ import annotations

from stridewise._cpu.transpose import blocks, rows, shuffles, squares
from stridewise._cpu.transpose.move import simplify
from stridewise._jit import Operand, Step
from stridewise._problems.transpose import Piece, Reblock, Side, Transpose


def copy(source: Operand, target: Operand) -> list[Step]:
    """`target[...] = source`, for operands of one shape. It casts if their dtypes differ."""
    if not target.nbytes:
        return []
    move = simplify(source, target)
    return [rows.long_rows(move) or shuffles.shuffles(move) or squares.squares(move) or blocks.elements(move)]


def zero(target: Operand) -> list[Step]:
    return [rows.zeros(simplify(target, target))] if target.nbytes else []


def lower(problem: Transpose | Reblock, x: Operand, y: Operand) -> list[Step]:
    if isinstance(problem, Transpose):
        return copy(x.transpose(problem.axes), y)
    channel, rank = problem.channel, len(problem.axes)
    as_input = y.transpose([*map(problem.axes.index, range(rank)), *range(rank, len(y.shape))])
    unused, block = problem.unused, problem.target.block or 1
    steps: list[Step] = []
    for piece in problem.pieces():
        source = _channels(x, channel, problem.source, piece)
        target = _channels(as_input, channel, problem.target, piece)
        # The last block's channels and its zeros are best written together: think of RGB in blocks of 16.
        is_last_block = piece.shape == (1, 1, problem.shape[channel] % block) and piece.start % block == 0
        is_last_block &= piece.start + block > problem.shape[channel] and y.strides[-1] == y.dtype.itemsize
        if is_last_block and (both := shuffles.shuffles(simplify(source, target), block * y.dtype.itemsize)):
            return [*steps, both]
        steps += copy(source, target)
    return steps if unused is None else steps + zero(y.cut(unused))


def _channels(array: Operand, axis: int, side: Side, piece: Piece) -> Operand:
    """The view of a piece: the array's other axes, then the piece's own."""
    others = [other for other in range(len(array.shape) - bool(side.block)) if other != axis]
    start, steps = side.offsets(piece, array.strides[axis], array.strides[-1])
    view = array.transpose(others)
    return view.strided((*view.shape, *piece.shape), (*view.strides, *steps), start)
