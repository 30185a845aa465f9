"""What needs a process of its own: imports, and DataLoader workers."""

import multiprocessing
import subprocess
import sys

import pytest

LOADER = """
import sys, torch, stridewise as sw
from ctypes import c_int64 as word
from stridewise._runtime.pool import WORKERS
from stridewise._runtime.workers import pool_address

def collate(seeds):
    x = torch.randn(600, 700, generator=torch.Generator().manual_seed(seeds[0]))
    if torch.utils.data.get_worker_info():
        sw.transpose(x.numpy())
        assert (sw.get_num_threads(), word.from_address(pool_address + WORKERS).value) == (1, 0)
    return x, sw.transpose(x)

sw.set_num_threads(3)

if __name__ == "__main__":
    collate([0])  # the parent's threads are running when the workers start
    if "fork" in sys.argv:  # unlike a worker, a plain child keeps torch's thread count
        forking = torch.multiprocessing.get_context("fork")
        child = forking.Process(target=sw.transpose, args=(torch.empty(600, 700),))
        child.daemon = True
        child.start()
        child.join(60)
        assert child.exitcode == 0
    for start in sys.argv[1:]:
        options = dict(collate_fn=collate, num_workers=1, multiprocessing_context=start, timeout=120)
        print([torch.equal(x.T, y) for x, y in torch.utils.data.DataLoader(range(2), **options)])
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)


def test_data_loader_workers(tmp_path):
    pytest.importorskip("torch")
    starts = [start for start in ("fork", "spawn") if start in multiprocessing.get_all_start_methods()]
    (script := tmp_path / "loader.py").write_text(LOADER)
    done = python(script, *starts)
    assert done.stdout == "[True, True]\n" * len(starts), done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has no GNU OpenMP")
def test_a_child_forked_after_only_torch_has_run_does_not_wait_for_its_threads():
    code = """
import os, signal, torch
torch.set_num_threads(2)
x = torch.rand(8, 3, 512, 512) + 1
for _ in ("imported in the child", "imported in the parent"):
    if not os.fork():
        signal.alarm(100)
        import stridewise as sw
        sw.threads(2)(sw.max_pool)(x, 2, layout="NCHW")
        os._exit(0)
    print(os.wait()[1], flush=True)
    import stridewise
"""
    assert python("-c", code).stdout == "0\n0\n"


def test_a_call_on_an_ndarray_imports_no_framework():
    code = (
        "import sys, stridewise as sw; sw.transpose([[1]]); print({'torch', 'jax', 'onnx'} & {*sys.modules})"
    )
    assert python("-c", code).stdout == "set()\n"


@pytest.mark.parametrize("extra", ["torch", "onnx"])
def test_a_missing_extra_gives_its_install_command(extra):
    done = python("-c", f"import sys; sys.modules['{extra}'] = None; import stridewise.{extra}")
    assert f"pip install 'stridewise[{extra}]'" in done.stderr.splitlines()[-1]
