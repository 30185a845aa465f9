"""The `stridewise` command: a file for each subcommand, and in `formats/` one for each kind of file."""

import sys


def main() -> None:
    try:
        from stridewise._cli.app import run

        run()
    except ModuleNotFoundError as error:
        extra = "dask" if error.name == "distributed" else "cli"
        sys.exit(f"stridewise: the package {error.name} is missing; run: pip install 'stridewise[{extra}]'")
