"""The subcommands, and how a failure reaches the user."""

from __future__ import annotations

import logging
import signal
import sys

import typer

from stridewise._cli.bench import bench
from stridewise._cli.demo import demo
from stridewise._cli.info import clear, info

app = typer.Typer(
    help="Resize photographs and volumes, build pyramids, and try the operators.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, bench, info):
    app.command()(command)
cache = typer.Typer(help="The disk cache of compiled kernels.", no_args_is_help=True)
cache.command()(clear)
app.add_typer(cache, name="cache")


def run() -> None:
    logging.disable(logging.CRITICAL)  # readers log what is wrong with a file, and then raise it too
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished output is removed
    try:
        app(prog_name="stridewise")
    except (ValueError, TypeError, OSError, MemoryError) as error:
        sys.exit("stridewise: " + " ".join((str(error) or "out of memory").splitlines()))
