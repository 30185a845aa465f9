"""Run the scoreboard and write its table and chart: scoreboard.md and img/speed.svg under docs/.

    python benchmarks/report.py [--docs DIR] [the options of scoreboard.py]

Exits 1 if an answer is wrong. A missed target is reported, not an error.
"""

from __future__ import annotations

import math
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import cv2
import scoreboard
from matplotlib import rc_context
from matplotlib.figure import Figure
from scoreboard import Score, Standing

TITLES = {
    "patches": "Patches, channels last",
    "unfold": "Unfold and fold, channels first",
    "transpose": "Transposes and reorders",
    "pool": "Pooling",
    "lrn": "Local response normalization",
    "resample": "Float resize and its gradient",
    "pillow": "uint8 resize like Pillow",
    "opencv": "uint8 resize like OpenCV",
    "loader": "Preprocessing a batch",
}
PEER_NAMES = {"eigen": "Eigen", "numpy": "NumPy", "onednn": "oneDNN", "opencv": "OpenCV", "pillow": "Pillow"}
PEER_NAMES |= {"torch": "torch", "xnnpack": "XNNPACK"}
DEBIAN_PACKAGES = {"Eigen": "libeigen3-dev", "XNNPACK": "libxnnpack-dev", "oneDNN": "libdnnl-dev"}
WON, LOST, INK = "#2b7bba", "#d1495b", "#222222"

METHOD = """\
Each answer is checked against a peer's before it is timed. A time is the least over rounds in which the
contenders take turns. Ours is a plan writing into `out` (for preprocessing, the plain function); peers that
can't take `out` get recycled memory, so nobody pays for page faults.

- **lead** is the fastest peer's time over ours. Below 1, the case is lost.
- **copies** is our time over that of a plain copy with the same memory traffic.
"""


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def processor() -> str:
    facts = dict(re.findall(r"(?m)^\s*([^:\n]+):[ \t]*(.*)$", output_of("env", "LC_ALL=C", "lscpu")))
    model = facts["Model name"] + (f" (family {facts['CPU family']})" if "CPU family" in facts else "")
    return f"{model}, {facts['CPU(s)']} CPUs" + (", virtual machine" if "Hypervisor vendor" in facts else "")


def versions() -> dict[str, str]:
    found = {name: version(name) for name in ("stridewise", "llvmlite", "NumPy", "torch", "Pillow")}
    found["OpenCV"] = cv2.__version__
    for name, package in DEBIAN_PACKAGES.items():
        found[name] = output_of("dpkg-query", "--show", "--showformat=${Version}", package)
    return found


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, rule, *rows))


def microseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def peers_of(group: Standing) -> list[str]:
    return list(dict.fromkeys(peer for score in group.scores for peer in score.peers))


def summary_row(group: Standing) -> list[object]:
    (lead, worst, copies), target = group.figures, group.target
    asked = [f"lead {target.lead:g}", f"worst {target.worst:g}", f"copies {target.copies:g}"]
    goal = ", ".join(text for text, figure in zip(asked, target) if 0 < figure < math.inf)
    lost = sum(score.lead < 1 for score in group.scores)
    figures = (f"{lead:.2f}", f"{worst:.2f}", f"{copies:.2f}")
    return [TITLES[group.name], len(group.scores), lost, *figures, goal, "met" if group.met else "**missed**"]


def case_row(score: Score, peers: list[str]) -> list[str]:
    name = score.name + ("" if score.right else " **wrong answer**")
    lead = f"**{score.lead:.2f} lost**" if score.lead < 1 else f"{score.lead:.2f}"
    times = (score.ours, score.copy, *map(score.peers.get, peers))
    return [name, lead, f"{score.copies:.2f}", *map(microseconds, times)]


def page(standings: list[Standing], setting: str, command: str) -> str:
    software = ", ".join(f"{name} {number}" for name, number in versions().items())
    header = ("group", "cases", "lost", "mean lead", "worst lead", "mean copies", "target", "")
    sections = [
        "# Scoreboard\n",
        f"Written by `{command}`.\n",
        "![The lead over the fastest peer in every case](img/speed.svg)\n",
        table(header, map(summary_row, standings)),
        "Means are geometric. A peer's slow paths raise a mean, so read the worst lead beside it.\n",
        "## Method\n",
        METHOD,
        f"Hardware: {setting}.\n",
        f"Software: {platform.system()}, Python {platform.python_version()}, {software}. Eigen, XNNPACK and "
        "oneDNN are Debian's builds; their times do not speak for newer releases.\n",
    ]
    for group in standings:
        peers = peers_of(group)
        header = ("case", "lead", "copies", "ours", "copy", *map(PEER_NAMES.get, peers))
        sections += [f"## {TITLES[group.name]}\n", "Times are in microseconds.\n"]
        sections.append(table(header, (case_row(score, peers) for score in group.scores)))
    return "\n".join(sections)


def chart(standings: list[Standing], setting: str) -> Figure:
    """A row for each group: a dot for each case's lead, and a bar at their mean."""
    figure = Figure(figsize=(9, 1.4 + 0.5 * len(standings)), layout="constrained")
    axes = figure.add_subplot(xscale="log", ylim=(len(standings) - 0.4, -0.7))
    for row, group in enumerate(standings):
        leads, mean = [score.lead for score in group.scores], group.figures.lead
        spread = [row + 0.36 * (index * 0.618 % 1 - 0.5) for index in range(len(leads))]
        colours = [LOST if lead < 1 else WON for lead in leads]
        axes.scatter(leads, spread, s=16, c=colours, alpha=0.6, linewidths=0, zorder=3)
        axes.vlines(mean, row - 0.3, row + 0.3, color=INK, linewidth=2.5, zorder=4)
        axes.text(
            1.1,
            row,
            f"{mean:.1f}x",
            transform=axes.get_yaxis_transform(),
            ha="right",
            va="center",
            weight="bold",
        )
    axes.text(1.1, -0.7, "mean", transform=axes.get_yaxis_transform(), ha="right", va="center")
    low, high = axes.get_xlim()
    low, high = min(low, 0.7), max(high, 3)
    ticks = [
        tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if low <= tick <= high
    ]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.set_xlim(low, high)
    labels = [f"{TITLES[g.name]}\nvs. {', '.join(map(PEER_NAMES.get, peers_of(g)))}" for g in standings]
    axes.set_yticks(range(len(standings)), labels, fontsize=9)
    axes.axvspan(low, 1, color=LOST, alpha=0.08, linewidth=0)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.grid(axis="x", color="#e4e4e4")
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title("Speed over the fastest peer in each case", loc="left", weight="bold")
    axes.set_xlabel(f"A dot is a case, red if lost; a bar is the geometric mean.\n{setting}.", fontsize=9)
    return figure


def main() -> int:
    parser = scoreboard.make_parser(__doc__)
    parser.add_argument("--docs", type=Path, default=Path(__file__).resolve().parent.parent / "docs")
    args = parser.parse_args()
    setting = f"{processor()}; {args.threads} thread{'s' * (args.threads > 1)}"
    standings = scoreboard.run(args)
    (args.docs / "img").mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.hashsalt": "stridewise", "svg.fonttype": "path"}):
        chart(standings, setting).savefig(args.docs / "img" / "speed.svg", metadata={"Date": None})
    command = shlex.join(["python", "benchmarks/report.py", *sys.argv[1:]])
    (args.docs / "scoreboard.md").write_text(page(standings, setting, command))
    return any(group.wrong for group in standings)


if __name__ == "__main__":
    sys.exit(main())
