"""Fork, Ctrl-C, exit, idleness and memory: each in a process of its own."""

import pytest
from processes import linux_only, posix_only, run_python

THREADS = dict(STRIDEWISE_NUM_THREADS=4)


@linux_only
@pytest.mark.parametrize(
    "busy_with", ["sw.transpose(x)", "sw.transpose(np.zeros((40, 40), f'V{turn}'))"], ids=["call", "compile"]
)
def test_fork_while_another_thread_is_busy(tmp_path, busy_with):
    code = f"""
        import signal
        x, running = np.arange(2**20).reshape(1024, -1), True
        def work():
            turn = 0
            while running:
                turn += 1
                {busy_with}
                time.sleep(0.001)
        threading.Thread(target=work).start()
        statuses = []
        for child in range(6):
            if (pid := os.fork()) == 0:
                signal.alarm(45)
                y = x[::child + 1].astype("f4")
                right = (sw.transpose(x) == x.T).all() and (sw.transpose(y) == y.T).all()
                os._exit(0 if right and len(os.listdir("/proc/self/task")) >= 4 else 1)
            statuses.append(os.waitpid(pid, 0)[1])
        running = False
        print(statuses)
    """
    assert run_python(code, STRIDEWISE_CACHE_DIR=tmp_path, **THREADS) == str([0] * 6)


@posix_only
def test_ctrl_c_leaves_the_library_working(tmp_path):
    code = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x = np.arange(2**20).reshape(1024, -1)
        sw.transpose(x)
        sys.unraisablehook = lambda _: None  # a signal that lands in a finalizer is lost; the timer repeats
        for turn in range(1, 40):
            y = x.astype("u1").view(f"V{1 << turn % 4}")[:, :: turn % 13 + 1]  # often a new kernel
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001 * turn, 0.5)
                while True:
                    sw.transpose(x), sw.transpose(y)
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
            assert sw.transpose(y).tobytes() == y.T.tobytes() and (sw.transpose(x) == x.T).all()
        print("right")
    """
    assert run_python(code, STRIDEWISE_CACHE_DIR=tmp_path, **THREADS) == "right"


def test_exit_during_a_call():
    code = """
        x = np.zeros((2000, 2000))
        sw.transpose(x)
        def work():
            while True:
                sw.transpose(x)
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
        print("leaving")
    """
    assert run_python(code, **THREADS) == "leaving"


@linux_only
def test_idle_workers_go_to_sleep():
    code = """
        from pathlib import Path
        x, before = np.zeros((2000, 2000)), set(Path("/proc/self/task").iterdir())
        sw.transpose(x)
        workers = set(Path("/proc/self/task").iterdir()) - before
        def asleep():
            return all("S (sleeping)" in (worker / "status").read_text() for worker in workers)
        while not asleep():
            time.sleep(0.05)
        def switches():
            return [(worker / "status").read_text().split("voluntary_ctxt")[1:] for worker in workers]
        before = switches()
        time.sleep(0.3)
        print(len(workers), switches() == before)
    """
    assert run_python(code, **THREADS) == "3 True"


@linux_only
def test_memory_does_not_grow():
    code = """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        x, tiny = np.zeros((400, 400), "u1"), np.zeros((8, 8), "f4")
        def sizes(first):
            for h in range(first, first + 100):
                for w in range(200, 300):
                    sw.resize(x[:h, :w], (16, 16), like="pillow")
        sizes(200)
        sw.transpose(tiny)
        before = resident()
        sizes(300)
        for _ in range(1_000_000):
            sw.transpose(tiny)
        print(resident() - before)
    """
    assert int(run_python(code)) < 4 << 20


def test_import_loads_no_compiler_and_no_framework():
    code = """
        from stridewise import *
        print({"llvmlite", "torch", "dask", "jax", "PIL", "onnx", "triton"} & set(sys.modules))
    """
    assert run_python(code) == "set()"
