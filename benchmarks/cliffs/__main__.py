"""Hunts for slow kinds of problem: times random calls beside their peers and a copy, and prints the worst.

python benchmarks/cliffs [FAMILY ...] [--count N] [--seed S] [--worst N] [--bytes N]

"copies" is our time over that of a copy with the same traffic. "lead" is the fastest peer's time over ours.
Exits 1 if a call takes more than twice that peer's time. `--seed S --count 1` repeats one call.
"""

from __future__ import annotations

import argparse
import importlib
import math
import os
import pkgutil
import random
import sys
import time
from statistics import geometric_mean
from typing import NamedTuple

sys.path.insert(0, os.path.dirname(sys.path.pop(0)))  # so that this folder is a package among the benchmarks

import cv2
import torch
from timing import Call, plain_copy, planned, recycle_memory

import cliffs
import stridewise as sw

FAMILIES = [module.name for module in pkgutil.iter_modules(cliffs.__path__) if module.name != "__main__"]
LEAST_LEAD = 0.5


class Timed(NamedTuple):
    copies: float
    lead: float  # infinite, if no peer does the job
    text: str


def least_seconds(call: Call, enough: float = math.inf) -> float:
    """A call that takes longer than `enough` runs only twice."""
    times: list[float] = []
    while len(times) < 2 or (
        min(times) < enough and (len(times) < 3 or (len(times) < 10 and sum(times) < 0.002))
    ):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def timed(family: str, seed: int) -> Timed:
    drawn = importlib.import_module(f"cliffs.{family}").draw(random.Random(f"{family} {seed}"))
    ours = planned(drawn.op, drawn.arrays, *drawn.args, **drawn.options)
    seconds, peers = least_seconds(ours), {"no peer": math.inf}
    copies = seconds / least_seconds(plain_copy(drawn.arrays, ours()))
    for name, call in drawn.peers.items():
        try:
            peers[name] = least_seconds(call, 3 * seconds)
        except (TypeError, ValueError, RuntimeError, cv2.error):
            continue
    peer, x = min(peers, key=peers.__getitem__), drawn.arrays[0]
    given = [drawn.note, *drawn.args, *(f"{name}={value}" for name, value in drawn.options.items() if value)]
    call_text = f"{drawn.op.__name__} {x.dtype}{list(x.shape)} {' '.join(map(str, given)).strip()}"
    lead = peers[peer] / seconds
    return Timed(
        copies, lead, f"copies {copies:5.1f}  lead {lead:6.2f} over {peer:10}  seed {seed:<4} {call_text}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=" ".join(FAMILIES))
    for name, default in (("count", 100), ("seed", 0), ("worst", 10), ("bytes", cliffs.INPUT_BYTES)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    if unknown := set(args.families) - set(FAMILIES):
        parser.error(f"no family {', '.join(unknown)}; there are {', '.join(FAMILIES)}")
    cliffs.INPUT_BYTES, least = args.bytes, math.inf
    recycle_memory()
    for library in (sw.set_num_threads, torch.set_num_threads, cv2.setNumThreads):
        library(1)
    for family in args.families or FAMILIES:
        found = sorted((timed(family, args.seed + n) for n in range(args.count)), reverse=True)
        print(f"{family}: {geometric_mean(each.copies for each in found):.1f} copies in the mean. The most:")
        print(*(each.text for each in found[: args.worst]), sep="\n", flush=True)
        if rivalled := sorted((each for each in found if each.lead < math.inf), key=lambda each: each.lead):
            mean, least = geometric_mean(each.lead for each in rivalled), min(least, rivalled[0].lead)
            print(f"{family}: a mean lead of {mean:.1f} in {len(rivalled)} calls with a peer. The least:")
            print(*(each.text for each in rivalled[: args.worst]), sep="\n", flush=True)
    return int(least < LEAST_LEAD)


if __name__ == "__main__":
    sys.exit(main())
