"""A batch of images, each cut, resized, padded and normalized in one pass.

A *record* is one image's geometry. `planning` turns it into a step of `kernel`, whose code depends only on
the arithmetic and on which pass goes first. A tape of that planner is replayed for every record inside one
launch, so the threads also build the tables.

Take a box of 400 x 380 x 3 bytes, resized to 224 x 224. 64 of its rows at a time go through the pass along
them (`passes`), into a ring of planar rows. Each output row is blended from a few of those, and `store` pads
it, normalizes it and writes it.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from stridewise import _cpu
from stridewise._cpu.preprocess.planning import Target, form_of, steps_for
from stridewise._cpu.preprocess.store import Form
from stridewise._geometry.framing import Record
from stridewise._geometry.spec import Shape
from stridewise._jit import Buffer, Operand, Step, i64, minimum, target
from stridewise._jit.operands import byte_extent
from stridewise._jit.steps import address_of, buffer_of
from stridewise._problems.base import Problem
from stridewise._problems.preprocess import (
    TARGET,
    Batch,
    Colours,
    Image,
    Preprocess,
    PreprocessGradient,
    Resizer,
    order_of,
)
from stridewise._problems.records import RecordPlanner
from stridewise._runtime import machine
from stridewise._runtime.batch import Part, batch
from stridewise._runtime.each import Rows
from stridewise._runtime.late import late_step
from stridewise._runtime.program import Program
from stridewise._runtime.threads import get_num_threads

_LARGE_IMAGE = 4 << 20  # bytes read and written: threads can share one such image well
_HUGE_IMAGE = 64 << 20  # one thread would take too long for Ctrl-C

_colour_table = functools.lru_cache(256)(Colours.table)


def _is_large(size: int) -> int:
    return minimum(size // machine.STREAMING_BYTES, 1)


@functools.lru_cache(256)
def _planner(resizer: Resizer, form: Form, machine: Any) -> RecordPlanner:
    def plan(row: int, image: Image, record: Record, *shared: int) -> list[Step]:
        shape, strides = shared[: len(TARGET)], shared[len(TARGET) : 2 * len(TARGET)]
        address, low, high, centres, reverses, colours, colour_bytes, is_large = shared[2 * len(TARGET) :]
        y = Operand(0, address + row * strides[0], shape, strides, form.result, (low, high))
        to = Target(form, y, centres, reverses, Buffer(colours, colour_bytes, None), is_large)
        return steps_for(resizer, image.at(row, shape[0]), 0, record, to, 1)

    return RecordPlanner(plan)


def run(
    own: Batch, images: Rows, records: Rows, address: int, strides: Shape, varies: bool, team: int = 0
) -> None:
    """Write the result, which has the axes `own.target`. The rows of `images` are each an Image.

    There is a row of each table for each image, or one for all. If later calls' geometry `varies`, they find
    their kernels compiled.
    """
    order, colours, count = (
        order_of(own.target, TARGET),
        _colour_table(own.colours, own.resizer.dtype),
        len(records),
    )
    lengths, size = own.shape, own.colours.dtype.itemsize
    shape, strides = [lengths[axis] for axis in order], tuple([strides[axis] for axis in order])
    planner, written = _planner(own.resizer, form_of(own, strides), target()), math.prod(shape) * size
    low, high = byte_extent(shape, strides, size) if target().checked else (0, 0)
    shared = [own.count // count, *shape[1:], *strides, address, address + low, address + high]
    shared += (
        own.framing.centres,
        own.colours.reverses,
        address_of(colours),
        colours.nbytes,
        _is_large(written),
    )
    if varies:
        planner.complete(shape[-1], list(map(int, shared)))
    in_turn, cost = True, 0
    if count > 1:
        record = Record.of(records.T)
        pixels = np.dot(record.rows.length.astype(float), record.columns.length)
        cost = written + int(pixels) * own.frames * shape[-1] * own.resizer.dtype.itemsize
        in_turn = cost > count * (_LARGE_IMAGE if count < 2 * get_num_threads() else _HUGE_IMAGE)
    planner.run(images, records, shared, 2 * cost, in_turn, team)


def lower(problem: Preprocess | PreprocessGradient, *operands: Operand) -> list[Step]:
    if isinstance(problem, PreprocessGradient):
        return [late_step(_add_up, problem, operands)]
    if problem.data:
        return [late_step(_run_with_data, problem, operands)]
    own, (*inputs, y) = problem.batch, operands
    y, colours = y.transpose(order_of(own.target, TARGET)), own.colours.table(own.resizer.dtype)
    flags = int(own.framing.centres), int(own.colours.reverses)
    to = Target(form_of(own, y.strides), y, *flags, buffer_of(colours), _is_large(y.nbytes))
    parts = []
    for place, x in enumerate(inputs):
        image = Image.of(own.source, x.shape, x.strides, x.offset)
        part = to._replace(y=y.strided(y.shape, y.strides, place * y.strides[0]))
        parts.append(steps_for(own.resizer, image, x.slot, problem.record(place), part, len(operands)))
    steps = [step for part in parts for step in part]
    if temporaries := [step.temporary for step in steps if step.temporary]:
        return [step._replace(temporary=max(temporaries)) for step in steps]
    return steps if len(steps) < 8 else [batch(list(map(Part, parts)), len(operands))]


def _run_with_data(problem: Preprocess, *arrays: np.ndarray[Any, Any]) -> None:
    own, count, y = problem.batch, len(problem.images), arrays[-1]
    images = np.array([Image.of(own.source, x.shape, x.strides, address_of(x)) for x in arrays[:count]], i64)
    run(own, images, problem.records(arrays[count:-1]), address_of(y), y.strides, varies=True)


def _add_up(problem: PreprocessGradient, *arrays: np.ndarray[Any, Any]) -> None:
    def resize(inner: Problem, x: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        y = np.empty(*inner.outputs[0][:2])
        Program(_cpu.lower(inner, (Operand.of(0, x), Operand.of(1, y)))).run(x, y)
        return y

    dy, *data, dx = arrays
    problem.add_up(np, resize, dy, dx, problem.forward.records(data))
