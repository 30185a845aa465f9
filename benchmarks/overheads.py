"""What stridewise costs apart from its kernels, each figure beside its target.

    python benchmarks/overheads.py [PART ...]

The parts are calls, batches, import, first, threads, sizes and memory; the default is all. Needs only
NumPy, and Linux for the memory. Exits 1 if a target is missed.
"""

from __future__ import annotations

import ast
import functools
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from timing import best_times, data, parts, planned

import stridewise as sw


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.target if self.at_least else self.value <= self.target

    def __str__(self) -> str:
        bound = f"at {'least' if self.at_least else 'most'} {self.target:g}"
        return f"{self.name:58} {self.value:8.3g} {self.unit:8} {bound}{'' if self.met else '  MISSED'}"


class Job(NamedTuple):
    op: str
    dtype: str
    channels: int
    argument: Callable[[int], Any]  # the second one, for an image of that side
    options: dict[str, Any]

    def on(self, side: int) -> tuple[Callable[..., Any], np.ndarray, Any]:
        return getattr(sw, self.op), data((side, side, self.channels), self.dtype), self.argument(side)


JOBS = {
    "patches": Job("patches", "float32", 16, lambda side: 3, dict(padding="same", layout="HWC")),
    "transpose": Job("transpose", "float32", 16, lambda side: (2, 0, 1), {}),
    "max_pool": Job("max_pool", "float32", 16, lambda side: 3, dict(stride=1, padding=1, layout="HWC")),
    "argmax_pool": Job("argmax_pool", "float32", 16, lambda side: 3, dict(stride=1, padding=1, layout="HWC")),
    "lrn": Job("lrn", "float32", 16, lambda side: 5, dict(layout="HWC")),
    "resize": Job(
        "resize", "uint8", 3, lambda side: (side * 3 // 4,) * 2, dict(method="cubic", layout="HWC")
    ),
}


def python(code: str, **environment: str) -> Any:
    """The value that `code` prints in a new process."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=Path(__file__).parent,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        check=True,
    )
    return ast.literal_eval(done.stdout.decode())


def in_new_process(probe: Callable[..., Any], *args: Any, **environment: str) -> Any:
    return python(f"import overheads; print(repr(overheads.{probe.__name__}(*{args!r})))", **environment)


def microseconds(statement: str, **names: Any) -> float:
    return min(timeit.repeat(statement, number=500, repeat=20, globals=names)) / 500 * 1e6


def calls() -> Iterator[Figure]:
    for name, job in JOBS.items():
        op, x, argument = job.on(3)
        plan, out = sw.plan(op, x, argument, **job.options), op(x, argument, **job.options)
        options = "".join(f", {key}={value!r}" for key, value in job.options.items())
        call = microseconds(f"op(x, {argument!r}{options})", op=op, x=x)
        empty = sum(microseconds("np.empty(s, d)", np=np, s=y.shape, d=y.dtype) for y in parts(out))
        yield Figure(f"{name}: a repeated call on a tiny array, over np.empty", call - empty, "us", 4)
        yield Figure(
            f"{name}: a planned call with out=",
            microseconds("plan(x, out=out)", plan=plan, x=x, out=out),
            "us",
            2,
        )


def batches() -> Iterator[Figure]:
    count = 1024
    images, boxes = [data((8, 8, 3), "uint8") for _ in range(count)], np.tile([1, 1, 6, 7], (count, 1))
    for name, given in {"a list of tiny images": images, "tiny boxes of one image": images[0]}.items():
        call = functools.partial(sw.preprocess, given, 4, boxes=boxes, flip=np.arange(count) % 2 == 0)
        with sw.threads(1):
            seconds = min(timeit.repeat(call, number=1, repeat=50))
        yield Figure(f"preprocess: each of {name}", seconds / count * 1e6, "us", 5)


def importing() -> Iterator[Figure]:
    code = """
        import sys, time, numpy
        start = time.perf_counter()
        import stridewise
        print((time.perf_counter() - start, len({"llvmlite", "torch", "dask"} & set(sys.modules))))
    """
    seconds, loaded = min(python(code) for _ in range(5))
    yield Figure("import stridewise, after NumPy", seconds * 1e3, "ms", 30)
    yield Figure("of llvmlite, torch and Dask, it loads", loaded, "packages", 0)


def first_call_seconds(name: str) -> float:
    job, side = JOBS[name], 64
    x = data((side, side, job.channels), job.dtype)
    start = time.perf_counter()
    getattr(sw, job.op)(x, job.argument(side), **job.options)
    return time.perf_counter() - start


def first_calls() -> Iterator[Figure]:
    for name in JOBS:
        with tempfile.TemporaryDirectory() as cache:
            empty, *filled = (
                in_new_process(first_call_seconds, name, STRIDEWISE_CACHE_DIR=cache) for _ in range(3)
            )
        yield Figure(f"{name}: a process's first call, empty cache", empty, "s", 0.5)
        yield Figure(f"{name}: a process's first call, filled cache", min(filled), "s", 0.1)


def threads() -> Iterator[Figure]:
    """Jobs with enough arithmetic to last a millisecond on arrays that fit in the cache."""
    heavy = {
        "max_pool": JOBS["max_pool"]._replace(argument=lambda side: 7),
        "argmax_pool": JOBS["argmax_pool"]._replace(argument=lambda side: 7),
        "lrn": JOBS["lrn"]._replace(options=dict(beta=0.6, layout="HWC")),
        "resize": JOBS["resize"],
    }

    def seconds(job: Job, side: int, count: int) -> float:
        op, x, argument = job.on(side)
        with sw.threads(count):
            return best_times({"": planned(op, (x,), argument, **job.options)}, count)[""]

    for name, job in heavy.items():
        side = 128
        for _ in range(2):
            side = round(side * (1e-3 / seconds(job, side, 1)) ** 0.5)
        one, two = seconds(job, side, 1), seconds(job, side, 2)
        yield Figure(
            f"{name}: two threads on a job of {one * 1e3:.1f} ms", one / two, "x", 1.6, at_least=True
        )


def kernels_for_photographs(method: str) -> int:
    rng, pixels = np.random.default_rng(0), data((700 * 700 * 3,), np.uint8)
    for height, width in rng.integers(240, 701, (300, 2)):
        photo = pixels[: height * width * 3].reshape(height, width, 3)
        sw.resize(photo, (224, 224), method=method, like="pillow")
    return sw.cache_info().compiled


def sizes() -> Iterator[Figure]:
    for method in ("linear", "cubic"):
        with tempfile.TemporaryDirectory() as cache:
            first, second = (
                in_new_process(kernels_for_photographs, method, STRIDEWISE_CACHE_DIR=cache) for _ in range(2)
            )
        yield Figure(f"{method} resize of 300 photograph sizes compiles", first, "kernels", 12)
        yield Figure("and in a second process", second, "kernels", 0)


def peak_bytes() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def share_of_input_held(name: str) -> float:
    """The growth of peak resident memory during a call on a strided view, over the view's size."""
    job = JOBS[name]
    side = round((32e6 / job.channels / np.dtype(job.dtype).itemsize) ** 0.5)
    x = np.ones((side, side + 1, job.channels), job.dtype)[::-1, 1:]
    call = planned(getattr(sw, job.op), (x,), job.argument(side), **job.options)
    Path("/proc/self/clear_refs").write_text("5")  # sets the peak to the present size
    before = peak_bytes()
    call()
    return (peak_bytes() - before) / x.nbytes


def memory() -> Iterator[Figure]:
    for name in JOBS:
        in_new_process(share_of_input_held, name)  # compiles, which takes memory of its own
        share = in_new_process(share_of_input_held, name)
        yield Figure(f"{name}: memory beyond the result, for 32 MB of input", share * 100, "%", 10)


PARTS = {
    "calls": calls,
    "batches": batches,
    "import": importing,
    "first": first_calls,
    "threads": threads,
    "sizes": sizes,
    "memory": memory,
}


def main(chosen: list[str]) -> bool:
    if set(chosen) - set(PARTS):
        sys.exit(__doc__)
    missed = False
    for part in chosen or PARTS:
        for figure in PARTS[part]():
            print(figure, flush=True)
            missed |= not figure.met
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
