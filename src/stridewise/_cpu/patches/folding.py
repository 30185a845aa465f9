"""Chooses how a fold, or its gradient, lays its lanes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.patches.nest import TASK_BYTES, Loop, merged, tiled
from stridewise._cpu.patches.reach import Echoes, Reach
from stridewise._cpu.patches.sums import Row, Taps, gather, spread
from stridewise._cpu.patches.sweeps import AlongChannels, AlongGrid, AlongPatches, Sweep
from stridewise._cpu.transpose import zero
from stridewise._geometry.dtypes import accumulator
from stridewise._geometry.slide import Slide
from stridewise._geometry.spec import dense_strides
from stridewise._jit import Const, Operand, Step, Work, fitting_lanes, known_if, target
from stridewise._problems.patches import Fold

MOST_PLACES = 32  # unrolled along the grid, and as many phases
MOST_VECTORS = 4  # in a chunk, to share the search for its taps
LONGEST_LINE = 2**30  # so that masks compare 32-bit lanes


def fold_patches(problem: Fold, patches: Operand, image: Operand) -> list[Step]:
    fill = np.frombuffer(problem.fill, np.uint8) if problem.mean else None
    return [
        gather(*strip.arguments(), fill, dtype=problem.dtype, lanes=strip.lanes)
        for strip in _strips(problem, problem.cut.slides, image, patches)
    ]


def spread_image(problem: Fold, image: Operand, patches: Operand) -> list[Step]:
    """The gradient of `problem`."""
    slides = problem.cut.slides
    steps = [] if all(map(_reads_only_elements, slides)) else zero(patches)
    whole = [slide._replace(grid=range(slide.window.outputs)) for slide in slides]
    for strip in _strips(problem, whole, image, patches) if image.size else ():
        totals = strip.taps(whole) if problem.mean else None
        steps.append(spread(*strip.arguments(), totals, dtype=problem.dtype, lanes=strip.lanes))
    return steps


def _reads_only_elements(slide: Slide) -> bool:
    read, held = slide.positions(), slide.held
    return slide.inflate == 1 and held.start <= read.start and read.stop <= held.stop


def _strips(problem: Fold, slides: Sequence[Slide], image: Operand, patches: Operand) -> Iterator[_Strip]:
    """The image, cut along its last spatial axis into the ends that padding repeats and the rest."""
    last = slides[-1]
    whole = _Strip(problem, image, patches, last.held, plain=last.inflate == 1)
    echoes = None if whole.kind is AlongChannels else Echoes.of(last)
    if echoes is None:
        yield whole
        return
    # The middle goes first, because `spread` may write zeros over taps that belong to the ends.
    for start, stop, plain in (
        (echoes.low, echoes.high, True),
        (0, echoes.low, False),
        (echoes.high, len(last.held), False),
    ):
        if start < stop:
            part = image.cut(
                [slice(start, stop) if axis == last.axis else slice(None) for axis in range(len(image.shape))]
            )
            yield _Strip(problem, part, patches, last.held[start:stop], plain)


class _Strip:
    """The elements `held` along the last spatial axis. If `plain`, only taps on an element itself read it."""

    def __init__(self, problem: Fold, image: Operand, patches: Operand, held: range, plain: bool) -> None:
        self.problem, self.image, self.patches, self.held = problem, image, patches, held
        cut, size = problem.cut, problem.dtype.itemsize
        rank, last = len(cut.shape), cut.slides[-1]
        strides = dict(zip(cut.order, patches.strides))
        self.steps = [(strides[slide.axis], strides[rank + at]) for at, slide in enumerate(cut.slides)]
        numbers = {slide.axis: at for at, slide in enumerate(cut.slides)}
        loops = [Loop(image.shape[a], image.strides[a], strides[a], numbers.get(a)) for a in range(rank)]
        along = loops[last.axis]
        self.loops = merged(sorted(loops, key=lambda each: -abs(each.patches)))
        passing = [each for each in self.loops if each.axis is None]
        none = Loop(1, size, size)
        channels = passing[-1] if passing and passing[-1].patches == size else none
        self.lanes = target().lanes(accumulator(problem.dtype))

        window, (to_patch, to_place) = last.window, self.steps[-1]
        pixel = channels.length * size
        plain &= (window.before + window.length + window.after) * channels.length < LONGEST_LINE
        joined = (
            to_place == pixel
            and window.dilation == 1
            and (channels is none or along.image == channels.length * channels.image)
        )
        if plain and joined and channels.length < self.lanes and window.size > 1:
            self.kind: type[Sweep] = AlongPatches
            self.row = (len(held) * channels.length, along.image if channels is none else channels.image)
            self.vectors = (
                MOST_VECTORS if window.size * channels.length >= 4 * MOST_VECTORS * self.lanes else 1
            )
        elif plain and to_patch == size and max(window.size, window.stride) <= MOST_PLACES:
            self.kind, self.row, self.vectors = AlongGrid, (len(held), along.image), window.stride
            channels = none
        else:
            channels = channels if channels.length < LONGEST_LINE else none
            self.kind, self.row = AlongChannels, (channels.length, channels.image)
            self.lanes = min(self.lanes, 1 << (channels.length - 1).bit_length())
            self.vectors = min(fitting_lanes(-(-channels.length // self.lanes), MOST_VECTORS), MOST_VECTORS)
        self.channels = channels.length
        taken = None if self.kind is AlongChannels else along.axis
        self.loops = [
            each for each in self.loops if each is not channels and (taken is None or each.axis != taken)
        ]

    def arguments(self) -> tuple[Any, ...]:
        """What both kernels take first."""
        cut, size = self.problem.cut, self.problem.dtype.itemsize
        chunk = self.vectors * self.lanes
        loops = [*self.loops, Loop(-(-self.row[0] // chunk), 0, 0)]
        traffic = size + self.patches.nbytes // max(math.prod(cut.shape), 1)  # for each element
        loops = tiled(
            loops,
            lambda tile: math.prod(tile) * min(chunk, self.row[0]) * traffic <= TASK_BYTES,
            [1] * len(loops),
        )
        slowness = 16 // min(self.lanes, 16)
        work = Work(math.prod(each.pieces for each in loops), self.image.size * traffic * slowness)
        row = Row(self.row[0], known_if(self.row[1], size))
        return work, self.image, self.patches, [each.argument() for each in loops], row, self.taps(cut.slides)

    def taps(self, slides: Sequence[Slide]) -> Taps:
        problem, slides = self.problem, [*slides[:-1], slides[-1]._replace(held=self.held)]
        repeats = self.channels if self.kind is AlongPatches else 1
        weights = None if problem.weights is None else np.repeat(problem.weight_table(), repeats, -1)
        pitches = [0] * len(slides) if weights is None else weights.strides
        outer = slides if self.kind is AlongChannels else slides[:-1]
        reaches = [
            Reach.of(slide, (*steps, pitch)) for slide, steps, pitch in zip(outer, self.steps, pitches)
        ]
        return Taps(reaches, self._sweep(slides[-1]), weights)

    def _sweep(self, slide: Slide) -> Sweep:
        window, (to_patch, to_place), count = slide.window, self.steps[-1], self.channels
        vectors, step = Const(self.vectors), Const(self.problem.dtype.itemsize)
        start = window.start(slide.grid.start) - slide.held.start
        if self.kind is AlongChannels:
            return AlongChannels(vectors, count, step)
        if self.kind is AlongPatches:
            stride = known_if(window.stride * count, 1, 2, 3, 4)
            return AlongPatches(
                vectors, window.size * count, step, stride, start * count, len(slide.grid), to_patch
            )
        start, phase = divmod(start, window.stride)
        return AlongGrid(
            vectors,
            len(slide.grid),
            step,
            Const(window.size),
            Const(window.dilation),
            start,
            Const(phase),
            to_place,
        )
