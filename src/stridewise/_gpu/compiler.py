"""From a kernel's source to something that launches it."""

from __future__ import annotations

import contextlib
import linecache
import threading
from collections.abc import Callable, Iterator
from typing import Any

import triton
import triton.language as tl
from triton.compiler import ASTSource

from stridewise._gpu.language.kernel import Code
from stridewise._gpu.language.views import VECTOR_BYTES

Launcher = Callable[..., None]  # takes the count of programs, the stream, addresses and numbers


def interpreting() -> bool:
    return bool(triton.knobs.runtime.interpret)


@contextlib.contextmanager
def _source_file(code: Code) -> Iterator[str]:
    """Triton reads a function's source as tracebacks do."""
    path = f"<stridewise {code.name} {threading.get_ident()}>"
    linecache.cache[path] = (len(code.source), None, code.source.splitlines(keepends=True), path)
    try:
        yield path
    finally:
        linecache.cache.pop(path, None)


def _function(code: Code) -> Any:
    namespace = {"tl": tl, "__name__": __name__}
    with _source_file(code) as path:
        exec(compile(code.source, path, "exec"), namespace)
        function = triton.jit(namespace[code.name])
        if interpreting():  # it would read the source only when it first runs
            function.rewrite()
        return function


def compile_code(code: Code, target: Any = None) -> Any:
    """Triton's CompiledKernel for a GPUTarget, or else for the current device.

    An argument is only what its type and `aligned` say. Triton's own launch would also compile in every 1
    and every multiple of 16, and so compile again for other sizes.
    """
    function, target = _function(code), target or triton.runtime.driver.active.get_current_target()
    hints = {(place,): [["tt.divisibility", VECTOR_BYTES]] for place in code.aligned}
    # Products are fused only where a kernel says so, and loops hold no matrix work to pipeline.
    options = {
        "num_warps": max(code.threads // target.warp_size, 1),
        "num_stages": 1,
        "enable_fp_fusion": False,
        "sanitize_overflow": False,  # those checks take time to compile, and are then dropped
    }
    return triton.compile(
        ASTSource(function, dict(zip(function.arg_names, code.types)), {}, hints), target, options
    )


def loaded(code: Code) -> tuple[Launcher, int]:
    """It stays on the current device for as long as its launcher lives, and holds about so many bytes."""
    compiled = compile_code(code)
    run = compiled.run  # loads it
    compiled.asm.clear()

    def launch(programs: int, stream: int, *arguments: int) -> None:
        # As `compiled[grid]` does, but for the hooks of Triton's profiler, which take microseconds.
        run(programs, 1, 1, stream, compiled.function, compiled.packed_metadata, None, None, None, *arguments)

    return launch, 2 * len(compiled.kernel) + 3 * len(code.source)


def interpreted(code: Code) -> tuple[Launcher, int]:
    function = _function(code)
    return lambda programs, _, *arguments: function[(programs,)](*arguments), 5 * len(code.source)
