"""Choosing among schedules by measuring them.

A planner offers two to four *options* with `choose`. Each gives the same bits, so a call that recurs can
simply run them in turn, on the caller's own arrays and threads: that is a *contest*. The winner is remembered
on disk, for every problem of that kind on this processor.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias, TypeVar

from stridewise._jit import CACHE_LINE, Operand, minimum, target, u8
from stridewise._jit.steps import address_of
from stridewise._jit.targets import Target, compile_lock
from stridewise._runtime.launcher import MISMATCH
from stridewise._runtime.memory import aligned_empty
from stridewise._runtime.program import Program

T = TypeVar("T", bound=Hashable)

ENABLED = os.environ.get("STRIDEWISE_TUNE", "1") != "0"
LEAST_COST = 128 << 10  # a shorter call is over before a clock in Python can tell two schedules apart
_LARGEST_COST = 256 << 20  # all from here are one kind: no cache holds them
PATIENCE = 1.0  # seconds that a plain call's kernels run before each further option is planned and compiled
_UNTIMED_CALLS = 16
_ROUNDS, _CALLS_IN_A_ROW = 5, 2  # the first call in a row finds the caches as another option left them
_REHEARSAL_BYTES, _REHEARSAL_SECONDS = 64 << 20, 0.2
_MARGIN = 0.96  # of the first guess's time, which another option must get under


class Choice(NamedTuple):
    name: str
    options: tuple[Any, ...]
    kind: tuple[Any, ...]
    size: int  # the cost's logarithm to base four
    target: Target


Picks: TypeAlias = "dict[Choice, int]"  # the number of an option for each choice

_winners: dict[Choice, int | None] = {}
_planning: ContextVar[tuple[Picks, Picks] | None] = ContextVar("planning", default=None)


def choose(name: str, options: Sequence[T], cost: int, *kind: Hashable) -> T:
    """The fastest of the options if it is known, and until then the first.

    Problems share a winner if they agree in `name`, `options` and `kind`, none of which may hold a length,
    and in `cost`, their `Work.cost`, within a factor of four. Only a program's first open choice is
    contested.
    """
    if not ENABLED or len(options) < 2 or cost < LEAST_COST:
        return options[0]
    size = int(minimum(cost, _LARGEST_COST).bit_length() // 2)
    choice = Choice(name, tuple(options), kind, size, target())
    fixed, met = _planning.get() or ({}, {})
    met[choice] = fixed.setdefault(choice, winner(choice) or 0)
    return options[met[choice]]


@contextmanager
def picking(fixed: Picks) -> Iterator[Picks]:
    """Gives the picks that a planner makes. They follow `fixed`, which gains those that it lacks."""
    met: Picks = {}
    token = _planning.set((fixed, met))
    try:
        yield met
    finally:
        _planning.reset(token)


def _on_disk(choice: Choice) -> tuple[Any, str]:
    with compile_lock:
        from stridewise._jit import disk
    here = choice.target
    return disk, disk.key_of(*choice[:-1], here.triple, here.cpu, here.flags, here.checked)


def winner(choice: Choice) -> int | None:
    if choice not in _winners:
        disk, key = _on_disk(choice)
        _winners.setdefault(choice, found[0] if (found := disk.read(key)) else None)
    return _winners[choice]


def _remember(choice: Choice, pick: int) -> None:
    disk, key = _on_disk(choice)
    _winners[choice] = pick
    disk.write(key, bytes([pick]))


class Contest(Program):
    """The first guess's program, whose calls try the other options and then keep to the winner.

    `plan(pick)` gives an option's program. Unless that `is_eager`, each waits until the calls have paid for
    it.
    """

    __slots__ = ("_choice", "_entries", "_lock", "_on_upset", "_plan", "_turns", "_waits", "_winner")

    def __init__(
        self,
        first: Program,
        choice: Choice,
        plan: Callable[[int], Program],
        on_upset: Callable[[], None],
        is_eager: bool,
    ) -> None:
        self.words, self.tables = first.words, first.tables
        self._choice, self._plan, self._on_upset = choice, plan, on_upset
        self._entries = [first, *map(plan, range(1, len(choice.options)) if is_eager else ())]
        self._waits, self._lock = 0 if is_eager else _UNTIMED_CALLS, threading.Lock()
        self._turns: Iterator[tuple[Program, list[float]]] | None = None
        self._winner: Program | None = None

    def run(self, *arrays: Any, team: int = 0) -> None:
        if self._winner is not None:
            return self._winner.run(*arrays, team=team)
        if self._waits > 0 or not self._lock.acquire(blocking=False):
            self._waits -= 1
            return self._entries[0].run(*arrays, team=team)
        try:
            self._turns = self._turns or self._take_turns()
            if (turn := next(self._turns, None)) is None:  # it is over, or an error has cut it short
                self._winner = self._winner or self._entries[0]
                return self._winner.run(*arrays, team=team)
            program, times = turn
            start = perf_counter()
            program.run(*arrays, team=team)
            return times.append(perf_counter() - start)
        finally:
            self._lock.release()

    def rehearse(self, arrays: Sequence[Operand]) -> None:
        """Hold the contest now, on zeros that lie as these arrays do. If that is too dear, calls do it."""
        sizes = [high - low for low, high in (each.extent for each in arrays)]
        if sum(sizes) > _REHEARSAL_BYTES:
            return
        with suppress(MemoryError, ValueError, IndexError):  # zero may be no valid index
            memory = [aligned_empty((size,), u8, size, CACHE_LINE) for size in sizes]
            for each in memory:
                each.fill(0)  # untouched pages would all be one page
            addresses = [address_of(own) - each.extent[0] for own, each in zip(memory, arrays)]
            deadline = perf_counter() + _REHEARSAL_SECONDS
            while self._winner is None and perf_counter() < deadline:
                self.run(*addresses)

    def guarded(self, guard: bytes) -> Callable[..., int]:
        if self._winner is not None:
            return self._winner.guarded(guard)
        launch = super().guarded(guard)

        def while_waiting(*arguments: Any) -> int:
            if self._waits <= 0:
                return MISMATCH  # so the caller comes to `run`
            self._waits -= 1
            return launch(*arguments)

        return while_waiting

    def _take_turns(self) -> Iterator[tuple[Program, list[float]]]:
        """For each call, the program to run and the list that gets its time. A call that fails adds none."""

        def timed(program: Program) -> Generator[tuple[Program, list[float]], None, float]:
            times: list[float] = []
            while len(times) < _CALLS_IN_A_ROW:
                yield program, times
            return max(min(times), 1e-9)

        entries, rounds = self._entries, []
        while len(entries) < len(self._choice.options):
            self._waits = int(PATIENCE / (yield from timed(entries[0])))
            yield entries[0], []
            entries.append(self._plan(len(entries)))
        for _ in range(_ROUNDS):
            seconds = []
            for entry in entries:
                seconds.append((yield from timed(entry)))
            rounds.append([_MARGIN, *[each / seconds[0] for each in seconds[1:]]])
        medians = [sorted(ratios)[_ROUNDS // 2] for ratios in zip(*rounds)]  # a busy moment spoils one round
        pick = medians.index(min(medians))
        _remember(self._choice, pick)
        self._winner = entries[pick]
        if pick:
            self._on_upset()
