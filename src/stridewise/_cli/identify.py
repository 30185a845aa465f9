"""`stridewise identify`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import stridewise as sw
from stridewise._cli import files
from stridewise._cli.formats.photo import without_palette
from stridewise._cli.options import Layout, Source

SHOWN = 8


def identify(
    source: Source,
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="What some library made of SRC.")],
    layout: Layout = None,
) -> None:
    """Tell which library and method resized SRC into RESULT."""
    before, after = (without_palette(files.read(path, layout).unscaled()) for path in (source, result))
    if sorted(before.layout or "") == sorted(after.layout or "") != []:
        after = after.ordered(before.layout or "")
    try:
        matches = sw.identify(np.asarray(before.data), np.asarray(after.data), layout=before.layout)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{result} cannot be a resized {source}: {error}") from None
    typer.echo("max error  options of stridewise.resize")
    for options, error_size in matches[: max(SHOWN, sum(match.max_error == 0 for match in matches))]:
        shown = (f"{name}={value!r}" for name, value in options.items() if name not in ("size", "layout"))
        typer.echo(f"{error_size:9.4g}  {', '.join(shown)}")
    if matches[0].max_error:
        typer.echo("None is exact. Lossy compression, a crop or a change of colours would each cause that.")
