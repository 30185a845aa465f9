"""A step whose every task runs a short program on its own part of the arrays, and on scratch."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._jit import (
    Pointer,
    Scratch,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    i64,
    kernel,
    local,
    loop,
    maximum,
    repeat,
    when,
)
from stridewise._jit.control import finish, halt_address
from stridewise._jit.steps import packed
from stridewise._runtime import pool
from stridewise._runtime.launcher import each_step
from stridewise._runtime.pool import TaskRun, word
from stridewise._runtime.program import program_words, tables_of


class Repeat(NamedTuple):
    count: int  # type: ignore[assignment]
    moves: Sequence[int]  # the bytes by which each turn moves each of the call's arrays


class Part(NamedTuple):
    """Steps that one thread runs, once for each combination of the turns of `repeats`, the first fastest."""

    steps: Sequence[Step]
    repeats: Sequence[Repeat] = ()


def run_steps(program: Pointer, addresses: Pointer, scratch: Pointer) -> None:
    """Within a kernel, run a program on this thread. A failure ends the kernel."""
    for step in each_step(program):
        status = TaskRun(step, addresses, scratch.address, 0, word(step, pool.TASKS), halt_address()).run()
        with when(status != 0):
            finish(status)


def addresses_of(arrays: Sequence[Pointer]) -> Pointer:
    table = local(8 * len(arrays))
    for slot, start in enumerate(arrays):
        (table + 8 * slot).store(start.address)
    return table


@kernel
def _batch(
    tasks: Tasks,
    parts: Pointer,
    arrays: Value,
    addresses: Pointer,
    buffers: Sequence[Pointer],
    scratch: Pointer,
) -> None:
    """A part is its size in bytes, its tasks, its number of repeats, each repeat, and its program."""
    for extra, buffer in enumerate(buffers):
        (addresses + 8 * (arrays + extra)).store(buffer.address)
    place, first = Var(0), Var(0)
    for task in tasks:
        for leave_if in repeat():
            leave_if(task < first.value + word(parts, place.value + 8))
            first.value += word(parts, place.value + 8)
            place.value += word(parts, place.value)
        part, turns = parts + place.value, Var(task - first.value)
        for slot in loop(arrays):
            (addresses + 8 * slot).store(tasks.addresses.item(i64, slot))
        for number in loop(word(part, 16)):
            row = part + 24 + 8 * number * (1 + arrays)
            turns.value, turn = divmod(turns.value, word(row))
            for slot in loop(arrays):
                (addresses + 8 * slot).store(addresses.item(i64, slot) + turn * row.item(i64, 1 + slot))
        run_steps(part + 24 + 8 * word(part, 16) * (1 + arrays), addresses, scratch)


def batch(parts: Sequence[Part], arrays: int, buffers: Sequence[int] = ()) -> Step:
    """The steps' slots are the call's `arrays`, and then buffers of these sizes or their temporary memory."""
    if temporary := [step.temporary[1] for part in parts for step in part.steps if step.temporary]:
        assert not buffers
        buffers = [functools.reduce(maximum, temporary)]
    words: list[Any] = []
    tasks = cost = longest = scratch = 0
    for steps, repeats in parts:
        count = math.prod([each.count for each in repeats])
        body = [*(n for each in repeats for n in (each.count, *each.moves)), *program_words(steps)]
        words += (8 * (3 + len(body)), count, len(repeats), *body)
        turn = sum([step.work.cost for step in steps])
        tasks, cost, longest = tasks + count, cost + count * turn, maximum(longest, turn)
        scratch = functools.reduce(maximum, [step.scratch for step in steps], scratch)
    addresses = Scratch(8 * (arrays + len(buffers)))
    joined = _batch(
        Work(tasks, cost, longest),
        packed(words),
        arrays,
        addresses,
        list(map(Scratch, buffers)),
        Scratch(scratch),
    )
    joined.tables.extend(tables_of([step for part in parts for step in part.steps]))
    return joined
