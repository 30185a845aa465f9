import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import stridewise as sw
from stridewise import _gpu


def test_the_kernels_in_the_interpreter():
    here = Path(__file__).parent
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", here / "running"],
        env=os.environ | {"TRITON_INTERPRET": "1", "STRIDEWISE_BACKEND": "triton"},
        cwd=here.parents[1],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_cpu_tensors_need_the_interpreter():
    x = torch.zeros(2, 3)
    with pytest.raises(ValueError, match="TRITON_INTERPRET=1"):
        _gpu.run(sw.transpose.__wrapped__(sw.Spec((2, 3), "float32")).problem, [x], [torch.empty(3, 2)])
