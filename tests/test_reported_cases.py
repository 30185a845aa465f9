"""Cases from other libraries' tests and users that no family's own tests hold."""

import itertools

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from numpy.lib.stride_tricks import sliding_window_view

import stridewise as sw

# The batch, channels, side, window and stride of first and inner layers of common networks.
LAYERS = [
    (1, 3, 227, 11, 4),
    (1, 256, 56, 3, 1),
    (1, 128, 56, 3, 2),
    (1, 256, 28, 3, 1),
    (1, 512, 14, 3, 1),
    (1, 32, 112, 3, 1),
    (1, 192, 28, 1, 1),
    (16, 3, 56, 5, 1),
]


@pytest.mark.parametrize(("batch", "channels", "side", "size", "stride"), LAYERS)
def test_patches_of_network_layers_on_any_number_of_threads(batch, channels, side, size, stride):
    x = random_array((batch, side, side, channels))
    extra = (side - 1) // stride * stride + size - side
    padded = np.pad(x, [(0, 0), *[(extra // 2, extra - extra // 2)] * 2, (0, 0)])
    expected = np.moveaxis(sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride], 3, -1)
    for count in (1, 2, 4, 8):
        with sw.threads(count):
            assert np.array_equal(sw.patches(x, size, stride=stride, padding="same", layout="NHWC"), expected)


@pytest.mark.parametrize("size", [2, 4])
def test_transposes_of_elements_that_lie_apart(size):
    for x_gap, out_gap in itertools.product((11, 13, 17), repeat=2):
        source, memory = (
            random_array((21, 35, size + x_gap), "u1"),
            np.full((35, 21, size + out_gap), 7, "u1"),
        )
        x, out = (array[..., :size].view(f"V{size}")[..., 0] for array in (source, memory))
        sw.transpose(x, out=out)
        assert_same_bits(memory[..., :size], source[..., :size].swapaxes(0, 1))
        assert (memory[..., size:] == 7).all()


@pytest.mark.parametrize("channels", [1, 5, 20])
def test_argmax_pooling_of_pixels_that_lie_apart(channels):
    x = random_array((2, 6, 8, channels + 3))[..., :channels]
    values, indices = (np.full((2, 3, 4, channels + 5), 7, dtype) for dtype in ("float32", "uint32"))
    sw.argmax_pool(x, 2, like="xnnpack", out=(values[..., :channels], indices[..., :channels]))
    by_columns = x.reshape(2, 3, 2, 4, 2, channels).transpose(0, 1, 3, 5, 4, 2).reshape(2, 3, 4, channels, 4)
    assert np.array_equal(values[..., :channels], by_columns.max(-1))
    assert np.array_equal(indices[..., :channels], by_columns.argmax(-1))
    assert (values[..., channels:] == 7).all() and (indices[..., channels:] == 7).all()


def test_argmax_pooling_of_no_images_does_nothing():
    values, indices = sw.argmax_pool(np.zeros((0, 6, 8, 3), "float32"), 2, like="xnnpack")
    assert values.shape == indices.shape == (0, 3, 4, 3)
