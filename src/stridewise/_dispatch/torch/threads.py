"""Kernels share torch's own threads where that is possible, and obey its thread count everywhere."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any

import torch

from stridewise._runtime.openmp import OpenMp, on_team
from stridewise._runtime.program import Program
from stridewise._runtime.threads import limit, threads


def _torchs_openmp() -> OpenMp | None:
    """None unless torch runs on an OpenMP with GNU's interface, as it does on Linux."""
    library = ctypes.CDLL(torch._C.__file__)  # a look-up also searches the libraries that it needs
    found = [getattr(library, name, None) for name in ("GOMP_parallel", "omp_get_thread_num")]
    addresses = [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in found if function]
    return OpenMp(*addresses) if len(addresses) == 2 else None


_openmp = _torchs_openmp()


def _forget_openmp() -> None:
    """A forked child has lost the team's threads, and GNU OpenMP would wait for them for ever."""
    global _openmp
    _openmp = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_openmp)


def shared(program: Program) -> Callable[..., None]:
    """`program.run`, on no more threads than torch and `stridewise.threads` both allow."""
    if program.most_threads == 1:
        return program.run
    versions: dict[tuple[int, int], Program] = {}

    def run(*arrays: Any) -> None:
        team, allowed = counts = torch.get_num_threads(), limit.count
        if _openmp is None:
            with threads(min(counts)):
                return program.run(*arrays)
        if counts not in versions:
            versions[counts] = Program([on_team(step, _openmp, team, allowed) for step in program.steps])
        return versions[counts].run(*arrays)

    return run
