"""The instruction sets that kernels are compiled for."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

# Guards tracing, LLVM and imports on first use. It is held across a fork, or the child could inherit
# any of them half done, with no thread left to finish.
compile_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compile_lock.acquire, after_in_parent=compile_lock.release, after_in_child=compile_lock.release
    )

_SSE = frozenset({"sse2", "ssse3", "sse4.1", "sse4.2", "popcnt"})
_AVX2 = _SSE | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_LEVELS = {"x86-64-v2": _SSE, "x86-64-v3": _AVX2, "x86-64-v4": _AVX512}


class Target(NamedTuple):
    name: str  # "SSE", "AVX2", "AVX-512" or "NEON"
    vector_bytes: int
    registers: int
    features: frozenset[str]  # LLVM's names
    triple: str
    cpu: str
    flags: str = ""  # LLVM's feature string, where `baseline` does not say it all
    checked: bool = False

    @property
    def baseline(self) -> str:
        """The processor whose instructions LLVM may assume.

        An Arm core's name implies features that the system can turn off, such as SVE, and LLVM does not
        report them all. There the name only guides the order of instructions.
        """
        return "generic" if self.name == "NEON" else self.cpu

    @property
    def has_masks(self) -> bool:
        """Whether loads and stores of some lanes cost no more than whole ones."""
        return self.name == "AVX-512"

    def lanes(self, dtype: Any) -> int:
        return max(self.vector_bytes // dtype.itemsize, 1)


def x86(features: frozenset[str], triple: str, cpu: str, flags: str = "") -> Target:
    # AMD's SSE4a shuffles have no AVX encoding. Among wide vectors they slow a kernel up to 45 times.
    flags = f"{flags},-sse4a".lstrip(",")
    if features >= _AVX512:
        return Target("AVX-512", 64, 32, features, triple, cpu, flags)
    if features >= _AVX2:
        return Target("AVX2", 32, 16, features, triple, cpu, flags)
    return Target("SSE", 16, 16, features, triple, cpu, flags)


def x86_level(level: str, triple: str = "x86_64-unknown-linux-gnu") -> Target:
    return x86(_LEVELS[level], triple, level)


def neon(
    triple: str = "aarch64-unknown-linux-gnu", cpu: str = "generic", reported: frozenset[str] = frozenset()
) -> Target:
    used = {"neon"} | (reported & {"lse"})  # atomics of one instruction are the only extension that we use
    flags = ",".join(f"+{feature}" for feature in sorted(used))
    return Target("NEON", 16, 32, frozenset({"fma", *used}), triple, cpu, flags)


def host() -> Target:
    import llvmlite.binding as llvm

    triple, cpu, level = llvm.get_process_triple(), llvm.get_host_cpu_name(), os.environ.get("STRIDEWISE_CPU")
    report = llvm.get_host_cpu_features()
    features = frozenset(name for name, present in report.items() if present)
    if triple.startswith(("aarch64", "arm64")):
        found, levels = neon(triple, cpu, features), []
    elif triple.startswith("x86_64"):
        if missing := _SSE - features:
            raise RuntimeError(
                f"stridewise needs a processor with SSE4.2; this one lacks {', '.join(sorted(missing))}. "
                "A virtual machine may hide them: give it the host's CPU type"
            )
        found = x86(features, triple, cpu, report.flatten())
        levels = [name for name, needed in _LEVELS.items() if needed <= found.features]
    else:
        raise RuntimeError(f"stridewise runs on x86-64 and 64-bit Arm, not on {triple}")
    if level and level not in levels:
        raise ValueError(
            f"STRIDEWISE_CPU is {level!r}; this processor runs {', '.join(levels) or 'only NEON'}"
        )
    chosen = x86_level(level, triple) if level else found
    return chosen._replace(checked=os.environ.get("STRIDEWISE_CHECKED", "0") not in ("", "0"))


_current: Target | None = None


def target() -> Target:
    """The target that kernels are being planned and compiled for."""
    global _current
    if _current is None:
        with compile_lock:
            _current = host()
    return _current


@contextmanager
def using(other: Target) -> Iterator[None]:
    """Plan and compile for another target, in the whole process."""
    global _current
    before, _current = target(), other
    try:
        yield
    finally:
        _current = before
