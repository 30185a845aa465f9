"""oneDNN 3's JIT kernels: in the case's layout, and in others with the reorders there and back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import native
from cases import Case, result

from rivals import Entries, Entry


def _in_each_layout(
    case: Case, threads: int, prepare: Callable[..., Any], arrays: Any, *args: Any, **options: Any
) -> Entries:
    layout = case.options["layout"]
    axes = "".join(axis for axis in layout if axis in "dhw")
    shape = arrays[0].shape
    channels = shape[1] * shape[-1] if "C" in layout else shape[layout.index("c")]
    common = dict(channels=channels, shim="onednn3", threads=threads)
    for inner in dict.fromkeys([layout, f"n{axes}c", f"nC{axes}8c", f"nC{axes}16c"]):
        # These run once now, since a gradient's set-up reads its input.
        there = [result(native.onednn_reorder(x, layout, inner, **common)) for x in arrays if inner != layout]
        run, out = prepare(*([moved for _, moved in there] or arrays), *args, inner, **options, **common)
        if "jit" not in run.impl:
            continue
        if there:
            back, out = native.onednn_reorder(out, inner, layout, **common)
            run = native.onednn_chain(*(reorder for reorder, _ in there), run, back)
        yield Entry(f"onednn3/{inner}" if there else "onednn3", run, out.view)


def transpose(case: Case, threads: int) -> Entries:
    if case.op == "reorder":
        run, out = native.onednn_reorder(*case.arrays, *case.args, shim="onednn3", threads=threads)
        yield Entry("onednn3", run, out.view)


def pool(case: Case, threads: int) -> Entries:
    if case.op in ("max_pool", "avg_pool"):
        window = *case.args, case.options["stride"], [[case.options["padding"]] * 2] * 2
        yield from _in_each_layout(
            case, threads, native.onednn_pool, case.arrays, *window, mean=case.op == "avg_pool"
        )


def lrn(case: Case, threads: int) -> Entries:
    prepare = native.onednn_lrn if case.op == "lrn" else native.onednn_lrn_backward
    constants = *case.args, *map(case.options.get, ("alpha", "beta", "k")), case.options["mode"] == "across"
    return _in_each_layout(case, threads, prepare, case.arrays[::-1], *constants)


def resample(case: Case, threads: int) -> Entries:
    prepare = native.onednn_resample if case.op == "resize" else native.onednn_resample_backward
    size = [length for axis, length in zip(case.options["layout"], case.expected.shape) if axis in "dhw"]
    return _in_each_layout(case, threads, prepare, case.arrays, size, case.options["method"])
