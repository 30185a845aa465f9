"""The subcommands, and how a failure reaches the user."""

from __future__ import annotations

import logging
import signal
import sys
import warnings

import typer

from stridewise._cli.bench import bench
from stridewise._cli.demo import demo
from stridewise._cli.identify import identify
from stridewise._cli.info import clear, info
from stridewise._cli.pyramid import pyramid
from stridewise._cli.resize import resize

app = typer.Typer(
    help="Resize photographs and volumes, build pyramids, and try the operators.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, resize, pyramid, identify, bench, info):
    app.command()(command)
cache = typer.Typer(help="The disk cache of compiled kernels.", no_args_is_help=True)
cache.command()(clear)
app.add_typer(cache, name="cache")


def run() -> None:
    # Readers log and warn about what is wrong with a file, and then raise it too.
    logging.getLogger().addHandler(logging.NullHandler())
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished output is removed
    try:
        app(prog_name="stridewise")
    except (ValueError, TypeError, OSError, MemoryError) as error:
        sys.exit("stridewise: " + " ".join((str(error) or "out of memory").splitlines()))
