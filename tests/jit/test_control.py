from typing import NamedTuple

import numpy as np
import pytest
from small_kernels import run_kernel

import stridewise as sw
from stridewise import _jit as jit


def test_loops_branches_and_variables():
    def collatz(tasks, y):
        for task in tasks:
            n, steps = jit.Var(task + 1), jit.Var(0)
            for leave_if in jit.repeat():
                leave_if(n.value == 1)
                for odd in jit.branch(n.value % 2 == 1):
                    n.value = 3 * n.value + 1 if odd else n.value // 2
                steps.value += 1
            (y + task * 8).store(steps.value)

    y = np.zeros(7, "i8")
    run_kernel(collatz, y, tasks=7)
    assert y.tolist() == [0, 1, 7, 2, 5, 8, 16]


def test_a_grid_walks_in_row_major_order():
    def gather(tasks, x, y, grid):
        for source, result in grid.walk(tasks.start, tasks.stop):
            (y + result).store((x + source).load(jit.i64))

    x = np.arange(360).reshape(3, 1, 4, 5, 6)[..., ::-2]
    y = np.zeros(x.shape, x.dtype)
    grid = jit.Grid.of(x.shape, x.strides, y.strides)
    assert grid.shape == (60, 3)
    with sw.threads(3):
        run_kernel(gather, x, y, grid, tasks=grid.size, cost=1 << 30)
    assert (y == x).all()


def test_only_constants_cost_a_compile():
    class Line(NamedTuple):
        slope: float
        offset: int

    def evaluate(tasks, y, line):
        y.store(line.slope * 2 + jit.as_value(line.offset).to(jit.f64))

    y = np.zeros(1)
    codes = [
        run_kernel(evaluate, y, line).code.address
        for line in (Line(1.0, 2), Line(3.0, 4), Line(0.25, jit.Const(5)))
    ]
    assert codes[0] == codes[1] != codes[2]
    assert y[0] == 5.5


def test_a_failure_on_any_thread_is_raised():
    def refuse(tasks, bad):
        for task in tasks:
            with jit.when(task == bad):
                jit.fail("that task is bad")

    with sw.threads(4):
        run_kernel(refuse, -1, tasks=100, cost=1 << 30)
        for bad in (0, 50, 99):
            with pytest.raises(ValueError, match="that task is bad"):
                run_kernel(refuse, bad, tasks=100, cost=1 << 30)
