"""Kernels for a short window on one axis: a single pass down a narrow tile, with everything in registers.

One output takes a chain of dependent instructions too long for the processor to overlap with the next. So the
chain is cut into stages, and each turn of the loop runs every stage, each on an earlier row than the last.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from stridewise._cpu.lrn.formula import Constants, Formula
from stridewise._cpu.lrn.sliding import Delay, Row, SumAlongRow, SumOverRows
from stridewise._cpu.lrn.tiles import Arrays, Box, Place, Taps, Tile, Tiling, is_between, tiles
from stridewise._jit import Tasks, Value, Var, kernel, loop, when


class Pipeline(NamedTuple):
    """A row's length in vectors, and the turns of the loop for which a row waits before each stage."""

    width: int
    before_power: int
    before_division: int
    before_sum: int


class _Stages:
    """The stages of one tile, whose rows are `width` vectors long."""

    def __init__(self, tile: Tile, width: int) -> None:
        self.tile, self.nothing = tile, [tile.nothing] * width

    def delay(self, lag: int) -> Delay:
        return Delay(lag, self.nothing)

    def window_sum(self, taps: Taps) -> SumOverRows | SumAlongRow:
        return (SumOverRows if taps.axis == 0 else SumAlongRow)(taps, self.nothing)

    def run(self, step: Callable[..., Value | None], box: Box, at: Value, *rows: Row) -> Row:
        """`step` at each place in row `at`, if that is in the box."""
        down, (first, _) = box
        lanes, block = self.tile.tiling.lanes, self.tile.tiling.block
        results = [Var(part) for part in self.nothing]
        with when(is_between(at, down)):
            for part, result in enumerate(results):
                place = Place(self.tile, (at, first + part * lanes), block and divmod(part * lanes, block))
                if (values := step(place, *(row[part] for row in rows))) is not None:
                    result.value = values
        return [result.value for result in results]


@kernel
def lrn_pipeline(
    tasks: Tasks, tiling: Tiling, arrays: Arrays, constants: Constants, *, pipeline: Pipeline
) -> None:
    formula, (taps,) = Formula(constants), tiling.window
    for tile in tiles(tasks, tiling, arrays):
        stages, read = _Stages(tile, pipeline.width), tile.around(tile.box, (taps,))
        squares, pause = stages.window_sum(taps), stages.delay(pipeline.before_power)
        lag = squares.lag + pause.lag
        for at in loop(read[0][0], tile.box[0][1] + lag):
            scales = [formula.scale(total) for total in squares.push(stages.run(formula.square, read, at))]
            stages.run(formula.store_result, tile.box, at - lag, pause.push(scales))


@kernel
def lrn_backward_pipeline(
    tasks: Tasks, tiling: Tiling, arrays: Arrays, constants: Constants, *, pipeline: Pipeline
) -> None:
    formula, (taps,) = Formula(constants), tiling.window
    width, before_power, before_division, before_sum = pipeline
    for tile in tiles(tasks, tiling, arrays):
        stages, reached = _Stages(tile, width), tile.around(tile.box, (taps.mirrored(),))
        read = reached if arrays.scale else tile.around(reached, (taps,))
        squares, shares = stages.window_sum(taps), stages.window_sum(taps.mirrored())
        waits = (before_power, before_division, before_division, before_sum, before_sum + shares.lag)
        to_power, scale_to_division, direct_to_division, to_sum, to_end = map(stages.delay, waits)
        lags = list(accumulate((squares.lag, before_power, before_division, to_end.lag)))
        for turn in loop(read[0][0], tile.box[0][1] + lags[-1]):
            at_scale, at_power, at_division, at_end = (turn - lag for lag in lags)
            if arrays.scale:
                scale = stages.run(formula.given_scale, read, at_scale)
            else:
                scale = list(map(formula.scale, squares.push(stages.run(formula.square, read, turn))))
            scale = to_power.push(scale)
            direct = direct_to_division.push(stages.run(formula.direct, reached, at_power, scale))
            share = stages.run(formula.share, reached, at_division, scale_to_division.push(scale), direct)
            total = shares.push(to_sum.push(share))
            stages.run(formula.store_gradient, tile.box, at_end, to_end.push(direct), total)
