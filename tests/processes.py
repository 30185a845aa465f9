"""Runs Python in a fresh process, for what a test cannot undo or survive."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = "import os, sys, time, threading\nimport numpy as np\nimport stridewise as sw\n"

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs fork, signals, limits or file modes")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def start_python(code, **environment):
    folders = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = (
        os.environ | {"PYTHONPATH": os.pathsep.join(folders)} | {k: str(v) for k, v in environment.items()}
    )
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    """What the process printed. It must end well, and not hang."""
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run_python(code, **environment):
    return finish(start_python(code, **environment))
