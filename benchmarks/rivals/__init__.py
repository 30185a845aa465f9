"""The fastest current releases that a Python user can install, and quicker routes through the usual peers.

Each rival is a module with a function for each group that it enters, named after the group. The function
takes a case and a thread count, does its set-up, and yields an Entry for each way it has of doing the job.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from cases import Case
from native.shims import ONEDNN3
from timing import Call, aligned

_INSTALLED = {
    "onednn3": ONEDNN3.exists(),
    "ort": find_spec("onnxruntime") and find_spec("onnx"),
    "litert": find_spec("ai_edge_litert"),
    "xla": find_spec("jax"),
    "fir": find_spec("cykooz_resizer"),
    "tinybrain": find_spec("tinybrain"),
    "routes": True,
}
ABSENT = [rival for rival, found in _INSTALLED.items() if not found]


class Entry(NamedTuple):
    name: str  # "peer", or "peer/way"
    run: Call  # what is timed
    answer: Callable[[], Any]  # after a run, the result in the case's form
    grey_level: float = 0.0  # for a resizer that rounds in its own way, one level in the result's units

    def qualifies(self, case: Case) -> bool:
        self.run()
        if not self.grey_level:
            return case.is_right(self.answer())
        levels = np.abs(np.float32(self.answer()) - case.expected) / self.grey_level
        return bool(levels.mean() <= 0.25 and np.quantile(levels, 0.99) < 1.5)


Entries = Iterator[Entry]


def empty_result(case: Case) -> np.ndarray:
    return aligned(np.zeros_like(case.expected))


def entries(group: str, case: Case, threads: int) -> Entries:
    # ONNX Runtime and JAX read these when they start.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", JAX_PLATFORMS="cpu", PJRT_NPROC=str(threads))
    for rival in _INSTALLED:
        if rival not in ABSENT and (
            enter := getattr(importlib.import_module(f"rivals.{rival}"), group, None)
        ):
            yield from enter(case, threads)
