"""A job, taken apart into what many sizes share and the words that are one size's own."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from operator import add
from typing import Any, NamedTuple

import torch

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape
from stridewise._gpu.device import Device
from stridewise._gpu.job import Branch, Job, Stage
from stridewise._gpu.language.kernel import Code, key_of
from stridewise._jit.symbols import pack_words
from stridewise._runtime.program import held_bytes

Layout = tuple[Shape, Shape]  # a tensor's shape, and its strides in elements
Result = tuple[Layout, DType]


class BadVerdictError(Exception):
    """A Branch came out as an error. It holds the number of that outcome."""


class Launch(NamedTuple):
    """Its words are the count of programs, each pointer's bytes into its block, and the numbers."""

    key: str
    code: Code
    blocks: tuple[int, ...]
    count: int  # type: ignore[assignment]
    offsets: slice
    numbers: slice


class Wait(NamedTuple):
    offset: int  # the word that says where in its stage's scratch the verdict lies
    outcomes: tuple[Steps | None, ...]


class Steps(NamedTuple):
    block: int
    size: int | None  # the word that has the bytes of scratch, if there is any
    steps: tuple[Launch | Wait, ...]


class Schedule(NamedTuple):
    """Words: the operands' bytes, the tables' bytes, each table's address, size and place, and the rest."""

    unpack: Callable[[bytes], tuple[int, ...]]
    tables: range  # the first word of each
    owners: list[Any]  # the tables that no tape builds
    scratch_blocks: list[int]  # a blank address for each
    steps: Steps
    results: list[tuple[slice, slice, torch.dtype]]  # the words of each one's shape and strides
    nbytes: int  # of those tables, and of the sources


def schedule_of(job: Job, results: Sequence[Result] = ()) -> tuple[Schedule, list[int]]:
    words, sources = [job.moved, job.table_block.size], []
    for buffer, place in job.tables:
        words += buffer.address, buffer.size, place
    tables = range(2, len(words), 3)

    def noted(*more: int) -> slice:
        words.extend(more)
        return slice(len(words) - len(more), len(words))

    def step_of(step: Any) -> Launch | Wait:
        if isinstance(step, Branch):
            outcomes = [steps_of(each) if isinstance(each, Stage) else None for each in step.outcomes]
            return Wait(noted(job.place_of(step.verdict)[1]).start, tuple(outcomes))
        code, (blocks, offsets) = step.code(), zip(*map(job.place_of, step.views))
        sources.append(len(code.source))
        numbers = [value for value, _ in step.numbers]
        return Launch(
            key_of(code), code, blocks, noted(step.programs).start, noted(*offsets), noted(*numbers)
        )

    def steps_of(stage: Stage) -> Steps:
        size = noted(stage.scratch.size).start if stage.scratch.size else None
        return Steps(stage.scratch.slot, size, tuple(map(step_of, stage.steps)))

    steps = steps_of(job.stage)
    made = [(noted(*shape), noted(*own), getattr(torch, dtype.name)) for (shape, own), dtype in results]
    owners = [buffer.owner for buffer, _ in job.tables if buffer.owner is not None]
    unpack, size = struct.Struct(f"{len(words)}q").unpack, held_bytes(owners) + sum(sources)
    return Schedule(unpack, tables, owners, [0] * len(job.stages), steps, made, size), words


class Program:
    """A schedule with its words.

    `plan(*key)` is a Tape, or gives what one would: the schedule, memory whose last part holds the words, and
    whether it was replayed.
    """

    __slots__ = (
        "_copies",
        "_key",
        "_memory",
        "_plan",
        "_schedule",
        "_words",
        "is_cheap",
        "moved",
        "nbytes",
        "runs",
    )

    def __init__(self, plan: Callable[..., tuple[Schedule, list[bytes], bool]], key: Sequence[Any]) -> None:
        schedule, memory, is_replayed = plan(*key)
        self._plan, self._key, self._schedule, self._words = plan, key, schedule, schedule.unpack(memory[-1])
        self._memory = memory if schedule.tables else None
        self.is_cheap = is_replayed and not schedule.tables  # to make again
        self._copies: dict[int, torch.Tensor] = {}  # of the tables, for each stream
        self.moved, self.runs, self.nbytes = self._words[0], 0, 0 if is_replayed else schedule.nbytes

    @staticmethod
    def of(job: Job, results: Sequence[Result] = ()) -> Program:
        schedule, words = schedule_of(job, results)
        return Program(lambda: (schedule, [pack_words(words)], False), ())

    def run(self, device: Device, operands: list[int], beside: torch.Tensor) -> list[torch.Tensor]:
        """Allocate any results `beside` a tensor, and queue the steps. The device is the current one."""
        schedule, words, results, stream, tables = self._schedule, self._words, [], device.stream(), 0
        for shape, strides, dtype in schedule.results:
            try:
                y = beside.new_empty_strided(words[shape], words[strides], dtype=dtype)
            except torch.OutOfMemoryError as error:
                raise device.no_memory(f"a result of shape {words[shape]}", error) from None
            results.append(y)
            operands.append(y.data_ptr())
        is_captured = bool(stream) and device.is_capturing()  # the default stream cannot be
        if schedule.tables:
            if is_captured:
                tables = device.lend_to_graph(self._copies).data_ptr()
            else:
                copy = self._copies.get(stream)
                copy = self._upload(device, stream) if copy is None else copy
                tables = copy.data_ptr()
        self._run(schedule.steps, device, [*operands, tables, *schedule.scratch_blocks], stream, is_captured)
        return results

    def _upload(self, device: Device, stream: int) -> torch.Tensor:
        """The host's tables then go, so that the next size builds its own in memory that is still cached."""
        schedule, words, memory, self._memory = self._schedule, self._words, self._memory, None
        if memory is None:
            schedule, memory, _ = self._plan(*self._key)
            words = schedule.unpack(memory[-1])
        return device.upload(self._copies, stream, words[1], [words[at : at + 3] for at in schedule.tables])

    def _run(self, own: Steps, device: Device, addresses: list[int], stream: int, is_captured: bool) -> None:
        words, (block, size, steps) = self._words, own
        if size is not None:
            scratch = device.empty(words[size])
            addresses[block] = scratch.data_ptr()
        for step in steps:
            if type(step) is Launch:
                key, code, blocks, count, offsets, numbers = step
                device.launcher(key, code, is_captured)(
                    words[count],
                    stream,
                    *map(add, map(addresses.__getitem__, blocks), words[offsets]),
                    *words[numbers],
                )
            elif type(step) is Wait:
                verdict = int(scratch[words[step.offset] :][:4].view(torch.int32))
                if (outcome := step.outcomes[verdict]) is None:
                    raise BadVerdictError(verdict)
                self._run(outcome, device, addresses, stream, is_captured)
