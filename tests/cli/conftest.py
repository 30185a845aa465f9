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
        monkeypatch.setattr(sys, "argv", ["stridewise", *map(str, arguments)])
        before = sorted(tmp_path.iterdir())
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        assert not printed.err
        if not fails:
            assert not ending.value.code
            assert not list(tmp_path.glob(".*"))
            return printed.out
        assert ending.value.code and "\n" not in str(ending.value.code)
        assert sorted(tmp_path.iterdir()) == before
        return ending.value.code

    return run


@pytest.fixture(params=["in memory", "in blocks"])
def either_way(request, monkeypatch):
    """Small files are also taken the way of large ones."""
    if request.param == "in blocks":
        monkeypatch.setattr("stridewise._cli.stored.BLOCK_BYTES", 5000)
        monkeypatch.setattr("stridewise._cli.formats.tiff.BLOCK_BYTES", 5000)
        monkeypatch.setattr("stridewise._cli.formats.zarrs.CHUNK_BYTES", 2500)
