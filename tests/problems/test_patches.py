"""Restrictions and gradients of the patch problems, evaluated by the plain reference."""

import pickle

import numpy as np
import pytest
from arrays import assert_same_bits, random_array, seeds
from hypothesis import given
from patch_cases import EDGES, cases, make_case, random_region
from reference import patches as reference

import stridewise as sw
from stridewise._problems.patches import Fold, Patches


def problem_of(op, shape, *args, **options):
    return op._definition.body(sw.Spec(shape, "float64"), *args, **options).problem


def tables_of(cut):
    tables = {}
    for slide in cut.slides:
        window = slide.window
        starts = np.array(
            [window.start(patch) for patch in range(slide.grid.start, slide.grid.stop)], np.int64
        )
        positions = starts[:, None] + np.arange(window.size) * window.dilation
        tables[slide.axis] = slide.elements(positions).view(reference.Table)
        outside = (positions < 0) | (positions >= window.length)
        tables[slide.axis].echoes = np.where(outside, 1 + window.before + positions, 0)
    return tables


def evaluate(problem, x):
    assert x.shape == problem.inputs[0].shape
    cut, fill = problem.cut, np.frombuffer(problem.fill, x.dtype)[0]
    if isinstance(problem, Patches):
        return reference.patches(x, tables_of(cut), fill).transpose(cut.order)
    columns = x.transpose(np.argsort(cut.order))
    return reference.fold(columns, cut.shape, tables_of(cut), problem.weight_table(), problem.mean, fill)


def both_problems(case):
    forward = problem_of(sw.patches, case.shape, case.size, fill=7, **case.options)
    options = dict(case.options, reduce="mean", weights="hann", fill=7)
    return forward, problem_of(sw.fold, forward.outputs[0].shape, case.shape, case.size, **options)


@given(cases(), seeds)
def test_a_restriction_and_its_restriction_give_the_same_bits(case, seed):
    rng = np.random.default_rng(seed)
    for problem in both_problems(case):
        x = random_array(problem.inputs[0].shape, "float64", seed)
        expected = evaluate(problem, x)
        for _ in range(2):
            region = random_region(problem, rng)
            problem, (need,) = problem.restrict(region)
            x, expected = x[need], expected[region]
            assert_same_bits(evaluate(problem, x), expected)


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("inflate", [1, 2])
@pytest.mark.parametrize(("length", "padding"), [(1, 3), (2, 5), (6, 2), (4, [(9, 0)])])
def test_every_run_of_one_axis(edge, inflate, length, padding):
    case = make_case("W", (length,), 2, stride=2, dilation=2, padding=padding, inflate=inflate, edge=edge)
    for problem in both_problems(case):
        assert np.array_equal(tables_of(problem.cut)[0], case.tables[0])
        x = random_array(problem.inputs[0].shape, "float64")
        expected = evaluate(problem, x)
        for start, stop in zip(*np.triu_indices(len(expected) + 1, 1)):
            region = (slice(int(start), int(stop)), slice(0, 2))[: expected.ndim]
            part, (need,) = problem.restrict(region)
            assert_same_bits(evaluate(part, x[need]), expected[region])


@pytest.mark.parametrize("edge", EDGES)
def test_a_restriction_of_a_huge_axis_takes_only_its_neighbourhood(edge):
    forward = problem_of(sw.patches, (2**50,), 5, padding=2, edge=edge)
    middle = slice(2**40, 2**40 + 10)
    around = slice(2**40 - 2, 2**40 + 12)
    assert forward.restrict((middle, slice(0, 5)))[1] == ((around,),)
    assert forward.gradient().problem.restrict((middle,))[1] == ((around, slice(0, 5)),)
    if edge != "wrap":
        assert forward.restrict((slice(0, 10), slice(0, 5)))[1] == ((slice(0, 12),),)


def test_gradients_lead_back_to_the_problem_without_its_fill():
    for problem in both_problems(make_case("HW", (4, 5), 2, padding=1)):
        gradient = problem.gradient().problem
        assert (gradient.inputs, gradient.outputs) == (problem.outputs, problem.inputs)
        again = gradient.gradient().problem
        assert (type(again), again.cut, again.fill) == (type(problem), problem.cut, bytes(8))
        assert not isinstance(problem, Fold) or (again.mean, again.weights) == (True, "hann")
        assert hash(pickle.loads(pickle.dumps(gradient))) == hash(gradient)
