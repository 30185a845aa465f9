"""Corners of the peers' conventions that random shapes seldom reach."""

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from hypothesis import given
from hypothesis import strategies as st
from real_peers import run_onnx
from resize_model import modelled

import stridewise as sw

lengths = st.integers(1, 3000)


@given(length=lengths, size=lengths)
def test_nearest_tables_of_long_axes(length, size):
    image, cv2, torch = (pytest.importorskip(name) for name in ("PIL.Image", "cv2", "torch"))
    x = np.arange(length, dtype=np.float32)[None]

    def ours(like, method="nearest"):
        return modelled(sw.resize, x, (1, size), method=method, like=like)

    assert_same_bits(ours("pillow"), np.asarray(image.fromarray(x).resize((size, 1), image.NEAREST)))
    assert_same_bits(ours("opencv"), cv2.resize(x, (size, 1), interpolation=cv2.INTER_NEAREST))
    for mode in ("nearest", "nearest-exact"):  # torch's gradient counts the readers of each input
        source = torch.from_numpy(x)[None, None].requires_grad_()
        torch.nn.functional.interpolate(source, (1, size), mode=mode).sum().backward()
        readers = np.bincount(ours("torch", mode)[0].astype(int), minlength=length)
        assert readers.tolist() == source.grad.ravel().tolist()


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize(
    ("shape", "size"), [((480, 640), (224, 224)), ((700, 60), (90, 50)), ((40, 50), (333, 517))]
)
def test_pillow_on_photograph_sizes_in_both_pass_orders(method, shape, size):
    image, x = pytest.importorskip("PIL.Image"), random_array((*shape, 3), "uint8")
    expected = np.asarray(image.fromarray(x).resize(size[::-1], image.Resampling[method.upper()]))
    assert_same_bits(sw.resize(image.fromarray(x), size, method=method, like="pillow"), expected)


@pytest.mark.parametrize(("shape", "height_first"), [((200, 30), False), ((400, 3), True)])
def test_pillow_12_goes_width_first_unless_the_image_is_a_sliver(shape, height_first):
    image, x = pytest.importorskip("PIL.Image"), random_array((*shape, 3), "uint8")
    between = image.fromarray(x).resize((shape[1], 20) if height_first else (25, shape[0]), image.BICUBIC)
    expected = np.asarray(between.resize((25, 20), image.BICUBIC))
    assert_same_bits(sw.resize(x, (20, 25), method="cubic", like="pillow-12"), expected)


@pytest.mark.parametrize("channels", [1, 2, 4])
@pytest.mark.parametrize("method", ["linear", "linear_exact", "area"])
def test_opencv_halves_by_a_route_that_depends_on_the_channels(channels, method):
    cv2, x = pytest.importorskip("cv2"), random_array((24, 70, channels), "uint8")
    expected = cv2.resize(x, (35, 12), interpolation=getattr(cv2, f"INTER_{method.upper()}"))
    assert_same_bits(sw.resize(x, (12, 35), method=method, like="opencv"), expected.reshape(12, 35, channels))


@pytest.mark.parametrize("block", [(300, 300), (1, 5000)])
def test_opencv_averages_large_blocks_of_bytes(block):
    cv2, x = pytest.importorskip("cv2"), np.arange(225, 255, dtype="uint8").repeat(block[1])
    x = np.tile(x + np.resize(np.uint8([0, 1]), x.size), (block[0], 1))  # each mean is a half
    expected = cv2.resize(x, (30, 1), interpolation=cv2.INTER_AREA)
    assert_same_bits(sw.resize(x, (1, 30), method="area", like="opencv"), expected)


@pytest.mark.parametrize("length", [10**5, 6 * 10**6])
@pytest.mark.parametrize("method", ["box", "lanczos"])
def test_pillows_fixed_point_holds_in_the_steepest_shrinks(length, method):
    image, x = pytest.importorskip("PIL.Image"), np.full((1, length), 255, "uint8")
    x[0, ::3] = 250
    expected = np.asarray(image.fromarray(x).resize((1, 1), image.Resampling[method.upper()]))
    assert_same_bits(sw.resize(x, (1, 1), method=method, like="pillow"), expected)


def test_opencv_halves_an_odd_length_within_one_at_the_border():
    cv2, x = pytest.importorskip("cv2"), random_array((23, 71, 3), "uint8")
    gaps = sw.resize(x, scale=0.5, like="opencv").astype(int) - cv2.resize(x, None, fx=0.5, fy=0.5)
    assert not gaps[:-1, :-1].any()
    assert abs(gaps).max() <= 1


def test_opencv_cubic_is_within_one_of_ipp_too():
    cv2, x = pytest.importorskip("cv2"), random_array((50, 70, 3), "uint8")
    expected = cv2.resize(x, (93, 31), interpolation=cv2.INTER_CUBIC)
    assert abs(sw.resize(x, (31, 93), method="cubic", like="opencv").astype(int) - expected).max() <= 1


@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
def test_onnx_crops_and_extrapolates(method):
    pytest.importorskip("onnxruntime")
    x, roi = random_array((1, 2, 9, 17)), np.float32([0, 0, -0.25, 0.125, 1, 1, 0.75, 1.5])
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    expected = run_onnx("Resize", x, roi, None, np.array([1, 2, 12, 8]), mode=method, **attributes)
    options = {"coords": "tf_crop_and_resize", "box": ((-2, 6), (2, 24)), "fill": 7}
    np.testing.assert_allclose(
        sw.resize(x, (12, 8), method=method, like="onnx", **options), expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("like", "length", "scale", "size"),
    [
        ("opencv", 5, 0.5, 2),
        ("opencv", 7, 0.5, 4),
        ("onnx", 10, 0.7, 7),
        ("onednn", 10, 0.7, 6),
        ("torch", 100, 0.29, 28),
    ],
)
def test_sizes_from_a_scale(like, length, scale, size):
    assert modelled(sw.resize, np.zeros(length), scale=scale, like=like).shape == (size,)


ONEDNN_CASES = [
    ("ncw", [(1, 1), (10, 16)], (5,), (10,), (2,)),
    ("ncw", [(1, 1)], (525,), (5,), (0.01,)),
    ("ncw", [(13, 10)], (7,), (13,), (1.99,)),
    ("ncw", [(10, 16)], (7,), (13,), (1.9,)),
    ("nchw nChw16c", [(32, 10)], (14, 7), (29, 5), (2.1, 0.72)),
    ("nhwc", [(2, 14), (64, 32)], (5, 5), (2, 3), (0.5, 0.6)),
    ("nChw8c", [(32, 16)], (14, 6), (28, 3), (2, 0.5)),
    ("ndhwc", [(1, 16)], (5, 10, 1), (10, 5, 1), (2, 0.5, 1)),
    ("ncdhw ndhwc nCdhw16c", [(1, 1), (5, 5)], (5, 10, 15), (10, 5, 7), (2, 0.5, 0.5)),
]


@pytest.mark.parametrize("method", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("layout", "batch", "channels", "old", "new", "factors"),
    [
        (layout, *pair, *rest)
        for names, pairs, *rest in ONEDNN_CASES
        for layout in names.split()
        for pair in pairs
    ],
)
def test_onednn_cases(method, layout, batch, channels, old, new, factors):
    native, plain = pytest.importorskip("native"), "nc" + "dhw"[-len(old) :]
    x, dy = (sw.reorder(random_array((batch, channels, *each)), plain, layout) for each in (old, new))
    options = {"method": method, "layout": layout, "channels": channels, "like": "onednn"}
    run, expected = native.onednn_resample(x, new, method, layout, channels=channels)
    run()
    for how in ({"size": new}, {"scale": factors}):
        plan = sw.plan(sw.resize, x, **how, **options)
        assert plan.factors == tuple(after / before for before, after in zip(old, new))
        np.testing.assert_allclose(plan(x, out=np.full_like(dy, np.nan)), expected, atol=1e-4)
    run, expected = native.onednn_resample_backward(dy, old, method, layout, channels=channels)
    run()
    got = sw.resize_backward(dy, x.shape, out=np.full_like(x, np.nan), **options)
    np.testing.assert_allclose(got, expected, atol=1e-4)
