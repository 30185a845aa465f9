import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from kernels import run_kernel
from processes import run_python

import stridewise as sw
from stridewise import _jit as jit
from stridewise._jit.system import atomic_add
from stridewise._runtime.program import Program, side_by_side


@jit.kernel
def count(tasks, counts, scratch):
    for task in tasks:
        scratch.store(task)  # another thread's task would show here, if scratch were shared
        atomic_add(counts + task * 8, 1)
        atomic_add(counts + scratch.load(jit.i64) * 8, 10)


@pytest.mark.parametrize("threads", [1, 2, 3, 8, 33])
def test_each_task_runs_once(threads):
    with sw.threads(threads):
        for tasks in (1, 2, 7, 64, 100_003):
            counts = np.zeros(tasks, "i8")
            program = Program([count(jit.Work(tasks, 1 << 40), counts, jit.Scratch(8))])
            for _ in range(20):
                program.run()
            assert (counts == 220).all()


def test_steps_side_by_side():
    tables = [np.zeros(tasks, "i8") for tasks in range(1, 30)]
    with sw.threads(4):
        Program([side_by_side([count(jit.Work(t.size, 1 << 30), t, jit.Scratch(8)) for t in tables])]).run()
    assert all((table == 11).all() for table in tables)


def test_sixteen_callers_at_once():
    x = random_array((700, 500))
    shared = sw.plan(sw.transpose, x)

    def call(seed):
        with sw.threads(3):
            for turn in range(20):
                own = x[seed + turn :, :: 1 + turn % 2]
                assert_same_bits(sw.transpose(own), own.T)
                assert_same_bits(shared(x[::-1] if turn % 2 else x), (x[::-1] if turn % 2 else x).T)

    with ThreadPoolExecutor(16) as callers:
        list(callers.map(call, range(16)))


def test_no_memory_for_scratch_is_an_error():
    with pytest.raises(MemoryError, match="scratch"):
        run_kernel(lambda tasks, scratch: None, jit.Scratch(1 << 55))


def test_threads_holds_for_one_thread_and_one_block():
    before, seen = sw.get_num_threads(), []
    with sw.threads(before + 5):
        with pytest.raises(KeyError), sw.threads(1):
            raise KeyError
        other = threading.Thread(target=lambda: seen.append(sw.get_num_threads()))
        other.start()
        other.join()
        assert (sw.get_num_threads(), seen) == (before + 5, [before])
    sw.set_num_threads(before + 1)
    assert sw.get_num_threads() == before + 1
    sw.set_num_threads(before)


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (2.0, TypeError), ("2", TypeError), (True, TypeError)]
)
def test_bad_thread_counts(count, error):
    with pytest.raises(error, match="n is"):
        sw.set_num_threads(count)


@pytest.mark.parametrize(
    ("own", "openmp", "expected"),
    [("5", "3", "5"), ("", "3,2", "3"), ("", "many", str(len(os.sched_getaffinity(0))))],
)
def test_default_thread_count(own, openmp, expected):
    code = "print(sw.get_num_threads())"
    assert run_python(code, STRIDEWISE_NUM_THREADS=own, OMP_NUM_THREADS=openmp) == expected
