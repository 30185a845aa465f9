"""Maxima and averages over windows or bins."""

from __future__ import annotations

import math
from typing import Any

from stridewise._geometry.bins import Bins
from stridewise._geometry.dtypes import accumulator
from stridewise._geometry.sums import Sums, sums_for
from stridewise._geometry.window import Window
from stridewise._gpu import unpool
from stridewise._gpu.cells import Reuse, choose_cell, compute
from stridewise._gpu.covering import USUAL_WINDOW
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import comparable, convert, lowest
from stridewise._gpu.language.indices import (
    FIRST,
    SECOND,
    Whole,
    choose,
    coordinates,
    index_of,
    inside,
    lanes,
    number,
    program,
    unravel,
    value_of,
)
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, moved, offset_of, read, write
from stridewise._gpu.language.values import Mask, State, Value, both, constant, either, repeat, select, total
from stridewise._gpu.language.views import View
from stridewise._gpu.windows import average, index_dtype, place_steps, simplified, taps_of, windows_of
from stridewise._jit import minimum
from stridewise._problems.pool import AvgPool, MaxPool, PoolProblem

_MOST_UNROLLED = 32  # places in a window; the threads of a program share a larger one
_MOST_ALONE, _MANY_OUTPUTS = 256, 2**15  # unless it has no more than this, and outputs lie side by side
_LONGEST_SHARE, _TILE = 256, 1024


def lower(job: Job, problem: PoolProblem, *views: View) -> None:
    if not isinstance(problem, MaxPool | AvgPool):
        return unpool.lower(job, problem, *views)
    encoding = problem.encoding if isinstance(problem, MaxPool) else None
    *outs, x, positions = simplified(problem.pooling, encoding, *views[1:], views[0])
    kernel = job.kernel("max_pool" if isinstance(problem, MaxPool) else "avg_pool")
    windows = windows_of(kernel, problem.pooling)
    places = math.prod(_most_taps(window) for window in windows.values())
    large = places > _MOST_UNROLLED
    has_lanes = x.fastest_first()[:1] not in [[axis] for axis in windows]
    if large and not (
        kernel.tailored and has_lanes and outs[0].size >= _MANY_OUTPUTS and places <= _MOST_ALONE
    ):
        return _pool_together(kernel, problem, x, outs, positions)

    def formula(point: Point) -> list[Value]:
        if isinstance(problem, AvgPool):
            sums = (_sum_as_if_together if large else _sum)(kernel, x, windows, point)
            return [convert(average(problem, sums, point), x.dtype)]
        best, *code = _maximum(kernel, problem, x, windows, point, positions)
        return [convert(best, x.dtype), *(_index(problem, each, point, positions) for each in code)]

    reuses = {
        axis: Reuse(1, w.span > w.stride) if isinstance(w, Window) else Reuse(listed=True, taps=w.size)
        for axis, w in windows.items()
    }
    compute(kernel, outs, choose_cell(kernel, outs[0], x, reuses, not large), formula)


def _most_taps(window: Window | Bins) -> int:
    """How many taps to try. Of a window longer than its axis, only the real ones are."""
    return minimum(window.size, window.length)


def _turns(kernel: Kernel, axis: int, window: Window | Bins, usual: int = USUAL_WINDOW) -> Whole:
    """The same in a kernel. Bins grow with the image."""
    return number(kernel, _most_taps(window), ("turns", axis), 1 if isinstance(window, Bins) else usual)


def _tap(
    kernel: Kernel, axis: int, window: Window | Bins, output: Whole, turn: Whole
) -> tuple[Whole, Whole, Mask]:
    """The place and the position of a tap, and False if it is in the array but not in the window."""
    taps = taps_of(kernel, axis, window, output)
    place = turn + taps.first if window.size > window.length else turn
    exact = isinstance(window, Window) and window.size <= window.length
    return place, taps.start + place * taps.gap, exact or place < taps.stop


def _sum(kernel: Kernel, x: View, windows: dict[int, Any], point: Point, when: Mask = True) -> Value:
    """Row by row, so that overlapping windows share the sums of their rows."""
    if not windows:
        return convert(read(kernel, x, point, when), accumulator(x.dtype))
    (axis, window), *rest = windows.items()

    def row(turn: Whole) -> Value:
        _, position, real = _tap(kernel, axis, window, point[axis], turn)
        return _sum(kernel, x, dict(rest), moved(point, axis, position), both(when, real))

    return total(kernel, _turns(kernel, axis, window), row, Sums(accumulator(x.dtype)), True)


def _code(
    kernel: Kernel, problem: MaxPool, axis: int, place: Whole, position: Whole, positions: View
) -> Whole:
    """What a tap adds to its index, beyond the window's own start."""
    assert problem.encoding
    if problem.encoding.steps:
        window = windows_of(kernel, problem.pooling)[axis]
        gap = window.dilation if isinstance(window, Window) else 1
        return place * gap * number(kernel, positions.strides[axis], ("code", axis))
    if problem.encoding.repeats_edge:
        place = choose(position < 1, 0, place)
    return place * place_steps(kernel, problem.pooling)[axis]


def _index(problem: MaxPool, code: Value, point: Point, positions: View) -> Value:
    assert problem.encoding
    kernel, windows = code.kernel, windows_of(code.kernel, problem.pooling)
    corner = [taps_of(kernel, a, windows[a], at).start if a in windows else at for a, at in enumerate(point)]
    return (code + value_of(kernel, offset_of(kernel, positions, corner), code.dtype)).cast(
        problem.encoding.dtype
    )


def _code_dtype(problem: MaxPool) -> str:
    """Wide enough for a tap in the padding too."""
    assert problem.encoding
    spans = [w.span if isinstance(w, Window) else 1 for w in problem.pooling.windows]
    steps = problem.encoding.steps or [0] * len(problem.pooling.shape)
    return index_dtype(
        problem.encoding.limit + sum(n * steps[a] for a, n in zip(problem.pooling.axes, spans))
    )


def _beats(earlier: Value, later: Value) -> Mask:
    return either(earlier >= later, earlier.is_nan())


def _maximum(
    kernel: Kernel,
    problem: MaxPool,
    x: View,
    windows: dict[int, Any],
    point: Point,
    positions: View,
    when: Mask = True,
) -> State:
    """The maximum, and its code if there are indices. Row by row, from the last tap to the first."""
    codes = [constant(kernel, 0, _code_dtype(problem))] if problem.encoding else []
    if not windows:
        return comparable(read(kernel, x, point, when, lowest(x.dtype))), *codes
    (axis, window), *rest = windows.items()
    count = _turns(kernel, axis, window)
    nothing = (comparable(constant(kernel, lowest(x.dtype), x.dtype)), *codes)

    def step(turn: Whole, best: State) -> State:
        place, position, real = _tap(kernel, axis, window, point[axis], count - 1 - turn)
        row = _maximum(
            kernel, problem, x, dict(rest), moved(point, axis, position), positions, both(when, real)
        )
        wins = _beats(row[0], best[0])
        if problem.encoding:
            code = value_of(kernel, _code(kernel, problem, axis, place, position, positions), row[1].dtype)
            row = (row[0], row[1] + code)
            wins = both(
                wins, real, inside(position, number(kernel, window.length, ("length", x.slot, axis), 1))
            )
        return row if best is nothing else tuple(select(wins, new, old) for new, old in zip(row, best))

    return repeat(count, step, nothing)


def _share(places: int) -> int:
    """Among how many threads a window is dealt. It orders the sum, so it depends on nothing else."""
    return int(minimum(1 << (places // 4).bit_length(), _LONGEST_SHARE))


def _locate(
    kernel: Kernel, x: View, windows: dict[int, Any], point: Point, tap: Whole
) -> tuple[Point, Mask, dict[int, Whole]]:
    """The element that the nth tap in scan order reads, whether it is real, and its place along each axis."""
    counts = [_turns(kernel, axis, window, 1) for axis, window in reversed(windows.items())]
    count = number(kernel, math.prod(map(_most_taps, windows.values())), "places")
    element, masks, places = list(point), [tap < count], {}
    for (axis, window), turn in zip(reversed(windows.items()), unravel(tap, counts)):
        places[axis], element[axis], real = _tap(kernel, axis, window, point[axis], turn)
        masks += [real, inside(element[axis], number(kernel, window.length, ("length", x.slot, axis), 1))]
    return tuple(element), both(*masks), places


def _dealt_sum(kernel: Kernel, x: View, windows: dict[int, Any], point: Point, hand: Whole) -> Value:
    """The sum of the taps that are dealt to one thread."""
    places = math.prod(map(_most_taps, windows.values()))
    turns = -(-places // _share(places))
    is_exact = x.dtype.kind in "iu" and x.dtype.itemsize <= 2  # the whole sum must then fit the float
    sums = sums_for(places if is_exact else turns, x.dtype)

    def term(turn: Whole) -> Value:
        element, real, _ = _locate(kernel, x, windows, point, turn * _share(places) + hand)
        return convert(read(kernel, x, element, real), sums.dtype)

    return total(kernel, number(kernel, turns, "deals", 0), term, sums, True)


def _sum_as_if_together(kernel: Kernel, x: View, windows: dict[int, Any], point: Point) -> Value:
    """The very sum of `_pool_together`, by one thread."""
    share = _share(math.prod(map(_most_taps, windows.values())))
    sums = [_dealt_sum(kernel, x, windows, point, hand) for hand in range(share)]
    while len(sums) > 1:
        sums = [even + odd for even, odd in zip(sums[::2], sums[1::2])]
    return sums[0]


def _pool_together(
    kernel: Kernel, problem: MaxPool | AvgPool, x: View, outs: list[View], positions: View
) -> None:
    """Each row of the tile is one output, whose taps are dealt to the columns."""
    windows, y = windows_of(kernel, problem.pooling), outs[0]
    places = math.prod(map(_most_taps, windows.values()))
    share = _share(places)
    sector = 1 if x.fastest_first()[:1] in [[axis] for axis in windows] else 32 // x.dtype.itemsize
    rows = max(_TILE // share, sector)
    kernel.tile, kernel.programs = (rows, share), -(-y.size // rows)
    axes = y.fastest_first() or [0]
    output = program(kernel) * rows + lanes(kernel, rows, FIRST)
    at = dict(zip(axes, coordinates(kernel, output, [y.shape[axis] for axis in axes], "outputs")))
    point = tuple(at.get(axis, 0) for axis in range(len(y.shape)))
    turns = number(kernel, -(-places // share), "deals", 0)

    if isinstance(problem, AvgPool):
        sums = _pairwise(_dealt_sum(kernel, x, windows, point, lanes(kernel, share, SECOND)))
        return write(kernel, y, [(point, convert(average(problem, sums, point), y.dtype))])

    def step(turn: Whole, best: State) -> State:
        tap = (turns - 1 - turn) * share + lanes(kernel, share, SECOND)
        element, real, _ = _locate(kernel, x, windows, point, tap)
        value = comparable(read(kernel, x, element, real))
        wins = both(real, _beats(value, best[0]))
        return select(wins, value, best[0]), select(wins, value_of(kernel, tap, best[1].dtype), best[1])

    none = value_of(kernel, number(kernel, places, "places"), index_dtype(2 * places))
    first = _first_maximum(
        repeat(turns, step, (comparable(constant(kernel, lowest(x.dtype), x.dtype)), none)), none
    )
    element, _, chosen = _locate(kernel, x, windows, point, index_of(first, 0, places, FIRST))
    write(kernel, y, [(point, read(kernel, x, element))])
    if problem.encoding:
        code = sum(_code(kernel, problem, axis, chosen[axis], element[axis], positions) for axis in windows)
        index = _index(problem, value_of(kernel, code, _code_dtype(problem)), point, positions)
        write(kernel, outs[1], [(point, index)])


def _pairwise(sums: Value) -> Value:
    """The sum of each row, in an order that does not depend on how Triton lays the tile out."""
    (rows, columns), sums = sums.kernel.tile, sums.filled()
    while (columns := columns // 2) >= 1:
        sums = sums.like(f"tl.sum(tl.reshape({sums}, {(rows, columns, 2)}), 2)")
    return sums


def _first_maximum(found: State, none: Value) -> Value:
    """Of each row, the least tap that holds a NaN, or else the least that holds the maximum."""
    best, tap = found
    nan = best.is_nan()
    top = select(nan, lowest(best.dtype), best).across("max")
    first = select(best.equals(top), tap, none).across("min")
    if nan is False:
        return first
    first_nan = select(nan, tap, none).across("min")
    return select(first_nan < none, first_nan, first)
