"""The pooling kernels against plain loops, on any strides and against unmapped pages."""

import numpy as np
import pytest
from arrays import FORMS, assert_same_bits, laid_out, random_array, seeds
from hypothesis import given
from pool_cases import FLOATS, INTEGERS, assert_rounds_to, awkward_values, one_of, random_case
from reference import pool as reference
from sampling import every

import stridewise as sw

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")


def run(rng, op, arrays, *args, **options):
    """Call `op` on arrays placed awkwardly, writing into a dirty `out`."""

    def placed(array):
        return laid_out(array, one_of(rng, (*FORMS, *FORMS[-2:] * 4)), rng.integers(2**32))

    specs = options.pop("results")
    outs = tuple(placed(random_array(shape, dtype)) for shape, dtype in specs)
    return op(*map(placed, arrays), *args, **options, out=outs if len(outs) > 1 else outs[0])


@given(seeds)
def test_maxima(seed):
    rng = np.random.default_rng(seed)
    case = random_case(rng, adaptive=rng.random() < 0.2)
    x = awkward_values(rng, case.shape, one_of(rng, (*FLOATS, *FLOATS, *INTEGERS, "bool")))
    index = "plane" if case.adaptive else one_of(rng, ("window", "window", "plane", "flat"))
    values, indices = reference.argmax_pool(x, case.taps, index)
    results = [(case.pooled, x.dtype)]
    if rng.random() < 0.4:
        op = sw.adaptive_max_pool if case.adaptive else sw.max_pool
        assert_same_bits(run(rng, op, [x], case.size, **case.options, results=results), values)
        return
    op, options = (sw.adaptive_argmax_pool, {}) if case.adaptive else (sw.argmax_pool, {"index": index})
    narrow = "uint8" if np.prod(case.size) <= 256 else "int32"
    results.append((case.pooled, narrow if index == "window" else "int64"))
    got = run(rng, op, [x], case.size, **case.options, **options, results=results)
    assert_same_bits(got.values, values)
    np.testing.assert_array_equal(got.indices, indices)


def divisor_options(rng, case):
    """Options of an average, and the same for the reference."""
    if case.adaptive:
        return {}, ()
    counts, divisor = bool(rng.integers(2)), one_of(rng, (None, None, None, 7, -3))
    return dict(count_padding=counts, divisor=divisor), (case.after if counts else None, divisor)


@given(seeds)
def test_averages(seed):
    rng = np.random.default_rng(seed)
    case = random_case(rng, adaptive=rng.random() < 0.2)
    x = awkward_values(rng, case.shape, one_of(rng, (*FLOATS, *FLOATS, *INTEGERS[:-2])))
    options, same = divisor_options(rng, case)
    op = sw.adaptive_avg_pool if case.adaptive else sw.avg_pool
    got = run(rng, op, [x], case.size, **case.options, **options, results=[(case.pooled, x.dtype)])
    assert_rounds_to(got, reference.avg_pool(x, case.taps, *same))


@given(seeds)
def test_gradients_of_averages(seed):
    rng = np.random.default_rng(seed)
    case = random_case(rng, adaptive=rng.random() < 0.2)
    dy = awkward_values(rng, case.pooled, one_of(rng, FLOATS))
    options, same = divisor_options(rng, case)
    op, size = (sw.adaptive_avg_pool_backward, ()) if case.adaptive else (sw.avg_pool_backward, (case.size,))
    got = run(rng, op, [dy], case.shape, *size, **case.options, **options, results=[(case.shape, dy.dtype)])
    assert_rounds_to(got, reference.avg_pool_backward(dy, case.shape, case.taps, *same))


@pytest.mark.parametrize(("height", "bins"), [(23, 4), (26, 6)], ids=["all overlap", "two bins only touch"])
def test_the_gradient_of_long_bins_repeats_the_right_rows(height, bins):
    shape, dy = (2, height, 19), random_array((2, bins, 3))
    taps = {1: reference.bins(height, bins), 2: reference.bins(19, 3)}
    got = sw.adaptive_avg_pool_backward(
        dy, shape, layout="CHW", out=laid_out(random_array(shape), "page end")
    )
    assert_rounds_to(got, reference.avg_pool_backward(dy, shape, taps))


@given(seeds)
def test_gradients_of_maxima_and_unpooling(seed):
    rng = np.random.default_rng(seed)
    case = random_case(rng, adaptive=rng.random() < 0.15)
    index = "plane" if case.adaptive else one_of(rng, ("window", "window", "plane", "flat"))
    _, indices = reference.argmax_pool(random_array(case.shape), case.taps, index)
    indices = indices.astype(one_of(rng, ("int64", ">i4", np.min_scalar_type(indices.max()))))
    unpools = not case.adaptive and rng.random() < 0.4
    dy = awkward_values(rng, case.pooled, one_of(rng, (*FLOATS, *INTEGERS, "bool") if unpools else FLOATS))
    op, args, options = sw.unpool if unpools else sw.max_pool_backward, (case.size,), {"index": index}
    if case.adaptive:
        op, args, options = sw.adaptive_max_pool_backward, (), {}
    got = run(
        rng, op, [dy, indices], case.shape, *args, **case.options, **options, results=[(case.shape, dy.dtype)]
    )
    if unpools:
        assert_same_bits(got, reference.unpool(dy, indices, case.shape, case.taps, index))
    else:
        assert_rounds_to(got, reference.max_pool_backward(dy, indices, case.shape, case.taps, index))


@pytest.mark.parametrize("view", [np.s_[:, ::-1], np.s_[:, ::2]], ids=["mirrored", "every other"])
def test_long_windows_of_a_view_have_the_bits_of_its_copy(view):
    x = random_array((6, 262))[view]
    assert_same_bits(sw.adaptive_avg_pool(x, (2, 1)), sw.adaptive_avg_pool(x.copy(), (2, 1)))


def every_result(x, size, **options):
    values, indices = sw.argmax_pool(x, size, **options)
    return (
        values,
        indices,
        sw.max_pool(x, size, **options),
        sw.avg_pool(x, size, **options),
        sw.max_pool_backward(values, indices, x.shape, size, **options),
        sw.avg_pool_backward(values, x.shape, size, **options),
    )


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((16, 60, 2500), 3, 2),
        ((32, 90, 75), 5, 1),
        ((16, 80, 1200), (9, 40), (7, 33)),
        ((64, 320, 320), 2, 2),
    ],
    ids=["several tiles", "wide window", "long window", "past the caches"],
)
def test_large_arrays_give_the_same_bits_for_any_threads_and_order_in_memory(shape, size, stride):
    x = random_array(shape)
    x[3, 5, 7], x[4, :9, 60:] = np.nan, -0.0
    options = dict(stride=stride, padding="same", layout="CHW")
    with sw.threads(1):
        expected = every_result(x, size, **options)
    with sw.threads(3):
        got = every_result(np.ascontiguousarray(x.transpose(1, 2, 0)), size, **dict(options, layout="HWC"))
    for ours, wanted in zip(got, expected):
        assert_same_bits(ours.transpose(2, 0, 1), wanted)


@pytest.mark.parametrize(
    ("shape", "layout", "size", "dilation", "index"),
    [
        ((701, 5, 6), "CHW", 3, 1, "plane"),
        ((300, 7, 5, 3), "NHWC", (2, 4), (2, 1), "window"),
        ((701, 5, 2), "CHW", 3, 1, "plane"),
    ],
)
def test_the_gradient_of_maxima_of_many_small_planes_has_the_same_bits_when_they_are_dense(
    shape, layout, size, dilation, index
):
    options = dict(stride=1, dilation=dilation, padding="same", layout=layout, index=index)
    indices, dy = sw.argmax_pool(random_array(shape), size, **options).indices, random_array(shape, seed=1)
    dense, gapped = (
        sw.max_pool_backward(laid_out(dy, form), laid_out(indices, form), shape, size, **options)
        for form in ("page end", "gapped")
    )
    assert_same_bits(dense, gapped)
    kernels = sw.plan(sw.max_pool_backward, dy, indices, shape, size, **options).explain()
    assert ("spread_flat" in kernels) == (shape[2] > 2)


@pytest.mark.parametrize("seed", every(6, range(60)))
def test_small_overlapping_windows_on_dense_arrays(seed):
    """A gapped copy goes to other kernels, whose sums must have the same bits."""
    rng = np.random.default_rng(seed)
    sizes = [one_of(rng, (2, 3, 3, 3)) for _ in range(one_of(rng, (1, 2, 2, 2)))]
    strides = [one_of(rng, (1, size - 1)) for size in sizes]
    padding = [tuple(rng.integers(0, size, 2).tolist()) for size in sizes]
    spatial = [int(rng.integers(3, 12)), int(rng.integers(20, 80))][-len(sizes) :]
    shape, first = one_of(rng, (((3, *spatial), 1), ((*spatial, one_of(rng, (9, 32))), 0)))
    axes = tuple(range(first, first + len(sizes)))
    taps = {
        a: reference.window(shape[a], k, s, 1, p, False) for a, k, s, p in zip(axes, sizes, strides, padding)
    }
    x = awkward_values(rng, shape, one_of(rng, ("float32", "float32", "float64", "float16", "uint8")))
    options, dense = dict(stride=strides, padding=padding, axes=axes), laid_out(x, "page end")
    index = one_of(rng, ("window", "plane"))
    values, indices = reference.argmax_pool(x, taps, index)
    got = sw.argmax_pool(dense, sizes, index=index, **options)
    assert_same_bits(got.values, values)
    np.testing.assert_array_equal(got.indices, indices)
    assert_same_bits(sw.max_pool(dense, sizes, **options), values)
    assert_same_bits(
        sw.avg_pool(dense, sizes, **options), sw.avg_pool(laid_out(x, "gapped"), sizes, **options)
    )
    assert "pool_stencil" in sw.plan(sw.avg_pool, dense, sizes, **options).explain()


@pytest.mark.parametrize(
    ("shape", "size", "stride", "padding", "index", "kernel"),
    [
        ((90, 7, 7), 3, 1, 0, "plane", "scatter_columns"),
        ((90, 6, 5), (2, 4), 1, 1, "window", "scatter_columns"),
        ((3, 9, 45), 3, 2, 1, "plane", "spread_woven"),
        ((3, 10, 44), 3, 2, 0, "window", "spread_woven"),
    ],
)
def test_kernels_for_dense_gradients_add_in_the_order_of_the_others(
    shape, size, stride, padding, index, kernel
):
    options = dict(stride=stride, padding=padding, layout="CHW", index=index)
    indices = laid_out(sw.argmax_pool(random_array(shape), size, **options).indices, "page end")
    dy = laid_out(random_array(indices.shape, seed=1), "page start")
    gapped = np.zeros((*shape[:2], 2 * shape[2]), np.float32)[..., ::2]
    sw.max_pool_backward(dy, indices, shape, size, **options, out=gapped)
    plan = sw.plan(sw.max_pool_backward, dy, indices, shape, size, **options)
    assert kernel in plan.explain()
    assert_same_bits(plan(dy, indices), gapped)


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("like", ["torch", "xnnpack"])
def test_the_indices_of_dense_rgb_rows_are_those_of_any_other_copy(like, size):
    x = awkward_values(np.random.default_rng(size), (1, 6, 66, 3), "float32")
    dense, gapped = (
        sw.argmax_pool(laid_out(x, form), size, layout="NHWC", like=like) for form in ("page end", "gapped")
    )
    assert_same_bits(dense.values, gapped.values)
    np.testing.assert_array_equal(dense.indices, gapped.indices)


@pytest.mark.parametrize("error", [3, -(2**16), 2**16, 2**31, 2**32, 2**48, -(2**63)])
def test_no_bit_of_a_position_escapes_the_check(error):
    options = dict(stride=2, padding=1, layout="CHW", index="plane")
    values, indices = sw.argmax_pool(random_array((3, 9, 45)), 3, **options)
    indices[1, 2, 13] += error
    with pytest.raises(ValueError, match="out of range"):
        sw.max_pool_backward(values, indices, (3, 9, 45), 3, **options)
