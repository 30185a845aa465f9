"""Wide windows, which are reduced one axis at a time, against a reduction of each window by itself."""

import numpy as np
import pytest
from arrays import assert_same_bits, laid_out, random_array
from pool_cases import assert_rounds_to, awkward_values
from reference import pool as reference

import stridewise as sw
from stridewise._dispatch.numpy import runner_for

# A shape, and the size, stride, dilation and padding of each pooled axis.
CASES = {
    "plane": ((2, 61, 75), {1: (19, 1, 1, (9, 9)), 2: (43, 1, 1, (21, 5))}),
    "colours": ((50, 47, 3), {0: (21, 2, 1, (3, 10)), 1: (18, 2, 1, (8, 0))}),
    "channels": ((44, 30, 20), {0: (17, 1, 2, (16, 7)), 1: (11, 3, 2, (0, 4))}),
    "several blocks": ((420, 9), {0: (150, 1, 1, (70, 40)), 1: (3, 1, 1, (1, 1))}),
    "volume": ((23, 12, 21), {0: (18, 1, 1, (2, 9)), 1: (9, 2, 1, (4, 4)), 2: (30, 1, 1, (20, 20))}),
}


def real_taps(shape, taps):
    """Each output, with the part of the image that its window holds."""
    for output in np.ndindex(reference.pooled_shape(shape, taps)):
        along = [taps[axis][o] if axis in taps else [o] for axis, o in enumerate(output)]
        yield output, np.ix_(*([p for p in each if 0 <= p < n] for each, n in zip(along, shape)))


def described(name):
    shape, windows = CASES[name]
    size, stride, dilation, padding = zip(*windows.values())
    options = dict(size=size, stride=stride, dilation=dilation, padding=padding, axes=tuple(windows))
    return shape, options, {axis: reference.window(shape[axis], *each) for axis, each in windows.items()}


def assert_a_part_has_the_same_bits(plan, x):
    whole = plan(x)
    region = tuple(slice(n // 3, n - n // 9) for n in whole.shape)
    part, (need,) = plan._problem.restrict(region)
    assert_same_bits(runner_for(part)(laid_out(x[need], "page end")), whole[region])


@pytest.mark.parametrize(
    ("name", "dtype"), [*zip(CASES, ["float32", "uint8", "float32", "int16", "float16"])]
)
def test_maxima(name, dtype):
    shape, options, taps = described(name)
    x = awkward_values(np.random.default_rng(len(name)), shape, dtype)
    values, indices = sw.argmax_pool(laid_out(x, "page end"), index="flat", **options)
    flat = np.arange(x.size).reshape(shape)
    for output, window in real_taps(shape, taps):
        assert indices[output] == flat[window].flat[np.argmax(x[window])]
    assert_same_bits(values, x.flat[indices])
    assert_same_bits(sw.max_pool(laid_out(x, "page end"), **options), values)


@pytest.mark.parametrize(("name", "dtype"), [*zip(CASES, ["uint8", "int16", "float32", "float64", "uint8"])])
def test_averages(name, dtype):
    shape, options, taps = described(name)
    x = random_array(shape, dtype)
    exact = np.empty(reference.pooled_shape(shape, taps))
    for output, window in real_taps(shape, taps):
        exact[output] = x[window].mean(dtype=np.float64)
    assert_rounds_to(sw.avg_pool(laid_out(x, "page end"), **options), exact)


@pytest.mark.parametrize("name", ["plane", "channels", "several blocks"])
def test_gradients_of_averages(name):
    shape, options, taps = described(name)
    dy, exact = random_array(reference.pooled_shape(shape, taps)), np.zeros(shape)
    for output, window in real_taps(shape, taps):
        exact[window] += float(dy[output]) / exact[window].size
    assert_rounds_to(sw.avg_pool_backward(laid_out(dy, "page end"), shape, **options), exact)
    assert_a_part_has_the_same_bits(sw.plan(sw.avg_pool_backward, dy, shape, **options), dy)


@pytest.mark.parametrize("name", ["plane", "several blocks"])
def test_a_part_of_an_average_has_the_bits_of_the_whole(name):
    shape, options, _ = described(name)
    x = random_array(shape)
    assert_a_part_has_the_same_bits(sw.plan(sw.avg_pool, x, **options), x)


def test_a_huge_value_and_a_nan_reach_only_their_own_windows():
    x = np.ones((2, 61, 75), np.float32)
    x[:, 30, 30] = 1e30, np.nan
    y = sw.avg_pool(x, (19, 43), stride=1, padding="same", layout="CHW")
    y[:, 21:40, 9:52] = 1
    assert (y == 1).all()
