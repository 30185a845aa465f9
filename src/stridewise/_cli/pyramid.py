"""`stridewise pyramid`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stridewise._cli import files, job
from stridewise._cli.options import Force, Layout, Method, Source
from stridewise._cli.raster import Raster
from stridewise._cli.resample import ready_for, resized
from stridewise._cli.stored import loaded

SMALLEST_SIDE = 256  # by default, levels end when none is longer


def pyramid(
    source: Source,
    destination: Annotated[Path, typer.Argument(metavar="DST", help="The OME-Zarr folder to write.")],
    levels: Annotated[
        int | None,
        typer.Option(metavar="N", help="With the full size. Default: down to 256 elements a side."),
    ] = None,
    method: Method = "linear",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    layout: Layout = None,
    force: Force = False,
) -> None:
    """Write a multiscale OME-Zarr image, each level half the size of the one before."""
    from stridewise._cli.formats import zarrs

    files.check_destination(destination, force)
    raster = files.read(source, layout).unscaled()
    raster = zarrs.for_ome(ready_for(method, raster))
    raster = replace(raster, affine=raster.aligned_grid)
    longest = max(raster.data.shape[axis] for axis in raster.spatial)
    if levels is None:
        levels = 1 + (longest // (SMALLEST_SIDE + 1)).bit_length()
    if not 1 <= levels <= longest.bit_length():
        raise ValueError(f"--levels is {levels}; {source} has room for 1 to {longest.bit_length()}")
    _halved(
        replace(raster, data=raster.data[(slice(0, 4),) * raster.data.ndim]), method
    )  # refuses a wrong method

    with files.staged(destination, force) as draft, job.started(scheduler) as work:
        stored: list[Raster] = []
        for number in range(levels):
            level = _halved(stored[-1], method) if stored else raster
            array = zarrs.write_array(draft / str(number), level, work, f"level {number}")
            stored.append(replace(level, data=loaded(destination, array)))
        how = {"method": "stridewise.resize", "kwargs": {"method": method}}
        zarrs.describe(draft, stored, name=source.absolute().name, type=method, metadata=how)
    typer.echo(
        f"Wrote {destination}: {raster.layout} " + ", ".join(str(level.data.shape) for level in stored)
    )


def _halved(raster: Raster, method: str) -> Raster:
    size = [max(raster.data.shape[axis] // 2, 1) for axis in raster.spatial]
    return resized(raster, "ZYX", method, size=size)
