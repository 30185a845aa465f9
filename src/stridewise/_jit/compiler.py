"""From a traced function to machine code in this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from stridewise._jit.targets import Target, compile_lock, target
from stridewise._jit.trace import trace_function
from stridewise._jit.values import Value, i64

_WINDOWS = sys.platform == "win32"

# LLVM may call these of its own accord: to move or clear a block, and on Windows to grow the stack.
IMPLIED_SYMBOLS = frozenset({"memcpy", "memmove", "memset", *["__chkstk"] * _WINDOWS})
_PIPELINE = "O2, nothing unrolled or vectorized"  # part of the disk cache's key


class CacheInfo(NamedTuple):
    compiled: int
    loaded: int


class Code(NamedTuple):
    name: str
    address: int  # 0 for another architecture's code
    ir: str
    target: Target

    def assembly(self) -> str:
        return _emit(self.ir, self.target, "emit_assembly")


_addresses: dict[str, int] = {}
_library_numbers = itertools.count()
_counts = {"compiled": 0, "loaded": 0}


def cache_info() -> CacheInfo:
    """Return how many kernels this process has `compiled`, and how many it has `loaded` from disk.

    Examples:
        >>> sw.cache_info()._fields
        ('compiled', 'loaded')
    """
    return CacheInfo(**_counts)


def compile_function(name: str, function: Callable[..., None], is_kept: bool = True) -> Code:
    """Compile a function of 64-bit integers. Its code stays loaded until the process ends.

    It `is_kept` on disk, which is of no use if it holds addresses of this process.
    """
    parameters = [Value(f"%a{i}", i64) for i in range(function.__code__.co_argcount)]
    name = f"stridewise_{name}"
    with compile_lock:
        import llvmlite.binding as llvm

        from stridewise._jit import disk

        here = target()
        ir, symbols = trace_function(name, len(parameters), lambda: function(*parameters))
        if here.triple != llvm.get_process_triple():
            return Code(name, 0, ir, here)
        key = disk.key_of(ir, llvm.llvm_version_info, here.triple, here.cpu, here.flags, _PIPELINE)
        if key not in _addresses:
            cached = disk.read(key)
            image = cached or _emit(ir, here, "emit_object")
            if is_kept and not cached:
                disk.write(key, image)
            _addresses[key] = _link(image, name, symbols | IMPLIED_SYMBOLS)
            _counts["loaded" if cached else "compiled"] += 1
        return Code(name, _addresses[key], ir, here)


@functools.cache
def _machine(triple: str, cpu: str, flags: str) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # llvmlite has no JITLink on Windows. Its older linker there reads only ELF, and may place code and
    # constants gigabytes apart. "jitdefault" selects both ELF and 64-bit addresses.
    reloc, model = ("static", "jitdefault") if "windows" in triple else ("pic", "small")
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, flags, opt=2, reloc=reloc, codemodel=model
    )


def _emit(ir: str, here: Target, method: str) -> Any:
    import llvmlite.binding as llvm

    with compile_lock, llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        machine = _machine(here.triple, here.baseline, here.flags)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # Kernels choose their own vectors and unrolling.
        options = llvm.create_pipeline_tuning_options(2)
        options.loop_vectorization = options.slp_vectorization = False
        options.loop_unrolling = options.loop_interleaving = False
        with options, llvm.create_pass_builder(machine, options) as builder:
            passes = builder.getModulePassManager()
            passes.run(module, builder)
            llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # llvmlite's `close` would leak it
            passes.detach()
        return getattr(machine, method)(module)


@functools.cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    linker = llvm.create_lljit_compiler(use_jit_link=not _WINDOWS)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))  # workers may be in its code as Python exits
    return linker


@functools.cache
def _symbol_address(name: str) -> int | None:
    # Elsewhere than on Windows, `pythonapi` searches the whole process.
    libraries = [ctypes.pythonapi, *map(ctypes.CDLL, ("ucrtbase", "kernel32") if _WINDOWS else ())]
    library = next((each for each in libraries if hasattr(each, name)), ctypes.pythonapi)
    return ctypes.cast(library[name], ctypes.c_void_p).value


def _link(image: bytes, name: str, symbols: frozenset[str]) -> int:
    import llvmlite.binding as llvm

    library = llvm.JITLibraryBuilder().add_object_img(image).export_symbol(name)
    for symbol in symbols:
        library.import_symbol(symbol, _symbol_address(symbol))
    tracker = library.link(_linker(), f"{name}_{next(_library_numbers)}")
    tracker.detach()  # or collecting it would unload the code
    return tracker[name]
