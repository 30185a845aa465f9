"""What every benchmark shares: its data, its clock and its table. Needs only NumPy."""

from __future__ import annotations

import ctypes
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Call = Callable[[], Any]


def aligned(x: np.ndarray) -> np.ndarray:
    """A C-order copy that starts on a cache line."""
    raw = np.empty(x.nbytes + 64, np.uint8)
    copy = raw[-raw.ctypes.data % 64 :][: x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def data(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Seeded and aligned: floats between -0.5 and 0.5, or random bytes."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "f" or dtype.name == "bfloat16":
        return aligned(rng.random(shape, np.float32).astype(dtype) - dtype.type(0.5))
    return aligned(rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0])


def parts(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def recycle_memory() -> None:
    """Make glibc reuse freed memory, so that a peer that allocates its result pays for no page faults."""
    libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, 2**31 - 1)


def planned(op: Callable[..., Any], arrays: tuple[Any, ...], *args: Any, **options: Any) -> Call:
    """A call of the plan for `op`, writing into an aligned `out`."""
    import stridewise as sw

    plan = sw.plan(op, *arrays, *args, **options)
    specs = [plan.output] if isinstance(plan.output, sw.Spec) else plan.output
    outs = tuple(aligned(np.zeros(spec.shape, spec.dtype)) for spec in specs)
    out = outs if len(outs) > 1 else outs[0]
    return lambda: plan(*arrays, out=out)


def copy_buffers(*moved: Any) -> tuple[np.ndarray, np.ndarray]:
    """A source and a target whose copy has the traffic of reading or writing each of `moved` once."""
    count = sum(array.nbytes for group in moved for array in parts(group)) // 8
    return aligned(np.ones(count, np.float32)), aligned(np.ones(count, np.float32))


def plain_copy(*moved: Any) -> Call:
    """The yardstick for an operator with these inputs and results."""
    source, target = copy_buffers(*moved)
    return lambda: np.copyto(target, source)


def best_times(calls: Mapping[str, Call], threads: int = 1, seconds: float = 0.5) -> dict[str, float]:
    """Seconds a call: the least over two to five rounds in which the contenders take turns."""
    best, deadline = dict.fromkeys(calls, math.inf), time.perf_counter() + seconds
    for turn in range(5):
        for name, call in calls.items():
            if turn and best[name] > 20 * min(best.values()) and best[name] > 0.3:
                continue  # far behind, and by more than a pause for garbage collection explains
            if threads > 1:
                time.sleep(0.03)  # lets the last contender's workers stop spinning
            count = 1 if best[name] > 1e-4 else 20
            stop = time.perf_counter() + 0.004
            while True:
                start = time.perf_counter()
                for _ in range(count):
                    call()
                end = time.perf_counter()
                best[name] = min(best[name], (end - start) / count)
                if end > stop:
                    break
        if turn and time.perf_counter() > deadline:
            break
    return best


def line(name: str, lead: float, copies: float, times: Mapping[str, float]) -> str:
    shown = "  ".join(f"{who} {seconds * 1e6:.0f}" for who, seconds in times.items())
    return f"{name:62} lead {lead:6.2f}  copies {copies:6.2f}  us: {shown}"


def compare(name: str, ours: Call, peers: Mapping[str, Call], copy: Call, threads: int = 1) -> float:
    """Print a line of a benchmark's table, and return the fastest peer's time over ours."""
    times = best_times({**peers, "ours": ours, "copy": copy}, threads)
    lead = min((times[peer] for peer in peers), default=math.nan) / times["ours"]
    print(line(name, lead, times["ours"] / times["copy"], times), flush=True)
    return lead
