import importlib
import signal
import sys

import pytest


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder. Gives what it printed, or with `fails` its one line of error."""
    main = pytest.importorskip("stridewise._cli.app", exc_type=ModuleNotFoundError).run
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments, fails=False):
        words = arguments[0].split() + list(arguments[1:])
        monkeypatch.setattr(sys, "argv", ["stridewise", *map(str, words)])
        before = sorted(tmp_path.rglob("*"))
        with pytest.raises(SystemExit) as ending:
            main()
        printed, code = capsys.readouterr(), ending.value.code
        assert not printed.err
        if not fails:
            assert not code, code
            assert not list(tmp_path.rglob(".stridewise*"))
            return printed.out
        assert code and "\n" not in str(code)
        assert sorted(tmp_path.rglob("*")) == before
        return code

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    """Small files are taken the way of large ones."""
    monkeypatch.setattr("stridewise._images.blocks.BLOCK_BYTES", 2500)
    monkeypatch.setattr("stridewise._images.zarr_arrays.CHUNK_BYTES", 1250)


@pytest.fixture
def few_candidates(monkeypatch):
    """`identify` tries only Pillow's methods and ours. Compiling every peer's takes seconds."""
    module = importlib.import_module("stridewise._workflows.identify")
    monkeypatch.setattr(module, "PEERS", {"pillow": module.PEERS["pillow"]})
    monkeypatch.setattr(module, "_other_options", lambda *_: {})


@pytest.fixture(params=["in memory", "in blocks"])
def either_way(request):
    if request.param == "in blocks":
        request.getfixturevalue("small_blocks")
