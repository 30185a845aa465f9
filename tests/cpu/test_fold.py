"""The kernels of fold and of its gradient, bit for bit against the plain reference."""

import numpy as np
import pytest
from arrays import assert_same_bits, forms, laid_out, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from patch_cases import cases, make_case, random_region
from reference import patches as reference
from sampling import every

import stridewise as sw
from stridewise._dispatch.numpy import runner_for

pytest.importorskip("ml_dtypes")


def random_weights(case, seed):
    """Some of them zero."""
    return np.maximum(random_array(case.size, "f8", seed) + 1, 0)


def check(case, dtype="f4", mean=False, weights=None, form="page end", out_form="page end", seed=0):
    columns = random_array(reference.patches_shape(case.shape, case.tables), dtype, seed)
    sums = problem_of(case, dtype, reduce="mean" if mean else "sum", weights=weights).sums.dtype.name
    expected = reference.fold(columns, case.shape, case.tables, weights, mean, 7, sums)
    out = laid_out(np.ones_like(expected), out_form, seed)
    options = dict(case.options, reduce="mean" if mean else "sum", weights=weights, fill=7, out=out)
    sw.fold(laid_out(columns.transpose(case.order), form, seed), case.shape, case.size, **options)
    assert_same_bits(out, expected)


def problem_of(case, dtype, **options):
    shape = np.take(reference.patches_shape(case.shape, case.tables), case.order)
    return sw.fold._definition.body(
        sw.Spec(shape, dtype), case.shape, case.size, **case.options, **options
    ).problem


@given(cases(), st.sampled_from(["f4", "f8", "f2", "bfloat16", ">f4", "u1", "i4"]), forms, forms, seeds)
def test_any_fold_of_any_array(case, dtype, form, out_form, seed):
    rng = np.random.default_rng(seed)
    weights = random_weights(case, seed) if rng.random() < 0.5 else None
    check(case, dtype, rng.random() < 0.5, weights, form, out_form, seed)


@given(cases(), seeds)
def test_restrictions_of_all_three_problems(case, seed):
    rng = np.random.default_rng(seed)
    mean, weights = [(True, None), (True, random_weights(case, seed)), (False, random_weights(case, seed))][
        seed % 3
    ]
    fold = problem_of(case, "f4", reduce="mean" if mean else "sum", weights=weights)
    image, columns = random_array(case.shape), random_array(reference.patches_shape(case.shape, case.tables))
    for problem, x, expected in [
        (
            fold,
            columns.transpose(case.order),
            reference.fold(columns, case.shape, case.tables, weights, mean, sums=fold.sums.dtype.name),
        ),
        (
            fold.gradient().problem,
            image,
            reference.fold_gradient(image, case.tables, weights, mean, fold.sums.dtype.name).transpose(
                case.order
            ),
        ),
        (
            problem_of(case, "f4").gradient().problem,
            image,
            reference.patches(image, case.tables, 0).transpose(case.order),
        ),
    ]:
        region = random_region(problem, rng)
        part, (need,) = problem.restrict(region)
        out = laid_out(np.ones_like(expected[region]), "page end")
        runner_for(part)(laid_out(x[need], "page start"), out=out)
        assert_same_bits(out, expected[region])


@given(cases())
def test_the_count_that_decides_how_to_sum_is_close_to_the_true_one(case):
    for slide, table in zip(problem_of(case, "f4").cut.slides, case.tables.values()):
        assert np.bincount(table[table >= 0], minlength=1).max() <= 1.25 * slide.readers + 1


KINDS = {
    "grid": ("NCHW", (2, 2, 6, 37), 3, dict(padding=1, order="NChwHW")),
    "grid, two phases": ("CHW", (2, 9, 75), 7, dict(padding=3, stride=2, order="ChwHW")),
    "grid, six phases": ("CW", (2, 200), 5, dict(padding=2, stride=6, dilation=2, order="CwW")),
    "grid, no overlap": ("CW", (2, 290), 16, dict(stride=16, order="CwW")),
    "grid, with ends": ("CHW", (2, 6, 41), 4, dict(padding=3, edge="wrap", order="ChwHW")),
    "patches": ("HWC", (6, 23, 3), 3, dict(padding=1)),
    "patches, long rows": ("HWC", (3, 250, 3), (2, 100), dict(padding=9, stride=(1, 70), edge="reflect")),
    "patches, strided rows": ("W", (300,), 70, dict(stride=35, order="wW")),
    "channels": ("HWC", (5, 6, 77), 3, dict(padding=2, dilation=2, edge="edge")),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_fold_and_its_gradient(kind):
    layout, shape, size, options = KINDS[kind]
    case = make_case(layout, shape, size, **options)
    weights = random_weights(case, 1)
    check(case, form="page start")
    check(case, "f2", mean=True, weights=weights)
    dy = random_array(shape)
    gradient = problem_of(case, "f4", reduce="mean", weights=weights).gradient().problem
    expected = reference.fold_gradient(dy, case.tables, weights, True, gradient.fold.sums.dtype.name)
    expected = expected.transpose(case.order)
    out = laid_out(np.ones_like(expected), "page end")
    assert_same_bits(runner_for(gradient)(laid_out(dy, "page end"), out=out), expected)


BY_ROWS = [
    ("f4", 3, dict(padding=1)),
    ("f4", (3, 5), dict(padding=((1, 4), (3, 0)), stride=2)),
    ("f8", (2, 4), dict(stride=(3, 3), dilation=(1, 2), padding=1)),
    ("f4", (4, 7), dict(dilation=(2, 1), stride=(2, 1), inflate=(2, 1))),
    ("i4", (3, 12), dict(padding=((0, 0), (20, 5)), stride=(1, 4))),
    (">f4", 3, dict(padding=2, edge="reflect", stride=(1, 2))),
]


@pytest.mark.parametrize("kind", [*BY_ROWS[:2], *every(4, BY_ROWS[2:])])
def test_plain_sums_of_planes_of_every_width(kind):
    dtype, size, options = kind
    for width in [*range(7, 50), 66, 67, 131]:
        case = make_case("CHW", (2, 6, max(width, np.max(size))), size, order="ChwHW", **options)
        check(case, dtype, form=("page start", "page end")[width % 2], seed=width)


APART = {
    "matrices": ("CHW", (2, 37, 300), 16, dict(stride=16, order="ChwHW")),
    "shuffles": ("CHW", (2, 9, 75), 2, dict(stride=2, order="ChwHW", edge="reflect")),
    "elements": ("HWC", (11, 12, 5), 2, dict(stride=3)),
    "rows": ("HWC", (7, 7, 350), 3, dict(stride=3)),
}


@pytest.mark.parametrize(("shape", "stride"), [((7, 7, 5), 3), ((20, 31, 5), 6), ((7, 30, 5), 4)])
@pytest.mark.parametrize("mean", [False, True])
def test_dilated_patches_that_may_lie_apart(shape, stride, mean):
    check(make_case("HWC", shape, 3, stride=stride, dilation=2), "f4", mean)


@pytest.mark.parametrize("kernel", APART)
@pytest.mark.parametrize("dtype", ["f4", "f2", ">f8", "i2"])
def test_patches_that_do_not_overlap_are_transposed_with_the_bits_of_a_sum(kernel, dtype):
    layout, shape, size, options = APART[kernel]
    case = make_case(layout, shape, size, **options)
    check(case, dtype)
    columns = random_array(np.take(reference.patches_shape(shape, case.tables), case.order), dtype)
    assert kernel in sw.plan(sw.fold, columns, shape, size, **case.options).explain()
    if columns.dtype.kind == "f":
        bits, infinity = columns.dtype.str.replace("f", "u"), np.array(np.inf, dtype)
        columns.flat[::3] = -0.0
        columns.view(bits).flat[1::7] = infinity.view(bits) + 1  # a signalling NaN
    summed = sw.fold(columns, shape, size, weights=np.ones(case.size), **case.options)
    assert_same_bits(sw.fold(columns, shape, size, reduce="mean", **case.options), summed)
    assert (sw.fold(columns, shape, size, reduce="mean", fill=7, **case.options)[-1, -1, -1] == 7).all()


@pytest.mark.parametrize("order", ["NChwHW", "NHWhwC"])
def test_nan_reaches_only_its_own_element(order):
    case = make_case("NHWC", (1, 5, 20, 3), 3, padding=1, order=order)
    columns = np.zeros(reference.patches_shape(case.shape, case.tables), "f4")
    columns[0, 2, 0, :, 1, 0] = np.nan  # in the padding
    columns[0, 2, 19, 1, 0, 1] = np.nan
    image = sw.fold(columns.transpose(case.order).copy(), case.shape, 3, **case.options)
    assert np.argwhere(image != 0).tolist() == [[0, 1, 19, 1]]


def test_threads_give_the_same_bits():
    with sw.threads(3):
        check(make_case("NCHW", (4, 24, 20, 37), 3, padding=1, order="NChwHW"))
