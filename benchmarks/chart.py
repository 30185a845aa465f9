"""The README's chart of the scoreboard."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from standings import PEER_NAMES, Standing

WON, LOST, INK = "#2b7bba", "#d1495b", "#222222"


def _fastest_peers(group: Standing) -> list[str]:
    """The three that are most often the one to beat."""
    wins = Counter(score.fastest for score in group.scores)
    return [PEER_NAMES[peer] for peer, _ in wins.most_common(3)]


def draw(standings: list[Standing], setting: str, path: Path) -> None:
    """A row for each group: a dot for each case's lead, and a bar at their mean."""
    figure = Figure(figsize=(9, 1.4 + 0.44 * len(standings)), layout="constrained")
    axes = figure.add_subplot(xscale="log", ylim=(len(standings) - 0.4, -0.7))
    for row, group in enumerate(standings):
        leads, mean = [score.lead for score in group.scores], group.lead
        spread = [row + 0.36 * (index * 0.618 % 1 - 0.5) for index in range(len(leads))]
        colours = [LOST if lead < 1 else WON for lead in leads]
        axes.scatter(leads, spread, s=16, c=colours, alpha=0.6, linewidths=0, zorder=3)
        axes.vlines(mean, row - 0.3, row + 0.3, color=INK, linewidth=2.5, zorder=4)
        axes.text(
            1.1,
            row,
            f"{mean:.{1 if mean >= 1 else 2}f}x",
            transform=axes.get_yaxis_transform(),
            ha="right",
            va="center",
            weight="bold",
        )
    axes.text(1.1, -0.7, "mean", transform=axes.get_yaxis_transform(), ha="right", va="center")
    low, high = axes.get_xlim()
    low, high = min(low, 0.7), max(high, 3)
    steps = (1, 2, 5) if high < 1000 * low else (1,)
    ticks = [step * 10.0**power for power in range(-4, 5) for step in steps]
    ticks = [tick for tick in ticks if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.set_xlim(low, high)
    labels = [f"{group.aim.title}\nvs. {', '.join(_fastest_peers(group))}" for group in standings]
    axes.set_yticks(range(len(standings)), labels, fontsize=9)
    axes.axvspan(low, 1, color=LOST, alpha=0.08, linewidth=0)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.grid(axis="x", color="#e4e4e4")
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title("Speed over the fastest peer in each case", loc="left", weight="bold")
    axes.set_xlabel(f"A dot is a case, red if lost; a bar is the geometric mean.\n{setting}.", fontsize=9)
    with rc_context({"svg.hashsalt": "stridewise", "svg.fonttype": "path"}):
        figure.savefig(path, metadata={"Date": None})
