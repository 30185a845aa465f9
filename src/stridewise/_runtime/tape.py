"""A planner's recordings, joined into a tree that compiled code replays for a new size.

Recordings of one planner are the same up to the first comparison that came out differently, so each adds one
branch. A replay follows the branch whose expectations hold, and leaves the words that the planner would have.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from stridewise._jit import (
    Pointer,
    Value,
    Var,
    f32,
    f64,
    floor,
    i16,
    i32,
    i64,
    maximum,
    minimum,
    repeat,
    round_even,
    select,
    when,
)
from stridewise._jit.symbols import LIMIT, Instruction, Op, Recording, pack_words
from stridewise._jit.system import call, standard_floats
from stridewise._jit.targets import compile_lock
from stridewise._runtime.builtin import BYTES_FIELD, builtin, return_if

T = TypeVar("T")

MOST_BRANCHES = 1024  # past this, a size that fits none is planned in Python
_MOST_REGISTERS = 2**15
_NO_BRANCH, _GAVE_UP = -1, -2
# The op, `a`, where to go on if an expectation fails (0: nowhere), and `b`.
_WHOLE, _REAL = struct.Struct("<hhiq"), struct.Struct("<hhid")
_EXPECTATIONS = (Op.EXPECT, Op.PIN)


def _gcd(a: Value, b: Value) -> Value:
    larger, smaller = Var(abs(a).wrap(i64)), Var(abs(b).wrap(i64))
    for leave_if in repeat():
        leave_if(smaller.value == 0)
        larger.value, smaller.value = smaller.value, larger.value % smaller.value
    return larger.value


_FORMULAS: dict[Op, Callable[[Value, Value], Value]] = {
    Op.ADD: lambda a, b: a + b,
    Op.SUBTRACT: lambda a, b: a - b,
    Op.MULTIPLY: lambda a, b: a * b,
    Op.DIVIDE: lambda a, b: a / b,
    Op.FLOOR_DIVIDE: lambda a, b: floor(a / b),
    Op.MINIMUM: lambda a, b: minimum(b, a),
    Op.MAXIMUM: lambda a, b: maximum(b, a),
    Op.LESS: lambda a, b: a < b,
    Op.EQUAL: lambda a, b: a == b,
    Op.AND: lambda a, b: a.wrap(i64) & b.wrap(i64),
    Op.OR: lambda a, b: a.wrap(i64) | b.wrap(i64),
    Op.GCD: _gcd,
    Op.FLOOR: lambda a, _: floor(a),
    Op.ROUND: lambda a, _: round_even(a),
    Op.SINGLE: lambda a, _: a.to(f32),
    Op.BIT_LENGTH: lambda a, _: maximum((abs(a).view(i64) >> 52) - 1022, 0),
    Op.POWER_OF_TWO: lambda a, _: select((a >= 0) & (a < 60), 1 << a.wrap(i64), LIMIT),
}


def interpret(
    tape: Pointer, numbers: Pointer, registers: Pointer, allocate: Callable[[Value], Value]
) -> Value:
    """The number of the branch, or less than 0. `allocate(size)` gives an address, or 0."""
    place, register, cursor, outcome = Var(0), Var(0), Var(0), Var(_GAVE_UP)
    for leave_if in repeat():
        here, target = tape + place.value, registers + register.value
        op, a, b = here.load(i16), registers.item(f64, here.item(i16, 1).wrap(i64)), here.item(i64, 1)
        place.value += _WHOLE.size
        register.value += 8

        def give(result: Value) -> None:
            leave_if(~(abs(result) < LIMIT))  # noqa: B023
            target.store(result)  # noqa: B023

        for code, formula in _FORMULAS.items():
            with when(op == code):
                give(formula(a, registers.item(f64, b)).to(f64))
        with when(op == Op.INPUT):
            give(numbers.item(f64, b))
        with when(op == Op.CONSTANT):
            target.store(b)
        with when((op == Op.EXPECT) | (op == Op.PIN)), when(a != b.view(f64)):
            place.value, register.value = here.item(i32, 1).wrap(i64) * _WHOLE.size, register.value - 8
            outcome.value = select(place.value == 0, _NO_BRANCH, _GAVE_UP)
            leave_if(place.value == 0)
        with when(op == Op.ALLOCATE):
            cursor.value = allocate(a.wrap(i64))
            give(select(cursor.value == 0, LIMIT, cursor.value).to(f64))
        for code in (Op.PUT_INT, Op.PUT_FLOAT, Op.PUT_WORD):
            with when(op == code):
                Pointer.at(cursor.value).store(
                    b if code is Op.PUT_WORD else a if code is Op.PUT_FLOAT else a.wrap(i64)
                )
                cursor.value += 8
        with when(op == Op.CALL):
            status = call(b, a.wrap(i64))
            give(select(status < 0, ~status, LIMIT).to(f64))
        with when((op == Op.RETURN) | (op == Op.GIVE_UP)):
            outcome.value = select(op == Op.RETURN, b, _GAVE_UP)
            leave_if(True)
    return outcome.value


def _replay(registers: Pointer, arguments: Pointer, _: Value) -> None:
    """`replay(tape, numbers, kept)` appends what it allocates to `kept`, and returns the branch's number.

    It holds Python's lock throughout, so all calls can share the registers.
    """
    tape, numbers = (Pointer.at(arguments.item(i64, place)) + BYTES_FIELD for place in (0, 1))
    with standard_floats():
        outcome = interpret(tape, numbers, registers, lambda size: _allocate(size, arguments.item(i64, 2)))
    return_if(True, outcome)


def _allocate(size: Value, kept: Value) -> Value:
    """The address of a new bytes object's data, or 0."""
    address, memory = Var(0), call("PyBytes_FromStringAndSize", 0, size)
    with when(memory != 0):
        address.value = select(call("PyList_Append", kept, memory).wrap(i32) == 0, memory + BYTES_FIELD, 0)
        call("Py_DecRef", memory)
    with when(address.value == 0):
        call("PyErr_Clear")  # the planner will meet the same shortage, and say what it was for
    return address.value


@functools.cache
def _replayer() -> Callable[..., int]:
    return builtin(_replay, bytes(8 * _MOST_REGISTERS))


def _encoded(instruction: Instruction, link: int = 0) -> bytes:
    op, a, b = instruction
    return (_REAL if op is Op.CONSTANT or op in _EXPECTATIONS else _WHOLE).pack(op, a, link, b)


class Tape(Generic[T]):
    """Stands for `planner(*numbers)`, which gives a value that holds no Symbol, and a list of words.

    `on_growth` is told the bytes and the value of each new branch.
    """

    def __init__(
        self, planner: Callable[..., tuple[T, Sequence[Any]]], on_growth: Callable[[int, T], None]
    ) -> None:
        self._planner, self._on_growth = planner, on_growth
        self.code = b""  # for `interpret`; it is replaced as it grows, never changed
        self._values: list[T] = []  # of the branches
        self._recordings = 0
        self._pack: Any = None

    def __call__(self, *numbers: float) -> tuple[T, list[bytes], bool]:
        """The value; memory, the last of which holds the words; and whether a replay made them."""
        if self.code:
            kept: list[bytes] = []
            try:
                outcome = _replayer()(self.code, self._pack(*numbers), kept)
            except (OverflowError, struct.error):  # an int that no float can hold
                outcome = _GAVE_UP
            if outcome >= 0:
                return self._values[outcome], kept, True
        else:
            outcome = _NO_BRANCH
        if self._pack is None:  # many programs never have a second size
            self._pack = struct.Struct(f"{len(numbers)}d").pack
        elif outcome == _NO_BRANCH and self._recordings < MOST_BRANCHES and self._record(numbers):
            return self(*numbers)
        value, words = self._planner(*numbers)
        return value, [pack_words(words)], False

    def _record(self, numbers: Sequence[float]) -> bool:
        """Whether the tape has grown."""
        if not all(abs(number) < LIMIT for number in numbers):
            return False
        recording, value = Recording(numbers), None
        try:
            value, words = self._planner(*recording.inputs)
            recording.pack(words)
        except Exception:  # planning in Python comes next, and raises again unless Symbols were the cause
            value = None
        with compile_lock:
            self._recordings += 1
            instructions = recording.instructions
            if value is None or len(instructions) >= _MOST_REGISTERS:
                instructions = [*instructions[: _MOST_REGISTERS - 1], Instruction(Op.GIVE_UP)]
            else:
                instructions.append(Instruction(Op.RETURN, 0, len(self._values)))
                self._values.append(value)
            before, self.code = len(self.code), _joined(self.code, instructions)
        if value is not None:
            self._on_growth(len(self.code) - before, value)
        return len(self.code) > before


def _joined(code: bytes, instructions: Sequence[Instruction]) -> bytes:
    """The code with a branch for these instructions, if they leave it at an expectation."""
    place, size, encoded = 0, _WHOLE.size, list(map(_encoded, instructions))
    for at, new in enumerate(encoded if code else ()):
        while (old := code[place * size : (place + 1) * size])[8:] != new[8:] or old[:4] != new[:4]:
            op, a, link, b = _WHOLE.unpack(old)
            if op not in _EXPECTATIONS or old[:4] != new[:4]:
                return code  # another thread has just added this branch
            if not link:
                linked = _WHOLE.pack(op, a, len(code) // size, b)
                return b"".join([code[: place * size], linked, code[(place + 1) * size :], *encoded[at:]])
            place = link
        place += 1
    return code or b"".join(encoded)
