"""The pooling operators as a caller sees them: known answers, encodings, blocked layouts and errors."""

import numpy as np
import pytest
from arrays import DRIFTERS, assert_no_drift, assert_same_bits, drifter, random_array
from numpy.testing import assert_allclose, assert_array_equal

import stridewise as sw

nan, inf = np.nan, np.inf


def test_nan_wins_and_padding_does_not():
    values, indices = sw.argmax_pool(np.array([nan, 1, 1, nan, -inf, -inf]), 2, index="plane")
    assert_array_equal(values, [nan, nan, -inf])
    assert_array_equal(indices, [0, 3, 4])
    assert_array_equal(sw.argmax_pool(np.array([-inf, -inf]), 3, stride=1, padding=1).indices, [1, 0])
    assert_array_equal(sw.argmax_pool(np.array([1, nan, nan]), 3).indices, [1])


@pytest.mark.parametrize("side", [2, 20])
def test_the_first_of_two_zeros_wins(side):
    x = np.full((2, side, side), -1, np.float32)
    x[:, 0, 1], x[:, 1, 0] = (0.0, -0.0), (-0.0, 0.0)
    assert_array_equal(np.signbit(sw.max_pool(x, side, layout="CHW")).ravel(), [False, True])


def test_unpool_puts_a_maximum_back():
    x = np.zeros((5, 5))
    x[1, 0] = 9
    assert_array_equal(sw.unpool(*sw.argmax_pool(x, (2, 2)), x.shape, (2, 2)), x)


def test_unpool_keeps_the_last_write_and_takes_any_position():
    values = np.array([[1, 2], [3, 4]])
    plane = sw.unpool(values, np.array([[3, 3], [2, 0]]), (2, 4), 2, layout="CL", index="plane")
    assert_array_equal(plane, [[0, 0, 0, 2], [4, 0, 3, 0]])
    flat = sw.unpool(values, np.array([[17, 0], [0, 5]]), (2, 9), None, layout="CL", index="flat")
    assert {int(at): int(flat.flat[at]) for at in np.flatnonzero(flat)} == {0: 3, 5: 4, 17: 1}


def test_divisors():
    x = np.array([1.0, 2, 3, 4, 5])
    assert_array_equal(sw.avg_pool(x, 2, ceil_mode=True, count_padding=True), [1.5, 3.5, 5])
    assert_array_equal(sw.avg_pool(x, 3, padding=1), [1.5, 4])
    assert_array_equal(sw.avg_pool(x, 3, padding=1, like="torch"), [1, 4])
    assert_array_equal(sw.avg_pool(x, 2, divisor=1), [3, 7])
    assert_array_equal(sw.avg_pool(np.uint8([0, 1, 1, 2, 255, 255]), 2), [0, 2, 255])
    assert_array_equal(sw.avg_pool(np.uint8([255, 255]), 2, divisor=1), [255])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_long_sum_loses_nothing(dtype):
    x = np.full((1500, 1500, 3), 201, dtype)
    assert_array_equal(sw.adaptive_avg_pool(x, 1, layout="HWC"), np.full((1, 1, 3), 201))


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        (dict(like="torch"), lambda n, c, h, w: h * 6 + w),
        (dict(like="onnx"), lambda n, c, h, w: (n * 3 + c) * 24 + h * 6 + w),
        (dict(like="onnx", storage_order=1), lambda n, c, h, w: (n * 3 + c) * 24 + w * 4 + h),
        (dict(like="tensorflow"), lambda n, c, h, w: (h * 6 + w) * 3 + c),
        (dict(like="tensorflow", index="flat"), lambda n, c, h, w: ((n * 4 + h) * 6 + w) * 3 + c),
        (dict(like="onednn"), lambda n, c, h, w: h % 2 * 2 + w % 2),
        (dict(like="xnnpack"), lambda n, c, h, w: w % 2 * 2 + h % 2),
    ],
)
def test_each_peers_indices(options, formula):
    x = random_array((2, 3, 4, 6))
    places = x.reshape(2, 3, 2, 2, 3, 2).swapaxes(3, 4).reshape(2, 3, 2, 3, 4).argmax(-1)
    n, c, h, w = np.indices(places.shape)
    where = n, c, 2 * h + places // 2, 2 * w + places % 2
    kept = np.zeros_like(x)
    kept[where] = x[where]
    order = (0, 2, 3, 1) if options["like"] in ("tensorflow", "xnnpack") else (0, 1, 2, 3)
    x, options = x.transpose(order), dict(options, stride=2)
    values, indices = sw.argmax_pool(x, 2, **options)
    assert_array_equal(indices, formula(*where).transpose(order))
    assert_array_equal(sw.unpool(values, indices, x.shape, 2, **options), kept.transpose(order))
    assert_array_equal(sw.max_pool_backward(values, indices, x.shape, 2, **options), kept.transpose(order))


def test_window_indices_widen_past_256_places():
    x = np.arange(257, dtype=np.float32)
    assert_same_bits(sw.argmax_pool(x, 256).indices, np.uint8([255]))
    assert_same_bits(sw.argmax_pool(x, 257).indices, np.int32([256]))


def test_values_follow_the_listed_axes_and_indices_the_array():
    x = random_array((4, 6))
    assert_same_bits(sw.argmax_pool(x, (3, 2), axes=(1, 0)).indices, sw.argmax_pool(x, (2, 3)).indices)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_padding_that_repeats_the_edge_may_be_named_by_several_places(dtype):
    options = dict(stride=1, padding=((0, 0), (2, 2)), like="xnnpack")
    x = np.array([9, 1, 2], dtype).reshape(1, 1, 3, 1)
    assert_array_equal(sw.argmax_pool(x, (1, 3), **options).indices.ravel(), [0, 0, 0, 1, 0])
    dy, places = np.ones((1, 1, 5, 1), dtype), np.uint32([1, 1, 1, 2, 2]).reshape(1, 1, 5, 1)
    assert_array_equal(sw.max_pool_backward(dy, places, x.shape, (1, 3), **options).ravel(), [2, 1, 2])


@pytest.mark.parametrize("index", ["window", "plane"])
def test_blocked_layouts_match_plain_ones_and_zero_the_unused_lanes(index):
    plain = random_array((2, 11, 5, 6))
    options = dict(stride=2, padding=1)
    blocked = dict(options, layout="nChw8c", channels=11)
    options["layout"] = "nchw"

    def block(array):
        return sw.reorder(array, "nchw", "nChw8c")

    def dirty(array):
        array = block(array)
        array[:, -1, ..., 3:] = 77
        return array

    values, indices = sw.argmax_pool(plain, 3, index=index, **options)
    got = sw.argmax_pool(dirty(plain), 3, index=index, **blocked)
    assert_same_bits(got.values, block(values))
    assert_same_bits(got.indices, block(indices))
    shape = block(plain).shape
    for op in (sw.unpool, sw.max_pool_backward):
        expected = block(op(values, indices, plain.shape, 3, index=index, **options))
        assert_same_bits(op(dirty(values), dirty(indices), shape, 3, index=index, **blocked), expected)
    assert_same_bits(sw.avg_pool(dirty(plain), 3, **blocked), block(sw.avg_pool(plain, 3, **options)))
    expected = block(sw.avg_pool_backward(values, plain.shape, 3, **options))
    assert_same_bits(sw.avg_pool_backward(dirty(values), shape, 3, **blocked), expected)


def test_an_empty_batch_gives_an_empty_result():
    x = np.zeros((0, 4, 4, 3), np.float32)
    values, indices = sw.argmax_pool(x, 2, like="xnnpack")
    assert (values.shape, indices.dtype) == ((0, 2, 2, 3), np.uint32)
    assert sw.unpool(values, indices, x.shape, 2, like="xnnpack").shape == x.shape


def test_a_huge_window_costs_only_its_real_taps():
    x, huge = np.float32([[1, 5], [3, 2]]), 2**31 - 1
    options = dict(layout="HW", stride=1, padding="same")
    values, indices = sw.argmax_pool(x, huge, index="plane", **options)
    assert (values == 5).all() and (indices == 1).all()
    assert_array_equal(sw.max_pool(x, huge, **options), values)
    assert_array_equal(
        sw.max_pool_backward(x, indices, x.shape, huge, index="plane", **options), [[0, 11], [0, 0]]
    )
    assert_allclose(sw.avg_pool(x, huge, **options), np.full((2, 2), 2.75))
    assert_allclose(sw.avg_pool_backward(x, x.shape, huge, **options), np.full((2, 2), 2.75))


@pytest.mark.parametrize(
    ("op", "index", "wrong"),
    [
        (sw.unpool, "window", [3, -1, 2**32, 0]),  # 0 names padding
        (sw.unpool, "plane", [60, -1, 2**32, -(2**63)]),
        (sw.max_pool_backward, "plane", [60, -1, 2**32, 2]),  # 2 is outside the window
        (sw.max_pool_backward, "flat", [120, 2**63 - 1, 60]),
    ],
)
def test_an_index_out_of_range_is_refused_before_any_write(op, index, wrong):
    options = dict(layout="CL", stride=2, padding=1, index=index)
    values, indices = sw.argmax_pool(random_array((2, 60)), 3, **options)
    indices, out = indices.astype(np.int64), np.full((2, 60), 7, np.float32)
    for indices[0, 0] in wrong:
        with pytest.raises(ValueError, match=r"indices.*out of range"):
            op(values, indices, out.shape, 3, out=out, **options)
        assert (out == 7).all()


IMAGE, POOLED = np.zeros((1, 4, 4, 2), np.float32), np.zeros((1, 2, 2, 2), np.float32)
NHWC, XNNPACK = {"layout": "NHWC"}, {"like": "xnnpack"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: sw.max_pool(np.ones(1), 2, padding=1, dilation=2, stride=1),
            ValueError,
            "axis 0.*only padding",
        ),
        (lambda: sw.avg_pool(IMAGE, 2, padding=2, **NHWC), ValueError, "axis 1.*only padding"),
        (lambda: sw.max_pool(IMAGE, 5, **NHWC), ValueError, "axis 1 has 4"),
        (lambda: sw.max_pool(IMAGE, 2), ValueError, "layout="),
        (lambda: sw.max_pool(IMAGE, 2, like="pillow"), ValueError, "like is 'pillow'.*'torch'"),
        (lambda: sw.max_pool(IMAGE.astype("c8"), 2, **NHWC), TypeError, "complex64"),
        (lambda: sw.avg_pool(IMAGE > 0, 2, **NHWC), TypeError, "bool"),
        (lambda: sw.avg_pool(IMAGE, 2, divisor=0, **NHWC), ValueError, "divisor is 0"),
        (lambda: sw.argmax_pool(IMAGE, 2, index="row", **NHWC), ValueError, "index is 'row'.*'plane'"),
        (lambda: sw.argmax_pool(IMAGE, 2, storage_order=1, **NHWC), ValueError, "storage_order is 1"),
        (lambda: sw.argmax_pool(IMAGE, 2**20, padding="same", **NHWC), ValueError, "index='plane'"),
        (lambda: sw.argmax_pool(IMAGE, 0, **XNNPACK), ValueError, "size is 0"),
        (lambda: sw.argmax_pool(IMAGE, 1, **XNNPACK), ValueError, "size is 1"),
        (lambda: sw.argmax_pool(IMAGE[:, :0], 2, **XNNPACK), ValueError, "axis 1 has 0"),
        (lambda: sw.argmax_pool(IMAGE[..., :0], 2, **XNNPACK), ValueError, "no channels"),
        (lambda: sw.argmax_pool(IMAGE, 2, dilation=2, **XNNPACK), ValueError, "dilation is 2"),
        (lambda: sw.unpool(POOLED, POOLED, IMAGE.shape, 2, **NHWC), TypeError, "indices has dtype float32"),
        (
            lambda: sw.unpool(POOLED, POOLED.astype(int), IMAGE.shape, None, **NHWC),
            ValueError,
            "needs a size",
        ),
        (
            lambda: sw.unpool(POOLED, IMAGE.astype(int), IMAGE.shape, 2, **NHWC),
            ValueError,
            "indices has shape",
        ),
        (lambda: sw.avg_pool_backward(POOLED, IMAGE.shape, 3, **NHWC), ValueError, "dy has shape"),
        (lambda: sw.avg_pool_backward(POOLED.astype(int), IMAGE.shape, 2, **NHWC), TypeError, "dy has dtype"),
        (lambda: sw.adaptive_avg_pool(IMAGE, 0, **NHWC), ValueError, "size is 0"),
        (lambda: sw.adaptive_max_pool(IMAGE[:, :0], 1, **NHWC), ValueError, "from 1 to"),
        (lambda: sw.adaptive_avg_pool_backward(POOLED, (4, 4)), ValueError, "as many axes"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", DRIFTERS)
@pytest.mark.parametrize("shape", [(2, 10**6), (5000, 2)])
def test_the_average_of_a_long_window_keeps_a_constant(shape, dtype):
    x = drifter(shape, dtype)
    assert_no_drift(sw.adaptive_avg_pool(x, (1, 1)), x[:1, :1])


def test_the_average_of_a_tall_window_keeps_a_constant():
    x = drifter((2000, 2), "float32")
    assert_no_drift(sw.avg_pool(x, x.shape), x[:1, :1])


@pytest.mark.parametrize(("dtype", "size"), [("float32", 3000), ("float16", 5000), ("float64", 5000)])
@pytest.mark.parametrize("channels", [1, 8])
def test_gradients_of_many_windows_over_one_element(dtype, size, channels):
    dy, options = drifter((size, channels), dtype), dict(stride=1, layout="WC")
    x = np.zeros((2 * size - 1, channels), dtype)
    x[size - 1] = 1
    assert_no_drift(sw.avg_pool_backward(dy, x.shape, size, **options)[size - 1], dy[0])
    indices = sw.argmax_pool(x, size, **options).indices
    total = float(dy[0, 0]) * size
    assert_no_drift(sw.max_pool_backward(dy, indices, x.shape, size, **options), x.astype(float) * total)
    expected = np.full((1, channels), total)
    assert_no_drift(sw.adaptive_avg_pool_backward(dy, (1, channels), layout="WC"), expected)
    assert_no_drift(sw.adaptive_max_pool_backward(dy, indices * 0, (1, channels), layout="WC"), expected)
