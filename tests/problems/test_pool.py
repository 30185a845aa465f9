"""Restrictions give the very bits of the whole, and gradients are adjoints to second order."""

import itertools
import pickle

import numpy as np
import pytest
from arrays import assert_same_bits, laid_out, random_array, seeds
from hypothesis import given
from pool_cases import awkward_values, one_of, random_case

import stridewise as sw
from stridewise._dispatch.numpy import runner_for
from stridewise._geometry.window import Window, holds_only_padding


def problem_of(op, *args, **options):
    return sw.plan(op, *args, **options)._problem


def run(problem, *arrays):
    results = runner_for(problem)(*arrays)
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", [sw.avg_pool, sw.argmax_pool])
def test_a_part_of_long_sums_has_the_bits_of_the_whole(op, dtype):
    x = random_array((2, 6000, 3), dtype)
    forward = problem_of(op, x, (4200, 2), stride=1, layout="CHW")
    pooled = run(forward, x)
    for problem, inputs in (forward, [x]), (forward.gradient().problem, pooled):
        region = np.s_[1:2, 1500:1700, 1:2]
        part, needs = problem.restrict(region)
        pieces = [np.asfortranarray(array[need]) for array, need in zip(inputs, needs)]
        assert_same_bits(run(part, *pieces)[0], run(problem, *inputs)[0][region])


def random_problem(rng, values):
    """One of the five problems, and its inputs. `values` makes floats of a shape."""
    case = random_case(rng, adaptive=rng.random() < 0.25)
    x, dy = values(case.shape), values(case.pooled)
    kind = one_of(rng, ("max", "avg", "avg backward", "scatter", "unpool"))
    if kind.startswith("avg"):
        options = {} if case.adaptive else {"count_padding": bool(rng.integers(2))}
        op = sw.adaptive_avg_pool if case.adaptive else sw.avg_pool
        problem = problem_of(op, x, case.size, **case.options, **options)
        return (problem, [x]) if kind == "avg" else (problem.gradient().problem, [dy])
    options = {} if case.adaptive else {"index": one_of(rng, ("window", "plane", "flat"))}
    op = sw.adaptive_argmax_pool if case.adaptive else sw.argmax_pool
    problem = problem_of(op, x, case.size, **case.options, **options)
    if kind == "max":
        return problem, [x]
    indices = run(problem, x)[1]
    problem = problem.gradient().problem
    if kind == "unpool" and not case.adaptive:
        problem = problem_of(sw.unpool, dy, indices, case.shape, case.size, **case.options, **options)
    return (problem, [dy, indices]) if rng.random() < 0.7 else (problem.gradient().problem, [x, indices])


def random_region(rng, problem):
    ends = [sorted(rng.choice(n + 1, 2, replace=False).tolist()) for n in problem.outputs[0].shape]
    cuts = [source is not None and rng.random() < 0.7 for source in problem.sources]
    return tuple(slice(*e) if cut else slice(0, n) for e, cut, n in zip(ends, cuts, problem.outputs[0].shape))


@given(seeds)
def test_a_restriction_with_other_strides_gives_the_same_bits(seed):
    rng = np.random.default_rng(seed)
    dtype = one_of(rng, ("float32", "float32", "float16"))
    problem, arrays = random_problem(rng, lambda shape: awkward_values(rng, shape, dtype))
    results = run(problem, *arrays)
    for _ in range(2):  # a restriction of a restriction too
        region = random_region(rng, problem)
        problem, needs = problem.restrict(region)
        assert pickle.loads(pickle.dumps(problem)) == problem
        form = one_of(rng, ("page end", "permuted"))
        arrays = [laid_out(array[need], form, seed) for array, need in zip(arrays, needs, strict=True)]
        results = [result[region] for result in results]
        for got, expected in zip(run(problem, *arrays), results, strict=True):
            assert_same_bits(got, expected)


@given(seeds)
def test_gradients_are_adjoints_to_second_order(seed):
    rng = np.random.default_rng(seed)
    problem, arrays = random_problem(rng, rng.standard_normal)
    for _ in range(2):
        results = run(problem, *arrays)
        cotangent = rng.standard_normal(results[0].shape)
        problem, saved, _ = problem.gradient()
        given = [cotangent, *([*arrays, *results][place] for place in saved)]
        assert np.vdot(run(problem, *given)[0], arrays[0]) == pytest.approx(np.vdot(cotangent, results[0]))
        arrays = given


@pytest.mark.parametrize("op", [sw.max_pool, sw.adaptive_max_pool])
def test_a_maximum_gets_indices_for_its_gradient_and_skips_unused_lanes(op):
    x = random_array((1, 2, 6, 6, 4), "float64")
    problem = problem_of(op, x, 3, layout="nChw4c", channels=6).differentiable()
    y, indices = run(problem, x)
    (dx,) = run(problem.gradient().problem, np.ones_like(y), indices)
    assert_same_bits(y, op(x, 3, layout="nChw4c", channels=6))
    assert np.vdot(dx, x) == pytest.approx(y.sum())
    last_block = (slice(0, 1), slice(1, 2), slice(1, 5), slice(0, 6), slice(0, 4))
    part, needs = problem.gradient().problem.restrict(last_block)
    assert_same_bits(run(part, np.ones_like(y)[needs[0]], indices[needs[1]])[0], dx[last_block])


def test_restricting_a_huge_problem_keeps_indices_global():
    huge = sw.Spec((10**6, 10**6), "float32")
    problem = sw.argmax_pool._definition.body(huge, (2, 2), index="plane").problem
    part, (need,) = problem.restrict((slice(400_000, 400_001), slice(7, 8)))
    assert need == (slice(800_000, 800_002), slice(14, 16))
    assert run(part, np.float32([[0, 0], [0, 1]]))[1] == 800_001 * 10**6 + 15


def test_windows_of_only_padding_are_found_without_visiting_them():
    for length, size, stride, dilation, before, outputs in itertools.product(
        range(4), (1, 2, 3), (1, 2, 3, 5), (1, 2, 3, 4, 6), range(8), (1, 2, 3, 6)
    ):
        taps = [[o * stride + j * dilation - before for j in range(size)] for o in range(outputs)]
        expected = not all(any(0 <= tap < length for tap in window) for window in taps)
        assert holds_only_padding(Window(length, outputs, size, stride, dilation, before)) == expected


@pytest.mark.parametrize(
    ("layout", "index"), [("NCHW", "plane"), ("NHWC", "plane"), ("NHWC", "sample"), ("NCHW", "flat")]
)
def test_the_gradient_of_unpool_reaches_only_the_values_that_stayed(rng, layout, index):
    shape, pooled = (3, 9, 40, 21), ((3, 9, 30, 13) if layout == "NCHW" else (3, 7, 30, 21))
    values = np.arange(1.0, 1 + np.prod(pooled)).reshape(pooled)
    problem = problem_of(sw.unpool, values, values.astype(int), shape, None, layout=layout, index=index)
    indices = rng.integers(problem.encoding.limit, size=pooled)
    (image,) = run(problem, values, indices)
    expected = np.where(np.isin(values, image), values, 0)
    for form in "page end", "gapped":
        assert_same_bits(run(problem.gradient().problem, laid_out(image, form), indices)[0], expected)
