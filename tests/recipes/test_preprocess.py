import pickle

import numpy as np
import pytest
from arrays import assert_no_drift, assert_same_bits, drifter, hard_to_cast, random_array

import stridewise as sw

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTO = random_array((50, 70, 3), "uint8")


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_a_list_is_what_pillow_and_numpy_give(method):
    image = pytest.importorskip("PIL.Image")
    photos = [
        image.fromarray(random_array((*shape, 3), "uint8")) for shape in [(90, 61), (40, 133), (25, 25)]
    ]
    expected = []
    for photo in photos:
        width, height = (int(36 * side / min(photo.size)) for side in photo.size)
        small = np.asarray(photo.resize((width, height), image.Resampling[method.upper()]))
        top, left = (height - 32) // 2, (width - 32) // 2
        expected.append(((small[top : top + 32, left : left + 32] / 255 - MEAN) / STD).transpose(2, 0, 1))
    got = sw.preprocess(photos, shortest=36, crop=32, method=method, mean=MEAN, std=STD)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("like", "antialias"), [("torch", True), ("opencv", None), (None, None)])
def test_other_peers(like, antialias):
    expected = sw.resize(PHOTO, (20, 33), like=like, antialias=antialias, layout="HWC")
    assert (sw.preprocess(PHOTO, (20, 33), like=like, rescale=1, to="HWC") == expected).all()


@pytest.mark.parametrize(("crop_round", "offset"), [("floor", 37), ("even", 38)])
def test_where_the_crop_starts(crop_round, offset):
    x = random_array((299, 299), "uint8")
    got = sw.preprocess(x, crop=224, crop_round=crop_round, rescale=1)
    assert (got == x[None, offset : offset + 224, offset : offset + 224]).all()


def test_a_stack_a_list_and_single_images_agree():
    stack = random_array((3, 30, 41, 3), "uint8")
    expected = np.stack([sw.preprocess(image, 16) for image in stack])
    assert_same_bits(sw.preprocess(stack, 16), expected)
    assert_same_bits(sw.preprocess(list(stack), 16, out=np.empty_like(expected)), expected)
    assert_same_bits(sw.preprocess([stack[0]], 16), expected[:1])
    assert_same_bits(sw.preprocess(stack.transpose(0, 3, 1, 2), 16, layout="CHW"), expected)
    assert sw.preprocess(stack[:0], 16).shape == (0, 3, 16, 16)


def test_a_plan_for_a_list():
    images = [PHOTO, PHOTO[:30]]
    plan = pickle.loads(pickle.dumps(sw.plan(sw.preprocess, images, 16)))
    assert_same_bits(plan(*images), sw.preprocess(images, 16))


def test_mean_and_std_follow_the_reversed_channels():
    got = sw.preprocess(PHOTO, 16, reverse_channels=True, mean=MEAN, std=STD)
    assert_same_bits(got, sw.preprocess(PHOTO[..., ::-1].copy(), 16, mean=MEAN, std=STD))


def test_one_channel_is_repeated():
    grey = PHOTO[..., 0].copy()
    expected = sw.preprocess([np.stack([grey] * 3, -1), PHOTO], 16, mean=MEAN)
    assert_same_bits(sw.preprocess([grey, PHOTO], 16, channels=3, mean=MEAN), expected)
    assert sw.preprocess(grey, 16).shape == (1, 16, 16)
    assert sw.preprocess(np.stack([grey] * 2), 16, layout="HW", to="HW").shape == (2, 16, 16)


@pytest.mark.parametrize(("to", "axes"), [("CHW", (1, 3, 0, 2, 4)), ("HWC", (1, 3, 2, 4, 0))])
def test_patches_are_tokens(to, axes):
    expected = sw.preprocess(PHOTO, (16, 24)).reshape(3, 2, 8, 3, 8).transpose(axes).reshape(6, -1)
    assert_same_bits(sw.preprocess(PHOTO, (16, 24), patch=8, to=to), expected)


def test_other_dtypes_are_resized_in_their_own():
    x = random_array((20, 30, 5), "uint16")
    expected = sw.resize(x, (9, 14), like="pillow") / 65535
    got = sw.preprocess(x, (9, 14), rescale=1 / 65535, channels=5, to="HWC", dtype="float16")
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, expected, atol=2**-11)


@pytest.mark.parametrize(
    ("images", "options", "error", "message"),
    [
        ([], {}, ValueError, "empty list"),
        ([PHOTO[None]], {}, ValueError, "one image"),
        (PHOTO[0, 0], {}, ValueError, r"shape \(3,\)"),
        ([PHOTO, PHOTO[:20]], {"size": None, "shortest": 8}, ValueError, "size= or crop="),
        ([PHOTO, PHOTO[..., 0]], {}, ValueError, "1 or 3"),
        ([PHOTO, PHOTO / 1], {}, TypeError, "one dtype"),
        (PHOTO / 1, {}, ValueError, "rescale="),
        (PHOTO.T, {}, ValueError, "channels=50"),
        (PHOTO[:0], {}, ValueError, "sides"),
        (PHOTO, {"shortest": 8}, ValueError, "only one"),
        (PHOTO, {"crop_round": "up"}, ValueError, "'even'"),
        (PHOTO, {"patch": 5}, ValueError, "divide"),
        (PHOTO, {"std": (1, 0, 1)}, ValueError, "zero"),
        (PHOTO, {"mean": 1e300}, ValueError, "fit float32"),
        (PHOTO, {"std": 1e-320}, ValueError, "fit float32"),
        (PHOTO, {"mean": (1, 2)}, ValueError, "3 channels"),
        (PHOTO, {"channels": 4}, ValueError, "channels is 4"),
        (PHOTO, {"layout": "NHWC"}, ValueError, "one image"),
        (PHOTO, {"to": "CYX"}, ValueError, "same spatial"),
        (PHOTO, {"to": "HW"}, ValueError, "axis C"),
        (PHOTO, {"dtype": "int16"}, TypeError, "float32"),
        (PHOTO, {"method": "label", "like": None}, ValueError, "for labels"),
    ],
)
def test_bad_arguments(images, options, error, message):
    with pytest.raises(error, match=f"^preprocess: .*{message}"):
        sw.preprocess(images, **{"size": 16, **options})


def test_an_image_with_its_width_first_gives_the_same_pixels():
    x = random_array((12, 16, 3), "uint8")
    sideways = sw.preprocess(x.swapaxes(0, 1), (7, 9), crop=(5, 8), layout="WHC")
    assert_same_bits(sideways, sw.preprocess(x, (9, 7), crop=(8, 5)))


def test_a_plan_is_reshaped_for_a_list_of_another_length():
    images = [random_array((20 + n, 30, 3), "uint8") for n in range(3)]
    plan = sw.plan(sw.preprocess, images[:2], size=(8, 8), mean=0.5)
    assert_same_bits(plan.reshape(images)(images), sw.preprocess(images, size=(8, 8), mean=0.5))


def test_a_mean_may_be_a_column_or_a_tensor():
    image, mean = random_array((9, 9, 3), "uint8"), [0.25, 0.5, 0.75]
    for given in (np.reshape(mean, (3, 1, 1)), pytest.importorskip("torch").tensor(mean)):
        assert_same_bits(sw.preprocess([image], mean=given), sw.preprocess([image], mean=mean))


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
def test_a_steep_shrink_keeps_a_constant(dtype):
    x = drifter((2, 10**5), dtype)
    assert_no_drift(sw.preprocess(x, (1, 2), method="area", like=None, rescale=1)[0], x[:1, :2])


@pytest.mark.parametrize(("size", "method"), [(None, "linear"), ((1, 12), "nearest")])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_that_only_move_are_cast_as_reorder_casts_them(size, method, dtype):
    x = hard_to_cast("int64")[None]
    got = sw.preprocess(x, size, method=method, rescale=1, dtype=dtype)
    assert_same_bits(got[0], sw.reorder(x, "HW", "HW", dtype=dtype))
