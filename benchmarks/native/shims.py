"""Builds, loads and calls the C++ files beside this one."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import math
import os
import re
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[np.float32]
Shape = tuple[int, ...]
Size = int | Sequence[int]
Padding = str | Sequence[Sequence[int]]

APT = "apt-get install g++ libeigen3-dev libxnnpack-dev libpthreadpool-dev libcpuinfo-dev libdnnl-dev"
ONEDNN3 = Path(sys.prefix, "onednn3")  # where `make rivals` puts it
_FLAGS = ["-O3", "-march=native", "-DNDEBUG", "-std=c++17", "-shared", "-fPIC", "-pthread"]
_SHIM_FLAGS = {
    "eigen": ["-I/usr/include/eigen3"],
    "xnnpack": ["-lXNNPACK", "-lpthreadpool"],
    "onednn": ["-fopenmp", "-ldnnl"],
    "onednn3": [
        "-fopenmp",
        f"-I{ONEDNN3}/include",
        f"-L{ONEDNN3}/lib",
        f"-Wl,-rpath,{ONEDNN3}/lib",
        "-ldnnl",
    ],
}


class BuildError(RuntimeError):
    """A shim could not be compiled, usually because a Debian package is missing."""


def _build(name: str) -> Path:
    source = Path(__file__).with_name(f"{name.rstrip('3')}.cpp")
    flags = _FLAGS + _SHIM_FLAGS[name]
    # Virtual machines share vague model names, so the feature list is part of the key.
    cpu = re.findall(r"(?m)^(?:model name|flags|Features)\s*:.*", Path("/proc/cpuinfo").read_text())
    key = hashlib.sha256(source.read_bytes() + repr((flags, cpu[:2])).encode()).hexdigest()[:16]
    cache = Path(tempfile.gettempdir(), f"native-peers-{os.getuid()}")
    cache.mkdir(mode=0o700, exist_ok=True)
    if cache.lstat().st_uid != os.getuid():
        raise BuildError(f"{cache} belongs to another user; set TMPDIR")
    target = cache / f"{name}-{key}.so"
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            built = Path(scratch, target.name)
            command = ["g++", str(source), "-o", str(built), *flags]
            try:
                subprocess.run(command, check=True, capture_output=True, text=True, timeout=600)
            except (FileNotFoundError, subprocess.CalledProcessError) as error:
                detail = getattr(error, "stderr", str(error))[:2000]
                raise BuildError(f"cannot build {source.name}; it needs: {APT}\n{detail}") from None
            built.replace(target)
    return target


@functools.cache
def load(name: str) -> ctypes.CDLL:
    """Build if necessary and load one of the shims of _SHIM_FLAGS."""
    # Deep binding keeps the peers away from same-named symbols that torch exports.
    lib = ctypes.CDLL(str(_build(name)), mode=os.RTLD_LOCAL | os.RTLD_DEEPBIND)
    lib.peer_error.restype = lib.peer_impl.restype = ctypes.c_char_p
    lib.peer_free.restype = None
    return lib


def _to_c(value: object) -> object:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    if isinstance(value, tuple):
        return (ctypes.c_int64 * len(value))(*value)
    if isinstance(value, float):
        return ctypes.c_float(value)
    if isinstance(value, str):
        return value.encode()
    return None if value is None else ctypes.c_int64(value)


class Run:
    """A prepared operator. ``impl`` names the implementation (oneDNN's ``impl_info_str``)."""

    def __init__(self, shim: str, operator: str, threads: int, *args: object) -> None:
        if threads < 1:
            raise ValueError(f"threads must be at least 1, got {threads}")
        self.lib = lib = load(shim)
        self.operands = args  # The native job points into these.
        create = getattr(lib, f"peer_{operator}")
        create.restype = ctypes.c_void_p
        self.job = ctypes.c_void_p(create(*map(_to_c, (*args, threads))))
        if not self.job:
            raise ValueError(f"{shim} rejected {operator}: {lib.peer_error().decode()}")
        weakref.finalize(self, lib.peer_free, self.job)
        self.impl: str = lib.peer_impl(self.job).decode()

    def __call__(self) -> None:
        if self.lib.peer_run(self.job):
            raise RuntimeError(self.lib.peer_error().decode())


def zeros(shape: Shape, dtype: DTypeLike = np.float32) -> NDArray:
    """A 64-byte aligned array with mapped pages and slack for XNNPACK's reads past the end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.full(size + 128, 0, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_input(x: Array, *ranks: int) -> Array:
    if x.dtype != np.float32 or x.size == 0 or (ranks and x.ndim not in ranks):
        rank = f" of rank {' or '.join(map(str, ranks))}" if ranks else ""
        raise ValueError(f"expected a non-empty float32 array{rank}, got {x.dtype} {x.shape}")
    copy = zeros(x.shape)
    copy[...] = x
    return copy


def sizes_of(value: Size, rank: int) -> Shape:
    sizes = tuple(int(v) for v in ([value] * rank if np.ndim(value) == 0 else value))
    if len(sizes) != rank or min(sizes) < 1:
        raise ValueError(f"expected {rank} positive sizes, got {value}")
    return sizes


def windows(extent: Shape, size: Shape, stride: Shape, padding: Padding) -> tuple[Shape, Shape]:
    """Return the output extent and the padding as (before, after, before, after, ...)."""
    if padding == "valid":
        padding = [(0, 0)] * len(extent)
    elif padding == "same":
        totals = [max((n - 1) // s * s + k - n, 0) for n, k, s in zip(extent, size, stride)]
        padding = [(total // 2, total - total // 2) for total in totals]
    if np.shape(padding) != (len(extent), 2) or np.min(padding) < 0:
        raise ValueError(f"expected 'valid', 'same' or {len(extent)} pairs >= 0, got {padding!r}")
    out = tuple((n + sum(p) - k) // s + 1 for n, k, s, p in zip(extent, size, stride, padding))
    if min(out) < 1:
        raise ValueError(f"window {size} is larger than the padded input")
    return out, tuple(int(p) for pair in padding for p in pair)
