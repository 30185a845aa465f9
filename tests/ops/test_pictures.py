"""A Pillow image is a picture, not its stored numbers."""

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from PIL import Image

import stridewise as sw

ENCODED = ["1", "P", "PA", "CMYK", "YCbCr", "LAB", "HSV"]
PLAIN = ["L", "RGB", "RGBA", "LA", "RGBa", "I", "F", "I;16"]


def picture(mode):
    rgba = Image.fromarray(random_array((23, 31, 4), "u1"))
    if mode == "PA":
        return rgba.convert("P").convert("PA")
    return (rgba if "A" in mode.upper() and mode != "LAB" else rgba.convert("RGB")).convert(mode)


@pytest.mark.parametrize("mode", ENCODED + PLAIN)
@pytest.mark.parametrize("method", [Image.Resampling.NEAREST, Image.Resampling.BICUBIC])
@pytest.mark.parametrize("size", [(11, 40), (23, 31)])
def test_like_pillow_gives_what_pillow_does_in_that_mode(mode, method, size):
    image = picture(mode)
    expected = np.asarray(image.resize(size[::-1], method))
    options = dict(method=method, like="pillow")
    plan, out = sw.plan(sw.resize, image, size, **options), np.empty_like(expected)
    assert plan(image, out=out) is out
    for got in (sw.resize(image, size, **options), out):
        if mode == "F":
            np.testing.assert_allclose(got, expected, atol=1e-4)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("mode", [*ENCODED, "RGBA", "LA"])
def test_colours_are_those_of_convert(mode):
    image = picture(mode)
    rgb, three = np.asarray(image.convert("RGB")), {} if mode in ENCODED else {"channels": 3}
    assert_same_bits(sw.resize(image, (9, 12), layout="HWC", **three), sw.resize(rgb, (9, 12), layout="HWC"))
    assert_same_bits(sw.preprocess([rgb, image], 8, **three), sw.preprocess([rgb, rgb], 8))
    assert_same_bits(sw.plan(sw.preprocess, image, 8, **three)(image), sw.preprocess(rgb, 8))


def test_a_palette_is_blended_in_colour_and_picked_by_index():
    image = picture("P")
    indices, rgb = np.asarray(image), np.asarray(image.convert("RGB"))
    for layout in (None, "HW"):
        assert_same_bits(sw.resize(image, (9, 12), layout=layout), sw.resize(rgb, (9, 12), layout="HWC"))
    for method in ("nearest", "label"):
        assert_same_bits(sw.resize(image, (9, 12), method=method), sw.resize(indices, (9, 12), method=method))
    assert_same_bits(sw.preprocess(image, 8, method="nearest"), sw.preprocess(rgb, 8, method="nearest"))
    assert_same_bits(sw.transpose(image), indices.T)


SHIFT = np.array([[1, 0, 0.3], [0, 1, 0.4]])


@pytest.mark.parametrize("mode", ["1", "P", "LAB"])
def test_a_warp_blends_colours(mode):
    image, points = picture(mode), np.float32([[3.5, 4.5], [7.25, 9]])
    rgb, layout = np.asarray(image.convert("RGB")), "HWC" if mode == "LAB" else None
    assert_same_bits(sw.warp(image, SHIFT, layout=layout), sw.warp(rgb, SHIFT, layout="HWC"))
    assert_same_bits(sw.remap(image, points, layout=layout), sw.remap(rgb, points, layout="HWC"))


@pytest.mark.parametrize("mode", ["P", "LAB", "RGBA"])
def test_a_warp_like_pillow_reads_the_mode_as_pillow_does(mode):
    image = picture(mode)
    theirs = image.transform(image.size, Image.AFFINE, SHIFT.ravel(), Image.BILINEAR)
    ours = sw.warp(image, SHIFT, like="pillow")
    if mode == "RGBA":  # each may round otherwise, which dividing by alpha magnifies
        ours, theirs = (each.convert("RGBa") for each in (Image.fromarray(ours), theirs))
    gaps = (np.asarray(ours) - np.asarray(theirs)).view("i1")
    assert np.abs(gaps).max() <= {"P": 0, "LAB": 1, "RGBA": 2}[mode]
    centre = sw.remap(image, np.array([[5.5, 2.5]]), like="pillow")
    assert_same_bits(centre[0], sw.warp(image, np.eye(2, 3), like="pillow")[2, 5])
