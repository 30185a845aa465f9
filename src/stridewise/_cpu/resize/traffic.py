"""How a resize meets memory: what it prefetches, and whether it streams. Large ones measure that."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from stridewise._cpu.resize.axes import Axis
from stridewise._cpu.resize.sums import Passes
from stridewise._runtime import machine
from stridewise._runtime.tuning import choose

_LONG_RUN = 4096  # in bytes: the hardware's own prefetching follows these well, unless they come from memory
_STREAMED_RUN = 256  # a shorter one has too few whole lines


class Traffic(NamedTuple):
    prefetches_reads: bool = False
    prefetches_writes: bool = False
    streams: bool = False


class Runs(NamedTuple):
    """The bytes that a tile reads and writes side by side."""

    read: int
    has_gaps: bool  # between those that it reads
    written: int


def _first_guess(read: int, passes: Passes, runs: Runs) -> Traffic:
    first = passes[0][1]
    # Sums of bytes take so long that the hardware stops fetching ahead for them.
    is_slow = first.source.itemsize == 1 and first.words > 0 and read > machine.NEAR_BYTES
    return Traffic(
        is_slow or (runs.has_gaps and runs.read < _LONG_RUN) or 4 * read > machine.LAST_CACHE_BYTES
    )


def traffic_for(axes: Sequence[Axis], passes: Passes, runs: Runs, is_small: bool, kind: Hashable) -> Traffic:
    """Slabs that are whole small images lie in one stream, which the hardware follows."""
    source, result = passes[0][1].source, passes[-1][1].result
    read = math.prod([axis.reads * axis.outputs // axis.writes for axis in axes]) * source.itemsize
    written = math.prod([axis.outputs for axis in axes]) * result.itemsize
    guess = Traffic() if is_small else _first_guess(read, passes, runs)
    if read + written <= machine.LARGE_RESULT_BYTES:
        return guess
    options = [guess, Traffic(not guess.prefetches_reads) if read >= written else Traffic(True, True)]
    limit = machine.STREAMING_BYTES
    if 4 * written > limit and 2 * (read + written) > limit and runs.written >= _STREAMED_RUN:
        is_first = 4 * written > 3 * limit
        options.insert(0 if is_first else 2, Traffic(guess.prefetches_reads, streams=True))
    return choose("resize", options, read + written, source, kind)
