"""The `stridewise` command: a file for each subcommand, and in `formats/` one for each kind of file.

Start-up is a third of a small job, so each subcommand imports what only it needs when it runs.
"""

import gc
import sys


def main() -> None:
    gc.set_threshold(100_000)  # the imports make many objects and no garbage
    try:
        from stridewise._cli.app import run

        run()
    except ModuleNotFoundError as error:
        extra = "dask" if error.name == "distributed" else "cli"
        sys.exit(f"stridewise: the package {error.name} is missing; run: pip install 'stridewise[{extra}]'")
    finally:
        gc.freeze()  # nor is a last collection worth its time
