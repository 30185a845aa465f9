import itertools

import numpy as np
import pytest
from arrays import FORMS, assert_same_bits, forms, laid_out, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from reference import resize as reference

import stridewise as sw
from stridewise._cpu.labels import argmax


def blobs(shape, labels, side, seed):
    """Labels that are constant over cubes, as a segmentation roughly is."""
    coarse = np.random.default_rng(seed).integers(0, labels, [-(-length // side) for length in shape])
    return coarse[np.ix_(*(np.arange(length) // side for length in shape))]


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 70)),
    sizes=st.tuples(st.integers(1, 12), st.integers(1, 12), st.integers(1, 70)),
    labels=st.sampled_from([2, 3, 40]),
    side=st.sampled_from([1, 3, 30]),
    antialias=st.booleans(),
    seed=seeds,
)
def test_votes_in_volumes(shape, sizes, labels, side, antialias, seed):
    x = blobs(shape, labels, side, seed).astype(np.uint8)
    expected = reference.resize_labels(x, sizes, (0, 1, 2), antialias=antialias)
    assert_same_bits(sw.resize(x, sizes, method="label", antialias=antialias), expected)


@pytest.mark.parametrize("form", FORMS)
def test_votes_with_any_strides(form):
    x = (blobs((2, 21, 75, 3), 5, 9, 0) - 2).astype(np.int16)
    expected = reference.resize_labels(x, (9, 50), (1, 2))
    out = laid_out(np.zeros_like(expected), form, 1)
    sw.resize(laid_out(x, form), (9, 50), method="label", layout="NHWC", out=out)
    assert_same_bits(out, expected)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("bool", [False, True]),
        ("int8", [-128, -1, 0, 127]),
        (">u4", [0, 1, 2**31, 2**32 - 1]),
        ("int64", [-(2**63), 2**53, 2**53 + 1, 2**63 - 1]),
        ("uint64", [0, 2**63, 2**64 - 2, 2**64 - 1]),
        ("float16", [-np.inf, -2, -1, 0.5]),
        (bfloat16, [-3, 0, 2, np.inf]),
        ("float64", [-1e300, -1e-300, 1, np.nan]),
    ],
)
def test_votes_keep_the_order_of_every_dtype(dtype, values):
    numbers, values = blobs((6, 90), len(values), 2, 0), np.array(values, dtype)
    expected = values[reference.resize_labels(numbers, (1, 21), (0, 1), antialias=False)]
    assert_same_bits(sw.resize(values[numbers], (1, 21), method="label", antialias=False), expected)


def test_both_zeros_are_one_label_and_so_are_all_nans():
    nans = np.uint32([0x7FC00001, 0xFFC00002]).view(np.float32)
    x = np.float32([[-1, 0.0, -0.0, -2], [1, *nans, 2]])
    got = sw.resize(x, 1, method="label", axes=1)
    assert got[0, 0] == 0
    assert np.isnan(got[1, 0])


@pytest.mark.parametrize(("length", "size"), [(700, 2500), (5000, 1100), (3000, 1)])
def test_votes_along_long_rows(length, size):
    x = blobs((length,), 7, 40, 0).astype(np.uint8)
    assert_same_bits(sw.resize(x, size, method="label"), reference.resize_labels(x, (size,), (0,)))


@pytest.mark.parametrize(("dtype", "ties"), [("uint8", "lowest"), (">f4", "nearest")])
def test_votes_in_wide_windows(dtype, ties):
    for seed, (width, side) in enumerate(itertools.product([17, 32, 33, 64, 97], [1, 7, 200])):
        x = blobs((2, 9, 7 * width), 5, side, seed).astype(dtype)
        expected = reference.resize_labels(x, (3, 7), (1, 2), ties)
        assert_same_bits(sw.resize(x, (3, 7), method="label", axes=(1, 2), ties=ties), expected)


@pytest.mark.parametrize("labels", [5, 8, 9, 60])
def test_votes_in_columns_of_many_labels(labels):
    x = blobs((90, 41), labels, 1, 0).astype(np.uint8)
    assert_same_bits(sw.resize(x, (3, 20), method="label"), reference.resize_labels(x, (3, 20), (0, 1)))


@pytest.mark.parametrize("width", [10, 300])
def test_a_vote_among_many_labels(width):
    x = np.arange(90_000, dtype=np.int32).reshape(-1, width)
    x[len(x) // 3, width // 2 : width // 2 + 2] = 77_777_777
    assert sw.resize(x, (1, 1), method="label").item() == 77_777_777


def test_votes_with_a_nearest_axis_and_with_one_that_stays():
    x = blobs((7, 12, 40), 4, 3, 0).astype(np.uint8)
    expected = reference.resize_labels(x, (11, 5), (0, 1), method=("nearest", "linear"))
    assert_same_bits(sw.resize(x, (11, 5, 40), method=("nearest", "label", "label")), expected)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float32", {}),
        ("float16", {}),
        (">f8", {"method": "nearest"}),
        ("uint8", {"like": "pillow"}),
        ("uint8", {"method": "cubic"}),
    ],
)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_argmax_is_that_of_the_resized_scores(monkeypatch, dtype, options, layout):
    monkeypatch.setattr(argmax, "_TILE", 700)
    x = random_array([{"N": 2, "C": 5, "H": 13, "W": 20}[letter] for letter in layout], dtype)
    for size in [(37, 45), (19, 17)][: 1 + (layout == "NHWC")]:  # the second takes all classes at once
        expected = sw.resize(x, size, layout=layout, **options).argmax(layout.index("C"))
        assert_same_bits(sw.resize_argmax(x, size, layout=layout, **options), expected.astype(np.uint8))


@given(form=forms, seed=seeds)
def test_argmax_with_any_strides_ties_and_nans(form, seed):
    x = np.random.default_rng(seed).choice([0, 0, 1, 1, 1, -np.inf, np.nan], (4, 3, 20)).astype(np.float32)
    expected = sw.resize(x, 40, layout="CNW").argmax(0).astype(np.uint8)
    out = laid_out(np.zeros_like(expected), form, seed)
    assert_same_bits(sw.resize_argmax(laid_out(x, form, seed), 40, layout="CNW", out=out), expected)


def test_argmax_of_more_classes_than_a_byte_holds():
    x = np.eye(300, dtype=np.float32)
    assert_same_bits(sw.resize_argmax(x, 600, axes=1), np.arange(600, dtype=np.int32) // 2)


@pytest.mark.parametrize("dtype", ["uint8", "complex128", "S3"])
def test_outputs_outside_the_input_are_filled(dtype):
    x, fill = np.arange(1, 7).reshape(2, 3).astype(dtype), np.array(9).astype(dtype).item()
    box = ((-1, 2), (1, 3))
    got = sw.resize(x, (4, 3), method="nearest", coords="tf_crop_and_resize", box=box, fill=fill)
    assert_same_bits(got, np.array([[9, 9, 9], [2, 3, 9], [5, 6, 9], [9, 9, 9]]).astype(dtype))
