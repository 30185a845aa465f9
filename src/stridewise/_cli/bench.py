"""A table of times on this machine."""

from __future__ import annotations

import timeit
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

import stridewise as sw
from stridewise._cli.showcase import Job
from stridewise._jit import target

TIME_EACH = 0.03  # seconds


def print_times(jobs: Iterable[Job], shape: tuple[int, ...]) -> None:
    times = (Column(name, justify="right") for name in ("ours", "copy", "peer", "lead"))
    table = Table("operator", "", "dtype", *times, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for job in jobs:
        result = job.ours()
        moved = sum(array.nbytes for array in (job.x, *(result if isinstance(result, tuple) else [result])))
        source, sink = np.ones((2, moved // 2), np.uint8)
        ours, copy, theirs = (
            _microseconds(job.ours),
            _microseconds(partial(np.copyto, sink, source)),
            _microseconds(job.theirs),
        )
        figures = (f"{ours:,.0f}", f"{copy:,.0f}", f"{job.peer} {theirs:6,.0f}", f"{theirs / ours:.1f}x")
        table.add_row(job.operator, job.detail, str(job.x.dtype), *figures)
    console, threads = Console(highlight=False), sw.get_num_threads()
    console.print(f"{shape[0]}x{shape[1]} RGB, {target().name}, {threads} thread{'s' * (threads > 1)}", table)
    console.print(
        "Times are in microseconds. The copy reads and writes as many bytes as the\n"
        "operator does; it and the peers run on one thread."
    )


def _microseconds(call: Callable[[], Any]) -> float:
    once = timeit.timeit(call, number=1)
    return min(timeit.repeat(call, number=1, repeat=max(3, int(TIME_EACH / max(once, 1e-5))))) * 1e6
