"""What a value means is applied or carried."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from cli.samples import halved, levels, make_ome_zarr, ome_of, opened, pixels, with_chunks

Image, ImageCms = (pytest.importorskip(f"PIL.{name}") for name in ("Image", "ImageCms"))
tifffile, imagecodecs, nibabel, zarr = map(
    pytest.importorskip, ("tifffile", "imagecodecs", "nibabel", "zarr")
)

RGB = random_array((24, 36, 3), "uint8")
DEEP = random_array((24, 36, 3), "uint16")
NODATA, GDAL = 42113, 42112


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
@pytest.mark.parametrize("mode", ["YCbCr", "LAB"])
def test_other_colour_spaces_become_rgb(command, mode, compression):
    page = Image.new("RGB", (16, 8), (200, 60, 30)).convert(mode)
    page.save("a.tif", compression=compression, save_all=True, append_images=[page])
    command("resize a.tif b.tif --size 4,8")
    got = tifffile.imread("b.tif")
    assert got.shape == (2, 4, 8, 3) and abs(got - np.int16([200, 60, 30])).max() <= 3


def test_a_colour_space_that_nothing_reads_is_named(command):
    tifffile.imwrite("a.tif", DEEP, photometric="cielab")
    assert "does not read this kind of CIELAB" in command("resize a.tif b.png --scale 2", fails=True)


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("bits", [2, 4, 7, 10, 12, 14])
def test_white_stays_white_and_is_not_passed(command, bits, metadata):
    edge = np.zeros((8, 16), "uint8" if bits < 8 else "uint16")
    edge[:, 8:] = 2**bits - 1
    tifffile.imwrite("a.tif", edge, bitspersample=bits, metadata=metadata)
    command("resize a.tif b.tif --scale 2 --method lanczos")
    command("resize b.tif c.png --scale 1")
    got = pixels("c.png")
    assert (got[:, 0] == 0).all() and (got[:, [18, -1]] > 0.9 * np.iinfo(got.dtype).max).all()
    assert (got[:, -1] == np.iinfo(got.dtype).max).all()


@pytest.mark.parametrize("source", ["a.tif", "a.png", "a.pbm", "a.npy"])
def test_a_scan_turns_grey_when_blended_and_stays_bilevel_when_picked(command, source):
    paper = np.arange(64).reshape(8, 8) % 8 != 2
    np.save(source, paper) if source == "a.npy" else Image.fromarray(paper).save(source)
    command("resize", source, "b.png", "--scale", 0.25)
    assert_same_bits(
        pixels("b.png"), np.asarray(Image.fromarray(paper).convert("L").resize((2, 2), Image.BILINEAR))
    )
    for result in ("c.png", "c.tif"):
        command("resize", source, result, "--scale", 2, "--method", "nearest")
        assert opened(result).mode == "1" and (pixels(result)[::2, ::2] == paper).all()


def test_a_mask_of_bools_stays_one(command):
    tifffile.imwrite("a.tif", mask := RGB[..., 0] > 99)
    command("resize a.tif b.tif --scale 1")
    command("resize b.tif c.npy --scale 0.5")
    assert_same_bits(np.load("c.npy"), halved(mask * np.uint8(255)) > 127)
    np.save("d.npy", RGB > 99)
    command("resize d.npy e.png --scale 1 --method label")
    assert_same_bits(pixels("e.png"), (RGB > 99) * np.uint8(255))


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_stack_with_a_palette(command, either_way, dtype):
    colormap = random_array((3, np.iinfo(dtype).max + 1), "uint16")
    tifffile.imwrite("a.tif", x := random_array((5, 40, 36), dtype), colormap=colormap)
    command("resize a.tif b.tif --size 20,18")
    assert_same_bits(tifffile.imread("b.tif")[3], halved(np.uint8(colormap.T >> 8)[x[3]]))
    command("resize a.tif c.tif --size 20,18 --method nearest")
    with tifffile.TiffFile("c.tif") as file:
        assert_same_bits(file.asarray()[3], halved(x[3], method="nearest"))
        assert (file.pages.first.colormap >> 8 == colormap >> 8).all()


def test_an_imagej_lut_shows_values_that_are_blended(command):
    lut = np.uint16([np.arange(256), np.zeros(256), np.arange(256)[::-1]]) * 257
    tifffile.imwrite("a.tif", RGB[..., 0], imagej=True, colormap=lut)
    for result in ("b.tif", "b.png"):
        command("resize a.tif", result, "--scale", 0.5)
        assert_same_bits(pixels(result), grey := halved(RGB[..., 0]))
        assert_same_bits(pixels(result, "RGB"), np.uint8(lut.T >> 8)[grey])


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 1), ("uint16", 1), ("uint16", 3)])
def test_a_transparent_value(command, dtype, channels):
    x = np.full((4, 8, channels), 77, dtype)
    x[:, 4:] = 200
    Path("a.png").write_bytes(imagecodecs.png_encode(x.squeeze()))
    with_chunks("a.png", tRNS=struct.pack(">H", 77) * channels)
    command("resize a.png b.png --scale 0.5")
    got = imagecodecs.png_decode(Path("b.png").read_bytes())
    assert got.dtype == dtype and got[0, 0, -1] == 0 and (got[0, 1:, :-1] == 200).all()


@pytest.mark.parametrize("suffix", [".ppm", ".jp2", ".j2k"])
def test_other_formats_keep_sixteen_bits(command, suffix):
    np.save("a.npy", DEEP)
    command("resize a.npy", f"b{suffix}", "--scale", 1)
    command("resize", f"b{suffix}", "c.npy", "--scale", 0.5)
    assert_same_bits(np.load("c.npy"), halved(DEEP))


@pytest.mark.parametrize("bits", [4, 12])
def test_a_jpeg_2000_says_what_white_is(command, bits):
    white = np.full((8, 8, 3), 2**bits - 1, "uint8" if bits < 8 else "uint16")
    Path("a.jp2").write_bytes(imagecodecs.jpeg2k_encode(white, bitspersample=bits))
    command("resize a.jp2 b.bmp --scale 0.5")
    assert (pixels("b.bmp") == 255).all()


@pytest.mark.parametrize("body", [b"P6 1 1 1023\n\3\xff\0\0\2\0", b"P3 1 1 1023\n1023 0 # green\n512"])
def test_a_ppm_says_what_white_is(command, body):
    Path("a.ppm").write_bytes(body)
    command("resize a.ppm b.npy --scale 1")
    assert np.load("b.npy").tolist() == [[[65535, 0, 32800]]]


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_gamma_is_carried_or_applied(command, mode):
    Image.new(mode, (8, 8), "#404040").save("a.png")
    with_chunks("a.png", gAMA=(100_000).to_bytes(4))
    for result in ("b.png", "b.jpg", "b.tif", "b.bmp"):
        command("resize a.png", result, "--scale", 0.5)
    assert opened("b.png").info["gamma"] == 1
    shown = [pixels("b.bmp", "RGB")]
    for image in map(opened, ("b.jpg", "b.tif")):
        profile, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        shown.append(ImageCms.profileToProfile(image, profile, screen, outputMode="RGB"))
    assert abs(np.int16(shown) - 137).max() <= 2  # a quarter of the light, in sRGB


def test_hdr_stays_hdr(command):
    Path("a.png").write_bytes(imagecodecs.png_encode(np.full((16, 16, 3), 30_000, "uint16")))
    with_chunks("a.png", cICP=b"\x09\x10\0\1", cLLI=bytes(range(8)))
    command("resize a.png b.png --scale 0.5")
    assert b"cICP\x09\x10\0\1" in (data := Path("b.png").read_bytes()) and b"cLLI" + bytes(range(8)) in data
    assert "HDR" in command("resize a.png b.jpg --scale 0.5", fails=True)
    command("resize a.png b.avif --scale 1")
    command("resize b.avif c.png --scale 0.5")
    assert b"cICP\x09\x10\0\1" in (data := Path("c.png").read_bytes())
    assert abs(imagecodecs.png_decode(data) - 30_000.0).max() < 100


def test_inks_with_alpha(command):
    inks = np.full((8, 8, 5), (0, 255, 255, 0, 128), "uint8")
    tifffile.imwrite("a.tif", inks, photometric="separated", extrasamples=["unassalpha"])
    command("resize a.tif b.png --scale 0.5")
    assert opened("b.png").getpixel((0, 0)) == (255, 0, 0, 128)


def test_imagej_calibration(command):
    line = {"cf": 0, "c0": -10.0, "c1": 0.5, "vunit": "mV"}
    tifffile.imwrite("a.tif", x := DEEP[..., 0], imagej=True, metadata=line)
    for result in ("b.tif", "b.npy", "b.nii", "b.ome.tif"):
        command("resize a.tif", result, "--scale", 0.5)
    with tifffile.TiffFile("b.tif") as file:
        assert line.items() <= file.imagej_metadata.items()
        assert_same_bits(file.asarray(), halved(x))
    for got in (np.load("b.npy"), nibabel.load("b.nii").get_fdata().T, tifffile.imread("b.ome.tif")):
        np.testing.assert_allclose(got, halved(x * 0.5 - 10), atol=0.26)
    tifffile.imwrite("a.tif", x, imagej=True, metadata=line | {"c0": -32768.0, "c1": 1.0})
    command("resize a.tif c.npy --scale 1")
    assert_same_bits(np.load("c.npy"), np.int16(x - 32768.0))
    tifffile.imwrite("a.tif", x, imagej=True, metadata=line | {"cf": 4})
    assert "calibration curve" in command("resize a.tif d.npy --scale 1", fails=True)


@pytest.mark.parametrize("method", ["linear", "lanczos"])
@pytest.mark.parametrize(
    ("dtype", "marker"),
    [("int16", "-9999"), ("uint8", "0"), ("float32", "nan"), ("float32", "-3.40282346639e+38")],
)
def test_no_data_is_weighed_out(command, either_way, dtype, marker, method):
    heights = np.full((60, 80), 100, dtype)
    heights[:, 40:] = heights[7, 9] = float(marker)
    tifffile.imwrite(
        "a.tif", heights, extratags=[(NODATA, "s", 0, marker)], tile=(16, 16), compression="zlib"
    )
    command("resize a.tif b.tif --scale 0.5 --method", method)
    command("pyramid b.tif c.zarr --levels 2 --method", method)
    command("resize c.zarr/1 d.tif --scale 1")
    np.testing.assert_array_equal(tifffile.imread("b.tif"), heights[::2, ::2])
    with tifffile.TiffFile("d.tif") as file:
        np.testing.assert_array_equal(file.asarray(), heights[::4, ::4])
        np.testing.assert_array_equal(
            np.array(float(file.pages.first.tags[NODATA].value), dtype), heights[0, -1]
        )


def test_a_mean_does_not_become_no_data(command):
    tifffile.imwrite("a.tif", np.int16([[-1, 1], [1, -1]]), extratags=[(NODATA, "s", 0, "0")])
    command("resize a.tif b.npy --scale 0.5")
    assert abs(np.load("b.npy")).tolist() == [[1]]


def test_no_data_and_masks_are_transparent_in_a_picture(command):
    grey = np.uint8([[0, 0, 90, 90]] * 2)
    tifffile.imwrite("a.tif", grey, extratags=[(NODATA, "s", 0, "0")])
    with tifffile.TiffWriter("mask.tif") as file:
        file.write(grey + 9 * (grey == 0).view("u1"), metadata=None)
        file.write(grey > 0, photometric="mask", subfiletype=4, metadata=None)
    for source in ("a.tif", "mask.tif"):
        command("resize", source, "b.png", "--scale", 0.5, "--force")
        (_, clear), (value, solid) = pixels("b.png")[0]
        assert clear < 50 and value == 90 and solid > 200


@pytest.mark.parametrize(
    ("shape", "planes", "dtype"),
    [((4, 8), None, "f4"), ((4, 8, 5), "contig", "u2"), ((3, 4, 8), "separate", "u1")],
)
@pytest.mark.parametrize("nodata", [None, 7])
def test_a_mask_over_measurements_becomes_no_data(command, shape, planes, dtype, nodata):
    is_shown = np.tile(np.arange(8) >= 4, (4, 1))
    x = np.broadcast_to(np.where(is_shown[..., None] if planes == "contig" else is_shown, 90, 200), shape)
    options = dict(planarconfig=planes, extratags=[(NODATA, "s", 0, "7")] if nodata else [], metadata=None)
    with tifffile.TiffWriter("a.tif") as file:
        file.write(x.astype(dtype), photometric="minisblack", **options)
        file.write(is_shown, photometric="mask", subfiletype=4, metadata=None)
    command("resize a.tif b.tif --scale 0.5")
    with tifffile.TiffFile("b.tif") as file:
        got, marker = file.asarray(), float(file.pages.first.tags[NODATA].value)
    rows = np.moveaxis(got, 1, -1) if planes == "contig" else got
    np.testing.assert_equal(marker, nodata or np.nan)
    np.testing.assert_allclose(rows, np.broadcast_to([marker, marker, 90, 90], rows.shape), 1e-6)
    assert got.size == x.size // 4


def test_an_alpha_band_weighs_the_other_bands(command):
    x = np.tile(np.uint16([[4000, 4000, 4000, 0], [10, 20, 30, 65535]]), (4, 4, 1))
    tifffile.imwrite("a.tif", x, photometric="minisblack", planarconfig="contig", extrasamples=[0, 0, 2])
    command("resize a.tif b.zarr --scale 1")
    command("resize b.zarr c.npy --scale 0.5")
    assert (np.load("c.npy")[..., :3] == [10, 20, 30]).all()


def test_each_band_has_its_own_scale(command):
    items = '<Item name="SCALE" sample="1" role="scale">0.1</Item>'
    items += '<Item name="STATISTICS_MEAN" sample="0">7</Item>'
    extra = [(GDAL, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    options = dict(photometric="minisblack", planarconfig="separate", extratags=extra, metadata=None)
    tifffile.imwrite("a.tif", np.full((2, 8, 8), 50, "uint16"), **options)
    command("resize a.tif b.npy --scale 0.5")
    command("resize a.tif b.tif --scale 0.5")
    assert np.load("b.npy")[:, 0, 0].tolist() == [50, 5]
    with tifffile.TiffFile("b.tif") as file:
        assert file.pages.first.shape == (2, 4, 4) and (file.asarray() == 50).all()
        assert ">0.1<" in (kept := file.pages.first.tags[GDAL].value) and "STATISTICS" not in kept


def test_what_xarray_says_of_values(command):
    attributes = {"scale_factor": 0.5, "add_offset": 1, "_FillValue": -1, "units": "K"}
    zarr.create_array("a.zarr", data=np.int16([[8, 8, -1, -1]] * 2), attributes=attributes)
    command("resize a.zarr b.zarr --scale 0.5")
    got = zarr.open_array("b.zarr")
    np.testing.assert_array_equal(got[...], [[5, np.nan]])
    assert got.attrs["units"] == "K" and not {"scale_factor", "_FillValue"} & set(got.attrs)


@pytest.mark.parametrize(("fill", "expected"), [(-1, [8, -1]), (0, [7, 0])])
def test_in_zarr_2_xarray_marks_no_data_with_the_fill_value(command, fill, expected):
    options = dict(zarr_format=2, fill_value=fill, attributes={"_ARRAY_DIMENSIONS": ["y", "x"]})
    zarr.create_array("a.zarr", data=np.int16([[8, 8, -1, -1]] * 2), **options)
    command("resize a.zarr b.npy --scale 0.5")
    assert np.load("b.npy").tolist() == [expected]


def test_a_nifti_in_colour(command):
    voxels = RGB.reshape(6, 4, 36, 3).view([(name, "u1") for name in "RGB"])[..., 0]
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename("a.nii.gz")
    command("pyramid a.nii.gz b.zarr")
    assert_same_bits(levels("b.zarr")[0][0], RGB.reshape(6, 4, 36, 3).T)
    command("resize b.zarr c.nii --scale 1")
    assert (np.asarray(nibabel.load("c.nii").dataobj) == voxels).all()


def test_alpha_and_a_profile_survive_ome_zarr(command):
    x, profile = (
        np.zeros((8, 8, 4), "uint8"),
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
    )
    x[:, 3:] = (250, 0, 0, 255)
    Image.fromarray(x).save("a.png", icc_profile=profile)
    command("pyramid a.png b.zarr")
    command("resize b.zarr c.png --scale 0.5")
    assert opened("c.png").info["icc_profile"] == profile and pixels("c.png")[0, 1, 0] == 250


@pytest.mark.parametrize("source", ["a.nii", "a.zarr"])
def test_a_file_that_holds_labels_gains_none(command, source):
    labels = RGB[..., 0] % 2 * 9
    image = nibabel.Nifti1Image(labels.T, np.eye(4))
    image.header.set_intent("label")
    image.to_filename("a.nii")
    make_ome_zarr("a.zarr", labels, "yx", **{"image-label": {}})
    command("resize", source, "b.ome.zarr", "--scale", 0.5)
    command("resize b.ome.zarr c.nii --scale 1")
    assert_same_bits(levels("b.ome.zarr")[0][0].squeeze(), halved(labels, method="label"))
    assert nibabel.load("c.nii").header.get_intent()[0] == "label"
    assert "lossy" in command("resize", source, "b.jpg", "--scale", 0.5, fails=True)
    command("resize", source, "e.npy", "--scale", 0.7, "--like", "pillow")
    assert set(np.unique(np.load("e.npy"))) == {0, 9}
    command("resize", source, "d.ome.zarr", "--scale", 0.5, "--method", "linear")
    assert "image-label" not in ome_of("d.ome.zarr") and len(np.unique(levels("d.ome.zarr")[0][0])) > 2


@pytest.mark.parametrize("suffix", [".webp", ".gif", ".bmp", ".jp2", ".tga", ".qoi"])
def test_labels_are_written_exactly(command, suffix):
    np.save("a.npy", x := random_array((200, 3), "uint8")[RGB[..., 0] % 200])
    command("resize a.npy", f"b{suffix}", "--scale", 1, "--method", "label")
    assert_same_bits(pixels(f"b{suffix}", "RGB"), x)


@pytest.mark.parametrize(
    ("x", "result"), [(RGB, "b.gif"), (DEEP[..., 0], "b.webp"), (RGB, "b.avif"), (RGB, "b.pdf")]
)
def test_labels_that_a_format_would_change_are_refused(command, x, result):
    np.save("a.npy", x)
    assert "labels" in command("resize a.npy", result, "--scale", 1, "--method", "label", fails=True)


def test_a_lossless_webp_stays_lossless(command):
    Image.fromarray(RGB).save("a.webp", lossless=True)
    command("resize a.webp b.webp --scale 0.5")
    assert_same_bits(pixels("b.webp"), halved(RGB))
