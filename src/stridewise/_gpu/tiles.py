"""Blending a tile's answer into the canvas of `map_tiles`. A thread takes one place, and all its channels."""

from __future__ import annotations

from stridewise._geometry.dtypes import is_float
from stridewise._gpu.cells import THREADS
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import SECOND, counter, lanes, number, program, unravel
from stridewise._gpu.language.memory import read, write
from stridewise._gpu.language.values import divide, fma, select
from stridewise._gpu.language.views import View
from stridewise._problems.tiles import TIE, Blend


def lower(job: Job, problem: Blend, answer: View, weights: View, canvas: View, totals: View) -> None:
    # Not through `compute`, whose spare threads redo the last place: here that would blend it twice.
    kernel = job.kernel("blend")
    kernel.tile, kernel.programs = (1, THREADS), -(-totals.size // THREADS)
    thread = program(kernel) * THREADS + lanes(kernel, THREADS, SECOND)
    place = unravel(thread, [number(kernel, length) for length in totals.shape[:0:-1]])[::-1]

    weight, earlier = (read(kernel, view, (0, *place)) for view in (weights, totals))
    if is_float(canvas.dtype):
        total = earlier + weight
        inverse = divide(total.peer(1), total)
        keep, take = earlier * inverse, weight * inverse
    else:
        wins = weight > earlier * TIE
        total = select(wins, weight, earlier)
    write(kernel, totals, [((0, *place), total)])

    with counter(kernel, number(kernel, canvas.shape[0])) as channel:
        point = (channel, *place)
        old, new = read(kernel, canvas, point), convert(read(kernel, answer, point), canvas.dtype)
        if is_float(canvas.dtype):
            mean = select(weight.equals(0), old, fma(old, keep, new * take))
            value = select(earlier.equals(0) | old.equals(new), new, mean)
        else:
            value = select(wins, new, old)
        write(kernel, canvas, [(point, value)])
