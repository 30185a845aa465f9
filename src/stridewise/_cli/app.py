"""The subcommands, and how a failure reaches the user."""

from __future__ import annotations

import io
import logging
import signal
import sys
import warnings

import typer

from stridewise._cli.demo import bench, demo
from stridewise._cli.identify import identify
from stridewise._cli.info import clear, info
from stridewise._cli.pyramid import pyramid
from stridewise._cli.resize import resize

app = typer.Typer(
    help="Resize pictures and volumes, build pyramids, and try the operators.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"token_normalize_func": str.lower},
    pretty_exceptions_enable=False,
)
for command in (demo, resize, pyramid, identify, bench, info):
    app.command()(command)
cache = typer.Typer(help="The disk cache of compiled kernels.", no_args_is_help=True)
cache.command()(clear)
app.add_typer(cache, name="cache")


# Those of the signals that ask a program to end which this system has.
_ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK", "SIGXCPU", "SIGALRM", "SIGUSR1", "SIGUSR2")


def run() -> None:
    # Readers log and warn about what is wrong with a file, and then raise it too.
    logging.getLogger().addHandler(logging.NullHandler())
    warnings.simplefilter("ignore")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a file's name need not be in the console's encoding
    numbers = [getattr(signal, name) for name in _ENDINGS if hasattr(signal, name)]

    def end(*_: object) -> None:
        for number in numbers:  # a second signal must not stop the draft's removal
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, end)
    try:
        app(prog_name="stridewise")
    except (ValueError, TypeError, OSError, MemoryError) as error:
        sys.exit("stridewise: " + " ".join((str(error) or "out of memory").splitlines()))
