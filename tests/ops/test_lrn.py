import ml_dtypes
import numpy as np
import pytest
from arrays import assert_no_drift, assert_same_bits, drifter, random_array
from reference import lrn as reference

import stridewise as sw

OPTIONS = dict(alpha=0.5, beta=0.75, k=1.5)


def close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=2e-6, atol=5e-7)


def test_an_even_window_has_its_extra_cell_above_and_for_torch_below():
    x = np.float32([1, 2, 3]).reshape(1, 3, 1, 1)
    close(sw.lrn(x, 2, alpha=2, beta=1, layout="NCHW").ravel(), [1 / 6, 1 / 7, 3 / 10])
    close(sw.lrn(x, 2, alpha=2, beta=1, like="torch").ravel(), [1 / 2, 1 / 3, 3 / 14])


def test_a_large_value_does_not_swamp_later_sums():
    y = sw.lrn(np.float32([1e4, 1, 1, 1, 1, 1]), 3, alpha=3, beta=1, layout="C")
    assert y[2:].tolist() == np.float32([1 / 4, 1 / 4, 1 / 4, 1 / 3]).tolist()


@pytest.mark.parametrize(
    ("like", "size", "window", "constants"),
    [
        ("miopen", 4, {1: (1, 2)}, (1e-4 / 4, 0.75, 1)),
        ("onnx", 4, {1: (1, 2)}, (1e-4 / 4, 0.75, 1)),
        ("torch", 4, {1: (2, 1)}, (1e-4 / 4, 0.75, 1)),
        ("onednn", 4, {1: (1, 1)}, (1e-4 / 4, 0.75, 1)),
        ("tensorflow", 5, {3: (2, 2)}, (1, 0.5, 1)),
    ],
)
def test_each_peer_has_its_window_layout_and_defaults(like, size, window, constants):
    x, dy = (random_array((2, 7, 5, 9), seed=seed) for seed in (0, 1))
    x *= 50
    close(sw.lrn(x, size, like=like), reference.lrn(x, window, *constants)[0])
    close(sw.lrn_backward(dy, x, size, like=like), reference.lrn_backward(dy, x, window, *constants))


def test_within_takes_a_size_for_each_axis():
    x = random_array((9, 20))
    expected = reference.lrn(x, {0: (1, 1), 1: (1, 2)}, 0.5 / 12, 0.75, 1.5)[0]
    close(sw.lrn(x, (3, 4), mode="within", **OPTIONS), expected)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64"])
def test_the_scale_is_at_least_float32(dtype):
    x = random_array((3, 20), dtype)
    y, scale = sw.lrn(x, 5, return_scale=True, layout="NC", **OPTIONS)
    assert (y.dtype, scale.dtype) == (x.dtype, "float64" if dtype == "float64" else "float32")
    close(scale, reference.lrn(x, {1: (2, 2)}, 0.1, 0.75, 1.5)[1])


@pytest.mark.parametrize(("mode", "size"), [("across", 4), ("within", 2)])
def test_the_gradient_matches_finite_differences(mode, size):
    x, dy, step = (random_array((2, 6, 4, 5), "float64", seed) for seed in range(3))
    options = dict(OPTIONS, beta=0.6, mode=mode, layout="NCHW")
    after, before = (sw.lrn(x + h * step, size, **options) for h in (1e-6, -1e-6))
    slope = np.vdot(after - before, dy) / 2e-6
    assert np.vdot(sw.lrn_backward(dy, x, size, **options), step) == pytest.approx(slope, rel=1e-7)


@pytest.mark.parametrize("given", [("y",), ("scale",), ("y", "scale")])
def test_a_given_y_and_scale_are_used_as_they_are(given):
    x, dy, y, scale = (random_array((2, 6, 20), seed=seed) for seed in range(4))
    arrays = {name: {"y": y, "scale": np.abs(scale) + 1}[name] for name in given}
    got = sw.lrn_backward(dy, x, 4, layout="NCW", **OPTIONS, **arrays)
    close(got, reference.lrn_backward(dy, x, {1: (1, 2)}, 0.125, 0.75, 1.5, **arrays))


def rms_range(a, b):
    a, b = a.astype(np.float64), b.astype(np.float64)
    return np.sqrt(np.mean((a - b) ** 2)) / max(np.abs(a).max(), np.abs(b).max())


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 17), ("float16", 5)])
@pytest.mark.parametrize("mode", ["across", "within"])
@pytest.mark.parametrize("size", [1, 4, 5])
def test_the_cases_of_miopen(dtype, limit, mode, size, rng):
    for shape in [(16, 32, 8, 8), (1, 96, 27, 27)]:
        signs = 1 - 2 * (np.indices(shape).sum(0) % 2)
        x, y, dy = ((rng.integers(0, limit, shape) * signs).astype(dtype) for _ in range(3))
        scale = rng.integers(1, limit, shape).astype(dtype)
        axes = (1,) if mode == "across" else (2, 3)
        formula = (reference.centred(axes, size), 1 / size ** len(axes), 1, 1)
        options, eps = dict(alpha=1, beta=1, k=1, mode=mode, like="miopen"), np.finfo(dtype).eps
        assert rms_range(sw.lrn(x, size, **options), reference.lrn(x, *formula)[0].astype(dtype)) <= 1.5 * eps
        dx = sw.lrn_backward(dy, x, size, y=y, scale=scale, **options)
        assert rms_range(dx, reference.lrn_backward(dy, x, *formula, y, scale).astype(dtype)) <= 6 * eps


def test_out_may_be_the_input():
    x = random_array((2, 6, 20))
    expected = sw.lrn(x, 5, layout="NCW", **OPTIONS)
    assert sw.lrn(x, 5, layout="NCW", out=x, **OPTIONS) is x
    assert_same_bits(x, expected)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4)])
def test_an_empty_array_gives_an_empty_result(shape):
    x = np.zeros(shape, np.float32)
    assert sw.lrn(x, 3, layout="NCW").shape == sw.lrn_backward(x, x, 3, layout="NCW").shape == shape


def test_without_weight_a_nan_stays_where_it_is():
    y = sw.lrn(np.float32([2, np.nan, 4]), 3, alpha=0, beta=1, k=2, layout="C")
    np.testing.assert_array_equal(y, [1, np.nan, 2])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (dict(size=0), ValueError, "size is 0; it must be at least 1"),
        (dict(size=2**31), ValueError, "size is 2147483648; it must be at most"),
        (dict(size=2.5), TypeError, "size is 2.5; it must be a whole number"),
        (dict(size=(3, 3, 3), mode="within"), ValueError, "one for each of the 2 spatial axes"),
        (dict(alpha=np.nan), ValueError, "alpha is nan; it must be finite"),
        (dict(beta="1"), TypeError, "beta is '1'; it must be a number"),
        (dict(mode="both"), ValueError, "mode is 'both'; it must be one of 'across', 'within'"),
        (dict(mode="within", like="torch"), ValueError, "it must be one of 'across'$"),
        (dict(like="pillow"), ValueError, "like is 'pillow'; it must be one of .*'miopen'"),
        (dict(size=4, like="tensorflow"), ValueError, "it must be odd"),
        (dict(layout=None), ValueError, "say which axis .* holds the channels"),
        (dict(layout=None, mode="within"), ValueError, "say which axes .* are spatial"),
        (dict(layout="NDHW"), ValueError, "needs a channel axis C"),
        (dict(layout="nCw8c", channels=8), ValueError, "holds 9 to 16 channels"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=f"^lrn: .*{message}"):
        sw.lrn(np.zeros((1, 2, 3, 8), np.float32), **{"size": 3, "layout": "NCHW", **options})


def test_a_window_of_too_many_axes_is_refused():
    with pytest.raises(ValueError, match="a window may have at most 12 axes"):
        sw.lrn(np.zeros((2,) * 13, np.float32), (3,) * 13, mode="within")


def test_bad_arrays_are_refused():
    x = np.zeros(4, np.float32)
    with pytest.raises(TypeError, match="x has dtype int32; it must be float16"):
        sw.lrn(x.astype(np.int32), 3, layout="C")
    with pytest.raises(TypeError, match="dy has dtype float64; it must have the dtype of x, float32"):
        sw.lrn_backward(x.astype(np.float64), x, 3, layout="C")
    with pytest.raises(ValueError, match=r"scale has shape \(3,\); it must have the shape of x, \(4,\)"):
        sw.lrn_backward(x, x, 3, scale=x[1:], layout="C")


@pytest.mark.parametrize(("dtype", "length"), [("float32", 3000), ("float16", 3000), ("float64", 5000)])
@pytest.mark.parametrize("mode", ["across", "within"])
def test_a_wide_window_does_not_drift(dtype, length, mode):
    x, size = drifter(length, dtype), 2 * length
    options = dict(alpha=2, beta=1, k=1, mode=mode, layout="C" if mode == "across" else "W")
    value = float(x[0])
    scale = 1 + value**2
    y, scales = sw.lrn(x, size, return_scale=True, **options)
    assert_no_drift(scales, np.full(length, scale))
    assert_no_drift(y, np.full(length, value / scale))
    dx = value / scale - 2 * value**3 / scale**2
    assert_no_drift(sw.lrn_backward(x, x, size, **options), np.full(length, dx))
