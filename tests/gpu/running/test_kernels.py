import numpy as np
import pytest
from gpu_cases import CHOSEN, RANDOM, with_gradient
from gpu_runs import FORMS, assert_same, check, run
from hypothesis import settings


@pytest.mark.parametrize("name", CHOSEN)
def test_each_path_agrees_with_the_cpu(name):
    for problem, inputs in with_gradient(*CHOSEN[name]()):
        check(problem, inputs, FORMS[len(name) % len(FORMS)])


@pytest.mark.parametrize("seed", range(settings().max_examples))
def test_random_problems_agree_with_the_cpu_on_any_strides(seed):
    rng = np.random.default_rng(seed)
    for problem, inputs in with_gradient(*RANDOM[seed % len(RANDOM)](rng)):
        dense = check(problem, inputs, rng.choice(FORMS))
        for got, expected in zip(run(problem, inputs, True, rng.choice(FORMS[1:])), dense):
            assert_same(got, expected)
