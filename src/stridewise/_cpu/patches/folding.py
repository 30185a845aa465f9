"""Chooses how a fold, or its gradient, lays its lanes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.patches.nest import TASK_BYTES, Loop, merged, tiled
from stridewise._cpu.patches.planes import RowStretches, gather_rows
from stridewise._cpu.patches.reach import Echoes, InverseWindow
from stridewise._cpu.patches.sums import ImageRow, TapSearch, gather, spread
from stridewise._cpu.patches.sweeps import (
    LONGEST_LINE,
    AlongChannels,
    AlongGrid,
    AlongPatches,
    Sweep,
    has_masked_loads,
)
from stridewise._cpu.transpose import copy, zero
from stridewise._geometry.dtypes import is_float
from stridewise._geometry.interval import Interval
from stridewise._geometry.slide import Slide
from stridewise._jit import CACHE_LINE, Const, Operand, Step, Work, fitting_lanes, known_if, minimum, target
from stridewise._problems.patches import Fold
from stridewise._runtime.machine import FIRST_CACHE_BYTES, LARGE_RESULT_BYTES
from stridewise._runtime.tuning import choose

MOST_PHASES = 32  # each has a vector of sums
MOST_VECTORS = 4  # in a stretch, which share the search for its taps
MOST_UNROLLED_TAPS = 64  # of an element and those in its other phases


def fold_patches(problem: Fold, patches: Operand, image: Operand) -> list[Step]:
    fill = np.frombuffer(problem.fill, np.uint8) if problem.mean else None
    readable = patches.nbytes if _is_dense(patches) else None
    is_far = image.nbytes > LARGE_RESULT_BYTES
    steps = []
    for strip in _strips(problem, problem.cut.slides[-1], image, patches):
        if (step := strip.by_rows(is_far)) is None:
            strip = strip.widened()
            step = gather(*strip.arguments(), fill, readable, **strip.constants(), is_far=is_far)
        steps.append(step)
    return steps


def put_back(problem: Fold, patches: Operand, image: Operand) -> list[Step] | None:
    """If no patches overlap or reach the padding, a fold is a transpose, with zeros where there is none."""
    cut, is_real = problem.cut, is_float(problem.dtype)
    if problem.weights is not None or not (is_real or problem.dtype.itemsize < 8):  # a sum would round those
        return None
    if not (patches.size and cut.is_a_view and all(map(_keeps_patches_apart, cut.slides))):
        return None
    steps, region = [], [slice(0, length) for length in image.shape]
    for slide in cut.slides:
        covered, before = slide.held.places_of(slide.positions()), region[: slide.axis]
        for part in (slice(0, covered.start), slice(covered.stop, slide.held.length)):
            steps += zero(image.cut([*before, part, *region[slide.axis + 1 :]]))
        region[slide.axis] = covered
    image = image.cut(region)
    if any(slide.window.dilation > 1 or slide.window.size < slide.window.stride for slide in cut.slides):
        steps += zero(image)
    if steps and problem.mean and any(problem.fill):
        return None
    strides = [*image.strides, *(image.strides[slide.axis] * slide.window.dilation for slide in cut.slides)]
    for slide in cut.slides:
        strides[slide.axis] *= slide.window.stride
    return steps + copy(patches, image.strided(patches.shape, [strides[axis] for axis in cut.order]), is_real)


def _keeps_patches_apart(slide: Slide) -> bool:
    return slide.window.span <= slide.window.stride or slide.grid.length == 1


def spread_image(problem: Fold, image: Operand, patches: Operand) -> list[Step]:
    """The gradient of `problem`."""
    steps = [] if all(slide.is_inside for slide in problem.cut.slides) else zero(patches)
    whole = [slide._replace(grid=Interval(0, slide.window.outputs)) for slide in problem.cut.slides]
    for strip in map(_Strip.widened, _strips(problem, whole[-1], image, patches)) if image.size else ():
        counted = strip.taps(whole) if problem.mean else None
        steps.append(spread(*strip.arguments(), counted, **strip.constants()))
    return steps


def _is_dense(array: Operand) -> bool:
    """Whether it fills the bytes from its first element on, in any order of axes."""
    size = array.dtype.itemsize
    for stride, length in sorted(zip(array.strides, array.shape)):
        if length > 1 and stride != size:
            return False
        size *= length
    return True


class _Strip(NamedTuple):
    """The elements `held` along the last spatial axis, and how lanes lie along them."""

    problem: Fold
    image: Operand
    patches: Operand
    held: Interval
    loops: list[Loop]  # over the image, but for those that the lanes run along
    row: Loop  # along the lanes
    channels: int  # how many of an axis that is not spatial the lanes take in
    kind: type[Sweep]
    lanes: int
    vectors: int

    def arguments(self) -> tuple[Any, ...]:
        """What both kernels take first."""
        cut, size = self.problem.cut, self.problem.dtype.itemsize
        stretch = minimum(self.vectors * self.lanes, self.row.length)
        traffic = size + self.patches.nbytes // math.prod(cut.shape)  # for each element
        loops = [*self.loops, Loop(-(-self.row.length // stretch), 0, 0)]
        loops = tiled(loops, [1] * len(loops), (math.prod, TASK_BYTES // (stretch * traffic)))
        loops[-1] = loops[-1]._replace(length=known_if(loops[-1].length, 1))
        cost = self.image.size * traffic * max(16 // self.lanes, 1)
        work, row = Work(math.prod(each.pieces for each in loops), cost), self.row
        walk = [each.argument() for each in loops], ImageRow(row.length, known_if(row.image, size))
        return work, self.image, self.patches, *walk, self.taps(cut.slides)

    def widened(self) -> _Strip:
        """Two registers for each phase of a short stride may share the search for taps."""
        stretch, window = self.vectors * self.lanes, self.problem.cut.slides[-1].window
        if self.kind is not AlongGrid or self.vectors > 2 or self.held.length <= stretch:
            return self
        factors = (2, 1) if self.held.length <= 2 * stretch else (1, 2)
        factor = choose("fold", factors, self.patches.nbytes, window.size, window.stride)
        return self._replace(lanes=factor * self.lanes)

    def by_rows(self, is_far: bool) -> Step | None:
        """`gather_rows`, where it applies."""
        problem, size = self.problem, self.problem.dtype.itemsize
        if self.kind is not AlongGrid or len(problem.cut.slides) != 2 or not has_masked_loads(problem.dtype):
            return None
        if problem.mean or problem.weights is not None or problem.sums.compensated:
            return None
        if (self.row.image, self.row.patches) != (size, size) or self.row.length * size > TASK_BYTES:
            return None
        down, along = (slide.window for slide in problem.cut.slides)
        apart = down.stride // math.gcd(down.stride, down.dilation)  # the places that read one row
        counts = tuple(sorted({down.size // apart, -(-down.size // apart)}))
        if counts[-1] * along.size > MOST_UNROLLED_TAPS or Echoes.bounds(problem.cut.slides[0]):
            return None
        (reach,), sweep, _ = self.taps(problem.cut.slides)
        assert isinstance(sweep, AlongGrid)
        if (row := RowStretches.of(sweep, self.row.length, self.lanes)) is None:
            return None
        work, image, patches, loops, *_ = self._replace(lanes=self.row.length).arguments()
        # A prefetch along a small plane would soon run off it, so it asks for the next channel's instead.
        channel = next((each.patches for each in self.loops[::-1] if each.axis is None), 0)
        ahead = channel if 0 < channel <= FIRST_CACHE_BYTES // 2 else 2 * CACHE_LINE
        return gather_rows(
            work, image, patches, loops, reach, row, ahead, **self.constants(), counts=counts, is_far=is_far
        )

    def constants(self) -> dict[str, Any]:
        return {"dtype": self.problem.dtype, "sums": self.problem.sums, "lanes": self.lanes}

    def taps(self, slides: Sequence[Slide]) -> TapSearch:
        problem, slides = self.problem, [*slides[:-1], slides[-1]._replace(held=self.held)]
        steps = _steps(problem, self.patches)
        weights, pitches = None, (0,) * len(slides)
        if problem.weights is not None:
            weights = np.repeat(
                problem.weight_table(), int(self.channels) if self.kind is AlongPatches else 1, -1
            )
            pitches = weights.strides
        outer = slides if self.kind is AlongChannels else slides[:-1]
        reaches = [
            InverseWindow.of(slide, (*pair, pitch)) for slide, pair, pitch in zip(outer, steps, pitches)
        ]
        return TapSearch(reaches, self._sweep(slides[-1], *steps[-1]), weights)

    def _sweep(self, slide: Slide, to_patch: int, to_place: int) -> Sweep:
        window, count, patches = slide.window, self.channels, slide.grid.length
        vectors, step = Const(self.vectors), known_if(self.row.patches, self.problem.dtype.itemsize)
        start = window.start(slide.grid.start) - slide.held.start
        if self.kind is AlongChannels:
            return AlongChannels(vectors, count, step)
        if self.kind is AlongPatches:
            stride = Const(window.stride * count)
            return AlongPatches(vectors, window.size * count, step, stride, start * count, patches, to_patch)
        start, phase = divmod(start, window.stride)
        places = Const(window.size), Const(window.dilation)
        return AlongGrid(vectors, patches, step, *places, start, Const(phase), to_place)


def _steps(problem: Fold, patches: Operand) -> list[tuple[int, int]]:
    """For each spatial axis, the bytes to the next patch and to the next place."""
    strides, rank = dict(zip(problem.cut.order, patches.strides)), len(problem.cut.shape)
    return [(strides[slide.axis], strides[rank + at]) for at, slide in enumerate(problem.cut.slides)]


def _strips(problem: Fold, last: Slide, image: Operand, patches: Operand) -> Iterator[_Strip]:
    """The image, cut along its last spatial axis into the ends that padding repeats and the rest."""
    whole = _lay_lanes(problem, image, patches, last.held, plain=last.inflate == 1)
    echoes = None if whole.kind is AlongChannels else Echoes.bounds(last)
    if echoes is None:
        yield whole
        return
    # The middle goes first, because `spread` may write zeros over taps that belong to the ends.
    middle = slice(echoes.low, echoes.high)
    for part in (middle, slice(0, echoes.low), slice(echoes.high, last.held.length)):
        if held := last.held.part(part):
            region = [part if axis == last.axis else slice(0, n) for axis, n in enumerate(image.shape)]
            yield _lay_lanes(problem, image.cut(region), patches, held, plain=part is middle)


def _lay_lanes(problem: Fold, image: Operand, patches: Operand, held: Interval, plain: bool) -> _Strip:
    """Along what is contiguous in the patches. If `plain`, only taps on an element itself read it."""
    cut, size, lanes = problem.cut, problem.dtype.itemsize, target().lanes(problem.sums.dtype)
    numbers = {slide.axis: number for number, slide in enumerate(cut.slides)}
    strides = dict(zip(cut.order, patches.strides))
    loops = [Loop(n, image.strides[a], strides[a], numbers.get(a)) for a, n in enumerate(image.shape)]
    along, window = loops[cut.slides[-1].axis], cut.slides[-1].window
    to_patch, to_place = _steps(problem, patches)[-1]
    loops = merged(sorted(loops, key=lambda each: -abs(each.patches)))
    alone = Loop(1, along.image, to_place)
    channels = next((each for each in loops if each.axis is None and each.patches == size), alone)
    channels = channels if channels.length < LONGEST_LINE else alone

    plain &= (window.before + window.length + window.after) * channels.length < LONGEST_LINE
    joined = (along.image, to_place) == (channels.length * channels.image, channels.length * channels.patches)
    in_rows = plain and joined and window.dilation == 1 and window.size > 1 and channels.length < lanes
    places = target().vector_bytes  # they are unrolled, and each takes more code on a narrower machine
    in_phases = plain and window.size <= places and window.stride <= min(places, MOST_PHASES)
    others = [each for each in loops if each.axis != along.axis]
    start = (problem, image, patches, held)
    if in_rows and (
        channels.patches == size or (window.size >= lanes and not (in_phases and to_patch == size))
    ):
        vectors = MOST_VECTORS if window.size * channels.length >= 4 * MOST_VECTORS * lanes else 1
        row = channels._replace(length=held.length * channels.length)
        others = [each for each in others if each is not channels]
        return _Strip(*start, others, row, channels.length, AlongPatches, lanes, vectors)
    if in_phases and (to_patch == size or (channels is alone and window.size <= lanes)):
        return _Strip(*start, others, along._replace(patches=to_patch), 1, AlongGrid, lanes, window.stride)
    row = Loop(1, size, size) if channels is alone else channels
    lanes = int(minimum(lanes, 1 << (row.length - 1).bit_length()))
    vectors = fitting_lanes(-(-row.length // lanes), MOST_VECTORS)
    return _Strip(
        *start, [each for each in loops if each is not row], row, row.length, AlongChannels, lanes, vectors
    )
