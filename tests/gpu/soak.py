"""Checks the GPU kernels against the CPU's on fresh seeds: soak.py [MINUTES]. The default is 10 minutes.

It uses the device if there is one, and otherwise Triton's interpreter.
"""

import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parent.parent))
if not torch.cuda.is_available():
    os.environ |= {"TRITON_INTERPRET": "1", "STRIDEWISE_BACKEND": "triton"}

from gpu_runs import check_list, check_random

LISTS = [
    *[("u1", like, method) for like in ("pillow", "opencv", "torch", None) for method in ("linear", "cubic")],
    *[("f4", like, "linear") for like in ("pillow", "opencv", "torch", None)],
    *[("u1", "opencv", "area"), ("u2", None, "lanczos"), ("f2", None, "cubic"), ("f8", "torch", "cubic")],
    *[("i8", "pillow", "nearest"), ("i2", None, "label")],
]

if __name__ == "__main__":
    deadline, turns = time.monotonic() + 60 * (float(sys.argv[1]) if sys.argv[1:] else 10), 0
    while time.monotonic() < deadline:
        seed, (dtype, like, method) = random.getrandbits(32), LISTS[turns % len(LISTS)]
        print(f"seed {seed}, with a list of {dtype}, {like=}, {method=}", flush=True)
        with np.errstate(all="ignore"):
            check_random(seed)
            check_list(np.random.default_rng(seed), dtype, like=like, method=method)
        turns += 1
    print(f"{turns} turns passed")
