"""A step whose every task runs a short program on its own part of the arrays, and on scratch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from stridewise._jit import (
    Operand,
    Pointer,
    Scratch,
    Step,
    Tasks,
    Var,
    Work,
    i64,
    kernel,
    local,
    loop,
    when,
)
from stridewise._jit.control import finish
from stridewise._jit.steps import DATA_FIELD
from stridewise._runtime import pool
from stridewise._runtime.launcher import pack_words
from stridewise._runtime.program import step_words


def program_words(steps: Sequence[Step]) -> list[int]:
    return [len(steps), *(word for step in steps for word in step_words(step))]


def run_program(program: Pointer, arrays: Sequence[Pointer], scratch: Pointer) -> None:
    """Within a kernel, run the steps of `program_words` on arrays whose data lie at these places."""
    starts, stand_ins = local(8 * len(arrays)), local(8 * len(arrays))
    for slot, start in enumerate(arrays):  # a kernel reads nothing of an ndarray but where its data start
        (starts + 8 * slot).store(start.address)
        (stand_ins + 8 * slot).store((starts + 8 * slot - DATA_FIELD).address)
    place = Var(8)
    for _ in loop(pool.word(program, 0)):
        step = program + place.value
        status = pool.run_tasks(step, stand_ins, scratch, 0, pool.word(step, pool.TASKS))
        with when(status != 0):
            finish(status)
        place.value += pool.word(step, pool.STEP_BYTES)


@kernel
def _each_piece(
    tasks: Tasks,
    arrays: Sequence[Pointer],
    buffers: Sequence[Pointer],
    pieces: Pointer,
    programs: Pointer,
    scratch: Pointer,
) -> None:
    for task in tasks:
        first, *offsets = (pieces.item(i64, task * (1 + len(arrays)) + n) for n in range(1 + len(arrays)))
        run_program(programs + first, [*map(Pointer.__add__, arrays, offsets), *buffers], scratch)


def in_pieces(
    programs: Sequence[Sequence[Step]],
    pieces: np.ndarray[Any, Any],
    arrays: Sequence[Operand],
    buffers: Sequence[int],
) -> Step:
    """A row of `pieces` is the number of a program, and the offset by which it moves each array.

    The programs' slots are the moved `arrays`, and then buffers of these sizes.
    """
    places = []
    words: list[int] = []
    for steps in programs:
        places.append(8 * len(words))
        words += program_words(steps)
    costs = np.array([sum(step.work.cost for step in steps) for steps in programs], float)
    joined = _each_piece(
        Work(len(pieces), int(costs[pieces[:, 0]].sum())),
        list(arrays),
        list(map(Scratch, buffers)),
        np.column_stack([np.take(places, pieces[:, 0]), pieces[:, 1:]]).astype(i64, order="C"),
        np.frombuffer(pack_words(words), i64),
        Scratch(max(step.scratch for steps in programs for step in steps)),
    )
    joined.tables.append(programs)
    return joined
