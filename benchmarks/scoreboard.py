"""Time stridewise beside its peers and beside a plain copy, after checking its answer.

    python benchmarks/scoreboard.py [GROUP ...] [--threads N] [--every N] [--only TEXT] [--vary SEED]

`make rivals` installs what it needs, and docs/scoreboard.md has the method.
Exits 1 if an answer is wrong, or if a group misses its row of AIMS in standings.py.
"""

from __future__ import annotations

import cxx_runtime  # noqa: F401

# isort: split
import argparse
import itertools
import math
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rivals
import torch
from cases import Case, Setting
from standings import Score, Standing
from timing import Call, best_times, copy_buffers, line, planned, recycle_memory
from workloads import GROUPS

import stridewise as sw


def score_case(group: str, case: Case, ours: Call, right: bool, threads: int) -> Score:
    peers, left_out = dict(case.peers), []
    for entry in rivals.entries(group, case, threads):
        if entry.qualifies(case):
            peers[entry.name] = entry.run
        else:
            left_out.append(entry.name)
    source, target = copy_buffers(*case.arrays, case.expected)
    a, b = torch.from_numpy(source), torch.from_numpy(target)
    copies = {"copy numpy": partial(np.copyto, target, source), "copy torch": partial(b.copy_, a)}
    times = best_times({**peers, **copies, "ours": ours}, threads)
    copy = min(times[name] for name in copies)
    return Score(case.name, times["ours"], copy, {peer: times[peer] for peer in peers}, left_out, right)


def show(score: Score) -> None:
    times = {"ours": score.ours, **dict(sorted(score.peers.items(), key=lambda item: item[1]))}
    notes = [f"{rival} has another answer" for rival in score.left_out] + ["WRONG"] * (not score.right)
    print(line(score.name, score.lead, score.copies, times), *notes, sep="  ", flush=True)


def advance(standing: Standing, args: argparse.Namespace, deadline: float) -> None:
    """Score the group's remaining cases, until the deadline passes."""
    builds = GROUPS[standing.name](Setting(args.threads, args.vary))
    for build in itertools.islice(builds, standing.passed * args.every, None, args.every):
        case = build()
        standing.passed += 1
        if args.only not in case.name:
            continue
        try:
            ours = case.ours or planned(getattr(sw, case.op), case.arrays, *case.args, **case.options)
            answer = ours()
        except (AttributeError, TypeError, ValueError) as error:
            standing.scores, standing.refusal = [], f"{type(error).__name__}: {error}"
            break
        standing.scores.append(score_case(standing.name, case, ours, case.is_right(answer), args.threads))
        show(standing.scores[-1])
        if time.monotonic() > deadline:
            return
    standing.finished = True


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=" ".join(GROUPS))
    parser.add_argument("--threads", type=positive, default=1)
    parser.add_argument("--every", type=positive, default=1, help="take every Nth case")
    parser.add_argument("--only", default="", help="take the cases whose name holds this text")
    parser.add_argument("--vary", type=int, default=0, help="move every extent by up to a fifth")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="go on from the results there, and add to them"
    )
    parser.add_argument(
        "--seconds", type=float, default=math.inf, help="stop after the case that passes this"
    )
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no group {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    return args


def main() -> int:
    args = arguments()
    recycle_memory()
    for set_threads in (torch.set_num_threads, cv2.setNumThreads, sw.set_num_threads):
        set_threads(args.threads)
    standings, deadline = [], time.monotonic() + args.seconds
    for name in args.groups or GROUPS:
        file = args.keep and args.keep / f"{name}.json"
        standing = Standing.load(file) if file and file.exists() else Standing(name, args.threads)
        if not standing.finished and time.monotonic() < deadline:
            standing.absent = sorted({*standing.absent, *rivals.ABSENT})
            advance(standing, args, deadline)
            if file:
                standing.save(file)
        if standing.scores or standing.refusal:
            standings.append(standing)
    if not standings:
        sys.exit(f"no case has {args.only!r} in its name")
    print(*standings, sep="\n")
    if rivals.ABSENT:
        print(f"The leads are overstated: {', '.join(rivals.ABSENT)} did not run. See `make rivals`.")
    return not all(standing.met for standing in standings)


if __name__ == "__main__":
    sys.exit(main())
