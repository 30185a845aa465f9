"""Resizes arrays of every dtype, rank and layout, with one kernel.

A *pass* resamples one axis by a table of taps. The kernel slides along one axis, and what lies inside that
axis at one place is a *slab*: a row of an image, or a plane of a volume. A *stage* does one pass on a few
slabs, and a *ring* holds the slabs that the pass on the sliding axis still needs.

Take a photograph of 480 x 640 x 3 bytes, resized to 224 x 224 as Pillow does it. The kernel slides down the
rows. A `Windows` stage shrinks four rows at a time to 224 pixels, into the ring. A `Rows` stage then blends
the five or so rows of the ring that an output row weighs, and writes that row. No whole image lies in
between.

`axes` describes the arrays; `schedule`, `choice`, `tiles` and `traffic` plan; `pipeline` and `chain` run. The
stages are in `across`, `along`, `columns`, `float_columns`, `signals`, `moves` and `stream`, and their
arithmetic is in `sums`.
"""

from __future__ import annotations

from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_resize
from stridewise._cpu.resize.axes import layout_of
from stridewise._cpu.resize.direct import directly
from stridewise._cpu.resize.schedule import schedule, sums_in
from stridewise._geometry.dtypes import part_of
from stridewise._jit import Operand, Step, unsigned
from stridewise._problems.resize import Resize


def _as_words(array: Operand) -> Operand:
    """Elements of any dtype as unsigned integers: along one more axis, if they take several."""
    slot, offset, shape, strides, dtype, extent = array
    unit = min(dtype.itemsize & -dtype.itemsize, 8)
    if unit < dtype.itemsize:
        shape, strides = (*shape, dtype.itemsize // unit), (*strides, unit)
    return Operand(slot, offset, shape, strides, unsigned(unit), extent)


def _as_parts(array: Operand) -> Operand:
    part = part_of(array.dtype)
    return array._replace(shape=(*array.shape, 2), strides=(*array.strides, part.itemsize), dtype=part)


def lower(problem: Resize, x: Operand, y: Operand) -> list[Step]:
    if parts := problem.of_parts():
        problem, x, y = parts, _as_parts(x), _as_parts(y)
    return with_repack(for_resize(problem, x, y), _lower_directly, problem, (x, y))


def _lower_directly(problem: Resize, x: Operand, y: Operand) -> list[Step]:
    if problem.arithmetic.kind == "copy" and x.dtype == y.dtype:
        x, y = _as_words(x), _as_words(y)
    layout = layout_of(problem, x, y)
    passes = tuple(zip(layout.tables, sums_in(problem, x.dtype, y.dtype)))
    return [directly(layout, passes, x, y) or schedule(layout, passes, x, y)]
