"""Copies runs of results from scratch past the caches.

Only whole lines can be streamed, so the end of a run waits for the start of the next, which often follows it.
A *table* holds the last bytes of one run, the first of the next, and the address where the one ended.
"""

from __future__ import annotations

from stridewise._cpu.transpose.rows import copy_part
from stridewise._jit import CACHE_LINE, Int, Pointer, as_value, branch, i64, loop, when

TABLE_BYTES = 3 * CACHE_LINE
_WORDS = CACHE_LINE // 8


def begin(table: Pointer) -> None:
    (table + 2 * CACHE_LINE).store(as_value(0))


def write(table: Pointer, run: Pointer, out: Pointer, size: Int) -> None:
    """A run of at least a cache line."""
    head, end = out.gap_to(CACHE_LINE), table + 2 * CACHE_LINE
    for follows in branch(end.load(i64) == out.address):
        if follows:
            with when(head > 0):
                (table + CACHE_LINE).store(run.load(i64, _WORDS))
                (out + head - CACHE_LINE).stream((table + head).load(i64, _WORDS))
        else:
            finish(table)
            copy_part(run, out, 0, head)
    for at in loop(head, size - CACHE_LINE + 1, CACHE_LINE):
        (out + at).stream((run + at).load(i64, _WORDS))
    table.store((run + size - CACHE_LINE).load(i64, _WORDS))
    end.store((out + size).address)


def finish(table: Pointer) -> None:
    """Write the bytes that wait."""
    end = (table + 2 * CACHE_LINE).load(i64)
    count = end & CACHE_LINE - 1
    copy_part(table + CACHE_LINE - count, Pointer.at(end - count), 0, count)
