"""The fused kernel of `preprocess` against its steps in NumPy."""

import numpy as np
import preprocess_cases
import pytest
from arrays import assert_same_bits, laid_out, random_array
from resize_model import problem_of, run_resize

import stridewise as sw
from stridewise._runtime import machine


def in_steps(x, size, crop=None, method="linear", reverse=False, rescale=1 / 255):
    """A resized, cropped and normalized HWC image, in float64."""
    small = run_resize(problem_of(sw.resize, x, size, method=method, like="pillow"), x)
    if crop:
        top, left = ((length - crop) // 2 for length in size)
        small = small[top : top + crop, left : left + crop]
    mean, std = statistics(x.shape[2]).values()
    return ((small[..., ::-1] if reverse else small).astype(float) * rescale - mean) / std


def statistics(channels):
    return dict(mean=np.linspace(0.3, 0.6, channels).tolist(), std=np.linspace(0.2, 0.4, channels).tolist())


def assert_close(got, expected, tolerance=1e-6):
    np.testing.assert_allclose(got, expected, tolerance, 4 * tolerance)


@pytest.mark.parametrize("to", ["CHW", "HWC", "CWH"])
@pytest.mark.parametrize("channels", [3, 6])
def test_orders_and_channel_counts(to, channels):
    x = laid_out(random_array((2, 90, 131, channels), "u1"), "page end")
    expected = np.stack([in_steps(image, (50, 77), 37, reverse=True) for image in x])
    expected = expected.transpose(0, *["HWC".index(letter) + 1 for letter in to])
    out = laid_out(np.ones(expected.shape, "f4"), "page end")
    options = dict(crop=37, to=to, channels=channels, reverse_channels=True, **statistics(channels))
    assert_close(sw.preprocess(x, (50, 77), out=out, **options), expected)


@pytest.mark.parametrize("to", ["CHW", "HWC"])
def test_planar_images_give_the_same_bits(to):
    x = random_array((90, 131, 3), "u1")
    planes = np.ascontiguousarray(x.transpose(2, 0, 1))
    options = dict(to=to, **statistics(3))
    assert_same_bits(
        sw.preprocess(planes, (50, 77), layout="CHW", **options), sw.preprocess(x, (50, 77), **options)
    )


@pytest.mark.parametrize(
    ("source", "result", "method", "tolerance"),
    [("u1", "f2", "nearest", 1e-3), (">u2", "f8", "nearest", 1e-14), ("f4", "f4", "cubic", 1e-5)],
)
def test_dtypes(source, result, method, tolerance):
    x = random_array((40, 50, 3), source)
    got = sw.preprocess(x, (33, 70), method=method, rescale=0.5, to="HWC", dtype=result, **statistics(3))
    assert_close(got, in_steps(x, (33, 70), method=method, rescale=0.5), tolerance)


def test_patches():
    x = random_array((90, 131, 3), "u1")
    expected = in_steps(x, (28, 42)).reshape(2, 14, 3, 14, 3).transpose(0, 2, 4, 1, 3).reshape(6, -1)
    assert_close(sw.preprocess(x, (28, 42), patch=14, **statistics(3)), expected)


def test_a_crop_alone():
    x = random_array((299, 299, 3), "u1")
    expected = sw.preprocess(x[37:261, 37:261].copy(), (224, 224))
    assert_same_bits(sw.preprocess(x, crop=224), expected)
    assert_close(expected, x[37:261, 37:261].transpose(2, 0, 1) / 255)


def test_a_list_is_shared_among_threads(rng):
    images = [random_array((h, w, 3), "u1", h) for h, w in rng.integers(260, 400, (12, 2)).tolist()]
    images[5] = images[5][..., :1]
    before = sw.get_num_threads()
    sw.set_num_threads(3)
    try:
        batch = sw.preprocess(images, (130, 140), channels=3, to="HWC", **statistics(3))
    finally:
        sw.set_num_threads(before)
    for image, got in zip(images, batch):
        assert_close(got, in_steps(np.broadcast_to(image, (*image.shape[:2], 3)), (130, 140)))


@pytest.mark.parametrize(
    ("dtype", "like", "method"),
    [
        ("u1", "pillow", "linear"),
        ("u1", "opencv", "linear"),
        ("u1", None, "cubic"),
        ("f4", "torch", "linear"),
    ],
)
def test_random_geometry_and_strides(dtype, like, method, rng):
    for _ in range(3):
        images, options = preprocess_cases.random_call(rng, dtype, longest_side=100, count=3)
        got = sw.preprocess(
            images, like=like, method=method, dtype=dtype, rescale=1 if dtype == "f4" else None, **options
        )
        assert_same_bits(
            got.transpose(0, 2, 3, 1), preprocess_cases.in_steps(images, options, like=like, method=method)
        )


@pytest.mark.parametrize("width", [20, 65, 700])
def test_rows_of_several_stretches(width):
    x = random_array((40, 2100, 3), "u1")
    assert_close(
        sw.preprocess([x], (37, width), flip=True, to="HWC", **statistics(3))[0, :, ::-1],
        in_steps(x, (37, width)),
    )


def test_a_batch_past_the_caches_is_streamed(monkeypatch):
    images = [random_array((40, 50, 3), "u1", seed) for seed in range(2)]
    expected = sw.preprocess(images, 60, pad=64)
    monkeypatch.setattr(machine, "STREAMING_BYTES", 1)
    assert_same_bits(sw.preprocess(images, 60, pad=64), expected)
