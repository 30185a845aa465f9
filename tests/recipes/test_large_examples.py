"""Each of these examples checks its own result."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "needs", "printed"),
    [
        ("ct_volume", [], "(112, 112, 100) int16, labels [0, 1, 7]"),
        ("tiled_inference", ["torch", "zarr", "rich"], "have the right label"),
        ("pyramid", ["dask", "zarr", "typer"], "level 2: scale"),
    ],
)
def test_example(name, needs, printed, capsys):
    for package in needs:
        pytest.importorskip(package)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
