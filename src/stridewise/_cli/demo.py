"""`stridewise demo` and `stridewise bench`: every kind of operator on one photograph."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def demo(
    image: Annotated[
        Path | None,
        typer.Argument(help="A photograph. Default: one that comes with stridewise.", show_default=False),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for contact-sheet.png.")] = Path(
        "stridewise-demo"
    ),
) -> None:
    """Run every kind of operator on a photograph, draw the results and print the times."""
    from stridewise._cli.bench import print_times
    from stridewise._cli.contact_sheet import contact_sheet
    from stridewise._cli.showcase import SAMPLE, SAMPLE_CREDIT, load_photograph, make_jobs

    photo = load_photograph(image or SAMPLE)
    out.mkdir(parents=True, exist_ok=True)
    jobs, sheet = make_jobs(photo), out / "contact-sheet.png"
    contact_sheet(photo, jobs, "" if image else SAMPLE_CREDIT).save(sheet)
    print_times(jobs.values(), photo.shape)
    typer.echo(f"Wrote {sheet}")


def bench() -> None:
    """Time each operator on a photograph, beside a plain copy and beside NumPy or Pillow."""
    from stridewise._cli.bench import print_times
    from stridewise._cli.showcase import SAMPLE, load_photograph, make_jobs

    photo = load_photograph(SAMPLE)
    print_times(make_jobs(photo).values(), photo.shape)
