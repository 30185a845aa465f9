"""Resizing whose result is a label: `method="label"` and `resize_argmax`.

In a *vote*, each input in an output's window gives its linear weight to its own label, and the label with the
largest total wins. `narrow` decides windows with one or two labels a vector at a time. It counts the others
in a *tally*, which is a small hash table. `wide` tallies whole runs of a label, as a thumbnail needs.

For `resize_argmax` of 20 classes, `argmax` takes one tile of the result at a time. It resizes each class of
that tile into scratch memory, and keeps the best score so far and its class.
"""

from __future__ import annotations

from stridewise._cpu.labels.argmax import lower_argmax
from stridewise._cpu.labels.ballots import plan_rows
from stridewise._cpu.labels.narrow import lower_narrow
from stridewise._cpu.labels.wide import LEAST_WIDTH, lower_wide
from stridewise._jit import Operand, Step
from stridewise._problems.labels import ResizeArgmax, ResizeLabels


def lower(problem: ResizeLabels | ResizeArgmax, *operands: Operand) -> list[Step]:
    if isinstance(problem, ResizeLabels):
        x, y = operands
        inner, table, rows = plan_rows(problem, x, y)
        return [
            (lower_wide if table.width >= LEAST_WIDTH else lower_narrow)(problem, x, y, inner, table, rows)
        ]
    return [lower_argmax(problem, operands[:-1], operands[-1])]
