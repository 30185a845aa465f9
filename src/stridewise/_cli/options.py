"""The arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

Source = Annotated[
    Path, typer.Argument(metavar="SRC", help="A photograph, TIFF, NIfTI, .npy or Zarr.", show_default=False)
]
Method = Annotated[
    str,
    typer.Option(
        metavar="M", help="nearest, linear, cubic, lanczos, area, box, hamming, or label for masks."
    ),
]
Layout = Annotated[
    str | None,
    typer.Option(metavar="AXES", help="The source's axes, such as CZYX, if it does not name them."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace DST if it exists.")]
