"""What the differential test and the peers' rows leave out: arguments, wild points and long sums."""

import numpy as np
import pytest
from arrays import (
    against_unmapped_page,
    assert_no_drift,
    assert_same_bits,
    drifter,
    hard_to_cast,
    random_array,
)
from reference import warp as reference
from warp_cases import EDGES, HUGE, WILD

import stridewise as sw

TURN = np.array([[0.9, 0.4, -2.2], [-0.3, 1.1, 1.7]])
SAME = np.eye(2, 3)


def test_batch_axes_are_matched_from_the_front_and_broadcast():
    x, matrices = random_array((2, 3, 2, 6, 17)), np.stack([TURN, SAME, TURN[::-1]])
    options = dict(layout="NTCHW")
    by_frame = sw.warp(x, matrices[None], **options)
    assert_same_bits(by_frame, sw.warp(x, np.stack([matrices] * 2), **options))
    assert_same_bits(by_frame[:, 0], sw.warp(x, TURN, **options)[:, 0])
    assert_same_bits(by_frame[0, 0], sw.warp(x, matrices[:2], **options)[0, 0])
    shared = sw.warp_backward(x, x, matrices[None], **options).dmatrix
    each = sw.warp_backward(x, x, np.stack([matrices] * 2), **options).dmatrix
    np.testing.assert_allclose(shared, each.sum(0, keepdims=True), rtol=1e-5, atol=1e-4)


def test_coordinates_and_sizes_follow_the_order_of_axes():
    x, points = random_array((6, 9)), reference.points_of(TURN, (5, 7))
    expected = reference.remap(x.T[None], points)[0].T
    np.testing.assert_allclose(sw.warp(x, TURN, (5, 7), axes=(1, 0)), expected, atol=1e-6)
    np.testing.assert_allclose(sw.remap(x, points, axes=(1, 0)), expected, atol=1e-6)


@pytest.mark.parametrize("size", [(11,), (2, 3, 5)])
def test_points_may_have_any_shape(size):
    x, points = random_array((6, 9, 2)), np.random.default_rng(0).uniform(-1, 8, (*size, 2))
    expected = np.moveaxis(reference.remap(np.moveaxis(x, -1, 0), points), 0, -1)
    np.testing.assert_allclose(sw.remap(x, points, layout="HWC"), expected, atol=1e-6, strict=False)


@pytest.mark.parametrize(("method", "rank"), [("linear", 5), ("label", 4)])
def test_many_axes(method, rank, rng):
    x, points = rng.integers(0, 3, (3,) * rank).astype("f4"), rng.uniform(-0.5, 2.5, (3, rank))
    np.testing.assert_allclose(
        sw.remap(x, points, method=method), reference.remap(x[None], points, method)[0], atol=1e-6
    )


@pytest.mark.parametrize("edge", EDGES)
def test_no_point_reads_outside(edge):
    wild = np.array([*WILD, *HUGE, 1e308, -1e308, 2.0**53 + 2, -1, -0.5, 0, 4, 4.5, 5, 6, 7], "f8")
    points = np.stack(np.meshgrid(wild, wild), -1)
    for at_end in (False, True):
        x = against_unmapped_page((5, 7, 3), "uint8", at_end)
        x[...] = 9
        y = sw.remap(x, points, edge=edge, fill=1, layout="HWC")
        is_finite = np.isfinite(points).all(-1)
        assert (y[~is_finite] == 1).all() and y.min() >= 1 and y.max() == 9
        assert edge in ("constant", "extent") or (y[is_finite] == 9).all()


def _awkward_matrices(rng, count):
    """Their rows run along the edges of a 20 x 150 image, graze them, cross them, or are wild."""
    steps = [0, -0.0, 1, -1, 0.5, 1e-17, -1e-310, 1 / 3, -0.01, 0.13, 7]
    for _ in range(count):
        matrix = np.c_[rng.choice(steps, (2, 2)), rng.choice([-1, -0.5, 0, 0.5, 9.3, 18.5, 19, 20, 149], 2)]
        if rng.random() < 0.15:
            matrix.flat[rng.integers(6)] = rng.choice([*WILD, *HUGE])
        yield matrix
    yield from (
        [[1, 0, 0], [2.0**k, 1, -5 * 2.0**k]] for k in (30, 45, 52, 55)
    )  # these terms cancel in row 5


@pytest.mark.parametrize(
    ("method", "dtype", "edge", "fill", "rows"),
    [
        ("nearest", "u1", "constant", (1, 2, 3), 2),
        ("linear", "f4", "constant", (5,), 3),
        ("nearest", "i2", "edge", (5,), 3),
    ],
)
def test_a_matrix_reads_what_its_points_do(method, dtype, edge, fill, rows, rng):
    x = against_unmapped_page((20, 150, len(fill)), dtype)
    x[...] = random_array(x.shape, dtype)
    options = dict(method=method, edge=edge, fill=fill, layout="HWC")
    for matrix in _awkward_matrices(rng, 300):
        size = rng.integers(9, 24), rng.choice([16, 37, 130, 141, 150])
        if rows == 3:
            divisor = *rng.choice([0, 0, 0.003, -0.0021, -0.0173], 2), 1
            matrix = np.vstack([matrix, divisor]) * rng.choice([1, 1, 1, -2, 2.0**-600, 2.0**800])
        with np.errstate(all="ignore"):
            expected = sw.remap(x, reference.points_of(np.array(matrix), size), **options)
        np.testing.assert_allclose(sw.warp(x, np.array(matrix), size, **options), expected, rtol=0, atol=1e-5)


def test_nan_reaches_only_what_weighs_it():
    x = random_array((9, 40))
    x[4, 20], x[0, 0] = np.nan, np.inf
    assert_same_bits(sw.warp(x, SAME, fill=np.nan), x)
    assert np.isnan(sw.warp(x, SAME + [0, 0, 0.5] * np.eye(2)[:, 1:], fill=np.nan)).sum() == 2 + 9
    assert_same_bits(sw.warp_backward(x, np.ones_like(x), SAME).dx, x)


@pytest.mark.parametrize(("source", "dtype"), [("i8", None), ("f8", "u1")])
def test_nearest_casts_as_reorder_does(source, dtype):
    x = hard_to_cast(source)
    got = sw.warp(x, [[-1, len(x) - 1]], method="nearest", dtype=dtype)
    assert_same_bits(got, sw.reorder(x[::-1], "W", "W", dtype=dtype))


@pytest.mark.parametrize("dtype", ["int8", "bool"])
def test_channels_of_one_byte_stay_apart(dtype):
    x = random_array((5, 20, 3), dtype)
    assert_same_bits(sw.warp(x, SAME, layout="HWC"), x)


def test_complex_numbers_are_warped_part_by_part():
    x = random_array((9, 20, 4)).view("c8")
    y = sw.warp(x, TURN, method="spline", fill=(1, 2j), layout="HWC")
    assert_same_bits(y.real.copy(), sw.warp(x.real, TURN, method="spline", fill=(1, 0), layout="HWC"))
    assert_same_bits(y.imag.copy(), sw.warp(x.imag, TURN, method="spline", fill=(0, 2), layout="HWC"))
    with pytest.raises(TypeError, match="complex dtype"):
        sw.warp(x, TURN, dtype="f4", layout="HWC")


def test_all_nans_are_one_label_and_the_highest():
    x = np.float32([[np.nan, 1, 5], [-np.nan, np.nan, 5]])
    y = sw.remap(x, [[0.5, 0.5], [0, 0.5], [0.5, 1.5]], method="label")
    np.testing.assert_array_equal(y, [np.nan, 1, 5])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_gradient_of_many_terms_does_not_drift(dtype):
    dy, x = drifter(300_000, dtype), np.arange(3, dtype=dtype)
    dx, dmatrix = sw.warp_backward(dy, x, np.array([[0, 0.5]], dtype))
    total = len(dy) * float(dy[0])
    assert_no_drift(dx, [total / 2, total / 2, 0])
    assert_no_drift(dmatrix, [[total * (len(dy) - 1) / 2, total]])
    planes = np.broadcast_to(x, (len(dy), 3))
    assert_no_drift(
        sw.remap_backward(dy[:, None], planes, np.array([[0.5]], dtype), layout="CW").dpoints, [[total]]
    )


def test_bands_of_a_gradient_give_the_bits_of_whole_planes():
    x, options = random_array((4, 150, 260)), dict(method="cubic", edge="reflect", layout="NHW")
    matrices = np.stack([TURN] * 4)
    with sw.threads(2):
        alone = sw.warp_backward(x[:1], x[:1], matrices[:1], **options).dx
    assert_same_bits(alone, sw.warp_backward(x, x, matrices, **options).dx[:1])


def test_a_long_axis_keeps_its_fractions():
    x = np.broadcast_to(np.float32([0, 1]), (2**29, 2)).T
    x = np.lib.stride_tricks.as_strided(x, (2, 2**31 - 1), x.strides)
    y = sw.warp(x, [[0, 0, 0.25], [0, 0.5, 2**31 - 3]], (1, 6))
    assert y.tolist() == [[0.25, 0.25, 0.25, 0.125, 0, 0]]
    ramp = np.arange(2**20 + 64, dtype="i4").astype("u1")
    assert_same_bits(sw.warp(ramp, [[1, 2**20 - 32]], 64), ramp[2**20 - 32 : -32])


@pytest.mark.parametrize("edge", ["reflect", "symmetric", "wrap"])
def test_a_point_keeps_its_fraction_when_it_is_folded(edge, rng):
    x, points = rng.normal(size=5000), rng.uniform(-9, -1, (16, 1))
    expected = reference.remap(x[None], points, edge=edge)[0]
    np.testing.assert_allclose(sw.remap(x, points, edge=edge), expected, rtol=0, atol=2e-15)


def test_a_far_point_keeps_its_last_bit():
    got = sw.warp(np.float32([0, 4096, 0, 0]), np.array([[0, 2.0**40 + 2.0**-12]]), 8, edge="wrap")
    assert (got == 1).all()


def test_a_long_spline_is_filtered_in_parts():
    x = random_array((100, 6200))
    np.testing.assert_allclose(sw.warp(x, SAME, method="spline", edge="wrap"), x, atol=3e-6)


def test_new_values_compile_nothing():
    x = random_array((9, 40))
    sw.warp(x, SAME)
    before = sw.cache_info()
    sw.warp(x, TURN)
    assert sw.cache_info() == before


def test_a_repeated_call_notices_another_matrix():
    x = random_array((9, 40))
    for matrix in [
        SAME,
        SAME.astype("f4"),
        SAME.astype("i8"),
        SAME.astype(">f8"),
        np.eye(3),
        np.eye(3, 2).T,
    ] * 3:
        assert_same_bits(sw.warp(x, matrix), x)


def test_an_empty_result_has_gradients_of_zero():
    x = random_array((4, 5))
    assert sw.warp(x, TURN, (0, 3)).shape == (0, 3)
    dx, dmatrix = sw.warp_backward(np.empty((0, 3), "f4"), x, TURN)
    assert dx.shape == x.shape and not dx.any() and not dmatrix.any()


@pytest.mark.parametrize(
    ("operator", "shape", "mapping", "options", "message"),
    [
        (sw.warp, (4, 5, 3), (2, 3), {}, r"must be \(3, 4\) or \(4, 4\).*give layout="),
        (sw.warp, (2, 4, 5), (3, 2, 3), dict(layout="NHW"), "must be 2 or 1"),
        (sw.warp, (3, 4, 5), (3, 2, 3), dict(layout="CHW"), r"matrix has shape \(3, 2, 3\)"),
        (sw.warp, (0, 5), (2, 3), {}, "each spatial length"),
        (sw.warp, (1,) * 9, (9, 10), {}, "at most 8"),
        (sw.warp, (4, 5), (2, 3), dict(edge="mirror"), "'reflect'"),
        (sw.warp, (4, 5), (2, 3), dict(like="opencv", method="spline"), "method, like 'opencv'"),
        (sw.warp, (4, 5), (2, 3), dict(coords="align_corners"), "like='torch'"),
        (sw.warp, (4, 5, 3), (2, 3), dict(layout="HWC", fill=(1, 2)), "x has 3 channels"),
        (sw.remap, (4, 5), (4, 5, 3), {}, r"\(\*size, 2\)"),
        (sw.remap, (4, 5), (4, 5, 2), dict(like="scipy"), r"\(2, \*size\)"),
    ],
)
def test_bad_arguments(operator, shape, mapping, options, message):
    with pytest.raises(ValueError, match=message):
        operator(np.zeros(shape), np.zeros(mapping), **options)


def test_bad_gradients():
    x = np.zeros((4, 5))
    with pytest.raises(ValueError, match="no gradient"):
        sw.warp_backward(x, x, TURN, method="label")
    with pytest.raises(ValueError, match=r"the forward call gives shape \(3, 3\)"):
        sw.remap_backward(x, x, np.zeros((3, 3, 2)))
