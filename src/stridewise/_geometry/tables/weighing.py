"""Compiled code that weighs the taps of a table, so that a size never seen before costs microseconds."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.sampling import CELLS
from stridewise._geometry.sums import Total
from stridewise._geometry.tables.filters import (
    SINES,
    Numbers,
    coordinates,
    nearest,
    split_coordinates,
    weight,
    window,
)
from stridewise._geometry.tables.rows import LANES, place_windows
from stridewise._jit import (
    DType,
    Pointer,
    Value,
    Var,
    any_of,
    branch,
    builder,
    clamp,
    concat,
    constant,
    f32,
    f64,
    i32,
    i64,
    iota,
    loop,
    maximum,
    minimum,
    opaque,
    repeat,
    round_even,
    select,
    split,
    target,
    when,
)
from stridewise._jit.lanes import transpose_blocks

_COLUMNS = 4  # of a table, that are written at a time
_FLOATS = ("float32", "float64")
NEGLIGIBLE = 2.0**-44  # a weight no greater is the rounding error of a zero
_DOUBT = 2.0**-22  # of a fixed-point unit; our sines move a weight by less than a tenth of this


def _blocks(n: Numbers, form: str, lanes: int) -> Iterator[tuple[Value, Value, Value]]:
    """For each run of outputs: its first, their coordinates, and which of them take weights."""
    running = Var(n.before * n.times + n.after)
    for first in loop(0, n.size.wrap(i64), lanes):
        x = coordinates(n, iota(lanes, f64) + first.to(f64), form, running)
        inside = (x - n.origin >= -1e-9) & (x - n.origin <= n.length - (1 - 1e-9))
        yield first, x, inside | (n.fills == 0)


@builder
def pick(starts: Pointer, weights: Pointer, n: Numbers, *, form: str, dtype: DType) -> int:
    """The table of "nearest". Like `weigh`, it takes tables padded to whole runs."""
    unit = (1 << n.bits.wrap(i64)).to(f64)
    for first, x, inside in _blocks(n, form, LANES):
        (starts + first * 4).store(clamp(nearest(n, x), 0.0, n.length - 1).wrap(i32))
        (weights + first * dtype.itemsize).store(select(inside, unit, 0.0), dtype)
    return 0


class _Draft(NamedTuple):
    """A table in scratch, before its width is known. A block holds outputs side by side, tap by tap."""

    firsts: Pointer  # of each output, as int32: the input that tap 0 reads
    lows: Pointer  # the first and last input that have weight
    highs: Pointer
    spare: Pointer  # one more block
    blocks: Pointer
    reach: Value
    lanes: int

    @staticmethod
    def within(scratch: Pointer, size: Value, reach: Value, lanes: int) -> _Draft:
        padded, blocks = size + -size % lanes, scratch + 8 * lanes * reach
        notes = [blocks + padded * (8 * reach + 4 * place) for place in range(3)]
        return _Draft(notes[0], notes[1], notes[2], scratch, blocks, reach, lanes)

    def block(self, o: Value) -> Pointer:
        return self.blocks + 8 * o * self.reach

    def taps(self, o: Value, first: Value) -> Iterator[tuple[Pointer, Value]]:
        """Where each tap of the block of output `o` lies, and the inputs that it reads."""
        j = Var(first)
        for tap in loop(self.reach):
            yield self.block(o) + 8 * self.lanes * tap, j.value
            j.value += 1.0


def block_lanes() -> int:
    """The outputs that `weigh` does best to take at a time: two registers hide each other's latency."""
    return max(2 * target().lanes(f64), LANES)


def table_bytes(size: Any, reach: Any, dtype: DType, lanes: int) -> tuple[Any, Any, Any]:
    """What `weigh` needs for its starts, its weights and its scratch. `pick` needs the first two."""
    padded = size + -size % lanes
    weights = (padded * reach + _COLUMNS) * dtype.itemsize
    return 4 * padded, weights, 8 * reach * (padded + lanes) + 12 * padded


@builder
def weigh(
    starts: Pointer,
    weights: Pointer,
    scratch: Pointer,
    n: Numbers,
    *,
    shape: str,
    form: str,
    kind: str,
    lanes: int,
    compensated: bool,
) -> Value:
    """The table of any other filter. Returns `32 * width + bits`. `kind` is its `weights`, or "apart"."""
    size, length, reach = (value.wrap(i64) for value in (n.size, n.length, n.reach))
    draft, asks_library, answer = _Draft.within(scratch, size, reach, lanes), Var(kind == "float64"), Var(0)
    for leave_if in repeat():
        peak = _evaluate(n, draft, shape, form, kind, compensated, asks_library.value)
        if kind == "apart":
            width = reach
            for o in loop(0, size, lanes):
                (starts + 4 * o).store((draft.firsts + 4 * o).load(i32, lanes))
        else:
            width = place_windows(
                starts, size, length, lambda o: (p.item(i32, o).wrap(i64) for p in draft[1:3])
            )
        bits = _fitting_bits(peak, n.bits.wrap(i64)) if kind == "fitted" else n.bits.wrap(i64)
        is_near_a_half = _write_rows(weights, draft, starts, size, width, bits, kind)
        answer.value = 32 * width + bits
        # Only the C library's sine can say which way a peer rounds such a weight.
        leave_if(asks_library.value | ~is_near_a_half if shape in SINES else True)
        asks_library.value = True
    return answer.value


def _evaluate(
    n: Numbers, draft: _Draft, shape: str, form: str, kind: str, compensated: bool, asks_library: Value
) -> Value:
    """Fills `draft` with rescaled weights, and returns the greatest."""
    lanes, last = draft.lanes, n.length - 1
    zero, peak = constant(0.0, f64, lanes), Var(constant(0.0, f64, lanes))
    for o, placed, inside in _blocks(n, form, lanes):
        x = placed
        if shape in (*CELLS, "box"):  # a window that starts in the last input or past it gives that input
            x = minimum(x, last + n.origin + (n.stretch - 1) / 2)
        else:  # as does one that would have no weight left to rescale
            x = select((x - n.origin >= last + n.stretch) & (n.drops != 0), last + n.origin, x)
        first, stop = window(n, x, shape)
        whole, rest = zero, x
        if (kind, form) == ("float64", "affine") and shape not in ("box", "bins", "gaussian"):  # no steps
            whole, rest = split_coordinates(n, iota(lanes, f64) + o.to(f64), x)
            rest = select(x == placed, rest, x - whole)
        block = _Block(o, first, select(n.drops != 0, minimum(stop, n.length), stop), whole, rest, inside)

        for asks in branch(asks_library if shape in SINES and kind not in _FLOATS else kind == "float64"):
            sines = "library" if asks else "quick" if shape in SINES and kind not in _FLOATS else "series"
            _fill_block(n, draft, block, shape, kind, sines, compensated)
        moved, greatest = first if kind == "apart" else clamp(first, 1 - n.reach, last), Var(zero)
        (draft.firsts + 4 * o).store(moved.wrap(i32))
        if kind != "apart":
            with when((n.drops == 0) & any_of((first < 0) | (first + n.reach > n.length))):
                greatest.value = _merge_edges(draft, o, first, moved, last, compensated)
        if kind == "fitted":
            for place, _ in draft.taps(o, first):
                greatest.value = maximum(place.load(f64, lanes), greatest.value)
            exists = iota(lanes, f64) + o.to(f64) < n.size
            peak.value = maximum(select(exists, greatest.value, 0.0), peak.value)
    return functools.reduce(maximum, peak.value)


class _Block(NamedTuple):
    """The outputs from `o` on, a lane each."""

    o: Value
    first: Value  # the inputs that each may weigh
    stop: Value
    whole: Value  # its coordinate, in two parts
    rest: Value
    inside: Value


def _fill_block(
    n: Numbers, draft: _Draft, block: _Block, shape: str, kind: str, sines: str, compensated: bool
) -> None:
    """Stores the weights of a block, and notes which inputs have any."""
    zero, is_single = constant(0.0, f64, draft.lanes), shape.endswith("-single")
    total = Total(zero.to(f32) if is_single else zero, compensated)
    for place, j in draft.taps(block.o, block.first):
        w = select(j < block.stop, weight(n, block.rest, j - block.whole, shape, sines), 0.0)
        place.store(w)
        total.add(w.to(f32) if is_single else w)

    negligible = NEGLIGIBLE / n.stretch if compensated else NEGLIGIBLE  # so many small ones would add up
    low, high, mass = Var(zero + math.inf), Var(zero), total.value.to(f64)
    least = select(block.inside & (mass != 0), negligible + zero, math.inf)
    for place, j in draft.taps(block.o, block.first):
        w = place.load(f64, draft.lanes)
        w = w * (1 / mass) if sines == "quick" else _rescaled(n, w, mass, shape)
        counts = abs(w) > least
        if kind in ("even", "apart"):
            w = round_even(w * (1 << n.bits.wrap(i64)).to(f64))
            counts &= w != 0
        place.store(select(counts, w, 0.0))
        low.value = select(counts, minimum(low.value, j), low.value)
        high.value = select(counts, j, high.value)
    for notes, end in ((draft.lows, low), (draft.highs, high)):
        (notes + 4 * block.o).store(clamp(end.value, 0.0, n.length - 1).wrap(i32))


def _merge_edges(
    draft: _Draft, o: Value, first: Value, moved: Value, last: Value, compensated: bool
) -> Value:
    """Gives the weights of taps outside the axis to its ends. The taps then count from `moved`.

    Returns the most that the last input's weight was on the way, which torch counts when it fits its bits.
    """
    zero = constant(0.0, f64, draft.lanes)
    head, tail, greatest = Total(zero, compensated), Total(zero, compensated), Var(zero)
    for place, j in draft.taps(o, first):
        w, read = place.load(f64, draft.lanes), clamp(j, 0.0, last)
        head.add(select(read == 0, w, 0.0))
        tail.add(select(read == last, w, 0.0))
        greatest.value = maximum(tail.value, greatest.value)
    for place, j in draft.taps(o, moved):
        w = select((j > 0) & (j < last), place.load(f64, draft.lanes), 0.0)
        place.store(select(j == 0, head.value, select(j == last, tail.value, w)))
    return greatest.value


def _fitting_bits(peak: Value, most: Value) -> Value:
    bits = Var(most)
    for leave_if in repeat():
        leave_if((peak * (1 << bits.value).to(f64) + 0.5 < 2**15) | (bits.value == 1))
        bits.value -= 1
    return bits.value


def _write_rows(
    weights: Pointer, draft: _Draft, starts: Pointer, size: Value, width: Value, bits: Value, kind: str
) -> Value:
    """Rounds the weights and stores them output by output. Tells whether one came very close to a half."""
    lanes, unit, dtype = draft.lanes, (1 << bits).to(f64), np.dtype(kind if kind in _FLOATS else "int32")
    nearest_half = Var(constant(0.0, f64, lanes))

    def rounded(w: Value) -> Value:
        if kind in ("fixed", "fitted"):
            nearest_half.value = maximum(abs(w * unit - round_even(w * unit)), nearest_half.value)
            w = w * unit + select(w < 0, -0.5, 0.5)
        return w.to(dtype) if kind in _FLOATS else w.wrap(i32)

    for o in loop(0, size, lanes):
        skips = (starts + 4 * o).load(i32, lanes) - (draft.firsts + 4 * o).load(i32, lanes)
        block = _from_starts(draft, o, select(iota(lanes) < (size - o).wrap(i32), skips, 0), width)
        # From the last columns back, because those may spill into the next row.
        for back in loop(0, width, _COLUMNS):
            column = (width - 1 & -_COLUMNS) - back
            places = [block + 8 * lanes * minimum(column + at, width - 1) for at in range(_COLUMNS)]
            for lane, row in enumerate(_rows_of([rounded(place.load(f64, lanes)) for place in places])):
                (weights + ((o + lane) * width + column) * dtype.itemsize).store(row)
    return any_of(nearest_half.value > 0.5 - _DOUBT)


def _from_starts(draft: _Draft, o: Value, skips: Value, width: Value) -> Pointer:
    """The block of output `o`, without the first `skips` taps of each output. Most blocks skip none."""
    must_shift, lanes = any_of(skips != 0), draft.lanes
    with when(must_shift):
        for column in loop(width):
            wanted = skips.wrap(i64) + column
            tap = clamp(wanted, 0, draft.reach - 1)
            found = draft.block(o).gather(f64, 8 * (tap * lanes + iota(lanes, i64)))
            (draft.spare + 8 * lanes * column).store(select(tap == wanted, found, 0.0))
    return draft.spare.where(must_shift, draft.block(o))


def _rows_of(columns: Sequence[Value]) -> list[Value]:
    """Four columns, transposed."""
    if columns[0].lanes == 1 or columns[0].dtype == f64:
        return [concat(row) for row in zip(*columns)]
    rows = [split(opaque(each), _COLUMNS) for each in transpose_blocks(columns)]
    return [row for four in zip(*rows) for row in four]


def _rescaled(n: Numbers, w: Value, total: Value, shape: str) -> Value:
    if shape == "area":
        w = select(w > n.slack * minimum(n.stretch, 1.0), w, 0.0)
    if shape == "lanczos4-single":
        return (w.to(f32) * (1 / total.to(f32))).to(f64)
    if shape.endswith("-single"):
        return select(n.drops != 0, w / total, w)
    return w / total * select(n.sums_to_step != 0, n.step, 1.0) if shape == "area" else w / total
