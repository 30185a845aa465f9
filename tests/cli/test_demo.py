import re
from pathlib import Path

import numpy as np
import pytest
from arrays import random_array

Image = pytest.importorskip("PIL.Image")
OPERATORS = ["patches", "transpose", "reorder", "max_pool", "argmax_pool", "lrn", "resize", "warp"]


@pytest.fixture(autouse=True)
def brief(monkeypatch, command):
    monkeypatch.setattr("stridewise._cli.bench.TIME_EACH", 0)
    monkeypatch.setenv("COLUMNS", "80")


def timed_operators(printed):
    return re.findall(r"(?m)^ *(\w+) .* (?:NumPy|Pillow) +[\d,]+ +[\d.]+x *$", printed)


def test_the_demo_draws_the_sample_and_times_every_operator(command, tmp_path):
    printed = command("demo")
    assert timed_operators(printed) == OPERATORS
    assert re.search(r"512x512 RGB, (SSE|AVX2|AVX-512|NEON), \d+ thread", printed)
    with Image.open(tmp_path / "stridewise-demo" / "contact-sheet.png") as sheet:
        cells = np.asarray(sheet)[20:1190, 20:1040].reshape(3, 390, 3, 340, 3)
    assert (cells[:, 50:370, :, :320].std((1, 3, 4)) > 30).all()  # each cell holds a picture
    assert (cells[:, :45].min((1, 3, 4)) < 60).all()  # and a label


def test_the_demo_takes_a_thin_grey_picture_and_a_folder(command, tmp_path):
    Image.fromarray(np.full((16, 700), 77, np.uint8)).save(tmp_path / "[red]thin.png")
    assert f"Wrote {Path('a/[b]/contact-sheet.png')}" in command("demo", "[red]thin.png", "--out", "a/[b]")
    with Image.open(tmp_path / "a/[b]/contact-sheet.png") as sheet:
        assert sheet.getpixel((100, 72)) == (77, 77, 77)


def test_a_large_picture_is_shrunk_first(command, tmp_path, monkeypatch):
    monkeypatch.setattr("stridewise._cli.showcase.MOST_PIXELS", 256 * 128)
    Image.fromarray(random_array((256, 512, 3), np.uint8)).save(tmp_path / "large.png")
    assert "128x256 RGB" in command("demo", "large.png")


def test_a_bad_picture_or_folder_is_one_line_of_error(command, tmp_path):
    Image.fromarray(np.zeros((15, 40), np.uint8)).save(tmp_path / "tiny.png")
    (tmp_path / "text.png").write_text("no picture")
    assert "tiny.png is 15x40 pixels; the demo needs 16" in command("demo", "tiny.png", fails=True)
    assert "text.png" in command("demo", "text.png", fails=True)
    assert "absent.png" in command("demo", "absent.png", fails=True)
    assert "text.png" in command("demo", "--out", "text.png", fails=True)


def test_bench_prints_the_table_and_writes_nothing(command, tmp_path):
    assert timed_operators(command("bench")) == OPERATORS
    assert not list(tmp_path.iterdir())


def test_each_peer_does_the_same_job():
    from stridewise._cli.showcase import SAMPLE, load_photograph, make_jobs

    for job in make_jobs(load_photograph(SAMPLE)[:301, :450].copy()).values():
        ours, theirs = np.asarray(job.ours()), np.asarray(job.theirs())
        np.testing.assert_allclose(ours, theirs, 1e-6, int(job.operator == "warp"), err_msg=job.operator)
