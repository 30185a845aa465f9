"""Copies between any two strided views, for transposes, reorders and casts.

A *move* is a copy whose axes have been merged as far as the strides allow. A *run* is the elements that are
adjacent in both arrays. One of four kernels does a move: `rows` if the runs are long, `shuffles` if only a
few neighbours change places, `matrices` if the runs are short, and otherwise `elements`.

`matrices` sees the move as a matrix to transpose, and calls a run a *cell*. Its *rows* are counted by the
target's innermost axes, and its *columns* by the source's. A task moves one *tile* of the matrix. A *brick*
is the part of a tile that fits in the registers, and a *schedule* is the order of the bricks in a tile.

Take a float32 array of shape (8, 64, 56, 56) from NCHW to NHWC. H and W are adjacent in both arrays, so the
move has three axes: 8 matrices, each of 64 rows and 3,136 columns. A tile is all 64 rows of some 500 columns.
A brick loads four cells from each of 16 rows, interleaves them, and stores four cache lines of the result.
"""

from __future__ import annotations

from stridewise._cpu.transpose import matrices, rows, shuffles, tiles
from stridewise._cpu.transpose.move import simplify
from stridewise._jit import Operand, Step
from stridewise._problems.transpose import Piece, Reblock, Side, Transpose


def copy(source: Operand, target: Operand, adds_zero: bool = False) -> list[Step]:
    """`target[...] = source`, for operands of one shape. It casts if their dtypes differ.

    If it `adds_zero`, which only floats may, each is stored as a sum of one term would be.
    """
    if not target.nbytes:
        return []
    move = simplify(source, target, adds_zero)
    return [
        rows.long_rows(move)
        or shuffles.shuffles(move, most=8 if move.source.itemsize >= 4 else shuffles.MOST_ELEMENTS)
        or matrices.matrices(move)
        or shuffles.shuffles(move)
        or tiles.elements(move)
    ]


def zero(target: Operand) -> list[Step]:
    return [rows.zeros(target)] if target.nbytes else []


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
