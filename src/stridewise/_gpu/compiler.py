"""From a kernel's source to something that launches it."""

from __future__ import annotations

import functools
import hashlib
import linecache
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl
from triton.compiler import ASTSource

from stridewise._gpu.language.kernel import Kernel, type_name
from stridewise._gpu.language.views import VECTOR_BYTES

Launcher = Callable[..., None]  # takes addresses and numbers, and `stream=`


def interpreting() -> bool:
    return bool(triton.knobs.runtime.interpret)


@functools.lru_cache(1024)
def _function(name: str, source: str) -> Any:
    # Triton reads a function's source as tracebacks do.
    path = f"<stridewise {name} {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    namespace = {"tl": tl, "__name__": __name__}
    exec(compile(source, path, "exec"), namespace)
    return triton.jit(namespace[name])


@functools.lru_cache(1024)
def _compiled(
    name: str,
    source: str,
    types: tuple[str, ...],
    aligned: tuple[int, ...],
    warps: int,
    target: Any,
    device: Any,
) -> Any:
    function = _function(name, source)
    hints = {(place,): [["tt.divisibility", VECTOR_BYTES]] for place in aligned}
    # Products are fused only where a kernel says so, and loops hold no matrix work to pipeline.
    options = {"num_warps": warps, "num_stages": 1, "enable_fp_fusion": False}
    return triton.compile(
        ASTSource(function, dict(zip(function.arg_names, types)), {}, hints), target, options
    )


def compile_kernel(kernel: Kernel, target: Any = None, device: int | None = None) -> Any:
    """Triton's CompiledKernel for a GPUTarget, or else for the current device, whose number is `device`."""
    elements = [getattr(tl, type_name(view.dtype).removeprefix("tl.")) for view in kernel.views]
    types = [f"*{str(element).replace('uint', 'u').replace('int', 'i')}" for element in elements]
    types += ["i64" if abs(number) >= 2**31 else "i32" for number in kernel.numbers]
    aligned = tuple(place for place, view in enumerate(kernel.views) if view.starts_aligned)
    return _compiled(kernel.name, kernel.source(), tuple(types), aligned, kernel.warps, target, device)


def launcher(kernel: Kernel, device: int | None) -> Launcher:
    if not kernel.interpreted:
        return compile_kernel(kernel, device=device)[kernel.programs, 1, 1]
    interpret = _function(kernel.name, kernel.source())[(kernel.programs,)]
    return lambda *arguments, stream: interpret(*arguments)
