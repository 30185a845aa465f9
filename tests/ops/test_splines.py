"""Splines, the edges that continue an axis, the clip, and complex numbers."""

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from reference import resize as reference
from resize_model import modelled

import stridewise as sw

SKIMAGE = {"method": "spline", "like": "skimage"}


def steps(*shape, dtype="f8"):
    """Plateaus of several heights, around which a spline rings."""
    heights = np.arange(1, shape[0] + 1).reshape(-1, *[1] * (len(shape) - 1))
    return (heights * (random_array(shape) > 0) * 9 + random_array(shape, seed=1) / 50).astype(dtype)


@pytest.mark.parametrize("edge", [None, "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("method", ["spline", "linear", "lanczos", "area"])
def test_short_and_long_axes_against_the_reference(method, edge, rng):
    for length, size in [(1, 4), (2, 7), (3, 2), (5, 1), (31, 17), (130, 141)]:
        x, options = rng.uniform(-1, 1, length), dict(method=method, edge=edge, antialias=size != 17)
        expected = reference.resize(x, (size,), (0,), **options)
        np.testing.assert_allclose(modelled(sw.resize, x, size, **options), expected, rtol=0, atol=4e-15)


def test_a_spline_passes_through_its_samples_and_keeps_a_cubic():
    x = random_array((40,))
    assert_same_bits(sw.resize(x, 120, method="spline")[1::3], x)
    at = (np.arange(333) + 0.5) * 100 / 333 - 0.5
    y = sw.resize((np.arange(100.0) / 50) ** 3, 333, method="spline")
    np.testing.assert_allclose(y[100:-100], (at[100:-100] / 50) ** 3, rtol=1e-14)


@pytest.mark.parametrize(("dtype", "radius"), [("f4", 12), ("f8", 28)])
def test_a_nan_spreads_no_further_than_the_cut_off(dtype, radius):
    x = np.ones(100, dtype)
    x[50] = np.nan
    y = sw.resize(x, 200, **SKIMAGE)
    assert (np.isnan(y) == (abs(np.arange(200) / 2 - 50.25) < radius)).all()
    assert (y[~np.isnan(y)] == 1).all()


def test_wrapping_takes_no_more_weights_on_a_long_axis():
    plan = sw.plan(sw.resize, sw.Spec((10**5,), "float32"), 10**5 + 1, edge="wrap")
    assert plan._problem.links[-1].passes[0].taps.table().width == 2


@pytest.mark.parametrize("method", ["linear", "spline"])
@pytest.mark.parametrize("fill", [0, 9.8, 15, -0.5, 1e3])
def test_a_constant_widens_the_range_only_where_scikit_image_lets_it(method, fill):
    resize = pytest.importorskip("skimage.transform").resize
    x = np.uint8([[10, 10, 30, 12, 10, 11, 10], [10, 30, 10, 10, 30, 30, 10]])
    expected = resize(x, (5, 16), 3 if method == "spline" else 1, "constant", fill, preserve_range=True)
    got = sw.resize(x, (5, 16), method=method, edge="constant", fill=fill, like="skimage")
    np.testing.assert_allclose(got, expected, atol=1e-11, strict=True)


@pytest.mark.parametrize(
    ("source", "nearest", "others"),
    [("u1", "u1", "f8"), ("i8", "i8", "f8"), ("f2", "f4", "f4"), ("f4", "f4", "f4"), ("?", "?", "f8")],
)
def test_scikit_images_dtypes(source, nearest, others):
    for method, expected in (("nearest", nearest), ("linear", others)):
        assert (
            sw.plan(sw.resize, sw.Spec((9,), source), 4, method=method, like="skimage").output.dtype
            == expected
        )


@pytest.mark.parametrize(
    ("axes", "spanned"),
    [({"layout": "NHWC"}, (1, 2, 3)), ({"layout": "CHWT"}, (0, 1, 2)), ({"axes": (1, 2)}, (1, 2))],
)
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_the_range_is_each_samples(axes, spanned, dtype):
    x = steps(3, 90, 200, 2, dtype=dtype) * np.int8([1, 2])
    free = sw.resize(x, (100, 210), method="spline", **axes)
    expected = free.clip(x.min(spanned, keepdims=True), x.max(spanned, keepdims=True))
    assert (expected != free).any()
    assert_same_bits(sw.resize(x, (100, 210), method="spline", clip=True, **axes), expected)


def test_the_range_leaves_out_nan():
    x = steps(3, 90, dtype="f4")
    x[0], x[1, 0] = np.nan, np.nan
    y = sw.resize(x, 130, axes=1, **SKIMAGE)
    assert np.isnan(y[0]).all() and np.nanmax(y[1]) == np.nanmax(x[1]) and y[2].min() == x[2].min()
    assert not sw.resize(x, 130, axes=1, dtype="int16", **SKIMAGE)[0].any()


@pytest.mark.parametrize("options", [{"layout": "NCW"}, {"layout": "NCW", "edge": "constant", "fill": -0.5}])
def test_argmax_sees_the_clipped_scores(options):
    scores = (random_array((2, 3, 50)) > 0) * np.float32([[[1]], [[5]]])
    labels = sw.resize_argmax(scores, 170, **SKIMAGE, **options)
    assert (labels == sw.resize(scores, 170, **SKIMAGE, **options).argmax(1)).all()
    assert (labels != sw.resize_argmax(scores, 170, clip=False, **SKIMAGE, **options)).any()


@pytest.mark.parametrize("edge", ["reflect", "wrap", "constant"])
def test_clipped_outputs_have_no_gradient(edge):
    torch = pytest.importorskip("torch")
    x, dy = torch.tensor(steps(2, 130), requires_grad=True), random_array((2, 150), "f8")
    options = dict(SKIMAGE, edge=edge, fill=1, axes=1)
    y = sw.resize(x, 150, **options)
    y.backward(torch.tensor(dy))
    is_kept = (y == sw.resize(x, 150, clip=False, **options)).numpy()
    assert not is_kept.all()
    dx = sw.resize_backward(dy * is_kept, x.shape, clip=False, **options)
    assert_same_bits(x.grad.numpy(), dx)
    tangent = random_array((2, 130), "f8")
    linear = sw.resize(tangent, 150, clip=False, **dict(options, fill=0))
    assert np.vdot(linear, dy * is_kept) == pytest.approx(np.vdot(tangent, dx), rel=1e-12)


def test_rounding_stops_no_gradient_of_an_average():
    torch = pytest.importorskip("torch")
    x = torch.full((97,), 0.7, requires_grad=True)
    sw.resize(x, 31, like="skimage").sum().backward()
    assert_same_bits(x.grad.numpy(), sw.resize_backward(np.ones(31, "f4"), (97,), like="skimage", clip=False))


@pytest.mark.parametrize("options", [{"layout": "NHW"}, {"layout": "CHW", "edge": "constant", "fill": -0.5}])
def test_dask_has_the_whole_arrays_bits(options):
    da = pytest.importorskip("dask.array")
    x = steps(3, 40, 70, dtype="f4")
    lazy = sw.resize(da.from_array(x, (2, (25, 0, 15), 40)), (55, 33), **SKIMAGE, **options)
    assert lazy.numblocks == (2, 2, 2)
    assert_same_bits(lazy.compute(), sw.resize(x, (55, 33), **SKIMAGE, **options))


def test_a_large_dask_array_does_not_wait_in_memory_for_its_range(monkeypatch):
    da, callbacks = pytest.importorskip("dask.array"), pytest.importorskip("dask.callbacks")
    monkeypatch.setattr("stridewise._dispatch.dask.ranges.HELD_BYTES", 0)
    x, held = da.random.default_rng(0).random((60 * 500,), chunks=500), []
    lazy = sw.resize(x, scale=1.5, **SKIMAGE)
    with callbacks.Callback(
        posttask=lambda *args: held.append(sum(np.size(v) >= 500 for v in args[3]["cache"].values()))
    ):
        highest = lazy.max().compute(scheduler="synchronous")
    assert highest == x.max().compute() and max(held) < x.npartitions / 3


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("c8", {"method": "spline", "edge": "wrap"}),
        (">c16", {"method": "cubic"}),
        ("c8", {"method": "nearest", "dtype": "c16"}),
    ],
)
def test_the_parts_of_complex_numbers_are_resized_apart(source, options):
    z = (random_array((9, 60)) + 1j * random_array((9, 60), seed=1)).astype(source)
    real = dict(options, dtype="f8") if "dtype" in options else options
    for size in ((14, 70), (9, 60)):
        y = sw.resize(z, size, **options)
        assert_same_bits(y.real, sw.resize(z.real, size, **real))
        assert_same_bits(y.imag, sw.resize(z.imag, size, **real))


@pytest.mark.parametrize("method", ["nearest", "spline"])
def test_complex_gradients(method):
    torch = pytest.importorskip("torch")
    z = torch.tensor(random_array((2, 5), "f8") * (1 + 2j), requires_grad=True)
    assert torch.autograd.gradcheck(lambda z: sw.resize(z.conj(), 8, method=method, axes=1), z)
    dy = random_array((2, 8), "f8")
    dz = sw.resize_backward(dy * 1j, z.shape, method=method, axes=1)
    assert_same_bits(dz.imag, sw.resize_backward(dy, z.shape, method=method, axes=1))


@pytest.mark.parametrize("ties", ["lowest", "highest", "nearest"])
@pytest.mark.parametrize("count", [2, 4])
def test_label_ties(ties, count, rng):
    x = rng.integers(count, size=(6, 8, 70), dtype="u1")
    got = sw.resize(x, (3, 4, 35), method="label", antialias=False, ties=ties)
    assert_same_bits(got, reference.resize_labels(x, (3, 4, 35), (0, 1, 2), ties, antialias=False))


def test_preprocess_takes_splines_but_no_clip():
    image = random_array((30, 40, 3), "f4")
    got = sw.preprocess(image, (17, 50), method="spline", like=None, rescale=1, to="HWC")
    assert_same_bits(got.reshape(17, 50, 3), sw.resize(image, (17, 50), method="spline", layout="HWC"))
    with pytest.raises(ValueError, match="skimage"):
        sw.preprocess(image, 8, like="skimage", rescale=1)


@pytest.mark.parametrize("method", ["linear", "cubic", "spline"])
def test_a_wrapped_gradient_of_halves_is_rounded_once(method, rng):
    dy, options = rng.normal(size=(71, 30)).astype("f2"), {"method": method, "edge": "wrap"}
    wide = sw.resize_backward(dy.astype("f4"), (40, 9), **options)
    assert np.array_equal(sw.resize_backward(dy, (40, 9), **options), wide.astype("f2"))
