"""`stridewise resize`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stridewise._cli import files, typed
from stridewise._cli.destination import Replacement, suited, working
from stridewise._cli.options import Force, Layout, Method, Series, SourcePath, VoxelSize
from stridewise._cli.source import Source
from stridewise._cli.typed import Typed
from stridewise._images.errors import blaming
from stridewise._images.image import Image
from stridewise._images.job import Job
from stridewise._images.onto import Onto
from stridewise._images.resample import Grid, by_scale, by_spacing, chosen, resampled
from stridewise._images.streaming import Filter, Stretch


def resize(
    source: SourcePath,
    destination: Annotated[Path, typer.Argument(metavar="DST", help="Its suffix chooses the format.")],
    size: Annotated[
        str | None,
        typer.Option(metavar="H,W", help="New lengths in the array's order, or width by height: 1920x1080."),
    ] = None,
    scale: Annotated[
        str | None, typer.Option(metavar="S", help="A factor, such as 0.5, 50% or 1/2, or one for each axis.")
    ] = None,
    spacing: Annotated[
        str | None, typer.Option(metavar="MM", help="A new voxel size, or one for each axis.")
    ] = None,
    onto: Annotated[
        Path | None, typer.Option(metavar="REFERENCE", help="Another file, whose grid the result takes.")
    ] = None,
    fill: Annotated[
        float | None,
        typer.Option(metavar="V", help="With --onto, the value where SRC does not reach. Default: 0."),
    ] = None,
    method: Method = None,
    like: Annotated[str | None, typer.Option(metavar="PEER", help="pillow, opencv, torch...")] = None,
    antialias: Annotated[
        bool | None,
        typer.Option(
            help="Widen the filter when shrinking. Default: yes, or as the peer.", show_default=False
        ),
    ] = None,
    series: Series = None,
    layout: Layout = None,
    voxel_size: VoxelSize = None,
    force: Force = False,
) -> None:
    """Resize a picture or a volume, of any size. Give one of --size, --scale, --spacing and --onto."""
    if [size, scale, spacing, onto].count(None) != 3:
        raise ValueError("give one of --size, --scale, --spacing and --onto")
    extent, writer = None if onto else _extent(size, scale, spacing), files.writer_for(destination)
    how = Filter(typed.name(method), typed.name(like), antialias)
    steps = None if voxel_size is None else typed.reals("voxel-size", voxel_size, "micrometer")
    given = Source(source, series, layout, steps, len(extent.values) if extent else 0)
    replacement, results = Replacement(given, destination, force), list[Image]()
    with working(replacement) as (draft, job):
        parts, other = given.open(job), _other_grid(onto, fill, how, job)
        for page in given.pages(parts):
            left_out = [] if hasattr(writer, "HOLDS_LABELS") else list(page.labels)
            page = suited(replace(page, labels={}) if left_out else page, destination, writer)
            if not results:
                replacement.admit(parts, page)
                before = page.data.shape
            grid = _grid(source, page, extent, chosen(how, page)) if extent else other
            assert grid is not None
            results.append(resampled(page, grid, how, job))
        with blaming(destination, "write"):
            writer.write(draft, results, job)
    several = f"{len(results)} {parts.kind}, the first " if len(results) > 1 else ""
    if left_out:
        typer.echo(f"Only OME-Zarr holds labels too. Resize {source / 'labels' / left_out[0]} by itself.")
    typer.echo(f"Wrote {destination}: {several}{results[0].layout} {before} -> {results[0].data.shape}")


def _extent(size: str | None, scale: str | None, spacing: str | None) -> Typed:
    if size is not None:
        return typed.reals("scale", size) if "%" in size else typed.wholes("size", size)
    return (
        typed.reals("scale", scale)
        if scale is not None
        else typed.reals("spacing", spacing or "", "millimeter")
    )


def _other_grid(path: Path | None, fill: float | None, how: Filter, job: Job) -> Onto | None:
    if path is None:
        if fill is not None:
            raise ValueError("--fill goes with --onto; no other grid reaches past the source")
        return None
    if how.like is not None:
        raise ValueError("--like goes with --size or --scale, and not with --onto")
    reference = Source(path)
    return Onto(next(reference.pages(reference.open(job))), fill)


def _grid(source: Path, image: Image, extent: Typed, how: Filter) -> Grid:
    """Two values leave Z alone. So does one if Z is a single slice, unless that has a thickness to cut."""
    lengths, spatial = image.spatial, "".join(image.spatial)
    flat = spatial.replace("Z", "")
    steps = image.geometry.measured().steps("millimeter")
    is_flat = lengths.get("Z") == 1 and not (extent.option == "spacing" and "Z" in steps)
    values = extent.by_letter([spatial, flat], flat if is_flat else spatial)
    if extent.option == "scale":
        return Grid({letter: by_scale(lengths[letter], scale, how) for letter, scale in values.items()})
    if extent.option == "size":
        known = next(letter for letter, size in values.items() if size)
        in_proportion = {a: max(round(lengths[a] * values[known] / lengths[known]), 1) for a in values}
        return Grid({letter: Stretch(size or in_proportion[letter]) for letter, size in values.items()})
    if how.like is not None:
        raise ValueError("--like goes with --size or --scale; no peer resamples to a spacing")
    if unknown := [letter for letter in values if letter not in steps]:
        raise ValueError(
            f"--spacing needs a voxel size, and {source} gives none along {', '.join(unknown)}; "
            "add --voxel-size, or use --scale"
        )
    return Grid({letter: by_spacing(lengths[letter], steps[letter], new) for letter, new in values.items()})
