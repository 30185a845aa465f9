import numpy as np
import pytest
from arrays import assert_no_drift, drifter, hard_to_cast, random_array
from gpu_cases import BF16, CHOSEN, RANDOM, problem_of, with_gradient
from gpu_runs import DEVICE, FORMS, assert_same, check, check_random, run

import stridewise as sw


@pytest.mark.parametrize("name", CHOSEN)
def test_each_path_agrees_with_the_cpu(name):
    for problem, inputs in with_gradient(*CHOSEN[name]()):
        check(problem, inputs, FORMS[len(name) % len(FORMS)])


@pytest.mark.parametrize("seed", range(len(RANDOM) * (5 if DEVICE.type == "cuda" else 1)))
def test_random_problems_agree_with_the_cpu_on_any_strides(seed):
    check_random(seed)


@pytest.mark.parametrize("source", ["float32", "float64", "int64", BF16])
@pytest.mark.parametrize("target", ["bool", "uint8", "int16", "int32", "uint64", "float16", BF16])
def test_casts_round_and_saturate_as_on_the_cpu(source, target):
    edges = [
        0,
        -0.0,
        0.5,
        1.5,
        -2.5,
        255.5,
        -32768.5,
        2049,
        1 + 2**-8,
        1 + 2**-8 + 2**-40,
        2**31,
        -(2**40),
        2**62,
    ]
    x = np.array(edges + [np.nan, np.inf, -np.inf, 2.0**64] * (source != "int64")).astype(source)
    problem, inputs = problem_of(sw.reorder, [x], "W", "W", dtype=target)
    assert_same(run(problem, inputs, False)[0], sw.reorder(x, "W", "W", dtype=target))


@pytest.mark.parametrize(("source", "target"), [("i8", "u8"), ("i8", "f4"), ("f4", "f8")])
def test_nearest_casts_as_reorder_does(source, target):
    x = hard_to_cast(source)
    (got,) = run(*problem_of(sw.resize, [x], scale=2, method="nearest", dtype=target), False)
    assert_same(got, sw.reorder(x, "W", "W", dtype=target).repeat(2))


def test_a_sum_just_below_a_half_rounds_as_in_scipy():
    x = np.nextafter([-0.5, 0.5], 0)
    (got,) = run(*problem_of(sw.resize, [x], 3, dtype="int8", like="scipy"), False)
    assert_same(got, pytest.importorskip("scipy.ndimage").zoom(x, 1.5, "int8", order=1, mode="nearest"))
    assert_same(got, sw.resize(x, 3, dtype="int8", like="scipy"))


@pytest.fixture
def soon_long(monkeypatch):
    """The interpreter takes seconds over a thousand terms."""
    monkeypatch.setattr("stridewise._geometry.sums.LONG_SUM", 256)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_steep_shrink_keeps_a_constant(dtype, soon_long):
    x = drifter(300, dtype)
    assert_no_drift(run(*problem_of(sw.resize, [x], 1, method="area"), False)[0], x[:1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_windows_over_one_element_do_not_drift(dtype, soon_long):
    dy = drifter(300, dtype)
    for problem, inputs in [
        problem_of(sw.fold, [dy[None]], (1,), 300, padding=[(299, 0)], edge="edge"),
        problem_of(sw.adaptive_avg_pool_backward, [dy], (1,)),
        problem_of(sw.adaptive_max_pool_backward, [dy, np.zeros(300, "int64")], (1,)),
    ]:
        assert_no_drift(run(problem, inputs, False)[0], [300 * float(dy[0])])


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_a_long_average_keeps_a_constant(dtype):
    x = drifter(70_000, dtype)
    assert_no_drift(run(*problem_of(sw.adaptive_avg_pool, [x], 1), False)[0], x[:1])


def test_a_wide_normalization_does_not_drift():
    x = drifter(260, "float32")
    problem, inputs = problem_of(sw.lrn, [x], 520, alpha=2, k=0, return_scale=True, layout="C")
    assert_no_drift(run(problem, inputs, False)[1], x.astype(float) ** 2)


def test_a_large_window_gives_the_same_bits_by_one_thread_as_by_many():
    x = random_array((2**8, 7, 5, 2**7))
    for operator in (sw.adaptive_avg_pool, sw.adaptive_max_pool):
        whole, part = (run(*problem_of(operator, [each], 1, layout="NHWC"), True)[0] for each in (x, x[:2]))
        assert_same(whole[:2], part)


def test_a_warp_has_derivatives_of_the_second_order():
    problem, (x, matrix) = CHOSEN["warp"]()
    of_matrix, dy = problem.gradient(1).problem, random_array(x.shape, seed=1)
    for place in range(3):
        second, saved, _ = of_matrix.gradient(place)
        check(
            second,
            [matrix[::-1].copy(), *((dy, np.nan_to_num(x, posinf=0), matrix)[at] for at in saved)],
            "dense",
        )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_scatter_keeps_small_sums_beside_large_and_wild_ones(dtype):
    dy = np.array([1e6, *[1e-9] * 100, np.inf, np.inf, -np.inf, 3], dtype)
    points = np.array([0, *[1] * 100, 2, 3, 3, 4.25], dtype)[:, None]
    dx, _ = run(*problem_of(sw.remap_backward, [dy, np.zeros(6, dtype), points]), False)
    assert_no_drift(dx, [1e6, 100 * float(dy[1]), np.inf, np.nan, 2.25, 0.75])


def test_a_warp_takes_complex_numbers():
    x, matrix = random_array((4, 10)).view("c8"), np.array([[0.9, 0.4, -0.2], [-0.3, 1.1, 0.7]])
    (got,) = run(*problem_of(sw.warp, [x, matrix], fill=2j), True, "gapped")
    np.testing.assert_allclose(got, sw.warp(x, matrix, fill=2j), atol=1e-6)
