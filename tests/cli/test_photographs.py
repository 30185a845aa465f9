"""`stridewise resize` and `identify` on pictures as people have them."""

from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from cli.samples import halved, opened, pixels

import stridewise as sw

Image, ImageCms, ImageOps = (pytest.importorskip(f"PIL.{name}") for name in ("Image", "ImageCms", "ImageOps"))
tifffile, imagecodecs = map(pytest.importorskip, ("tifffile", "imagecodecs"))

RGB = random_array((24, 36, 3), "uint8")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize("suffix", [".PNG", ".Tif", ".bmp", ".ppm"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_names_as_people_give_them(command, suffix, mode):
    source, result = f"été à [bold]Köln 1.5{suffix}", f"petit é{suffix}"
    Image.fromarray(RGB).convert(mode).save(source)
    assert result in command("resize", source, result, "--size", "12,18")
    assert_same_bits(pixels(result), halved(pixels(source)))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA"])
def test_like_pillow_gives_its_bytes(command, mode):
    image = Image.fromarray(random_array((24, 36, len(mode)), "uint8"))
    image.save("a.png")
    command("resize", "a.png", "b.png", "--size", "50x10", "--method", "cubic", "--like", "pillow")
    assert_same_bits(pixels("b.png"), np.asarray(image.resize((50, 10), Image.BICUBIC)))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bits_stay(command, channels):
    x = random_array((24, 36, channels), "uint16")
    if channels in (2, 4):
        x[..., -1] = 65535
    x = x.squeeze()
    Path("a.png").write_bytes(imagecodecs.png_encode(x))
    for result in ("b.png", "b.tif", "b.bmp"):
        command("resize", "a.png", result, "--scale", 0.5)
    assert_same_bits(imagecodecs.png_decode(Path("b.png").read_bytes()), halved(x))
    assert_same_bits(tifffile.imread("b.tif"), halved(x))
    assert abs(np.atleast_3d(pixels("b.bmp"))[..., 0] - np.atleast_3d(halved(x))[..., 0] / 257).max() <= 0.5


@pytest.mark.parametrize("suffix", [".png", ".gif", ".tif"])
def test_a_palette_is_mixed_as_colours_and_picked_as_indices(command, suffix):
    image = Image.fromarray(RGB).quantize(7)
    image.save(source := f"a{suffix}")
    command("resize", source, "mixed.png", "--scale", 0.5)
    assert_same_bits(pixels("mixed.png"), halved(np.asarray(image.convert("RGB"))))
    command("resize", source, picked := f"picked{suffix}", "--scale", 0.5, "--method", "label")
    assert opened(picked).mode == "P"
    colours = np.uint8(opened(source).getpalette()).reshape(-1, 3)
    assert_same_bits(pixels(picked, "RGB"), colours[halved(pixels(source), method="label")])


def test_labels_in_colour_gain_no_colour(command):
    colours = np.uint8([[255, 0, 0], [0, 255, 0], [0, 0, 255]])[::-1]
    Image.fromarray(colours[RGB[..., 0] % 3]).save("a.png")
    command("resize", "a.png", "b.png", "--scale", 0.5, "--method", "label")
    assert_same_bits(pixels("b.png"), colours[halved(RGB[..., 0] % 3, method="label")])


@pytest.mark.parametrize(
    "kind", ["alpha.png", "alpha.tif", "alpha.webp", "multiplied.tif", "keyed.png", "palette.gif"]
)
def test_transparency_leaves_no_dark_fringe(command, kind):
    x = np.zeros((24, 36, 4), np.uint8)
    x[5:18, 7:26] = (255, 200, 0, 255)
    if kind == "multiplied.tif":
        x[5] = (51, 40, 0, 51)
        tifffile.imwrite(kind, x, photometric="rgb", extrasamples=["assocalpha"])
    elif kind == "keyed.png":
        Image.fromarray(x[..., :3]).save(kind, transparency=(0, 0, 0))
    else:
        Image.fromarray(x).save(kind, lossless=True)
    for result in ("b.png", "b.tif"):
        command("resize", kind, result, "--scale", 0.5, "--method", "cubic")
        got = pixels(result)
        assert 0 < got[6, 3, 3] < 255 and got[-1, -1, 3] == 0
        assert (got[got[..., 3] > 0][:, :3] == (255, 200, 0)).all()
    command("resize", kind, "b.jpg", "--scale", 0.5)
    assert pixels("b.jpg")[-1, -1].min() > 240


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk(command, suffix):
    Image.new("CMYK", (36, 24), (200, 0, 100, 20)).save(source := f"a{suffix}")
    for result, mode in (("b.jpg", "CMYK"), ("b.tif", "CMYK"), ("b.png", "RGB")):
        command("resize", source, result, "--scale", 0.5)
        assert opened(result).mode == mode
        assert abs(pixels(result)[3, 3] - pixels(source, mode)[3, 3].astype(int)).max() <= 2


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once_and_the_profile_kept(command, suffix, orientation):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x010F: "Maker"})
    Image.fromarray(RGB).save(source := f"a{suffix}", exif=exif, icc_profile=PROFILE)
    command("resize", source, "b.png", "--size", "12,12")
    with Image.open(source) as image:
        expected = sw.resize(np.asarray(ImageOps.exif_transpose(image)), 12, layout="HWC")
    assert_same_bits(pixels("b.png"), expected)
    assert opened("b.png").info["icc_profile"] == PROFILE
    exif = opened("b.png").getexif()
    assert (exif.get(0x0112, 1), exif.get(0x010F)) == (1, "Maker")


@pytest.mark.parametrize("result", ["b.jpg", "b.webp", "b.tif"])
def test_each_format_carries_the_profile(command, result):
    Image.fromarray(RGB).save("a.png", icc_profile=PROFILE)
    command("resize", "a.png", result, "--scale", 2)
    assert opened(result).info["icc_profile"] == PROFILE


@pytest.mark.parametrize(("mode", "compression"), [("RGB", "tiff_lzw"), ("RGB", "jpeg"), ("1", "group4")])
def test_compressed_tiffs(command, mode, compression):
    Image.fromarray(RGB).convert(mode).save("a.tif", compression=compression)
    command("resize", "a.tif", "b.png", "--scale", 0.5, "--method", "nearest")
    assert (
        abs(pixels("b.png", "RGB") - halved(pixels("a.tif", "RGB"), method="nearest").astype(int)).max() <= 1
    )


@pytest.mark.parametrize("bits", [1, 8])
def test_a_scan_whose_zero_is_white(command, bits):
    tifffile.imwrite(
        "a.tif", np.zeros((8, 8), bool if bits == 1 else np.uint8), photometric="miniswhite", metadata=None
    )
    command("resize", "a.tif", "b.png", "--scale", 0.5)
    assert (pixels("b.png") == 255).all()


def test_identify_knows_that_pillow_weighs_by_alpha(command, few_candidates):
    image = Image.fromarray(random_array((24, 36, 4), "uint8"))
    image.save("a.png"), image.resize((15, 11), Image.BILINEAR).save("b.png")
    assert command("identify a.png b.png").splitlines()[1].split() == [
        "0",
        "like='pillow',",
        "method='linear'",
    ]


def test_identify(command, few_candidates):
    Image.fromarray(RGB).save("a.png")
    Image.fromarray(RGB).resize((15, 11), Image.LANCZOS).save("b.png")
    assert command("identify", "a.png", "b.png").splitlines()[1].split() == [
        "0",
        "like='pillow',",
        "method='lanczos'",
    ]
    opened("b.png").convert("L").save("c.png")
    assert "c.png cannot be a resized a.png" in command("identify", "a.png", "c.png", fails=True)


@pytest.mark.parametrize("kind", ["tiled", "jpeg", "planes", "alpha", "palette"])
def test_a_slide_in_blocks_gives_the_same_picture(command, monkeypatch, kind):
    x, colours = random_array((90, 120, 4), "uint8"), random_array((3, 256), "uint16")
    data, options = {
        "tiled": (x[..., :3], dict(tile=(32, 32), compression="lzw")),
        "jpeg": (x[..., :3], dict(tile=(32, 48), compression="jpeg")),
        "planes": (x.T[:3], dict(photometric="rgb", planarconfig="separate", compression="zlib")),
        "alpha": (x, dict(photometric="rgb", extrasamples=["unassalpha"])),
        "palette": (x[..., 0], dict(photometric="palette", colormap=colours)),
    }[kind]
    tifffile.imwrite("a.tif", data, **options)
    command("resize", "a.tif", "whole.png", "--scale", 0.4)
    monkeypatch.setattr("stridewise._images.blocks.BLOCK_BYTES", 4000)
    for result in ("b.png", "b.tif"):
        command("resize", "a.tif", result, "--scale", 0.4)
        assert_same_bits(pixels(result), pixels("whole.png"))
