"""`map_tiles` on a tensor's own device."""

import numpy as np
import pytest
import torch
from gpu_runs import DEVICE
from tile_cases import Stored, check_against_the_loop

import stridewise as sw
from stridewise import _gpu

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from lanes that the interpreter masks


@pytest.mark.parametrize("seed", range(8))
def test_against_a_plain_loop(seed):
    check_against_the_loop(seed, lambda x: torch.from_numpy(x).to(DEVICE), longest=12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tiles_stay_on_the_device(dtype, monkeypatch):
    x, run, launches = torch.randn(2, 20, 27).to(DEVICE, dtype), _gpu.run, []
    monkeypatch.setattr(_gpu, "run", lambda *args: launches.append(run(*args)))
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    got = sw.map_tiles(lambda t: (-t, t[:, 0, ::2, ::2] > 0), x, 16, overlap=4, batch=3, layout="CYX")
    assert torch.equal(got[0], -x) and torch.equal(got[1], x[0, ::2, ::2] > 0) and len(launches) == 4


def test_results_go_to_a_tensor_or_to_storage():
    x, stored = torch.randn(2, 12, 14).to(DEVICE), Stored(np.zeros((12, 14), "uint8"), (5, 5))
    expected = x.clone()
    finish = None, lambda band: band.argmax(0)
    sw.map_tiles(lambda t: (-t, t), x, 8, overlap=2, finish=finish, out=(x, stored), layout="CYX")
    assert torch.equal(x, -expected) and (stored.x == expected.argmax(0).cpu().numpy()).all()
