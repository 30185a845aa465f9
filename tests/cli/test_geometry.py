"""Where an image lies is carried, and never invented."""

import itertools
import zipfile
from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from cli.samples import levels, make_ome_zarr, ome_of, opened, units_of, with_chunks

from stridewise._jit import target

tifffile, nibabel, zarr, Image = map(pytest.importorskip, ("tifffile", "nibabel", "zarr", "PIL.Image"))

VOLUME = random_array((6, 10, 12), "uint16")
OBLIQUE = np.array([[0, -0.6, 2.0, 30], [0.5, 0, 0, -12], [0, 0.8, 1.5, 7], [0, 0, 0, 1]])
SCALE, TIEPOINTS, MATRIX, KEYS, RPC = 33550, 33922, 34264, 34735, 50844


def ome_pixels(path):
    with tifffile.TiffFile(path) as file:
        return tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]


@pytest.mark.parametrize(
    ("unit", "millimetres"),
    [("\u00c5", 1e-7), ("pm", 1e-9), ("in", 25.4), ("thou", 0.0254), ("Mm", 1e9), ("dam", 1e4)],
)
def test_lengths_of_ome_tiff(command, unit, millimetres):
    metadata = {f"PhysicalSize{a}{end}": value for a in "XY" for end, value in (("", 3), ("Unit", unit))}
    tifffile.imwrite("a.ome.tif", VOLUME, metadata={"axes": "ZYX", "PhysicalSizeZ": 2, **metadata})
    command("pyramid a.ome.tif b.zarr")
    assert not {"thou", "decameter"} & set(units_of("b.zarr"))
    for source in ("a.ome.tif", "b.zarr"):
        command("resize", source, "c.tif", "--size", "5,6", "--force")
        command("resize c.tif d.nii --scale 1 --force")
        zooms = nibabel.load("d.nii").header.get_zooms()
        np.testing.assert_allclose(zooms, [6 * millimetres] * 2 + [0.002], rtol=1e-5)


@pytest.mark.parametrize(("unit", "seconds"), [("millisecond", 1e-3), ("hour", 3600), ("picosecond", 1e-12)])
@pytest.mark.parametrize("between", ["b.tif", "b.ome.tif", "b.nii", "b.zarr"])
def test_time_steps(command, between, unit, seconds):
    make_ome_zarr("a.zarr", VOLUME, "tyx", [5, 1, 1], {"t": unit})
    command("resize a.zarr", between, "--scale", 0.5)
    command("resize", between, "c.nii", "--scale", 1)
    header = nibabel.load("c.nii").header
    assert header.get_zooms()[3] * {"sec": 1, "msec": 1e-3}[header.get_xyzt_units()[1]] == pytest.approx(
        5 * seconds
    )


def test_imagej_has_a_unit_and_an_origin_for_each_axis(command):
    metadata = dict(
        axes="TZYX", unit="\\u00B5m", yunit="nm", zunit="mm", spacing=2, tunit="min", finterval=3, xorigin=8
    )
    tifffile.imwrite(
        "a.tif", VOLUME.reshape(2, 3, 10, 12), imagej=True, resolution=(4, 0.01), metadata=metadata
    )
    command("resize a.tif b.tif --size 5,6")
    command("pyramid b.tif c.zarr")
    assert units_of("c.zarr") == ["minute", *["micrometer"] * 3]
    np.testing.assert_allclose(levels("c.zarr")[0][1:], [[3, 2000, 0.2, 0.5], [0, 0, 0.05, -1.875]])


def test_the_stage_position_of_an_ome_tiff(command):
    plane = {"PositionX": [1.0] * 6, "PositionXUnit": ["mm"] * 6, "DeltaT": [0.5] * 6}
    tifffile.imwrite(
        "a.ome.tif", VOLUME, metadata={"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2, "Plane": plane}
    )
    command("resize a.ome.tif b.ome.tif --size 5,6")
    last = ome_pixels("b.ome.tif")["Plane"][-1]
    assert (last["PositionX"], last["PositionXUnit"], last["DeltaT"]) == (1001, "\u00b5m", 0.5)
    command("pyramid b.ome.tif c.zarr")
    assert levels("c.zarr")[0][2] == [0, 1, 1001]


@pytest.mark.parametrize("between", ["b.ome.zarr", "b.zarr"])
@pytest.mark.parametrize("unit", ["mm", "micron"])
def test_both_affines_of_a_nifti_survive_zarr(command, between, unit):
    image = nibabel.Nifti1Image(VOLUME, None)
    (
        image.set_sform(OBLIQUE, 4),
        image.set_qform(np.diag([-0.5, 1, 2.5, 1]), 1),
        image.header.set_xyzt_units(unit),
    )
    image.to_filename("a.nii")
    command("resize a.nii direct.nii --size 3,4,5")
    command("resize a.nii", between, "--scale", 1)
    command("pyramid", between, "c.zarr", "--levels", 2, "--ome-version", 0.4)
    command("resize c.zarr/1 d.nii --size 5,4,3")
    got, direct, ratio = (
        nibabel.load("d.nii").header,
        nibabel.load("direct.nii").header,
        {"mm": 1, "micron": 1e-3}[unit],
    )
    assert (got["sform_code"], got["qform_code"], got.get_xyzt_units()[0]) == (4, 1, "mm")
    np.testing.assert_allclose(got.get_sform()[:3], direct.get_sform()[:3] * ratio, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(got.get_qform()[:3], direct.get_qform()[:3] * ratio, rtol=1e-5, atol=1e-9)


def test_an_unknown_step_or_orientation_stays_unknown(command):
    tifffile.imwrite("a.tif", VOLUME, resolution=(1000, 1000), resolutionunit="centimeter", metadata=None)
    for source, result in itertools.pairwise(["a.tif", "b.tif", "c.ome.tif", "d.nii", "e.ome.zarr", "f.tif"]):
        command("resize", source, result, "--scale", 1.2)
        assert "gives none along Z;" in command("resize", result, "g.npy", "--spacing", 1, fails=True)
    assert "PhysicalSizeZ" not in ome_pixels("c.ome.tif")
    assert nibabel.load("d.nii").header["qform_code"] == nibabel.load("d.nii").header["sform_code"] == 0
    assert units_of("e.ome.zarr") == [None, "millimeter", "millimeter"]
    assert "(6, 10, 12) -> (12, 5, 6)" in command("resize a.tif g.npy --spacing 20um --voxel-size 40,10,10")
    np.save("h.npy", VOLUME)
    command("resize h.npy h.nii --scale 0.5")
    command("pyramid h.nii h.zarr")
    assert units_of("h.zarr") == [None] * 3


@pytest.mark.parametrize("source", ["a.jpg", "a.png", "a.tif", "a.bmp"])
def test_a_print_keeps_its_size(command, source):
    Image.new("RGB", (12, 8)).save(source, dpi=(300, 600))
    for result in ("b.jpg", "b.png", "b.tif"):
        command("resize", source, result, "--size", "4x4")
        assert np.float64(opened(result).info["dpi"]).round().tolist() == [100, 300]
    command("pyramid", source, "b.zarr")
    assert units_of("b.zarr") == [None] * 3 and levels("b.zarr")[0][1] == pytest.approx([1, 1, 2], 1e-3)


def test_72_dots_an_inch_are_no_measurement_in_centimetres_either(command):
    tifffile.imwrite("a.tif", VOLUME[0], resolution=(28.35, 28.35), resolutionunit="centimeter")
    command("pyramid a.tif b.zarr")
    command("resize a.tif b.tif --scale 0.5")
    assert units_of("b.zarr") == [None] * 2 and opened("b.tif").info["dpi"] == pytest.approx((36, 36), 1e-3)


def test_the_shape_of_a_pixel(command):
    Image.new("L", (12, 8)).save("a.png")
    command("resize a.png plain.jpg --size 4x4")
    assert opened("plain.jpg").info["jfif_density"] == (1, 1)
    with_chunks("a.png", pHYs=(4).to_bytes(4) + (3).to_bytes(4) + b"\0")
    for source, result in (("a.png", "b.jpg"), ("b.jpg", "c.tif"), ("c.tif", "d.png")):
        command("resize", source, result, "--scale", 0.5)
    assert opened("b.jpg").info["jfif_density"] == (4, 3) and opened("d.png").info["aspect"] == (8, 9)


def test_a_slide_keeps_its_microns_and_leaves_its_label(command):
    head = "Aperio Image Library v12\r\n"
    with tifffile.TiffWriter("a.svs") as file:
        slide, options = random_array((64, 96, 3), "uint8"), dict(photometric="rgb", metadata=None)
        file.write(slide, tile=(32, 32), description=head + "96x64|AppMag = 20|MPP = 0.25", **options)
        file.write(slide[::8, ::8], description=head + "12x8", **options)
        file.write(slide[::2, ::2], tile=(32, 32), description=head + "48x32", **options)
        file.write(slide[:9, :9], subfiletype=1, description=head + "label 9x9", **options)
    command("resize a.svs b.tif --scale 0.5")
    command("resize b.tif c.png --scale 0.5")
    command("pyramid c.png d.zarr")
    assert (units_of("d.zarr")[1:], levels("d.zarr")[0][1]) == (["micrometer"] * 2, pytest.approx([1, 1, 1]))


@pytest.mark.parametrize("is_point", [False, True])
@pytest.mark.parametrize("placing", ["scale", "matrix", "points"])
@pytest.mark.parametrize("between", ["b.tif", "b.ome.zarr"])
def test_a_geotiff_keeps_its_place(command, placing, is_point, between):
    keys = (1, 1, 0, 2, 1025, 0, 1, 1 + is_point, 3072, 0, 1, 32633)
    tags = {
        "scale": {SCALE: (10, 20, 0), TIEPOINTS: (2, 1, 0, 520, 780, 0)},
        "matrix": {MATRIX: (10, 0, 0, 500, 0, -20, 0, 800, 0, 0, 0, 0, 0, 0, 0, 1)},
        "points": {TIEPOINTS: (0, 0, 0, 500, 800, 0, 12, 10, 0, 620, 600, 0)},
    }[placing]
    extra = [(code, "d", len(value), value) for code, value in tags.items()] + [(KEYS, "H", 12, keys)]
    tifffile.imwrite("a.tif", VOLUME[0], extratags=extra)
    command("resize a.tif", between, "--size", "5,4")
    command("resize", between, "c.tif", "--scale", 1)
    with tifffile.TiffFile("c.tif") as file:
        got = {code: np.ravel(file.pages.first.tags[code].value) for code in [*tags, KEYS]}
    # The new raster's origin, which is a corner or a centre, and its steps.
    x, y, dx, dy = 500 + 10 * is_point, 800 - 10 * is_point, 30, -40
    assert got[KEYS].tolist() == list(keys)
    if placing == "matrix":
        np.testing.assert_allclose(got[MATRIX][[0, 3, 5, 7]], [dx, x, dy, y])
    else:
        points = got[TIEPOINTS].reshape(-1, 6)
        np.testing.assert_allclose(points[:, 3:5], points[:, :2] * [dx, dy] + [x, y])
        assert got.get(SCALE, (dx, -dy, 0)) == pytest.approx((dx, -dy, 0))


def test_a_camera_model_follows_the_grid(command):
    rpc = [0, 0, 4.5, 5.5, 0, 0, 0, 5, 6] + [0] * 83
    tifffile.imwrite("a.tif", VOLUME[0], extratags=[(RPC, "d", 92, rpc)])
    command("resize a.tif b.tif --size 5,4")
    with tifffile.TiffFile("b.tif") as file:
        assert np.take(file.pages.first.tags[RPC].value, [2, 3, 7, 8]).tolist() == [2, 1.5, 2.5, 2]


def test_stores_of_the_first_release_open_whole(command):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored" / "0.1-ome-zarr.zip") as archive:
        archive.extractall()
    x = np.arange(384, dtype="uint16").reshape(2, 4, 6, 8)
    for name in ("stack", "scan", "mask"):
        command("pyramid", f"{name}.ome.zarr", "new.zarr", "--levels", 2, "--force")
        old, new = (ome_of(path)["multiscales"][0] for path in (f"{name}.ome.zarr", "new.zarr"))
        assert [new[key] for key in ("name", "axes", "datasets", "type")] == [
            old[key] for key in ("name", "axes", "datasets", "type")
        ]
        pairs = list(zip(levels(f"{name}.ome.zarr"), levels("new.zarr"), strict=True))
        # Level 1 is computed anew. The stored one was summed with fused multiply-adds, which SSE lacks.
        for (before, *_), (after, *_) in pairs if "fma" in target().features else pairs[:1]:
            assert_same_bits(after, before)
        command("resize", f"{name}.ome.zarr", f"{name}.nii", "--scale", 1)
    assert_same_bits(np.asarray(nibabel.load("stack.nii").dataobj), x.T)
    assert nibabel.load("stack.nii").header.get_zooms() == pytest.approx((0.00025, 0.0005, 0.003, 0.5))
    assert nibabel.load("scan.nii").affine[:3].tolist() == [[0.5, 0, 0, 10], [0, 1, 0, 20], [0, 0, 2, 30]]
    assert nibabel.load("mask.nii").header["sform_code"] == 0  # its flip was not stored
