"""Loops, branches and variables. A Python `for` over `loop` runs once and leaves a loop in the kernel."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stridewise._jit.arithmetic import minimum
from stridewise._jit.trace import current
from stridewise._jit.values import Int, Number, Value, as_value, i64, unify

HALTED = 255
FIRST_FAILURE = 256  # lower results of a kernel are the launcher's own
failures: dict[int, tuple[type[BaseException], str]] = {}


class Var:
    """A value that changes inside a loop or a branch: read and assign `.value`."""

    def __init__(self, initial: Number) -> None:
        self._model = as_value(initial)
        self._slot = current().slot(self._model.type)
        self.value = self._model

    @property
    def value(self) -> Value:
        return self._model.like(f"load {self._model.type}, ptr {self._slot}")

    @value.setter
    def value(self, new: Number) -> None:
        value = unify(self._model, new)[1]
        if value.lanes != self._model.lanes:
            raise TypeError(f"a variable of {self._model.lanes} lanes cannot hold {value.lanes}")
        current().do(f"store {value}, ptr {self._slot}")


def halt_address() -> Value:
    return Value(current().halt, i64)


def is_set(address: Value) -> Value:
    """Whether another thread has set this word. The load stays in its loop, but lets other loads leave it."""
    trace = current()
    place = trace.emit(f"inttoptr {address} to ptr")
    return Value(trace.emit(f"load volatile i64, ptr {place}, align 8"), i64) != 0


def repeat() -> Iterator[Callable[[Value | bool], None]]:
    """An endless loop. It yields `leave_if(condition)`."""
    trace = current()
    top, done = trace.name("loop"), trace.name("done")

    def leave_if(condition: Value | bool) -> None:
        stay = trace.name("stay")
        trace.do(f"br {as_value(condition)}, label %{done}, label %{stay}")
        trace.begin(stay)

    trace.do(f"br label %{top}")
    trace.begin(top)
    yield leave_if
    if trace.polls:
        with when(is_set(halt_address())):
            finish(HALTED)
    trace.do(f"br label %{top}")
    trace.begin(done)


def loop(start: Int, stop: Int | None = None, step: Int = 1) -> Iterator[Value]:
    """`range`, with a positive step, run by the kernel. Python's `break` must not leave it."""
    if stop is None:
        start, stop = 0, start
    counter = Var(start)
    for leave_if in repeat():
        index = counter.value
        leave_if(index >= stop)
        yield index
        counter.value = index.like(f"add nsw {index}, {unify(index, step)[1].ref}")


def unrolled(count: Int, limit: int = 16) -> Iterator[Any]:
    """`range(count)` in Python if the count is a small constant, and otherwise in the kernel."""
    return iter(range(count)) if isinstance(count, int) and count <= limit else loop(count)


def cover(length: Int, lanes: Int, start: Int = 0) -> Iterator[Any]:
    """The starts of vectors that cover `range(start, length)`; the last moves back to end at `length`.

    `length` is at least `lanes`, and the body is safe to repeat.
    """
    if (
        isinstance(length, int)
        and isinstance(lanes, int)
        and isinstance(start, int)
        and length - start <= 4 * lanes
    ):
        yield from (min(at, length - lanes) for at in range(start, length, lanes))
        return
    last = length - lanes
    for at in loop(start, length, lanes):
        yield minimum(at, last)


def branch(condition: Value | bool) -> Iterator[bool]:
    """If and else: the body is traced with True and with False, or once if Python knows the condition."""
    if not isinstance(condition, Value):
        yield bool(condition)
        return
    trace = current()
    yes, no, done = trace.name("yes"), trace.name("no"), trace.name("done")
    trace.do(f"br {condition}, label %{yes}, label %{no}")
    for label, holds in ((yes, True), (no, False)):
        trace.begin(label)
        yield holds
        trace.do(f"br label %{done}")
    trace.begin(done)


@contextmanager
def when(condition: Value | bool) -> Iterator[None]:
    for holds in branch(as_value(condition)):
        if holds:
            yield


def finish(result: Int = 0) -> None:
    """Return from the kernel."""
    current().before_return()
    current().end(f"ret {as_value(result)}")


def failure_code(message: str, error: type[BaseException]) -> int:
    code = FIRST_FAILURE + zlib.crc32(message.encode())
    failures[code] = error, message
    return code


def fail(message: str, error: type[Exception] = ValueError) -> None:
    """Stop the kernel; the call raises `error(message)` and runs no later step."""
    finish(failure_code(message, error))
