"""Runs the differential test on fresh seeds: soak.py [MINUTES] [OPERATOR ...]. The default is 20 minutes.

Turns alternate between small and large arrays, the checked and the plain mode, instruction sets, and repacks.
"""

import faulthandler
import random
import sys
import time
import traceback
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from properties import REFERENCE_SCALE, check, tiny_repacks
from small_kernels import runnable_targets
from trials import MAKERS

from stridewise._jit.targets import using


def soak(minutes, names):
    targets, deadline, calls, failures = runnable_targets(), time.monotonic() + 60 * minutes, 0, 0
    while time.monotonic() < deadline and failures < 20:
        name, seed = names[calls % len(names)], random.getrandbits(32)
        scale = random.choice([REFERENCE_SCALE, REFERENCE_SCALE, 120])
        target = random.choice([targets[0], *targets])._replace(checked=random.random() < 0.5)
        calls, repacks = calls + 1, scale == REFERENCE_SCALE and random.random() < 0.3
        trying = f"{calls}: check({name!r}, {seed}, {scale}) on {target.cpu}, {target.checked=}, {repacks=}"
        print(f"{trying:120}", end="\r", file=sys.stderr, flush=True)  # what a crash was doing
        try:
            with using(target), tiny_repacks() if repacks else nullcontext():
                check(name, seed, scale)
        except Exception:
            failures += 1
            print(f"\n{trying}\n{traceback.format_exc(limit=3)}", flush=True)
    print(f"\n{calls - failures} passed, {failures} failed")
    return failures


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(soak(float(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:] or list(MAKERS)) > 0)
