"""The arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

SourcePath = Annotated[
    Path,
    typer.Argument(
        metavar="SRC", help="A picture, TIFF, folder of TIFF slices, NIfTI, .npy or Zarr.", show_default=False
    ),
]
Method = Annotated[
    str | None,
    typer.Option(
        metavar="M",
        help="nearest, linear, cubic, spline, lanczos, area, box, hamming, or label for masks. "
        "Default: label if the file says that it holds labels, else linear.",
    ),
]
Series = Annotated[
    int | None, typer.Option(metavar="N", help="Which series, page or frame of SRC to take, from 0.")
]
Layout = Annotated[
    str | None,
    typer.Option(metavar="AXES", help="The source's axes, such as CZYX, if it does not name them."),
]
VoxelSize = Annotated[
    str | None,
    typer.Option(metavar="Z,Y,X", help="The source's, in micrometres, if it gives none or a wrong one."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace DST, if it is one file or one image.")]
