"""Kernels share torch's own threads where that is possible."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path

import torch

from stridewise._runtime import openmp, workers
from stridewise._runtime.program import Program

_FORKED_WITHOUT_EXEC = 0x40  # among the flags in Linux's /proc/self/stat


def _is_forked() -> bool:
    """Whether this process may have inherited a team without its threads, for which OpenMP would wait."""
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return workers.is_forked
    return workers.is_forked or bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


@functools.cache
def join_torchs_openmp() -> None:
    """Does nothing unless torch runs on an OpenMP with GNU's interface, as it does on Linux."""
    library = ctypes.CDLL(torch._C.__file__)  # a look-up also searches the libraries that it needs
    found = [getattr(library, name, None) for name in ("GOMP_parallel", "omp_get_thread_num")]
    addresses = [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in found if function]
    if len(addresses) == 2 and not _is_forked():
        openmp.join(*addresses)


def shared(program: Program) -> Callable[..., None]:
    """`program.run`, on no more threads than torch and `stridewise.threads` both allow."""
    join_torchs_openmp()
    return lambda *arrays: program.run(*arrays, team=torch.get_num_threads())
