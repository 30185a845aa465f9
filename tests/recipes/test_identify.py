import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

PHOTO = random_array((45, 61, 3), "uint8")


@pytest.mark.parametrize(
    "options",
    [
        {"like": "pillow", "method": "cubic"},
        {"like": "opencv", "method": "linear"},
        {"like": "torch", "method": "linear", "coords": "align_corners"},
        {"like": "torch", "method": "cubic", "antialias": True},
    ],
)
def test_the_convention_comes_first(options):
    y = sw.resize(PHOTO, (19, 26), layout="HWC", **options)
    matches = sw.identify(PHOTO, y, layout="HWC")
    assert matches[0] == ({"size": (19, 26), "layout": "HWC", **options}, 0)
    assert [match.max_error for match in matches] == sorted(match.max_error for match in matches)
    worst = sw.resize(PHOTO, **matches[-1].options)
    assert abs(worst.astype(int) - y).max() == matches[-1].max_error


def test_scikit_image_and_scipy_with_their_modes():
    transform, ndimage = map(pytest.importorskip, ("skimage.transform", "scipy.ndimage"))
    x = PHOTO[..., 0].astype("f4")
    for y, options in [
        (transform.resize(x, (19, 26), 3, "wrap"), {"like": "skimage", "method": "spline", "edge": "wrap"}),
        (transform.resize(x, (19, 26), 0), {"like": "skimage", "method": "nearest"}),
        (ndimage.zoom(x, (19 / 45, 26 / 61)), {"like": "scipy", "method": "spline", "edge": "mirror"}),
    ]:
        best = sw.identify(x, y)[0]
        assert best.options == {"size": (19, 26), **options} and best.max_error < 1e-4


def test_axes_that_differ_are_spatial():
    y = sw.resize(PHOTO, (19, 26), like="opencv", method="lanczos")
    assert_same_bits(sw.resize(PHOTO, **sw.identify(PHOTO, y)[0].options), y)


def test_an_image_that_keeps_its_height():
    y = sw.resize(PHOTO, (45, 26), like="opencv")
    assert sw.identify(PHOTO, y)[0].max_error == 0


def test_tensors_on_the_tape():
    x = pytest.importorskip("torch").arange(8.0).double().requires_grad_()
    assert sw.identify(x, x[[0, 2, 3, 4, 5, 7]])[0].options["like"] == "pillow"


def test_masks():
    x = PHOTO[..., 0] > 99
    assert sw.identify(x, sw.resize(x, (19, 26), method="label"))[0].options["method"] == "label"


def test_nan_matches_only_nan():
    x = np.float64([0, 1, np.nan, 3, 4, 5, 6, 7])
    matches = sw.identify(x, x[[0, 2, 3, 4, 5, 7]])
    assert (matches[0].max_error, matches[-1].max_error) == (0, np.inf)


@pytest.mark.parametrize(("shape", "message"), [((9, 9), "as many axes"), ((9, 9, 2), "may differ")])
def test_shapes_that_no_resize_gives(shape, message):
    with pytest.raises(ValueError, match=f"^identify: .*{message}"):
        sw.identify(PHOTO, np.zeros(shape, "uint8"), layout="HWC")
