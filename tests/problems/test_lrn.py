"""A restriction, computed by the reference, gives its box of the whole result."""

import numpy as np
import pytest
from arrays import random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from reference import lrn as reference

from stridewise._geometry.layout import Blocks
from stridewise._geometry.spec import Spec, whole_region
from stridewise._problems.lrn import Halo, Lrn, LrnBackward, Norm

FLOAT = np.dtype("float64")


def by_reference(problem, arrays):
    window, weight, beta, k, blocks, _ = problem.norm
    if blocks:
        arrays = [
            np.concatenate(np.moveaxis(a, 1, 0), -1)[..., : blocks.channels].swapaxes(1, 2) for a in arrays
        ]
    options = ({axis: (back, forward) for axis, back, forward in window}, weight, beta, k)
    if isinstance(problem, Lrn):
        whole = reference.lrn(*arrays, *options)[0]
    else:
        whole = reference.lrn_backward(*arrays[:2], *options, scale=arrays[2] if arrays[2:] else None)
    whole = reference.to_blocks(whole, blocks.block) if blocks else whole
    return whole[tuple(slice(at, at + count) for at, count in zip(problem.start, problem.shape))]


def some_box(draw, problem):
    box = list(whole_region(problem.shape))
    for axis, source in enumerate(problem.sources):
        if source is not None:
            start = draw(st.integers(0, problem.shape[axis] - 1))
            box[axis] = slice(start, draw(st.integers(start + 1, problem.shape[axis])))
    return tuple(box)


@pytest.mark.parametrize("kind", ["forward", "backward", "given scale"])
@pytest.mark.parametrize(("axes", "blocks"), [((1,), None), ((1, 2), None), ((1,), Blocks(1, 2, 23))])
@given(data=st.data(), back=st.integers(0, 3), forward=st.integers(0, 3), seed=seeds)
def test_a_restriction_of_a_restriction(kind, axes, blocks, data, back, forward, seed):
    shape = (2, 12, 9, 2) if blocks else (2, 12, 9)
    norm = Norm(tuple(Halo(axis, back, forward) for axis in axes), 0.5, 0.75, 1.0, blocks)
    fields = (Spec(shape, FLOAT), norm, (0,) * len(shape), shape)
    scale = FLOAT if kind == "given scale" else None
    problem = Lrn(*fields) if kind == "forward" else LrnBackward(*fields, FLOAT, None, scale)
    arrays = [np.abs(random_array(shape, FLOAT, seed + i)) for i in range(len(problem.inputs))]
    expected = by_reference(problem, arrays)
    for _ in range(2):
        box = some_box(data.draw, problem)
        problem, needs = problem.restrict(box)
        arrays, expected = [a[need] for a, need in zip(arrays, needs)], expected[box]
        assert [a.shape for a in arrays] == [spec.shape for spec in problem.inputs]
        np.testing.assert_allclose(by_reference(problem, arrays), expected, rtol=1e-12, atol=1e-14)


def test_the_halo_is_no_wider_than_the_window():
    shape = (2**40,)
    forward = Lrn(Spec(shape, FLOAT), Norm((Halo(0, 1, 2),), 1.0, 1.0, 1.0), (0,), shape)
    assert forward.restrict((slice(10, 20),))[1] == ((slice(9, 22),),)
    backward, saved, _ = forward.gradient()
    assert saved == (0,)
    assert backward.restrict((slice(10, 20),))[1] == ((slice(7, 23),),) * 2
