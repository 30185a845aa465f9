"""`stridewise resize`."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from stridewise._cli import files, job
from stridewise._cli.options import Force, Layout, Method, Source
from stridewise._cli.raster import MILLIMETRES, Raster
from stridewise._cli.resample import resized, respaced


def resize(
    source: Source,
    destination: Annotated[Path, typer.Argument(metavar="DST", help="Its suffix chooses the format.")],
    size: Annotated[
        str | None, typer.Option(metavar="H,W", help="New lengths, in the array's order.")
    ] = None,
    scale: Annotated[str | None, typer.Option(metavar="S", help="A factor, or one for each axis.")] = None,
    spacing: Annotated[
        str | None, typer.Option(metavar="MM", help="A voxel size, or one for each axis.")
    ] = None,
    method: Method = "linear",
    like: Annotated[str | None, typer.Option(metavar="PEER", help="pillow, opencv, torch...")] = None,
    layout: Layout = None,
    force: Force = False,
) -> None:
    """Resize a photograph or a volume, of any size. Give one of --size, --scale and --spacing."""
    given = {
        name: text for name, text in dict(size=size, scale=scale, spacing=spacing).items() if text is not None
    }
    if len(given) != 1:
        raise ValueError("give one of --size, --scale and --spacing")
    ((option, text),) = given.items()
    values, writer = _numbers(option, text), files.writer_for(destination)
    files.check_destination(destination, force)
    with job.started() as work:
        work.bars.add_task("resizing", total=None)
        raster = files.read(source, layout, len(values))
        if not getattr(writer, "KEEPS_SCALING", False):
            raster = raster.unscaled()
        if option == "spacing":
            result = _to_spacing(source, raster, values, method, like)
        else:
            letters = _letters(source, raster, option, len(values))
            result = resized(
                raster, letters, method, like, **{option: values if len(values) > 1 else values[0]}
            )
        with files.staged(destination, force) as draft:
            writer.write(draft, result, work)
    typer.echo(f"Wrote {destination}: {result.layout} {raster.data.shape} -> {result.data.shape}")


def _numbers(option: str, text: str) -> list[Any]:
    try:
        values = list(map(int if option == "size" else float, re.split("[,xX\u00d7]", text)))
    except ValueError:
        values = []
    if not values or not all(0 < value < math.inf for value in values):
        example = {"size": "480,640", "scale": "0.5", "spacing": "1.5 or 1,1,2.5"}[option]
        raise ValueError(f"--{option} is {text!r}; give numbers above 0, such as {example}")
    if option != "size" and re.fullmatch(r"\d+,\d+", text):
        raise ValueError(f"--{option} is {text!r}; write {text.replace(',', '.')}, or {text}.0 for two")
    return values


def _letters(source: Path, raster: Raster, option: str, count: int) -> str:
    """The axes that `count` values are for. Two leave Z alone, and so does one if it has a single slice."""
    lengths = {letter: raster.data.shape[axis] for letter, axis in zip(raster.spacing, raster.spatial)}
    if count == 1:
        return "".join(letter for letter, length in lengths.items() if length > 1 or letter != "Z")
    if count == len(lengths) or count == len(lengths) - 1 == 2:
        return "".join(letter for letter in lengths if count == len(lengths) or letter != "Z")
    raise ValueError(f"--{option} has {count} values, but the spatial axes of {source} are {lengths}")


def _to_spacing(source: Path, raster: Raster, values: list[float], method: str, like: str | None) -> Raster:
    if like is not None:
        raise ValueError("--like goes with --size or --scale; no peer resamples to a spacing")
    if raster.unit not in MILLIMETRES or len(raster.spatial) != 3:
        raise ValueError(f"--spacing needs a volume with a voxel size, which {source} is not; use --scale")
    if len(values) not in (1, 3):
        raise ValueError(f"--spacing has {len(values)} values; give one, or one for each of the three axes")
    return respaced(raster, values * (3 // len(values)), method)
