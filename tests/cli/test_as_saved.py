"""Files as other programs and people save them: the result of a clean one, or a line that names the cause."""

import gzip
import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from cli.samples import levels, make_ome_zarr, ome_of, units_of

tifffile, nibabel = map(pytest.importorskip, ("tifffile", "nibabel"))

VOLUME = random_array((5, 6, 8), "uint16")


def with_z_step(kind, step):
    """Writes a source whose Z step is spelled so, and gives its name."""
    if kind == "zarr":
        make_ome_zarr("a.zarr", VOLUME, "zyx", [step, 1, 1], dict.fromkeys("zyx", "micrometer"), "0.4")
        return "a.zarr"
    tifffile.imwrite("a.tif", VOLUME, metadata={"axes": "ZYX"}, **{kind: True})
    old = tifffile.tiffcomment("a.tif")
    stated = f'<Pixels PhysicalSizeZ="{step}" PhysicalSizeZUnit="\u00c2\u00b5m" '
    new = old.replace("<Pixels ", stated) if kind == "ome" else f"{old}\nunit=um\nspacing={step}"
    tifffile.tiffcomment("a.tif", new.encode())
    return "a.tif"


@pytest.mark.parametrize("kind", ["ome", "imagej", "zarr"])
@pytest.mark.parametrize(
    ("step", "meant"), [("2.5", 2.5), ("2,5", 2.5), (np.nan, None), (np.inf, None), ("", None)]
)
def test_a_step_is_read_or_unknown(command, kind, step, meant):
    command("resize", with_z_step(kind, step), "b.ome.zarr", "--scale", 1)
    ((_, scale, translation),) = levels("b.ome.zarr")
    assert (scale[0], translation[0], units_of("b.ome.zarr")[0]) == (meant or 1, 0, meant and "micrometer")


@pytest.mark.parametrize(
    ("kind", "name"), [("ome", "PhysicalSizeZ"), ("imagej", "spacing"), ("zarr", "scale")]
)
@pytest.mark.parametrize("step", ["thin", "1,500"])
def test_an_unclear_step_is_named(command, kind, name, step):
    assert f"its {name} is '{step}'" in command("pyramid", with_z_step(kind, step), "b.zarr", fails=True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"{", b"// notes\n{", "not valid JSON"),
        (b'"s0"', b'"s\xfc"', "not in UTF-8"),
        (b'"datasets"', b'"Datasets"', "lacks 'datasets'"),
        (b"2.5,", b"", "2 numbers for 3 axes"),
    ],
)
def test_a_slip_in_edited_attributes_is_named(command, old, new, cause):
    attributes = Path(with_z_step("zarr", 2.5), ".zattrs")
    attributes.write_bytes(attributes.read_bytes().replace(old, new, 1))
    assert cause in command("pyramid a.zarr b.zarr", fails=True)


def test_broken_xml_is_named(command):
    assert "not valid XML" in command("pyramid", with_z_step("ome", "a & b"), "b.zarr", fails=True)


def test_names_lose_what_xml_cannot_hold(command):
    tifffile.imwrite(
        "a.tif", VOLUME[:2], imagej=True, metadata={"axes": "CYX", "Labels": ["DAPI\0", "\x1bGFP"]}
    )
    command("resize a.tif b.ome.tif --scale 1"), command("pyramid b.ome.tif c.zarr")
    assert [channel["label"] for channel in ome_of("c.zarr")["omero"]["channels"]] == ["DAPI", "GFP"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_file_name_in_another_encoding_gives_valid_text(command):
    np.save(name := os.fsdecode(b"M\xfcller.npy"), VOLUME)
    command("pyramid", name, "b.zarr")
    assert ome_of("b.zarr")["multiscales"][0]["name"] == "M\ufffdller.npy"


@pytest.mark.parametrize("name", ["unpacked.nii.gz", "packed.nii", "packed.nii (1).gz", "array.npy.bak"])
def test_a_download_is_known_by_its_content(command, name):
    np.save(array := io.BytesIO(), VOLUME)
    data = array.getvalue() if "npy" in name else nibabel.Nifti1Image(VOLUME, np.eye(4)).to_bytes()
    Path(name).write_bytes(gzip.compress(data) if name.startswith("packed") else data)
    command("resize", name, "b.npy", "--scale", 1)
    assert_same_bits(np.load("b.npy"), VOLUME)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("MAX_stack.tif", "MAX_stack.tif is not named like the slices"),
        ("z1 - Copy.tif", "z1 - Copy.tif is not named like the slices"),
        ("z01.tif", "z01.tif and z1.tif have the same number"),
        ("z6.tif", "missing between z4.tif and z6.tif"),
    ],
)
def test_a_folder_holds_each_slice_once_and_nothing_else(command, name, cause):
    Path("stack").mkdir()
    for each in (name, *[f"z{number}.tif" for number in range(5)]):
        tifffile.imwrite(Path("stack", each), VOLUME[0])
    assert cause in command("pyramid stack b.zarr", fails=True)
