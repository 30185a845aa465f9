import itertools

import pytest
from arrays import assert_same_bits, random_array
from reference.transpose import reorder

import stridewise as sw
from stridewise._dispatch.numpy import runner_for
from stridewise._geometry.spec import whole_region

LAYOUTS = ["nwc", "nCw4c", "nCw6c", "nCw8c"]


@pytest.mark.parametrize(("layout", "to"), list(itertools.product(LAYOUTS, LAYOUTS)))
def test_any_run_of_channels_and_the_gradient(layout, to):
    x = reorder(random_array((2, 19, 3)), "ncw", layout)
    plan = sw.plan(sw.reorder, x, layout, to, channels=19)
    problem, y, axis = plan._problem, plan(x), to.upper().index("C")
    for start, stop in itertools.combinations(range(y.shape[axis] + 1), 2):
        region = list(whole_region(y.shape))
        region[axis] = slice(start, stop)
        part, (need,) = problem.restrict(tuple(region))
        assert_same_bits(runner_for(part)(x[need]), y[tuple(region)])
    assert_same_bits(runner_for(problem.gradient().problem)(y), x)
