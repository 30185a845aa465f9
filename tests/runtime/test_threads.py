import asyncio
import ctypes
import math
import os
import signal
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from processes import run_python
from small_kernels import run_kernel

import stridewise as sw
from stridewise import _jit as jit
from stridewise._jit.system import atomic_add, call
from stridewise._runtime.batch import Part, batch
from stridewise._runtime.launcher import native_entry
from stridewise._runtime.program import Program
from stridewise._runtime.quota import cpu_quota
from stridewise._runtime.workers import pool_address

USABLE = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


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
        Program(
            [batch([Part([count(jit.Work(t.size, 1 << 30), t, jit.Scratch(8))]) for t in tables], 0)]
        ).run()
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
    [("5", "3", "5"), ("", "3,2", "3"), ("", "many", str(math.ceil(min(USABLE, cpu_quota()))))],
)
def test_default_thread_count(own, openmp, expected):
    code = "print(sw.get_num_threads())"
    assert run_python(code, STRIDEWISE_NUM_THREADS=own, OMP_NUM_THREADS=openmp) == expected


def test_threads_holds_for_one_asyncio_task():
    async def job(count, turns):
        with sw.threads(count):
            for _ in range(turns):
                await asyncio.sleep(0)
            return sw.get_num_threads()

    async def both():
        return await asyncio.gather(job(198, 1), job(199, 5))

    before = sw.get_num_threads()
    assert (asyncio.run(both()), sw.get_num_threads()) == ([198, 199], before)


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        (
            "3:cpu,cpuacct:/docker/1",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_a_containers_quota(memberships, files, expected, tmp_path):
    for name, text in {
        "proc/self/cgroup": memberships,
        **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == expected


def test_the_launcher_runs_without_python():
    x, y = random_array((700, 500)), np.empty((500, 700), "f4")
    program = Program(sw.plan(sw.transpose, x)._steps())
    run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_char_p] * 2, ctypes.c_int64)(
        native_entry()
    )
    assert run(pool_address, program.words, struct.pack("2q", x.ctypes.data, y.ctypes.data), 64) == 0
    assert_same_bits(y, x.T)


@jit.kernel
def interrupt_at_first(tasks, done, raise_signal):
    for task in tasks:
        with jit.when(task == 0):
            call(raise_signal, signal.SIGINT)
        (done + task).store(jit.constant(1, jit.u8))


@pytest.fixture
def raise_signal():
    """The address of C's `raise`."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    yield ctypes.cast(ctypes.CDLL("ucrtbase" if os.name == "nt" else None)["raise"], ctypes.c_void_p).value
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_long_step_part_way(raise_signal):
    done = np.zeros(1000, "u1")
    step = interrupt_at_first(jit.Work(1000, 1 << 36), done, raise_signal)
    with sw.threads(1), pytest.raises(KeyboardInterrupt):
        Program([step]).run()
    assert 0 < done.sum() < 10


@jit.kernel
def work_until_stopped(tasks, started, raise_signal):
    for task in tasks:
        (started + task).store(jit.constant(1, jit.u8))
        with jit.when(task == 0):
            call(raise_signal, signal.SIGINT)
        for _ in jit.repeat():
            (started + task).store(jit.constant(1, jit.u8))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("is_nested", [False, True])
def test_ctrl_c_stops_a_task_that_would_never_end(raise_signal, threads, is_nested):
    started = np.zeros(2, "u1")
    step = work_until_stopped(jit.Work(2, 1 << 36), started, raise_signal)
    with sw.threads(threads), pytest.raises(KeyboardInterrupt):
        Program([batch([Part([step])], 0) if is_nested else step]).run()
    assert started[0]
    x = np.arange(1 << 20).reshape(1024, -1)
    assert (sw.transpose(x) == x.T).all()


def test_kernels_that_poll_give_the_same_bits_and_errors():
    code = """
        import zlib
        from concurrent.futures import ThreadPoolExecutor
        from stridewise._jit import steps
        steps.SLICE_COST = {}
        x = np.arange(2 * 61 * 67 * 5, dtype="f4").reshape(2, 61, 67, 5)
        run = sw.plan(sw.resize, x, (23, 90), layout="NHWC")
        values, indices = sw.argmax_pool(x, 2, layout="NHWC")
        try:
            sw.unpool(values, np.full_like(indices, 100), x.shape, 2, layout="NHWC")
        except (IndexError, ValueError) as error:
            print(error)
        print(zlib.crc32(run(x)), zlib.crc32(ThreadPoolExecutor(1).submit(sw.transpose, x).result()))
        print("polls" in run.explain())
    """
    usual, polling = (run_python(code.format(cost)).splitlines() for cost in (1 << 28, 1))
    assert (len(usual), usual[-1], polling) == (3, "False", [*usual[:2], "True"])
