"""Nothing that exists is harmed."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from cli.samples import add_labels, levels, make_ome_zarr
from processes import start_python

tifffile, zarr = map(pytest.importorskip, ("tifffile", "zarr"))

VOLUME = random_array((12, 20, 26), "uint16")
CELLS = np.uint8(VOLUME % 2 * 7)
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links, limits or signals")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["a.npy", "a.zarr", "a.ome.zarr", "a.tif", "a.nii", "a.nii.gz"])
def test_replacing_takes_force_and_may_replace_the_source(command, either_way, name):
    np.save("source.npy", VOLUME)
    command("resize source.npy", name, "--scale", 1)
    assert f"{name} exists; add --force" in command("resize", name, name, "--scale", 0.5, fails=True)
    command("resize", name, name, "--scale", 0.5, "--force")
    assert "(6, 10, 13) ->" in command("resize", name, "b.npy", "--scale", 1).replace(
        "13, 10, 6", "6, 10, 13"
    )


@pytest.mark.parametrize(
    "other",
    ["thesis.tex", "s0/notes.txt", "s0/c/0/notes.txt", "tables/zarr.json", "labels/cells/zarr.json", "7/c/0"],
)
def test_force_spares_a_store_with_anything_else_in_it(command, other):
    np.save("a.npy", VOLUME)
    make_ome_zarr("b.zarr", VOLUME, "zyx")
    Path("b.zarr", other).parent.mkdir(parents=True, exist_ok=True)
    Path("b.zarr", other).write_text("{}")
    assert "even --force does not delete" in command("pyramid a.npy b.zarr --force", fails=True)
    Path("b.zarr", other).unlink()
    command("pyramid a.npy b.zarr --force")


def test_force_spares_folders_groups_and_levels(command):
    np.save("a.npy", VOLUME)
    Path("results").mkdir()
    Path("results/thesis.txt").touch()
    assert "not a Zarr store" in command("pyramid a.npy results --force", fails=True)
    assert "cannot read results: it is not a Zarr store" in command("pyramid results b.zarr", fails=True)
    group = zarr.open_group("group.zarr", zarr_format=2)
    group.create_array("raw", data=VOLUME)
    assert "holds the source" in command("resize group.zarr/raw group.zarr --scale 2 --force", fails=True)
    group.create_array("seg", data=CELLS)
    assert "more than one image" in command("pyramid a.npy group.zarr --force", fails=True)
    command("pyramid a.npy group.zarr/seg --force")
    assert "part of the image" in command("pyramid a.npy group.zarr/seg/0 --force", fails=True)


def test_labels_are_replaced_only_if_they_are_carried(command):
    make_ome_zarr("a.zarr", VOLUME, "zyx")
    add_labels("a.zarr", "cells", CELLS, "zyx")
    for job in ("a.zarr b.zarr", "a.zarr b.zarr --force", "b.zarr b.zarr --force --levels 2"):
        command(f"pyramid {job}")
    assert_same_bits(levels("b.zarr/labels/cells")[0][0], CELLS)
    zarr.open_array("b.zarr/labels/cells/0")[0, 0, 0] = 99
    assert "labels" in command("pyramid a.zarr b.zarr --force", fails=True)


def test_a_file_of_a_set_is_not_replaced(command):
    def plane(n):
        file = f'<UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID>'
        return f'<TiffData FirstZ="{n}" PlaneCount="1">{file}</TiffData>'

    sizes = 'SizeX="26" SizeY="20" SizeZ="2" SizeC="1" SizeT="1" Type="uint16" DimensionOrder="XYZCT"'
    for n in range(2):
        xml = f'<OME UUID="urn:uuid:{n}"><Image><Pixels {sizes}>{plane(0)}{plane(1)}</Pixels></Image></OME>'
        tifffile.imwrite(f"{n}.ome.tif", VOLUME[n], description=xml, ome=False, metadata=None)
    assert "somewhere else" in command("resize 0.ome.tif 1.ome.tif --scale 2 --force", fails=True)
    command("resize 1.ome.tif b.npy --scale 1")
    assert_same_bits(np.load("b.npy"), VOLUME[:2])
    os.remove("0.ome.tif")
    assert "0.ome.tif" in command("resize 1.ome.tif c.npy --scale 1", fails=True)


@posix
def test_permissions_and_links_stay(command):
    np.save("a.npy", VOLUME)
    command("pyramid a.npy b.zarr")
    os.chmod("a.npy", 0o640), os.chmod("b.zarr", 0o750), os.chmod("b.zarr/zarr.json", 0o440)
    os.symlink("a.npy", "link.npy"), os.symlink("loop.npy", "loop.npy"), os.mkfifo("pipe.npy")
    command("resize a.npy link.npy --scale 0.5 --force")
    command("pyramid a.npy b.zarr --force")
    modes = [os.stat(path).st_mode & 0o777 for path in ("a.npy", "b.zarr", "b.zarr/0", "b.zarr/0/c/0/0/0")]
    assert modes == [0o640, 0o750, 0o750, 0o440]
    assert os.path.islink("link.npy") and np.load("a.npy").shape == (6, 10, 13)
    for name in ("loop.npy", "pipe.npy"):
        assert name in command("resize a.npy", name, "--scale", 0.5, "--force", fails=True)


@posix
@pytest.mark.parametrize("suffix", ["jpg", "bmp", "gif", "jp2", "png", "tif", "nii", "nii.gz", "npy", "zarr"])
def test_a_full_disk_leaves_what_was_there(command, suffix):
    import resource

    np.save("source.npy", random_array((150, 150, 3), "uint8"))
    command("resize source.npy", name := f"b.{suffix}", "--scale", 0.9)
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    room = max(len(data) for path, data in before.items() if path.parts[0] == name) - 20
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        line = command("resize source.npy", name, "--scale", 0.9, "--force", fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write {name}" in line and contents() == before


def test_no_part_of_a_store_is_replaced(command):
    make_ome_zarr("a.zarr", VOLUME, "zyx")
    add_labels("a.zarr", "cells", VOLUME % 3, "zyx")
    np.save("b.npy", VOLUME)
    before = contents()
    for job in ("a.zarr a.zarr/labels/cells", "b.npy a.zarr/zarr.json", "b.npy a.zarr/s0/c/0/0/0"):
        assert "is a part of the" in command(f"pyramid {job} --force", fails=True)
    assert contents() == before


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_in_place_every_attribute_stays(command, version):
    make_ome_zarr("a.zarr", VOLUME, "zyx")
    add_labels("a.zarr", "cells", VOLUME % 3, "zyx")
    zarr.open_group("b.zarr", attributes={"note": "b"}).create_array("only", data=VOLUME)
    for node in ("labels", "s0", "labels/cells"):
        zarr.open(f"a.zarr/{node}").attrs["note"] = node
    for name in ("a.zarr", "b.zarr") * 2:
        command("pyramid", name, name, "--force", "--ome-version", version)
    notes = [zarr.open(f"a.zarr/{node}").attrs["note"] for node in ("labels", "0", "labels/cells")]
    assert notes == ["labels", "s0", "labels/cells"] and zarr.open("b.zarr").attrs["note"] == "b"


def test_a_destination_that_cannot_be_meant(command):
    np.save("a.npy", VOLUME)
    assert "end its name with .ome.zarr" in command("pyramid a.npy b.ome.tif", fails=True)
    assert "does not exist; make it first" in command("pyramid a.npy absent/b.zarr", fails=True)


def test_an_interruption_at_any_step_of_the_exchange_leaves_a_whole_store(command, monkeypatch):
    np.save("a.npy", VOLUME)
    command("resize a.npy b.zarr --scale 1")
    before = contents()

    for step, name in (("rename", "b.zarr"), ("replace", "new.zarr")):
        original = getattr(Path, step)

        def interrupted(path, target, original=original, name=name):
            if path.name == name:
                raise KeyboardInterrupt
            return original(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, step, interrupted)
            assert command("resize a.npy b.zarr --scale 2 --force", fails=True) == 130
        assert contents() == before


@posix
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_leaves_no_draft(tmp_path, name):
    np.save(tmp_path / "a.npy", VOLUME)
    script = f"""
        import signal
        from stridewise._cli import main
        from stridewise._images.dense import Dense
        signal.signal(signal.{name}, signal.SIG_DFL)
        Dense.__setitem__ = lambda *_: (print(flush=True), time.sleep(0.5))
        sys.argv = ["", "resize", r"{tmp_path}/a.npy", r"{tmp_path}/b.npy", "--scale", "1"]
        main()
    """
    with start_python(script) as child:
        child.stdout.readline()
        assert list(tmp_path.glob(".stridewise-*"))
        child.send_signal(getattr(signal, name))
        assert child.wait(120) == 130
    assert os.listdir(tmp_path) == ["a.npy"]


def test_a_name_that_the_console_cannot_show(tmp_path):
    np.save(tmp_path / "a.npy", VOLUME)
    words = [
        sys.executable,
        "-m",
        "stridewise",
        "resize",
        tmp_path / "a.npy",
        tmp_path / "\u5c71.npy",
        "--scale",
        "1",
    ]
    ended = subprocess.run(
        words, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert b"\\u5c71.npy" in ended.stdout
