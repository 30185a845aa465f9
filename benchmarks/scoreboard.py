"""Time stridewise beside its peers and beside a plain copy, after checking its answer.

    python benchmarks/scoreboard.py [GROUP ...] [--threads N] [--every N] [--only TEXT] [--vary SEED]

Needs torch, Pillow, OpenCV, scikit-image and the Debian packages named in native/README.md.
"lead" is the fastest peer's time over ours. "copies" is our time over that of copying half as many
bytes as the operator reads and writes, which is the same traffic. Ours is a plan writing into
`out`; peers that can't take `out` get recycled memory, so nobody pays for page faults.
Exits 1 if an answer is wrong, or if a group misses its row of TARGETS. The targets are for one thread;
with more, a group must keep a lead of at least half its target, and at least 1.
"""

from __future__ import annotations

import argparse
import itertools
import math
import sys
from statistics import geometric_mean
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from cases import Case, Setting
from timing import Call, best_times, copy_buffers, line, parts, planned, recycle_memory
from workloads import GROUPS

import stridewise as sw


class Figures(NamedTuple):
    lead: float  # geometric mean
    worst: float  # lead in the worst case
    copies: float  # geometric mean


TARGETS = {
    "patches": Figures(4.0, 1.0, 1.4),
    "unfold": Figures(8.0, 3.0, 2.0),
    "transpose": Figures(2.5, 0.9, 1.6),
    "pool": Figures(3.5, 0.9, 1.8),
    "lrn": Figures(10.0, 1.0, 3.5),
    "resample": Figures(5.0, 1.0, 3.0),
    "pillow": Figures(1.3, 0.8, math.inf),
    "opencv": Figures(2.0, 0.9, math.inf),
    "loader": Figures(2.0, 1.5, math.inf),
}


class Score(NamedTuple):
    """One case's times, in seconds."""

    name: str
    ours: float
    copy: float
    peers: dict[str, float]
    right: bool

    @property
    def lead(self) -> float:
        return min(self.peers.values()) / self.ours

    @property
    def copies(self) -> float:
        return self.ours / self.copy

    def __str__(self) -> str:
        times = {**self.peers, "ours": self.ours}
        return line(self.name, self.lead, self.copies, times) + ("" if self.right else "  WRONG")


class Standing(NamedTuple):
    """One group's cases, and what is asked of them."""

    name: str
    scores: list[Score]
    target: Figures

    @property
    def figures(self) -> Figures:
        leads = [score.lead for score in self.scores]
        return Figures(geometric_mean(leads), min(leads), geometric_mean(s.copies for s in self.scores))

    @property
    def wrong(self) -> int:
        return sum(not score.right for score in self.scores)

    @property
    def met(self) -> bool:
        (lead, worst, copies), target = self.figures, self.target
        return not self.wrong and lead >= target.lead and worst >= target.worst and copies <= target.copies

    def __str__(self) -> str:
        (lead, worst, copies), target = self.figures, self.target
        return (
            f"{self.name}: lead {lead:.2f} (>={target.lead}), worst {worst:.2f} (>={target.worst}), "
            f"copies {copies:.2f} (<={target.copies}), {self.wrong} wrong of {len(self.scores)}"
        )


def is_right(got: Any, case: Case) -> bool:
    for ours, theirs in zip(parts(got), parts(case.expected), strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return False
        if case.tolerance == 0:
            if not np.array_equal(ours, theirs):
                return False
        elif not np.abs(ours.astype(np.float32) - theirs).max() <= case.tolerance * np.abs(theirs).max():
            return False
    return True


def our_call(case: Case) -> Call:
    op = getattr(sw, case.op)
    if case.planned:
        return planned(op, case.arrays, *case.args, **case.options)
    return lambda: op(*case.arrays, *case.args, **case.options)


def score_case(case: Case, threads: int) -> Score:
    source, target = copy_buffers(*case.arrays, case.expected)
    a, b = torch.from_numpy(source), torch.from_numpy(target)
    copies = {"copy numpy": lambda: np.copyto(target, source), "copy torch": lambda: b.copy_(a)}
    ours = our_call(case)
    right = is_right(ours(), case)
    times = best_times({**case.peers, **copies, "ours": ours}, threads)
    peers = {peer: times[peer] for peer in case.peers}
    return Score(case.name, times["ours"], min(times[name] for name in copies), peers, right)


def score_group(name: str, args: argparse.Namespace) -> Standing:
    scores = []
    for build in itertools.islice(GROUPS[name](Setting(args.threads, args.vary)), 0, None, args.every):
        case = build()
        if args.only in case.name:
            scores.append(score_case(case, args.threads))
            print(scores[-1], flush=True)
    target = TARGETS[name]
    if args.threads > 1:
        target = Figures(max(1.0, target.lead / 2), 0.0, math.inf)
    return Standing(name, scores, target)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=" ".join(GROUPS))
    parser.add_argument("--threads", type=positive, default=1)
    parser.add_argument("--every", type=positive, default=1, help="take every Nth case")
    parser.add_argument("--only", default="", help="take the cases whose name holds this text")
    parser.add_argument("--vary", type=int, default=0, help="move every extent by up to a fifth")
    return parser


def run(args: argparse.Namespace) -> list[Standing]:
    """Time and print the chosen cases. Groups with none are left out."""
    if unknown := set(args.groups) - set(GROUPS):
        sys.exit(f"no group {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    recycle_memory()
    for set_threads in (torch.set_num_threads, cv2.setNumThreads, sw.set_num_threads):
        set_threads(args.threads)
    standings = [group for name in args.groups or GROUPS if (group := score_group(name, args)).scores]
    if not standings:
        sys.exit(f"no case has {args.only!r} in its name")
    print(*standings, sep="\n")
    return standings


if __name__ == "__main__":
    sys.exit(not all(group.met for group in run(make_parser(__doc__).parse_args())))
