"""A failure is one line, and loses nothing."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from arrays import random_array
from cli.samples import make_ome_zarr

tifffile, nibabel, zarr, Image = map(pytest.importorskip, ("tifffile", "nibabel", "zarr", "PIL.Image"))

VOLUME = random_array((12, 20, 26), "uint16")
WRITERS = {
    "a.png": lambda path: Image.fromarray(VOLUME.reshape(-1, 26)).save(path),
    "a.jpg": lambda path: Image.fromarray(VOLUME.view("uint8").reshape(-1, 52)).save(path),
    "a.npy": lambda path: np.save(path, VOLUME),
    "a.tif": lambda path: tifffile.imwrite(path, VOLUME),
    "pages.tif": lambda path: tifffile.imwrite(path, VOLUME, compression="zlib", metadata=None),
    "imagej.tif": lambda path: tifffile.imwrite(path, VOLUME, imagej=True),
    "a.nii": lambda path: nibabel.Nifti1Image(VOLUME, np.eye(4)).to_filename(path),
    "a.nii.gz": lambda path: nibabel.Nifti1Image(VOLUME, np.eye(4)).to_filename(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_missing_or_damaged_file_is_named(command, either_way, name):
    assert f"cannot read {name}: No such file" in command("resize", name, "b.npy", "--scale", 0.5, fails=True)
    WRITERS[name](name)
    whole = Path(name).read_bytes()
    for damaged in (b"", whole[:20], whole[: len(whole) // 2], whole[: len(whole) * 3 // 4], b"<html>" * 99):
        Path(name).write_bytes(damaged)
        assert f"cannot read {name}" in command("resize", name, "b.npy", "--scale", 0.5, fails=True)


@pytest.mark.parametrize("subcommand", ["resize --scale 0.5", "pyramid"])
def test_a_damaged_chunk_leaves_the_old_result(command, either_way, subcommand):
    zarr.create_array("a.zarr", data=VOLUME, chunks=(4, 10, 13))
    zarr.create_array("b.zarr", data=VOLUME)
    Path("a.zarr/c/2/1/1").write_bytes(b"damaged")
    assert "cannot read a.zarr" in command(*subcommand.split(), "a.zarr", "b.zarr", "--force", fails=True)
    assert (zarr.open_array("b.zarr")[...] == VOLUME).all()


def test_ctrl_c_leaves_the_old_result(command, either_way, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    np.save("a.npy", VOLUME)
    Path("b.npy").write_text("old")
    monkeypatch.setattr("stridewise._images.dense.Dense.__setitem__", interrupt)
    assert command("resize", "a.npy", "b.npy", "--scale", 0.5, "--force", fails=True) == 130
    assert Path("b.npy").read_text() == "old"


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.nrrd", b"NRRD0004\n"),
        ("a.dcm", bytes(128) + b"DICM"),
        ("a.h5", b"\x89HDF\r\n\x1a\n"),
        ("a.dng", None),
    ],
)
def test_a_format_that_is_not_read_is_called_that(command, name, start):
    Path(name).write_bytes(start + bytes(99)) if start else tifffile.imwrite(name, VOLUME)
    line = command("resize", name, "b.npy", "--scale", 0.5, fails=True)
    assert "does not read" in line and "damaged" not in line


def test_a_version_that_is_not_read_is_called_that(command):
    make_ome_zarr("a.zarr", VOLUME, "zyx", version="0.6.dev2")
    assert "OME-Zarr 0.6.dev2" in command("pyramid a.zarr b.zarr", fails=True)


def test_content_counts_for_more_than_a_name(command):
    tifffile.imwrite("a.qptiff", VOLUME)
    Image.fromarray(VOLUME[0]).save("b.tif", "PNG")
    assert "ZYX" in command("resize a.qptiff a.npy --scale 1") and "YX" in command(
        "resize b.tif b.npy --scale 1"
    )


@pytest.mark.parametrize(
    ("result", "size"),
    [("b.ico", "300x20"), ("b.jpg", "70000x2"), ("b.png", "30000x30000"), ("b.icns", "9x9")],
)
def test_a_size_that_a_format_cannot_hold(command, result, size):
    np.save("a.npy", VOLUME[0])
    assert size in command("resize a.npy", result, "--size", size, fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("b.npy", "give one of"),
        ("b.npy --size 4,4 --scale 2", "give one of"),
        ("b.npy --size 4.5,4", "--size is '4.5,4'"),
        ("b.npy --size 0,4", "--size is '0,4'"),
        ("b.npy --size 1,2,3,4", "--size has 4 values"),
        ("b.npy --size 99999999999,4", "99999999999"),
        ("b.npy --scale nan", "--scale is 'nan'"),
        ("b.npy --scale 1e3", "the disk has"),
        ("b.zarr --scale 1e4", "the limit is"),
        ("b.npy --scale 1,5", "--scale is '1,5'"),
        ("b.npy --scale 1e5", "shape"),
        ("b.npy --spacing 1", "voxel size"),
        ("b.npy --scale 2 --method smooth", "'smooth'"),
        ("b.npy --scale 2 --like gimp", "'gimp'"),
        ("b.npy --scale 2 --layout YX", "--layout is 'YX'"),
        ("b.doc --scale 2", "cannot write b.doc"),
        ("b.png --scale 2", "cannot write b.png"),
        ("nowhere/b.npy --scale 2", "cannot write nowhere"),
    ],
)
def test_wrong_options(command, arguments, message):
    np.save("a.npy", VOLUME)
    assert message in command("resize", "a.npy", *arguments.split(), fails=True)


def test_info_and_cache_clear(command, monkeypatch, tmp_path):
    monkeypatch.setenv("STRIDEWISE_CACHE_DIR", str(tmp_path))
    Path("kernels").mkdir()
    for name in ("one.kernel", "notes.txt"):
        Path("kernels", name).touch()
    assert f"{tmp_path / 'kernels'} (1 kernels" in command("info")
    assert "Removed 1 " in command("cache", "clear")
    assert [path.name for path in Path("kernels").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("prelude", "line"),
    [("sys.modules['typer'] = None", "pip install 'stridewise[cli]'"), ("pass", "cannot read a.nii")],
)
def test_a_process_prints_one_line(tmp_path, prelude, line):
    (tmp_path / "a.nii").write_bytes(bytes(range(256)) * 2)
    script = f"import runpy, sys; {prelude}; runpy.run_module('stridewise', run_name='__main__')"
    arguments = [sys.executable, "-c", script, "resize", "a.nii", "b.nii", "--scale", "2"]
    ended = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout, len(ended.stderr.splitlines())) == (1, "", 1)
    assert line in ended.stderr


@pytest.mark.parametrize("count", ["many", "0"])
def test_a_bad_thread_count_is_one_line(monkeypatch, count):
    monkeypatch.setenv("STRIDEWISE_NUM_THREADS", count)
    arguments = [sys.executable, "-m", "stridewise", "info"]
    ended = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (1, 1)
    assert f"STRIDEWISE_NUM_THREADS is '{count}'" in ended.stderr
