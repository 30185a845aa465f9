"""The kernels of fold and of its gradient, bit for bit against the plain reference."""

import numpy as np
import pytest
from arrays import assert_same_bits, forms, laid_out, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from patch_cases import EDGES, cases, make_case, random_region
from reference import patches as reference

import stridewise as sw
from stridewise._dispatch.runner import runner_for

pytest.importorskip("ml_dtypes")


def random_weights(case, seed):
    """Some of them zero."""
    return np.maximum(random_array(case.size, "f8", seed) + 1, 0)


def check(case, dtype="f4", mean=False, weights=None, form="page end", out_form="page end", seed=0):
    columns = random_array(reference.patches_shape(case.shape, case.tables), dtype, seed)
    expected = reference.fold(columns, case.shape, case.tables, weights, mean, 7)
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
            reference.fold(columns, case.shape, case.tables, weights, mean),
        ),
        (
            fold.gradient().problem,
            image,
            reference.fold_gradient(image, case.tables, weights, mean).transpose(case.order),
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
