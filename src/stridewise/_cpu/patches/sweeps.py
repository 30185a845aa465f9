"""Three ways to lay the lanes of a fold along the patches' memory.

A stretch is `vectors` vectors of neighbouring elements of the image. For a stretch, `terms` yields the
shifted pieces of lines of the patches that add up to it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    Var,
    branch,
    constant,
    deinterleave,
    interleave,
    iota,
    loop,
    maximum,
    minimum,
    select,
    target,
    transpose_square,
    u32,
    u64,
    when,
)

AHEAD = 8 * CACHE_LINE  # of a load along its line, where a prefetch hides the memory's latency
LONGEST_LINE = 2**30  # so that masks compare 32-bit lanes


def has_masked_loads(dtype: DType) -> bool:
    return target().has_masks or (dtype.itemsize >= 4 and "avx2" in target().features)


class LinePiece(NamedTuple):
    """`lanes` elements from index `at` of a line, which may start before it and end after it."""

    at: Value
    lanes: int
    length: Value  # with several lanes, it and `at` fit 31 bits
    step: Int  # in bytes

    @property
    def mask(self) -> Value:
        if self.lanes == 1:
            return self.at.view(u64) < self.length.view(u64)
        return iota(self.lanes, u32) + self.at.wrap(u32) < self.length.wrap(u32)

    def _masks_are_cheap(self, dtype: DType) -> bool:
        return self.lanes > 1 and not isinstance(self.step, Value) and has_masked_loads(dtype)

    def _each_lane(self) -> Iterator[Value]:
        return loop(maximum(-self.at, 0), minimum(self.length - self.at, self.lanes))

    @property
    def _is_whole(self) -> Value:
        return self.at.view(u64) < maximum(self.length - self.lanes + 1, 0).view(u64)

    def prefetch(self, line: Pointer, distances: Sequence[Int]) -> None:
        """Loads that straddle cache lines overlap their misses badly, and hardware does not foresee these."""
        if self.lanes > 1 and not isinstance(self.step, Value):
            for distance in distances:
                (line + self.at * self.step + distance).prefetch()

    def load(self, line: Pointer, dtype: DType) -> Value:
        """Zero outside the line."""
        start = line + self.at * self.step
        if self._masks_are_cheap(dtype):
            return start.load_masked(dtype, self.mask)
        values = Var(constant(0, dtype.newbyteorder("="), self.lanes))
        for whole in branch(self._is_whole):
            if whole:
                values.value = start.load(dtype, self.lanes, step=self.step)
            else:
                for lane in self._each_lane():
                    here = iota(self.lanes, u32) == lane.wrap(u32)
                    values.value = select(here, (start + lane * self.step).load(dtype), values.value)
        return values.value

    def load_within(self, line: Pointer, dtype: DType, array: Pointer, size: Value) -> Value:
        """`load`, from an array that fills `size` bytes. Without masks, it reads whole vectors of those."""
        if self.lanes == 1 or isinstance(self.step, Value) or self._masks_are_cheap(dtype):
            return self.load(line, dtype)
        start, values = line + self.at * self.step, Var(constant(0, dtype.newbyteorder("="), self.lanes))
        starts = maximum(size - self.lanes * dtype.itemsize + 1, 0)
        for inside in branch((start.address - array.address).view(u64) < starts.view(u64)):
            values.value = (
                select(self.mask, start.load(dtype, self.lanes), 0) if inside else self.load(line, dtype)
            )
        return values.value

    def store(self, line: Pointer, values: Value, dtype: DType) -> None:
        start = line + self.at * self.step
        for whole in branch(self._is_whole):
            if whole:
                start.store(values, dtype, step=self.step)
            elif self._masks_are_cheap(dtype):
                with when(self.at < self.length):
                    start.store_masked(values, self.mask, dtype)
            else:
                for lane in self._each_lane():
                    (start + lane * self.step).store(values[lane], dtype)

    def store_start(self, line: Pointer, values: Value, dtype: DType) -> None:
        """`store`, where `at` is not negative. AVX2 has a masked store, but on AMD's cores it is slow."""
        if target().has_masks or isinstance(self.step, Value):
            return self.store(line, values, dtype)
        start, count = line + self.at * self.step, maximum(self.length - self.at, 0)
        for whole in branch(count >= self.lanes):
            if whole:
                start.store(values, dtype)
                continue
            rest = values
            while (half := rest.lanes // 2) > 0:
                taken = count & half
                with when(taken != 0):
                    start.store(rest[:half], dtype)
                start, rest = start + taken * self.step, select(taken != 0, rest[half:], rest[:half])
        return None


class Term(NamedTuple):
    vector: int  # of the stretch
    offset: Int  # of the line in the patches
    line: LinePiece
    ahead: tuple[Int, ...]  # bytes from its first lane to what is worth a prefetch
    place: Int  # the index of its weight; for `AlongPatches`, that of the line's first


class AlongChannels(NamedTuple):
    """Lanes run along an axis that is not spatial. With one lane it serves any fold."""

    vectors: Any
    length: Any
    step: Any

    def terms(self, stretch: Value, lanes: int) -> Iterator[Term]:
        for vector in range(self.vectors):
            line = LinePiece((stretch * self.vectors + vector) * lanes, lanes, self.length, self.step)
            yield Term(vector, 0, line, (AHEAD,), 0)


class AlongPatches(NamedTuple):
    """A line is a row of one patch, with its channels. In the image, each lies `stride` after the last."""

    vectors: Any
    length: Any
    step: Any
    stride: Any
    start: Any  # where the first patch's row starts in the image's
    patches: Any
    pitch: Any  # in bytes, to the next patch

    def terms(self, stretch: Value, lanes: int) -> Iterator[Term]:
        at = stretch * self.vectors * lanes - self.start
        first = maximum((at - self.length) // self.stride + 1, 0)
        last = minimum((at + self.vectors * lanes - 1) // self.stride, self.patches - 1)
        ahead = (lanes * self.step - 1, (4 * self.vectors * lanes // self.stride + 1) * self.pitch)
        for back in loop(last - first + 1):
            patch = last - back
            for vector in range(self.vectors):
                line = LinePiece(at + vector * lanes - patch * self.stride, lanes, self.length, self.step)
                yield Term(vector, patch * self.pitch, line, ahead, 0)


class AlongGrid(NamedTuple):
    """A line is one place of every patch in a row. There is a vector for each phase of the stride."""

    vectors: Any
    length: Any
    step: Any
    size: Any
    dilation: Any
    start: Any  # where the first tap lies in the image's row, in whole strides
    phase: Any  # and the rest
    pitch: Any  # in bytes, to the next place

    def terms(self, stretch: Value, lanes: int) -> Iterator[Term]:
        for place in range(self.size):
            shift, vector = divmod(self.phase + place * self.dilation, self.vectors)
            line = LinePiece(stretch * lanes - self.start - shift, lanes, self.length, self.step)
            yield Term(vector, place * self.pitch, line, (AHEAD,), place)


Sweep = AlongChannels | AlongPatches | AlongGrid


def weave(phases: Sequence[Value]) -> list[Value]:
    """`interleave`, with a shuffle a vector for each factor of two."""
    lanes = phases[0].lanes
    if len(phases) % lanes == 0 and lanes * phases[0].dtype.itemsize >= 16:
        squares = [transpose_square(phases[at : at + lanes]) for at in range(0, len(phases), lanes)]
        return [vector for row in zip(*squares) for vector in row]
    if len(phases) % 2:
        return interleave(phases) if len(phases) > 1 else list(phases)
    return [vector for pair in zip(weave(phases[::2]), weave(phases[1::2])) for vector in interleave(pair)]


def unweave(vectors: Sequence[Value]) -> list[Value]:
    if len(vectors) % 2:
        return deinterleave(vectors) if len(vectors) > 1 else list(vectors)
    evens, odds = zip(*(deinterleave(vectors[at : at + 2]) for at in range(0, len(vectors), 2)))
    return [phase for pair in zip(unweave(evens), unweave(odds)) for phase in pair]
