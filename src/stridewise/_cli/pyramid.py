"""`stridewise pyramid`."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from stridewise._cli import files, typed
from stridewise._cli.destination import Replacement, suited, working
from stridewise._cli.options import Force, Layout, Method, Series, SourcePath, VoxelSize
from stridewise._cli.source import Source
from stridewise._images.errors import blaming


def pyramid(
    source: SourcePath,
    destination: Annotated[Path, typer.Argument(metavar="DST", help="The OME-Zarr folder to write.")],
    levels: Annotated[
        int | None,
        typer.Option(metavar="N", help="With the full size. Default: down to 256 elements a side."),
    ] = None,
    method: Method = None,
    factors: Annotated[
        str | None,
        typer.Option(
            metavar="auto|Z,Y,X",
            help="What each level divides the lengths by. auto halves the finest axes. Default: halves all.",
        ),
    ] = None,
    chunks: Annotated[
        str | None, typer.Option(metavar="Z,Y,X", help="Default: a Zarr source's, or about 4 MiB.")
    ] = None,
    shards: Annotated[
        str | None, typer.Option(metavar="Z,Y,X", help="In whole chunks. Default: a Zarr source's, or none.")
    ] = None,
    ome_version: Annotated[
        str, typer.Option(metavar="0.4|0.5", help="0.4 is Zarr 2, without shards.")
    ] = "0.5",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    series: Series = None,
    layout: Layout = None,
    voxel_size: VoxelSize = None,
    force: Force = False,
) -> None:
    """Write a multiscale OME-Zarr image, each level smaller than the one before."""
    from stridewise._images.levels import Options, planned

    files.check_store_name(destination)
    is_auto = typed.name(factors) == "auto"
    texts = {"factors": None if is_auto else factors, "chunks": chunks, "shards": shards}
    lists = {option: typed.wholes(option, text) for option, text in texts.items() if text is not None}
    steps = None if voxel_size is None else typed.reals("voxel-size", voxel_size, "micrometer")
    given = Source(source, series, layout, steps)
    replacement = Replacement(given, destination, force)
    with working(replacement, scheduler) as (draft, job):
        parts = given.open(job)
        image = suited(given.image(parts), destination).ordered("TCZYX")
        replacement.admit(parts, image)
        name = image.description.name or os.fsencode(source.absolute().name).decode(errors="replace")
        image = replace(image, description=replace(image.description, name=name))
        spatial = "".join(image.spatial)
        orders = [spatial, spatial.lstrip("Z"), "ZYX"]
        lengths: dict[str, Any] = {
            option: values.by_letter(orders + [image.layout] * (option != "factors"), spatial)
            for option, values in lists.items()
        }
        version = ome_version.strip().lower().removeprefix("v").replace(",", ".")
        lengths |= {"factors": "auto"} if is_auto else {}
        plan = planned(image, Options(levels, typed.name(method), version, **lengths))
        with blaming(destination, "write"):
            stored = plan.write(draft, job)
    typer.echo(f"Wrote {destination}: {image.layout} " + ", ".join(str(level.data.shape) for level in stored))
