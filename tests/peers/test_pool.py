"""Pooling beside the real torch, XNNPACK and oneDNN."""

import itertools

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from numpy.testing import assert_allclose, assert_array_equal

import stridewise as sw


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def native():
    return pytest.importorskip("native")


def with_ties(shape):
    return np.round(random_array(shape))


def with_gradient(torch, function, x):
    """torch's results, a random gradient of the first, and that of `x`."""
    tensor = torch.tensor(x, requires_grad=True)
    results = function(tensor)
    results = results if isinstance(results, tuple) else (results,)
    dy = random_array(tuple(results[0].shape), seed=1)
    results[0].backward(torch.tensor(dy))
    return *(result.detach().numpy() for result in results), dy, tensor.grad.numpy()


WINDOWS = [
    ((2, 3, 37), dict(stride=2, padding=1, ceil_mode=True)),
    ((2, 3, 12, 20), dict(stride=(2, 1), padding=1, ceil_mode=True)),
    ((1, 2, 6, 7, 8), dict(stride=2, padding=(1, 0, 1))),
]


@pytest.mark.parametrize(("shape", "window"), WINDOWS)
def test_maxima_like_torch(torch, shape, window):
    x, rank, F = with_ties(shape), len(shape) - 2, torch.nn.functional
    window = dict(window, dilation=1 + rank % 2)
    pool = getattr(F, f"max_pool{rank}d")
    y, indices, dy, dx = with_gradient(torch, lambda t: pool(t, 3, return_indices=True, **window), x)
    options = dict(window, like="torch", axes=range(2, len(shape)))
    for got, expected in zip(sw.argmax_pool(x, 3, **options), (y, indices)):
        assert_same_bits(got, expected)
    assert_allclose(sw.max_pool_backward(dy, indices, shape, 3, **options), dx, atol=1e-5)
    if rank == 2:
        unpooled = torch.ops.aten.max_unpool2d(torch.tensor(y), torch.tensor(indices), shape[2:])
        assert_same_bits(sw.unpool(y, indices, shape, 3, **options), unpooled.numpy())


@pytest.mark.parametrize(("shape", "window"), WINDOWS)
@pytest.mark.parametrize("counts", [None, False])
def test_averages_like_torch(torch, shape, window, counts):
    x, pool = random_array(shape), getattr(torch.nn.functional, f"avg_pool{len(shape) - 2}d")
    y, dy, dx = with_gradient(torch, lambda t: pool(t, 3, count_include_pad=counts is None, **window), x)
    options = dict(window, like="torch", axes=range(2, len(shape)), count_padding=counts)
    assert_allclose(sw.avg_pool(x, 3, **options), y, atol=1e-6)
    assert_allclose(sw.avg_pool_backward(dy, shape, 3, **options), dx, atol=1e-6)


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (17, 30)])
def test_adaptive_pooling_like_torch(torch, size):
    x, F = with_ties((2, 3, 13, 22)), torch.nn.functional
    y, indices, dy, dx = with_gradient(torch, lambda t: F.adaptive_max_pool2d(t, size, True), x)
    for got, expected in zip(sw.adaptive_argmax_pool(x, size, like="torch"), (y, indices)):
        assert_same_bits(got, expected)
    assert_allclose(sw.adaptive_max_pool_backward(dy, indices, x.shape, like="torch"), dx, atol=1e-5)
    y, dy, dx = with_gradient(torch, lambda t: F.adaptive_avg_pool2d(t, size), x)
    assert_allclose(sw.adaptive_avg_pool(x, size, like="torch"), y, atol=1e-6)
    assert_allclose(sw.adaptive_avg_pool_backward(dy, x.shape, like="torch"), dx, atol=1e-6)


def assert_like_xnnpack(native, x, size, padding):
    """Pixels lie further apart than their channels, in the input and in the results."""
    run, expected = native.xnnpack_argmax_pool(x, size, padding)
    run()
    channels = x.shape[-1]
    wide = [np.full((*a.shape[:-1], channels + 3), 7, a.dtype) for a in (x, *expected)]
    gapped, *out = (array[..., :channels] for array in wide)
    gapped[...] = x
    sw.argmax_pool(gapped, size, padding=padding, like="xnnpack", out=tuple(out))
    for got, wanted, whole in zip(out, expected, wide[1:]):
        assert_array_equal(got, wanted)
        assert (whole[..., channels:] == 7).all()


@pytest.mark.parametrize("padding", ["same", "explicit"])
def test_argmax_like_xnnpack_for_every_window(native, padding):
    x = with_ties((2, 16, 15, 3))
    for height, width in list(itertools.product(range(1, 8), repeat=2))[1 :: 1 if padding == "same" else 5]:
        pads = "same" if padding == "same" else ((height - 1, height // 2), (width // 2, width - 1))
        assert_like_xnnpack(
            native, x if (height + width) % 3 == 0 else np.tile(x, 4)[:, :, :9], (height, width), pads
        )


def test_argmax_like_xnnpack_for_any_channels(native):
    for channels in range(1, 101):
        assert_like_xnnpack(native, with_ties((1, 7, 8, channels)), 3, ((1, 1), (2, 0)))


def test_one_plan_is_reshaped_and_run_on_other_buffers(native):
    plan = sw.plan(sw.argmax_pool, sw.Spec((1, 4, 4, 3), "float32"), 2, padding="same", like="xnnpack")
    for shape in (1, 4, 4, 3), (2, 9, 41, 3), (1, 5, 3, 20):
        x = with_ties(shape)
        run, expected = native.xnnpack_argmax_pool(x, 2, "same")
        run()
        for got, wanted in zip(plan.reshape(x)(x), expected):
            assert_array_equal(got, wanted, strict=True)


def test_maxima_and_averages_like_xnnpack(native):
    x, pads = random_array((2, 9, 11, 20)), ((1, 0), (1, 2))
    for op, peer in (sw.max_pool, native.xnnpack_max_pool), (sw.avg_pool, native.xnnpack_avg_pool):
        run, expected = peer(x, 3, 2, pads)
        run()
        assert_allclose(op(x, 3, stride=2, padding=pads, like="xnnpack"), expected, atol=1e-6)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c", "nChw16c"])
def test_maxima_like_onednn(native, layout):
    x = sw.reorder(random_array((2, 19, 9, 12)), "nchw", layout)
    run, expected = native.onednn_max_pool(x, 3, 2, ((1, 1), (1, 1)), layout, channels=19)
    run()
    assert_same_bits(
        sw.max_pool(x, 3, stride=2, padding=1, layout=layout, channels=19, like="onednn"), expected
    )
