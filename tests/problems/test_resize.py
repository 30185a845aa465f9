import pickle

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from resize_model import problem_of

import stridewise as sw
from stridewise._dispatch.numpy import runner_for

CROP = {"coords": "tf_crop_and_resize", "box": ((-3, 15), (5, 44)), "fill": 3}
CALLS = {
    "float": (sw.resize, "float32", (31, 17), {"method": "cubic"}),
    "nearest": (sw.resize, "uint8", (31, 17), {"method": "nearest", "like": "pillow"}),
    "bytes": (sw.resize, "uint8", (9, 55), {"like": "pillow"}),
    "shorts": (sw.resize, "uint8", (9, 55), {"method": "cubic"}),
    "truncated": (sw.resize, "uint8", (55, 17), {"like": "opencv"}),
    "wide": (sw.resize, "uint8", (31, 17), {"method": "cubic", "like": "opencv"}),
    "label": (sw.resize, "uint8", (31, 17), {"method": "label"}),
    "outside": (sw.resize, "float32", (31, 17), CROP),
    "backward": (sw.resize_backward, "float32", (2, 33, 15, 3), {"method": "cubic"}),
    "argmax": (sw.resize_argmax, "float32", (31, 17), CROP),
    "preprocess": (sw.preprocess, "uint8", (9, 55), {"crop": 8, "layout": "HWC"}),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_restriction_gives_the_very_bits(name, rng):
    operator, dtype, size, options = CALLS[name]
    x = random_array((2, 20, 40, 3), dtype)
    problem = problem_of(operator, x, size, **{"layout": "NHWC", **options})
    assert pickle.loads(pickle.dumps(problem)) == problem
    x = x.reshape(problem.inputs[0].shape)
    whole = runner_for(problem)(x)
    for _ in range(2):
        cuts = [sorted(rng.choice(length + 1, 2, replace=False).tolist()) for length in whole.shape]
        region = tuple(
            slice(*cut) if source is not None and length > 3 else slice(0, length)
            for cut, source, length in zip(cuts, problem.sources, whole.shape)
        )
        region = (slice(len(whole) - 1, len(whole)), *region[1:])
        problem, (need,) = problem.restrict(region)
        x, whole = x[need], whole[region]
        assert_same_bits(runner_for(problem)(x), whole)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_part_of_a_long_sum_sums_as_the_whole_does(dtype):
    x = random_array((2, 30_000), dtype)
    for problem in (problem_of(sw.resize, x, 9, axes=1), problem_of(sw.resize_backward, x, (2, 9))):
        part, (need,) = problem.restrict(np.s_[1:2, 8:9])
        assert_same_bits(runner_for(part)(x[need]), runner_for(problem)(x)[1:, 8:])


def test_only_the_direction_with_long_sums_is_widened():
    shrink = problem_of(sw.resize, np.zeros(9000, "float32"), 9)
    enlarge = shrink.gradient().problem
    assert (shrink.arithmetic.sums, enlarge.arithmetic.sums) == ("float64", "float32")
    assert enlarge.gradient().problem == shrink


def test_a_part_needs_only_its_neighbourhood():
    x = np.broadcast_to(np.float32(0), (100_000, 200_000, 300_000))
    _, (need,) = problem_of(sw.resize, x, scale=(0.5, 0.5, 0.5)).restrict((slice(100, 110),) * 3)
    assert need == (slice(199, 221),) * 3


def test_the_gradient_of_the_gradient_is_the_resize():
    problem = problem_of(sw.resize, np.zeros((9, 30), "float32"), (20, 7), method="lanczos")
    assert problem.gradient().problem.gradient().problem == problem


def test_the_order_of_passes_does_not_depend_on_the_batch():
    def order(batch, size):
        x = np.broadcast_to(np.float32(0), (batch, 100, 100))
        return [axis for axis, _ in problem_of(sw.resize, x, size, layout="NHW").passes]

    assert order(1, 30) == order(500, 30) == [1, 2]
    assert order(1, 300) == order(500, 300) == [2, 1]
