"""The arguments of patches and fold, and small cases with known answers."""

import numpy as np
import pytest
from arrays import DRIFTERS, assert_no_drift, assert_same_bits, drifter, random_array

import stridewise as sw

IMAGE = np.zeros((2, 5, 6, 3), np.float32)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((2, 5, 6, 7), dict(layout="NHWC"), (2, 4, 4, 2, 3, 7)),
        ((2, 7, 5, 6), dict(layout="NCHW"), (2, 4, 4, 7, 2, 3)),
        ((2, 7, 5, 6), dict(layout="NCHW", order="NChwHW"), (2, 7, 2, 3, 4, 4)),
        ((2, 7, 5, 6), dict(layout="nchw", order="whWHcn"), (3, 2, 4, 4, 7, 2)),
        ((8, 9, 5, 6), dict(layout="...HW", order="...hwHW"), (8, 9, 2, 3, 4, 4)),
        ((5, 8, 7, 6), dict(layout="HTCW"), (8, 4, 4, 2, 7, 3)),
        ((6, 5, 7), dict(axes=(1, 0)), (7, 4, 4, 3, 2)),
        ((5, 6), dict(), (4, 4, 2, 3)),
        ((2, 7, 5, 6), dict(like="torch"), (2, 42, 16)),
        ((7, 5, 6), dict(like="torch", layout="CHW"), (42, 16)),
        ((2, 7, 5, 6), dict(like="onnx"), (2, 42, 16)),
        ((2, 5, 6, 7), dict(like="tensorflow"), (2, 4, 4, 42)),
        ((2, 5, 6, 7), dict(like="eigen"), (2, 30, 2, 3, 7)),
        ((5, 6), dict(like="eigen", padding="valid"), (16, 2, 3)),
        ((0, 5, 6, 7), dict(layout="NHWC"), (0, 4, 4, 2, 3, 7)),
    ],
)
def test_shapes(shape, options, expected):
    assert sw.plan(sw.patches, sw.Spec(shape, "f4"), (2, 3), **options).output.shape == expected
    assert sw.plan(sw.fold, sw.Spec(expected, "f4"), shape, (2, 3), **options).output.shape == shape


def test_a_volume_and_its_fold():
    cubes = sw.patches(np.arange(27).reshape(3, 3, 3), (2, 2, 2))
    assert cubes[0, 0, 0].ravel().tolist() == [0, 1, 3, 4, 9, 10, 12, 13]
    assert sw.fold(np.ones(cubes.shape), (3, 3, 3), (2, 2, 2))[1, 1, 1] == 8


def test_sum_mean_and_weighted_mean():
    two = np.float32([[1, 1], [3, 3]])
    assert sw.fold(two, (3,), 2).tolist() == [1, 4, 3]
    assert sw.fold(two, (3,), 2, reduce="mean").tolist() == [1, 2, 3]
    assert sw.fold(two, (3,), 2, reduce="mean", weights=[1, 3]).tolist() == [1, 1.5, 3]
    assert sw.fold(two, (3,), 2, weights=[1, 3]).tolist() == [1, 6, 9]


def test_named_weights():
    t = np.arange(4) + 0.5
    profiles = {"gaussian": np.exp(-((t - 2) ** 2) / (2 * 0.5**2)), "hann": np.sin(np.pi * t / 4) ** 2}
    for name, profile in profiles.items():
        got = sw.fold(np.ones((1, 1, 4, 4)), (4, 4), (4, 4), weights=name)
        np.testing.assert_allclose(got, np.outer(profile, profile), rtol=1e-14)


def test_only_the_mean_fills_what_no_patch_covers():
    two = np.float32([[1, 2], [3, 4]])
    assert sw.fold(two, (5,), 2, stride=3, fill=9).tolist() == [1, 2, 0, 3, 4]
    assert sw.fold(two, (5,), 2, stride=3, fill=9, reduce="mean").tolist() == [1, 2, 9, 3, 4]


def test_a_weight_of_zero_keeps_nan_out():
    two = np.float32([[1, np.nan], [3, np.inf]])
    assert sw.fold(two, (3,), 2, reduce="mean", weights=[1, 0], fill=-1).tolist() == [1, 3, -1]


def test_integer_folds_round_to_even_and_saturate():
    assert sw.fold(np.uint8([[200, 200], [100, 7]]), (3,), 2).tolist() == [200, 255, 7]
    assert sw.fold(np.uint8([[1, 2], [3, 3], [4, 4]]), (4,), 2, reduce="mean").tolist() == [1, 2, 4, 4]


def test_the_mean_gives_back_an_integer_image():
    image = random_array((20, 23, 3), "uint8")
    options = dict(stride=3, padding="same", edge="reflect", layout="HWC")
    back = sw.fold(sw.patches(image, 8, **options), image.shape, 8, reduce="mean", weights="hann", **options)
    assert_same_bits(back, image)


def test_same_padding_and_inflation():
    x = np.arange(1, 4)
    assert sw.patches(x, 2, padding="same").tolist() == [[1, 2], [2, 3], [3, 0]]
    assert sw.patches(x, 2, padding="same_lower").tolist() == [[0, 1], [1, 2], [2, 3]]
    assert sw.patches(x, 7, padding=1, inflate=2, fill=9).tolist() == [[9, 1, 9, 2, 9, 3, 9]]
    assert sw.patches(x[:0], 2, padding=1, fill=9).tolist() == [[9, 9]]


@pytest.mark.parametrize("like", ["tensorflow", "eigen"])
def test_same_padding_crops_volumes_but_not_images(like):
    line = np.arange(8)
    options = dict(stride=4, padding="same", like=like)
    assert sw.patches(line.reshape(1, 8, 1, 1, 1), 1, **options).ravel().tolist() == [1, 5]
    assert sw.patches(line.reshape(1, 8, 1, 1), 1, **options).ravel().tolist() == [0, 4]


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (">i2", 258),
        ("u8", 2**64 - 1),
        ("f4", np.nan),
        ("f2", -np.inf),
        ("c8", 1 + 2j),
        ("?", True),
        ("M8[s]", np.datetime64("NaT")),
        ("u1,f4", (1, 2.5)),
        ("V3", b"abc"),
        ("U2", "ab"),
    ],
)
def test_fill_of_every_kind(dtype, fill):
    expected = np.zeros((1, 3), dtype)
    expected[0, 0] = expected[0, 2] = fill
    assert_same_bits(sw.patches(np.zeros(1, dtype), 3, padding=1, fill=fill), expected)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("u1", 256),
        ("u1", -1),
        ("i4", 0.5),
        ("i4", np.nan),
        ("f2", 1e6),
        ("f4", "1"),
        ("f4", None),
        ("f4", 1j),
        ("f4", [1, 2]),
        ("?", 2),
        ("U2", "abc"),
        ("i8", 2.0**63),
        ("f8", 10**400),
    ],
)
def test_a_fill_that_the_dtype_cannot_hold(dtype, fill):
    with pytest.raises((ValueError, TypeError), match="fill is"):
        sw.patches(np.zeros(3, dtype), 2, fill=fill)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(), "which axes"),
        (dict(layout="NHWC", size=6), "spans 6 elements, but axis 1 has 5"),
        (dict(layout="NHWC", size=0), "size is 0"),
        (dict(layout="NHWC", inflate=0), "inflate is 0"),
        (dict(layout="NHWC", edge="mirror"), "edge is 'mirror'.*'reflect'"),
        (dict(layout="NHWC", order="NHWC"), "order is 'NHWC'.*'NHWChw'"),
        (dict(layout="NHWC", order="NHWhhC"), "order is"),
        (dict(layout="...WC", order="WwC"), r"order is.*'\.\.\.WCw'"),
        (dict(axes=(1, 2), order="NHWhwC"), "layout="),
        (dict(layout="NCH3c"), "blocked"),
        (dict(like="pillow"), "like is 'pillow'.*'torch'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        sw.patches(IMAGE, **{"size": 2} | options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (dict(shape=(4,)), ValueError, r"shape \(2, 2\).*shape \(3, 2\)"),
        (dict(reduce="max"), ValueError, "reduce is 'max'"),
        (dict(weights="box"), ValueError, "weights is 'box'"),
        (dict(weights=[1, 2, 3]), ValueError, r"window's shape \(2,\)"),
        (dict(weights=[[1], [2, 3]]), ValueError, "weights is"),
        (dict(weights=[1, np.nan]), ValueError, "weights holds nan"),
        (dict(weights=[1j, 1]), TypeError, "weights is"),
        (dict(patches=np.zeros((2, 2), "c8")), TypeError, "dtype complex64"),
    ],
)
def test_bad_options_of_fold(options, error, message):
    with pytest.raises(error, match=message):
        sw.fold(**dict(patches=np.zeros((2, 2)), shape=(3,), size=2) | options)


def test_limits():
    with pytest.raises(ValueError, match="more than 64 axes"):
        sw.patches(np.zeros((1,) * 33), (1,) * 33)
    with pytest.raises(ValueError, match=r"limit is 2\*\*60"):
        sw.plan(sw.patches, sw.Spec((2**40,), "u1"), 1, inflate=2**30)
    with pytest.raises(ValueError, match="axis 0 is empty"):
        sw.patches(np.zeros(0), 1, padding=1, edge="wrap")
    with pytest.raises(TypeError, match="references"):
        sw.patches(np.zeros(3, object), 2)
    with pytest.raises(MemoryError):
        sw.patches(IMAGE, 2**31 - 1, padding="same", layout="NHWC")


@pytest.mark.parametrize("dtype", DRIFTERS)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_mean_fold_of_wide_windows_undoes_patches(dtype, weighted):
    x, size = drifter((133, 133), dtype), (66, 66)
    patches = np.broadcast_to(x[0, :66], (68, 68, *size))
    got = sw.fold(patches, x.shape, size, reduce="mean", weights=np.full(size, 0.1) if weighted else None)
    assert_no_drift(got[60:70, 60:70], x[60:70, 60:70])


@pytest.mark.parametrize("edge", ["edge", "reflect", "wrap"])
def test_a_fold_sums_the_many_taps_that_padding_repeats(edge):
    options = dict(size=3, padding=5000, edge=edge)
    counts = np.bincount(sw.patches(np.arange(3), **options).ravel())
    patches = drifter((10_001, 3), "float32")
    assert_no_drift(sw.fold(patches, (3,), **options), counts * float(patches[0, 0]))
