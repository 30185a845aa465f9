"""Run the scoreboard and write its page and chart: scoreboard.md and img/speed.svg under docs/.

    python benchmarks/report.py [GROUP ...] [--under COMMAND] [--pause SECONDS]

It runs in pieces of about a minute, a process each, and keeps each group's results in build/scoreboard.
Groups that are named are timed again; the others keep their last results. With none named, all are timed.
Exits 1 if an answer is wrong. A missed aim is reported, not an error.
"""

from __future__ import annotations

import argparse
import platform
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from chart import draw
from native.shims import ONEDNN3
from standings import AIMS, PEER_NAMES, Score, Standing

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "build" / "scoreboard"
PIECE_SECONDS = 40
RUNS = {"listed": [], "varied": ["--vary", "1"], "two-threads": ["--threads", "2"]}
SAMPLED = {"patches": ["--every", "5"]}  # in the runs after the first
Run = list[Standing]

PACKAGES = (
    "stridewise",
    "llvmlite",
    "NumPy",
    "torch",
    "Pillow",
    "opencv-python-headless",
    "SciPy",
    "scikit-image",
)
PACKAGES += ("JAX", "onnxruntime", "ai-edge-litert", "cykooz.resizer", "tinybrain")
DEBIAN_PACKAGES = {"Eigen": "libeigen3-dev", "XNNPACK": "libxnnpack-dev", "oneDNN": "libdnnl-dev"}

PAGE = """\
# Scoreboard

`make bench` installs the rivals, times every case and writes this page. [Speed](speed.md#the-rivals) says who
the rivals are and how each is used.

![The lead over the fastest peer in every case](img/speed.svg)

{summary}
Means are geometric. A peer's slow paths raise a mean, so read the worst lead beside it.

## Other shapes, and two threads

Each cell has the mean lead, the worst lead and the cases lost. `--vary 1` moves every extent by up to a
fifth. Of the patches, these two runs take every fifth case.

{others}
## Method

Our answer is checked against a peer's before it is timed. A time is the least over rounds in which the
contenders take turns. For a single operator, ours is a plan writing into `out`, and no set-up is timed.
For preprocessing, new sizes and warps, ours is the plain function, with its planning and allocation.
Memory is recycled, so nobody pays for page faults. Where a peer has several routes, its quickest counts.

- **lead** is the fastest peer's time over ours. Below 1, the case is lost.
- **copies** is our time over that of a plain copy with the same memory traffic.

Hardware: {hardware}. Other work on the host can move a single case by a factor of two.

Software: {software}.
"""


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def hardware() -> str:
    from stridewise._jit import target

    facts = dict(re.findall(r"(?m)^\s*([^:\n]+):[ \t]*(.*)$", output_of("env", "LC_ALL=C", "lscpu")))
    model = f"{facts['Model name']} ({target().cpu}, {target().name}), {facts['CPU(s)']} CPUs"
    return model + (", virtual machine" if "Hypervisor vendor" in facts else "") + "; 1 thread"


def software() -> str:
    found = [platform.system(), f"Python {platform.python_version()}"]
    found += [f"{name} {version(name)}" for name in PACKAGES]
    found += [f"oneDNN {record.name.split('-')[1]}" for record in ONEDNN3.glob("conda-meta/onednn-3*.json")]
    for name, package in DEBIAN_PACKAGES.items():
        found.append(
            f"Debian's {name} {output_of('dpkg-query', '--show', '--showformat=${Version}', package)}"
        )
    return ", ".join(found)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, rule, *rows))


def microseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def ratio(value: float) -> str:
    return f"{value:.{2 if value >= 0.01 else 4}f}"


def summary_row(group: Standing) -> list[object]:
    aim = group.aim
    asked = f"lead {aim.lead:g}{f' or copies {aim.copies:g}' if aim.copies else ''}, worst {aim.worst:g}"
    if group.refusal:
        return [aim.title, *[""] * 5, asked, "**not run**"]
    figures = map(ratio, (group.lead, group.worst, group.copies))
    return [aim.title, len(group.scores), group.lost, *figures, asked, "met" if group.met else "**missed**"]


def brief(group: Standing) -> str:
    if group.refusal:
        return "not run"
    wrong = f", **{group.wrong} wrong**" if group.wrong else ""
    return f"{ratio(group.lead)}, {ratio(group.worst)}, {group.lost} of {len(group.scores)}{wrong}"


def case_row(score: Score, peers: list[str]) -> list[str]:
    name = score.name + ("" if score.right else " **wrong answer**")
    lead = f"**{ratio(score.lead)} lost**" if score.lead < 1 else ratio(score.lead)
    times = (score.ours, score.copy, *map(score.best_of_each_peer.get, peers))
    return [name, lead, ratio(score.copies), *map(microseconds, times)]


def section(group: Standing) -> str:
    header = ("case", "lead", "copies", "ours", "copy", *map(PEER_NAMES.get, group.peers))
    notes = "".join(
        f" {PEER_NAMES[peer]} gave another answer in {count} of the cases, and is left out there."
        for peer, count in group.left_out.items()
    )
    cases = table(header, (case_row(score, group.peers) for score in group.scores))
    return f"\n## {group.aim.title}\n\nTimes are in microseconds.{notes}\n\n{cases}"


def page(listed: Run, varied: Run, threaded: Run) -> str:
    header = ("group", "cases", "lost", "mean lead", "worst lead", "mean copies", "aim", "")
    others = [[one.aim.title, brief(one), brief(two)] for one, two in zip(varied, threaded)]
    return PAGE.format(
        summary=table(header, map(summary_row, listed)),
        others=table(("group", "`--vary 1`", "`--threads 2`"), others),
        hardware=hardware(),
        software=software(),
    ) + "".join(section(group) for group in listed if group.scores)


def measure(run: str, group: str, args: argparse.Namespace) -> Standing:
    file = RESULTS / run / f"{group}.json"
    options = [*RUNS[run], *(SAMPLED.get(group, []) if RUNS[run] else []), "--seconds", str(PIECE_SECONDS)]
    command = [sys.executable, ROOT / "benchmarks" / "scoreboard.py", group, "--keep", file.parent, *options]
    standing = Standing.load(file) if file.exists() else None
    while not (standing and standing.finished):
        subprocess.run([*shlex.split(args.under), *command])
        before, standing = standing, Standing.load(file) if file.exists() else None
        if standing == before:
            sys.exit(f"{group} got no further in the run {run!r}; --resume goes on from here")
        if standing.absent:
            file.unlink()
            sys.exit("The page needs every rival.")
        time.sleep(args.pause)
    return standing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=" ".join(AIMS))
    parser.add_argument("--resume", action="store_true", help="time only what has no results yet")
    parser.add_argument(
        "--under", default="", metavar="COMMAND", help="starts each piece, as `taskset -c 2,3`"
    )
    parser.add_argument("--pause", type=float, default=0, metavar="SECONDS", help="the wait after each piece")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(AIMS):
        parser.error(f"no group {', '.join(unknown)}; there are {', '.join(AIMS)}")
    for group in args.groups or ([] if args.resume else AIMS):
        for file in RESULTS.glob(f"*/{group}.json"):
            file.unlink()
    runs = [[measure(run, group, args) for group in AIMS] for run in RUNS]
    draw([group for group in runs[0] if group.scores], hardware(), ROOT / "docs" / "img" / "speed.svg")
    (ROOT / "docs" / "scoreboard.md").write_text(page(*runs), "utf-8")
    print(*runs[0], sep="\n")
    return any(group.wrong for run in runs for group in run)


if __name__ == "__main__":
    sys.exit(main())
