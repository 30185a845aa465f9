"""`stridewise identify`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import stridewise as sw
from stridewise._cli.options import Layout, Series, SourcePath
from stridewise._cli.source import read_whole
from stridewise._images.image import Image
from stridewise._images.values import weighing_as_pillow, without_palette

SHOWN = 8


def identify(
    source: SourcePath,
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="What some library made of SRC.")],
    series: Series = None,
    layout: Layout = None,
) -> None:
    """Tell which library and method resized SRC into RESULT."""
    before = without_palette(read_whole(source, series, layout))
    after = without_palette(read_whole(result, None, layout))
    if sorted(before.layout) == sorted(after.layout):
        after = after.ordered(before.layout)
    try:
        matches = _matches(before, after)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{result} cannot be a resized {source}: {error}") from None
    typer.echo("max error  options of stridewise.resize")
    for options, error_size in matches[: max(SHOWN, sum(match.max_error == 0 for match in matches))]:
        shown = (f"{name}={value!r}" for name, value in options.items() if name not in ("size", "layout"))
        typer.echo(f"{error_size:9.4g}  {', '.join(shown)}")
    if matches[0].max_error:
        typer.echo("None is exact. Lossy compression, a crop or a change of colours would each cause that.")


def _matches(before: Image, after: Image) -> list[sw.Match]:
    """As `sw.identify`, but Pillow weighs colours by their alpha."""
    x, y = (np.asarray(image.data) for image in (before, after))
    matches, colour = sw.identify(x, y, layout=before.layout), before.meaning.colour
    if colour not in ("LA", "RGBA") or before.layout[-1] != "C" or not x.dtype == y.dtype == np.uint8:
        return matches
    multiplied, divided = weighing_as_pillow(colour)
    for number, (options, _) in enumerate(matches):
        if options.get("like", "").startswith("pillow") and options["method"] != "nearest":
            attempt = divided(sw.resize(multiplied(x), **options))
            matches[number] = sw.Match(options, float(abs(attempt.astype(np.int16) - y).max()))
    return sorted(matches, key=lambda match: match.max_error)
