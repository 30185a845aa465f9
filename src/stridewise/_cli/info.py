"""`stridewise info` and `stridewise cache clear`."""

from __future__ import annotations

import platform

import typer

import stridewise as sw
from stridewise._jit import disk, target

_NO_CACHE = "off, since there is no home folder; set STRIDEWISE_CACHE_DIR"
_PACKAGES = ("stridewise", "numpy", "llvmlite", "torch", "triton", "dask", "distributed", "zarr")


def info() -> None:
    """Show the instruction set, the threads, the kernel cache and the versions in use."""
    from importlib import metadata

    here, kernels = target(), disk.files()
    megabytes = sum(path.stat().st_size for path in kernels) / 1e6
    rows = {
        "processor": f"{here.cpu} ({here.triple})",
        "vectors": f"{here.name}, {here.vector_bytes} bytes{', bounds-checked' * here.checked}",
        "threads": sw.get_num_threads(),
        "cache": f"{disk.folder() or _NO_CACHE} ({len(kernels)} kernels, {megabytes:.1f} MB)",
        "python": platform.python_version(),
    }
    for package in _PACKAGES:
        rows[package] = next(
            (found.version for found in metadata.distributions(name=package)), "not installed"
        )
    for name, value in rows.items():
        typer.echo(f"{name:12}{value}")


def clear() -> None:
    """Remove every compiled kernel. Each is compiled again when it is next needed."""
    typer.echo(
        f"Removed {disk.clear()} kernels from {disk.folder()}"
        if disk.folder()
        else f"The cache is {_NO_CACHE}"
    )
