"""The gradient of the mapping: for each output, the slopes of all its planes, weighed by their gradients."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from stridewise._geometry.sums import sums_for
from stridewise._geometry.warps.coordinates import add_to_matrix_gradient
from stridewise._geometry.warps.jets import Jet, direction_terms, jets_of, parts_of
from stridewise._gpu.cells import THREADS
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import SECOND, Whole, lanes, least, number, program
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import read, write
from stridewise._gpu.language.values import State, Value, added, constant, empty_sum, repeat, sum_of
from stridewise._gpu.language.views import View
from stridewise._gpu.transpose import fill
from stridewise._gpu.warp.sample import interpolated
from stridewise._gpu.warp.windows import DOUBLE, Box, Mapping, coordinates_of, each_thread, fill_at, placed
from stridewise._jit import minimum
from stridewise._problems.warp import Warp

_POINTS_A_THREAD = 8  # before a program adds up its threads' shares of a matrix's gradient


def slope(job: Job, problem: Warp, mappings: list[View], x: View, dy: View, result: View) -> None:
    if not dy.size:
        return fill(job, result)
    samples = [dy.shape[axis] for _, axis, _ in problem.axes.samples]
    if problem.axes.point_axes is None:
        return _add_shares(
            job, problem, mappings, _shares(job, problem, mappings, x, dy, samples), samples, result
        )
    kernel = job.kernel("slope_of_points")
    grid, _ = each_thread(kernel, [*samples, *[dy.shape[axis] for axis in problem.axes.targets]])
    sample, index = grid[: len(samples)], grid[len(samples) :]
    mapping = Mapping(kernel, problem, mappings, sample)
    values = [
        each.derivative(len(mappings) - 1, DOUBLE) for each in _slopes(job, mapping, x, dy, sample, index)
    ]
    write(
        kernel, result, [(mapping.place([n], index), convert(v, result.dtype)) for n, v in enumerate(values)]
    )


def _slopes(
    job: Job, mapping: Mapping, x: View, dy: View, sample: Sequence[Whole], index: Sequence[Whole]
) -> list[Jet]:
    """The gradient of each coordinate of one output."""
    kernel, problem, language, axes = mapping.kernel, mapping.problem, mapping.language, mapping.problem.axes
    box = Box(kernel, problem, mapping.point(index, slopes=True), problem.sums)
    lengths, terms = [dy.shape[axis] for _, axis in axes.planes], direction_terms(len(mapping.views) - 1)
    sums = sums_for(math.prod(lengths), problem.sums)
    nothing = empty_sum(kernel, sums)

    def apart(state: State) -> list[State]:
        return [state[at : at + len(nothing)] for at in range(0, len(state), len(nothing))]

    def step(turn: Whole, state: State) -> State:
        passing = [
            *zip(axes.samples, sample),
            *zip(axes.planes, coordinates_of(kernel, turn, lengths, "planes")),
        ]
        plane = placed(x.shape, *[([own[0]], [at]) for own, at in passing])
        place = placed(dy.shape, (axes.targets, index), *[([own[1]], [at]) for own, at in passing])
        value = interpolated(kernel, problem, box, x, plane, fill_at(job, kernel, problem, plane))
        total = Jet(language, {}).plus_product(
            value, language.jet(convert(read(kernel, dy, place), problem.sums))
        )
        parts = parts_of([total.slope(axis) for axis in range(len(axes.spatial))], terms, problem.sums)
        return tuple(
            itertools.chain(*[added(own, part.cast(sums.dtype)) for own, part in zip(apart(state), parts)])
        )

    state = nothing * (len(axes.spatial) * len(terms))
    state = repeat(number(kernel, math.prod(lengths), "planes"), step, state, unroll=False)
    return jets_of(language, terms, [sum_of(own) for own in apart(state)])


def _programs(kernel: Kernel, count: int) -> Whole:
    """So many programs. Returns the number of a thread in its own."""
    kernel.tile, kernel.programs = (1, THREADS), count
    return lanes(kernel, THREADS, SECOND)


def _shares(job: Job, problem: Warp, mappings: list[View], x: View, dy: View, samples: list[int]) -> View:
    """For each sample and each run of outputs, what they add to the gradient of the matrix in pixels."""
    shape, terms = [dy.shape[axis] for axis in problem.axes.targets], direction_terms(len(mappings) - 1)
    outputs, count = math.prod(shape), problem.mapping_shape[-2] * (len(shape) + 1) * len(terms)
    runs = -(-outputs // (THREADS * _POINTS_A_THREAD))
    kernel, shares = job.kernel("slope_of_matrix"), job.scratch((*samples, count, runs), DOUBLE)
    thread = _programs(kernel, math.prod(samples) * runs)
    *sample, run = coordinates_of(kernel, program(kernel), [*samples, runs], "grid", 0)
    mapping = Mapping(kernel, problem, mappings, sample)

    def step(turn: Whole, state: State) -> State:
        flat, last = (run * _POINTS_A_THREAD + turn) * THREADS + thread, number(kernel, outputs - 1, "last")
        index = coordinates_of(kernel, least(flat, last, always=True), shape, "outputs")
        slopes = [each.where(flat <= last).to(DOUBLE) for each in _slopes(job, mapping, x, dy, sample, index)]
        totals = jets_of(mapping.language, terms, state)
        totals = add_to_matrix_gradient(totals, mapping.matrix, mapping.whole_index(index), slopes)
        return tuple(parts_of(totals, terms, DOUBLE))

    turns = number(kernel, minimum(_POINTS_A_THREAD, -(-outputs // THREADS)), small=0)
    totals = repeat(turns, step, (constant(kernel, 0, DOUBLE),) * count, unroll=False)
    write(kernel, shares, [((*sample, n, run), total.across("sum")) for n, total in enumerate(totals)])
    return shares


def _add_shares(
    job: Job, problem: Warp, mappings: list[View], shares: View, samples: list[int], result: View
) -> None:
    kernel, (count, runs) = job.kernel("matrix_gradient"), shares.shape[-2:]
    thread = _programs(kernel, math.prod(samples))
    sample = coordinates_of(kernel, program(kernel), samples, "grid")

    def step(turn: Whole, state: State) -> State:
        return tuple(
            total + read(kernel, shares, (*sample, n, turn * THREADS + thread))
            for n, total in enumerate(state)
        )

    zeros = (constant(kernel, 0, DOUBLE),) * count
    totals: list[Value] = [
        each.across("sum")
        for each in repeat(number(kernel, -(-runs // THREADS), small=0), step, zeros, False)
    ]
    mapping = Mapping(kernel, problem, mappings, sample)
    in_pixels = jets_of(mapping.language, direction_terms(len(mappings) - 1), totals)
    gradient = problem.coordinates.matrix_gradient(mapping.given, mapping.lengths, mapping.sizes, in_pixels)
    entries = [
        (mapping.place((i, j)), convert(entry.derivative(len(mappings) - 1, DOUBLE), result.dtype))
        for i, row in enumerate(gradient)
        for j, entry in enumerate(row[: result.shape[-1]])
    ]
    write(kernel, result, entries)
