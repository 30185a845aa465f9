"""The plain sum of a small window over planes. It adds what `gather` would, but a whole row at a time.

The search for a row's taps is made once, and the taps are unrolled. Only the stretches at the two ends of a
row need masks, and those are the same for every row.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._cpu.patches.nest import Loop
from stridewise._cpu.patches.reach import InverseWindow
from stridewise._cpu.patches.sums import stretches
from stridewise._cpu.patches.sweeps import AlongGrid, weave
from stridewise._geometry.sums import Sums
from stridewise._jit import (
    Const,
    DType,
    Int,
    Pointer,
    Tasks,
    Var,
    constant,
    i64,
    kernel,
    loop,
    maximum,
    minimum,
    when,
)
from stridewise._jit.barrier import anchored


class RowStretches(NamedTuple):
    """A row's first stretch, those between, and its last, which is moved back to end with the row."""

    first: AlongGrid
    last: AlongGrid
    last_start: Any  # in elements
    highest: Any  # the furthest that a stretch without masks may start, in strides

    @staticmethod
    def of(sweep: AlongGrid, length: int, lanes: int) -> RowStretches | None:
        """None if the row is too short, or the taps are missing too far into it."""
        stride, phase, span = (
            sweep.vectors.value,
            sweep.phase.value,
            (sweep.size.value - 1) * sweep.dilation.value,
        )
        last_start = length - stride * lanes
        lowest = maximum(sweep.start + (phase + span) // stride, 0)
        highest = minimum(sweep.length - lanes + sweep.start, last_start // stride)
        if last_start < 0:
            return None
        if last_start > stride * lanes and (
            lowest > minimum(lanes, highest) or (highest + lanes) * stride < last_start
        ):
            return None
        start, phase = divmod(sweep.start * stride + phase - last_start, stride)
        return RowStretches(sweep, sweep._replace(start=start, phase=Const(int(phase))), last_start, highest)


@kernel
def gather_rows(
    tasks: Tasks,
    image: Pointer,
    patches: Pointer,
    loops: list[Loop],
    reach: InverseWindow,
    row: RowStretches,
    ahead: Int,
    *,
    dtype: DType,
    sums: Sums,
    lanes: int,
    counts: tuple[int, ...],
    is_far: bool,
) -> None:
    """The usual `counts` of taps down the image are unrolled. At its top and bottom they loop.

    What lies `ahead` bytes after each tap is prefetched.
    """
    stride, size, wide = row.first.vectors, dtype.itemsize, sums.dtype

    def add_up(lines: Pointer, count: Int, sweep: AlongGrid, into: Pointer, has_masks: bool) -> None:
        totals = [Var(constant(0, wide, lanes)) for _ in range(stride)]
        for tap in range(count) if isinstance(count, int) else loop(count):
            origin = anchored(lines + tap * reach.tap_step)
            later = anchored(origin + ahead)
            for term in sweep.terms(constant(0, i64), lanes):
                line = origin + term.offset
                if sweep is row.first:
                    (later + term.offset).prefetch()
                start = line + term.line.at * size
                values = start.load_masked(dtype, term.line.mask) if has_masks else start.load(dtype, lanes)
                totals[term.vector].value += values.to(wide)
        for number, values in enumerate(weave([each.value.to(dtype) for each in totals])):
            if is_far:
                (into + number * lanes * size).will_write()
            (into + number * lanes * size).store(values, dtype)

    for each in stretches(tasks, image, patches, loops, 1, lanes):
        first, stop, offset = reach.places(reach.position(each.elements[0]))
        count, lines = maximum(-((first - stop) // reach.stride), 0), each.patches + offset
        for known in (*counts, None):
            with when((count < counts[0]) | (count > counts[-1]) if known is None else count == known):
                taps = count if known is None else known
                add_up(lines, taps, row.first, each.image, True)
                for at in loop(lanes, -(-row.last_start // stride), lanes):
                    at = minimum(at, row.highest)
                    add_up(lines + at * size, taps, row.first, each.image + at * stride * size, False)
                add_up(lines, taps, row.last, each.image + row.last_start * size, True)
