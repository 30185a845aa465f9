"""Resizing, for every arithmetic, rank and layout, by one kernel: a chain of stages, one for each pass.

`axes` describes the job; `design`, `choice` and `tiles` plan it; `pipeline` and `chain` run it. The stages
are in `across`, `along` and `moves`, and their arithmetic in `sums`.
"""

from __future__ import annotations

from stridewise._cpu.detour import by_way_of
from stridewise._cpu.detour.choice import for_resize
from stridewise._cpu.resize.axes import layout_of, memory_order
from stridewise._cpu.resize.schedule import schedule
from stridewise._jit import Operand, Step, unsigned
from stridewise._problems.resize import Resize


def as_words(array: Operand) -> Operand:
    """Elements of any dtype as unsigned integers: along one more axis, if they take several."""
    slot, offset, shape, strides, dtype, extent = array
    unit = min(dtype.itemsize & -dtype.itemsize, 8)
    if unit < dtype.itemsize:
        shape, strides = (*shape, dtype.itemsize // unit), (*strides, unit)
    return Operand(slot, offset, shape, strides, unsigned(unit), extent)


def lower(problem: Resize, x: Operand, y: Operand) -> list[Step]:
    return by_way_of(for_resize(problem, x, y), _lower_directly, problem, (x, y))


def _lower_directly(problem: Resize, x: Operand, y: Operand) -> list[Step]:
    if problem.arithmetic.kind == "copy" and x.dtype == y.dtype:
        x, y = as_words(x), as_words(y)
    layout = layout_of(problem, x, y.strides, memory_order(x, y), joins=True)
    return [schedule(problem, layout, x, y, y.dtype)]
