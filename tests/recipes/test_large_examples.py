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
        ("oblique_grid", ["matplotlib"], "on the CT's grid (150, 130, 64)"),
        ("nnunet_resampling", ["nnunetv2"], "the labels differ in 0 of"),
        ("pyramid", ["dask", "zarr", "typer"], "level 2: scale"),
    ],
)
def test_example(name, needs, printed, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [name])
    for package in needs:
        pytest.importorskip(package)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
