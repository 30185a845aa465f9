"""Every part of a file is kept, or the user is asked which one is meant."""

from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from cli.samples import add_labels, halved, levels, make_ome_zarr, ome_of, opened, pixels

import stridewise as sw

Image, ImageSequence, PngImagePlugin = (
    pytest.importorskip(f"PIL.{name}") for name in ("Image", "ImageSequence", "PngImagePlugin")
)
tifffile, nibabel, zarr = map(pytest.importorskip, ("tifffile", "nibabel", "zarr"))
Rational = pytest.importorskip("PIL.TiffImagePlugin").IFDRational

VOLUME = random_array((6, 20, 26), "uint16")
RGB = random_array((24, 36, 3), "uint8")
EXIF, GPS = 0x8769, 0x8825
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><d exif:PixelXDimension="36" dc:rights="mine"/></x:xmpmeta>'


def frames_of(path, mode="RGBA"):
    with Image.open(path) as image:
        return [
            (np.asarray(each.convert(mode)), each.info.get("duration"))
            for each in ImageSequence.Iterator(image)
        ]


@pytest.mark.parametrize("result", ["b.gif", "b.png", "b.webp"])
@pytest.mark.parametrize("source", ["a.gif", "a.png", "a.webp"])
def test_an_animation_keeps_its_frames_and_timing(command, source, result):
    x = np.zeros((3, 8, 24, 4), "uint8")
    for n in range(3):
        x[n, :, 8 * n : 8 * n + 8, [n, 3]] = 250
    first, *rest = map(Image.fromarray, x)
    timing = dict(
        duration=[50, 120, 30], loop=2 if source == "a.gif" else 3, disposal=2 if source == "a.gif" else 0
    )
    first.save(source, save_all=True, append_images=rest, lossless=True, **timing)
    assert "3 frames" in command("resize", source, result, "--scale", 0.5)
    got, durations = zip(*frames_of(result))
    assert durations == (50, 120, 30) and opened(result).info["loop"] == (2 if result == "b.gif" else 3)
    for n, frame in enumerate(got):
        assert (frame[0, 2::4, 3] > 127).tolist() == [n == 0, n == 1, n == 2]
        assert frame[0, 4 * n + 2, :3].argmax() == n


def test_frames_are_an_axis_of_time_elsewhere(command):
    Image.fromarray(RGB).save("a.gif", save_all=True, append_images=[Image.fromarray(~RGB)], duration=40)
    x = np.stack([halved(frame) for frame, _ in frames_of("a.gif", "RGB")])
    command("resize a.gif b.tif --scale 0.5")
    assert_same_bits(tifffile.imread("b.tif"), x)
    command("resize b.tif c.png --scale 1")
    assert [duration for _, duration in frames_of("c.png")] == [40, 40]
    command("resize a.gif once.gif --scale 0.5")
    assert "loop" not in opened("once.gif").info
    assert "--series" in command("resize a.gif b.jpg --scale 0.5", fails=True)
    command("resize a.gif b.bmp --scale 0.5 --series 1")
    assert_same_bits(pixels("b.bmp"), x[1])


def test_pages_that_differ_are_each_resized(command):
    pages = [Image.fromarray(RGB), Image.fromarray(RGB[:12, :18, 0]), Image.fromarray(RGB[..., 0] > 99)]
    pages[0].save("a.tif", save_all=True, append_images=pages[1:], dpi=(200, 200), compression="tiff_lzw")
    command("resize a.tif b.tif --scale 0.5")
    with tifffile.TiffFile("b.tif") as file:
        for page, old, mode in zip(file.pages, pages, ["RGB", "L", "L"], strict=True):
            assert_same_bits(page.asarray(), halved(np.asarray(old.convert(mode))))
            assert page.resolution == (100, 100)
    command("resize a.tif b.pdf --scale 0.5")
    assert b"/Count 3" in Path("b.pdf").read_bytes()
    for job in ("resize a.tif b.npy --scale 0.5", "resize a.tif b.png --scale 0.5", "pyramid a.tif b.zarr"):
        assert "--series" in command(job, fails=True)


@pytest.mark.parametrize("marks", [dict(subfiletype=2), dict(extratags=[(297, "H", 2, (0, 6), False)])])
def test_marked_pages_are_never_blended(command, either_way, marks):
    tifffile.imwrite("a.tif", VOLUME, **marks)
    for source, result in (("a.tif", "b.tif"), ("b.tif", "c.npy")):
        command("resize", source, result, "--scale", 1 if source == "a.tif" else 0.5)
    assert_same_bits(np.load("c.npy"), sw.resize(VOLUME, scale=0.5, layout="TYX"))
    assert "ZYX (6, 20, 26) -> (3, 10, 13)" in command("resize a.tif d.npy --scale 0.5 --layout ZYX")


def test_previews_and_levels_are_no_pages(command, either_way):
    with tifffile.TiffWriter("a.tif") as file:
        for n, plane in enumerate(VOLUME):
            file.write(plane, metadata=None, compression="zlib" if n % 2 else None)
            file.write(plane[::4, ::4], subfiletype=1, metadata=None)
    with tifffile.TiffWriter("levels.tif") as file:
        for step in (1, 2):
            file.write(RGB[::step, ::step], tile=(16, 16), metadata=None)
    command("resize a.tif b.npy --scale 0.5")
    assert_same_bits(np.load("b.npy"), sw.resize(VOLUME, (3, 10, 13)))
    assert "YXC (24, 36, 3)" in command("resize levels.tif b.png --scale 0.5")


def test_a_stereo_pair(command):
    Image.fromarray(RGB).save("a.mpo", save_all=True, append_images=[Image.fromarray(~RGB)])
    Path("a.jpg").write_bytes(Path("a.mpo").read_bytes())  # as a phone adds a gain map
    assert ": YXC (24, 36, 3)" in command("resize a.jpg b.jpg --scale 0.5")
    assert "2 pages" in command("resize a.mpo b.mpo --scale 0.5")


@pytest.mark.parametrize("kind", ["ome", "shaped", "positions", "group", "plate"])
def test_one_of_several_series_is_chosen(command, either_way, kind):
    source, several = "a.zarr" if kind in ("group", "plate") else "a.tif", [VOLUME + n for n in range(11)]
    if kind == "positions":
        tifffile.imwrite(source, np.stack(several), metadata={"axes": "RZYX"})
    elif source == "a.tif":
        with tifffile.TiffWriter(source, ome=kind == "ome") as file:
            for n, x in enumerate(several):
                file.write(x, metadata={"axes": "ZYX", "PhysicalSizeX": n + 1})
    else:
        group = zarr.open_group(source)
        for n, x in enumerate(several):
            group.create_array(str(n), data=x) if kind == "group" else make_ome_zarr(
                f"{source}/{n}", x, "zyx"
            )
    assert "11 series" in (line := command("pyramid", source, "b.zarr", fails=True)) and "--series" in line
    assert "0 to 10" in command("pyramid", source, "b.zarr", "--series", 11, fails=True)
    assert "somewhere else" in command(
        "resize", source, source, "--scale", 2, "--series", 1, "--force", fails=True
    )
    command("pyramid", source, "b.zarr", "--series", 10)
    assert_same_bits(levels("b.zarr")[0][0], several[10])
    assert levels("b.zarr")[0][1][-1] == (11 if kind == "ome" else 1)


def test_a_folder_of_slices(command, either_way):
    Path("stack").mkdir()
    for n, plane in zip((1, 2, 9, 10, 11, 100), VOLUME):
        tifffile.imwrite(f"stack/z{n}.TIF", plane, resolution=(5000, 5000), resolutionunit="centimeter")
    for name in ("._z1.TIF", "notes.txt"):
        Path("stack", name).touch()
    command("pyramid stack b.zarr --levels 2")
    (full, scale, _), (half, _, _) = levels("b.zarr")
    assert_same_bits(full, VOLUME), assert_same_bits(half, sw.resize(VOLUME, (3, 10, 13)))
    assert scale == pytest.approx([1, 2e-4, 2e-4])
    assert "somewhere else" in command("resize stack stack/z9.TIF --scale 2 --force", fails=True)
    tifffile.imwrite("stack/z50.tif", VOLUME[0, 1:])
    assert "z50.tif is (19, 26)" in command("pyramid stack c.zarr", fails=True)
    Path("grid").mkdir()
    for z, channel in np.ndindex(3, 2):
        tifffile.imwrite(f"grid/z{z}_c{channel}.tif", VOLUME[0])
    assert "more than one axis" in command("pyramid grid c.zarr", fails=True)


@pytest.mark.parametrize(
    "names",
    ["z-0.5 z-0.25 z0.0 z0.25 z0.5 z0.75", "z-8 z-9 z-10 z-11", "s1.1 s1.2 s1.10", "0.75um 1um 1.25um"],
)
def test_slices_are_in_the_order_of_their_numbers(command, names):
    Path("stack").mkdir()
    for name, plane in zip(names.split(), VOLUME):
        tifffile.imwrite(f"stack/{name}.tif", plane)
    command("resize stack b.npy --scale 1")
    assert_same_bits(np.load("b.npy"), VOLUME[: len(names.split())])


def test_labels_follow_their_image(command):
    cells = np.uint8(VOLUME[:, ::2, ::2] % 2 * 5)
    make_ome_zarr("a.zarr", VOLUME, "zyx")
    add_labels("a.zarr", "cells", cells, "zyx", scale=[1, 2, 2])
    command("resize a.zarr b.zarr --size 40,52 --method cubic")
    ((got, scale, _),) = levels("b.zarr/labels/cells")
    assert_same_bits(got, sw.resize(cells, (6, 20, 26), method="label"))
    assert scale == [1, 1, 1] and ome_of("b.zarr/labels")["labels"] == ["cells"]
    assert "cells by itself" in command("resize a.zarr b.npy --scale 0.5")
    command("resize a.zarr/labels/cells/s0 c.npy --scale 0.5")
    assert set(np.unique(np.load("c.npy"))) == {0, 5}


def test_channel_names_pass_through_every_format_that_has_them(command):
    channels = {
        "Name": ["DAPI", "<GFP> & \u00b5"],
        "Color": [65535, 16711935],
        "EmissionWavelength": [460, 510],
    }
    metadata = {"axes": "CZYX", "Name": "embryo", "Description": "day 3", "Channel": channels}
    tifffile.imwrite("a.ome.tif", VOLUME.reshape(2, 3, 20, 26), photometric="minisblack", metadata=metadata)
    command("resize a.ome.tif b.tif --scale 0.5")
    command("pyramid b.tif c.zarr")
    command("resize c.zarr d.tif --scale 1")
    shown = [(each["label"], each["color"]) for each in ome_of("c.zarr")["omero"]["channels"]]
    assert shown == list(zip(channels["Name"], ["0000FF", "00FF00"]))
    for path, keys in (("d.tif", ["Name", "Color"]), ("b.tif", channels)):
        with tifffile.TiffFile(path) as file:
            image = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        assert all([each[key] for each in image["Pixels"]["Channel"]] == channels[key] for key in keys)
        assert image["Name"] == "embryo"
    assert image["Description"] == "day 3"


def test_what_imagej_keeps(command):
    luts = [np.uint8(np.outer(colour, np.arange(256))) for colour in ((1, 0, 0), (0, 1, 1))]
    kept = {"Info": "note", "Labels": ["a", "b"] * 3, "Ranges": (1.0, 9.0, 2.0, 8.0), "mode": "composite"}
    tifffile.imwrite(
        "a.tif", VOLUME.reshape(3, 2, 20, 26), imagej=True, metadata={"axes": "ZCYX", "LUTs": luts, **kept}
    )
    command("resize a.tif b.tif --scale 2")
    with tifffile.TiffFile("b.tif") as file:
        assert {key: file.imagej_metadata[key] for key in kept} == kept | {"Labels": ["a", "b"] * 6}
    command("pyramid b.tif c.zarr")
    second = ome_of("c.zarr")["omero"]["channels"][1]
    assert (second["label"], second["color"], second["window"]["start"]) == ("b", "00FFFF", 2)


def test_attributes_and_extensions(command):
    zarr.create_array("a.zarr", data=VOLUME, attributes={"operator": "night shift"})
    for job in ("pyramid a.zarr b.zarr", "resize b.zarr c.tif --scale 1", "resize c.tif d.zarr --scale 1"):
        command(job)
    assert dict(zarr.open_array("d.zarr").attrs) == {"operator": "night shift"}
    image = nibabel.Nifti1Image(VOLUME, np.eye(4))
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"contrast given"))
    image.header["descrip"] = "T1"
    image.to_filename("a.nii")
    command("resize a.nii b.nii.gz --scale 0.5")
    got = nibabel.load("b.nii.gz")
    assert (got.header["descrip"], got.header.extensions[0].get_content()) == (b"T1", b"contrast given")
    assert_same_bits(np.asarray(got.dataobj), sw.resize(VOLUME, (3, 10, 13)))


@pytest.mark.parametrize("between", ["b.jpg", "b.png", "b.webp", "b.tif"])
def test_exif_and_xmp_are_kept_and_true(command, between):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "Zo\u00eb".encode()})
    exif.get_ifd(EXIF).update(
        {0xA002: 36, 0xA003: 24, 0xA20E: Rational(1200), 0xA20F: Rational(600), 0x9003: "2020:01:02 03:04:05"}
    )
    exif.get_ifd(GPS).update({1: "N", 2: (52.0, 30.0, 1.5)})
    Image.fromarray(RGB).save("a.jpg", exif=exif, xmp=XMP)
    command("resize a.jpg", between, "--scale", 0.5)
    command("resize", between, "c.jpg", "--scale", 0.5)
    got = opened("c.jpg")
    exif, details = got.getexif(), got.getexif().get_ifd(EXIF)
    assert (
        got.size == (6, 9)
        and exif.get(0x0112, 1) == 1
        and exif[0x013B].encode("latin-1").decode() == "Zo\u00eb"
    )
    assert [details[tag] for tag in (0xA002, 0xA003, 0xA20E, 0x9003)] == [6, 9, 150, "2020:01:02 03:04:05"]
    assert exif.get_ifd(GPS)[2] == (52, 30, 1.5) and got.info["xmp"] == XMP.replace(b"36", b"6")


def test_text_goes_where_it_fits_and_is_no_reason_to_refuse(command):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "\u5c71\u7530"), text.add_text("Comment", "first try")
    text.add_itxt("XML:com.adobe.xmp", XMP + b" " * 70_000)
    Image.fromarray(VOLUME[0]).save("a.png", pnginfo=text, exif=b"Exif\0\0damaged")
    for result in ("b.png", "b.jpg", "b.tif", "b.bmp", "b.npy"):
        command("resize a.png", result, "--scale", 0.5)
    assert opened("b.png").info["Author"] == "\u5c71\u7530" and len(opened("b.png").info["xmp"]) > 70_000
    assert opened("b.jpg").info["comment"] == b"first try"
    with tifffile.TiffFile("b.tif") as file:
        assert file.pages.first.tags["Artist"].value == "\u5c71\u7530"
