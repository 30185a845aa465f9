import numpy as np

from stridewise._jit import Operand, Work, i64, kernel
from stridewise._jit.barrier import anchored
from stridewise._runtime.program import Program


def test_an_anchored_pointer_sees_earlier_stores():
    @kernel
    def running_sum(tasks, x):
        for task in tasks:
            here = x + 8 * task
            (here + 8).store(anchored(here).load(i64) + anchored(here).item(i64, 1))

    x = np.arange(6)
    Program([running_sum(Work(5, 0), Operand.of(0, x))]).run(x)
    assert x.tolist() == [0, 1, 3, 6, 10, 15]
