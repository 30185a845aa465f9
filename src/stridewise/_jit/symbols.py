"""Numbers that write down what a planner does with them, so that a tape can do the same for other sizes.

A planner is ordinary Python. Given Symbols for lengths and strides, it runs as it would on their values, and
leaves a Recording. Arithmetic gives new Symbols. A comparison gives a plain bool, and the Recording notes
that it expects the same answer next time. Wherever Python needs the value itself, as in `int(n)` or
`range(n)`, the Symbol is *pinned*: the Recording expects that very value. What can be neither, such as a
hash, is a TypeError.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

LIMIT = 2**52  # a tape computes in float64, which does exactly what Python's ints do below this

Op = IntEnum(
    "Op",
    "INPUT CONSTANT ADD SUBTRACT MULTIPLY DIVIDE FLOOR_DIVIDE MINIMUM MAXIMUM LESS EQUAL FLOOR ROUND SINGLE "
    "AND OR GCD BIT_LENGTH POWER_OF_TWO EXPECT PIN ALLOCATE PUT_INT PUT_FLOAT PUT_WORD CALL RETURN GIVE_UP",
)
_FLOAT32 = struct.Struct("f")
FORMULAS: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.truediv,
    Op.FLOOR_DIVIDE: operator.floordiv,
    Op.MINIMUM: min,
    Op.MAXIMUM: max,
    Op.LESS: operator.lt,
    Op.EQUAL: operator.eq,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.GCD: math.gcd,
    Op.FLOOR: lambda a, _: math.floor(a),
    Op.ROUND: lambda a, _: round(a),
    Op.SINGLE: lambda a, _: _FLOAT32.unpack(_FLOAT32.pack(a))[0],
    Op.BIT_LENGTH: lambda a, _: a.bit_length(),
    Op.POWER_OF_TWO: lambda a, _: 1 << a,
}
_ORDERS = (Op.MINIMUM, Op.MAXIMUM, Op.LESS, Op.EQUAL)  # right even with a constant past the limit
_NEUTRAL = {Op.ADD: 0, Op.SUBTRACT: 0, Op.MULTIPLY: 1, Op.FLOOR_DIVIDE: 1}


class Instruction(NamedTuple):
    """Its result goes to the register with its own place in the recording. `a` is such a register."""

    op: Op
    a: int = 0
    b: Any = 0  # for arithmetic a register too; else a plain number


class Recording:
    def __init__(self, numbers: Sequence[float]) -> None:
        self.instructions: list[Instruction] = []
        self.calls: dict[
            Any, Any
        ] = {}  # of builders: what each gave, and the tables that it filled this time
        self.answers: dict[int, int] = {}  # the number that each gave this time, by its register
        self._known: dict[tuple[Any, ...], int] = {}
        self.inputs = [self.note(Op.INPUT, 0, place, number) for place, number in enumerate(numbers)]

    def note(self, op: Op, a: int = 0, b: Any = 0, value: Any = 0) -> Symbol:
        """An instruction that has an effect, and so is never shared. `value` is its result this time."""
        if not abs(value) < LIMIT:
            raise OverflowError("a tape cannot hold this number")
        self.instructions.append(Instruction(op, a, b))
        return Symbol(self, len(self.instructions) - 1, value)

    def _shared(self, op: Op, a: int, b: Any) -> int:
        register = self._known.setdefault(
            (op, a, repr(b) if op is Op.CONSTANT else b), len(self.instructions)
        )
        if register == len(self.instructions):
            self.instructions.append(Instruction(op, a, b))
        return register

    def register(self, number: Any) -> int:
        return number.register if type(number) is Symbol else self._shared(Op.CONSTANT, 0, number)

    def apply(self, op: Op, a: Any, b: Any) -> Any:
        x, y = value_of(a), value_of(b)
        value = FORMULAS[op](x, y)
        if type(x) is type(y) is int:
            if type(b) is int and b == _NEUTRAL.get(op):
                return a
            if op is Op.MULTIPLY and ((type(a) is int and not a) or (type(b) is int and not b)):
                return 0
        elif op is Op.FLOOR_DIVIDE:
            raise TypeError("a tape has no floor division of floats")
        if not abs(value) < LIMIT or (op not in _ORDERS and max(abs(x), abs(y)) >= LIMIT):
            raise OverflowError("a tape cannot hold this number")
        registers = [self.register(each) for each in (a, b)]
        if type(value) is float:  # an int has no -0.0, but the float64 that stands for it may
            for place, each in enumerate((a, b)):
                if type(each) is Symbol and type(each.value) is int:
                    registers[place] = self._shared(Op.ADD, each.register, self.register(0.0))
        return Symbol(self, self._shared(op, *registers), value)

    def compare(self, op: Op, a: Any, b: Any) -> bool:
        if type(a) is type(b) and a.register == b.register:
            return op is Op.EQUAL
        answer = self.apply(op, a, b)
        self._shared(Op.EXPECT, answer.register, answer.value)
        return answer.value

    def pin(self, symbol: Symbol) -> Any:
        self._shared(Op.PIN, symbol.register, symbol.value)
        return symbol.value

    def pack(self, words: Sequence[Any]) -> Symbol:
        """The address of fresh memory that holds these words."""
        address = self.note(Op.ALLOCATE, self.register(8 * len(words)))
        for word in words:
            if type(word) is Symbol:
                self.note(Op.PUT_FLOAT if type(word.value) is float else Op.PUT_INT, word.register)
            else:
                self.note(Op.PUT_WORD, 0, struct.unpack("q", pack_words([word]))[0])
        return address


def _arithmetic(op: Op) -> tuple[Callable[[Symbol, Any], Any], Callable[[Symbol, Any], Any]]:
    """A method and its reflection."""

    def method(self: Symbol, other: Any, swaps: bool = False) -> Any:
        if type(other) not in (Symbol, int, float, bool):
            return NotImplemented
        other = int(other) if type(other) is bool else other
        return self.recording.apply(op, other, self) if swaps else self.recording.apply(op, self, other)

    return method, method if op in (Op.ADD, Op.MULTIPLY) else lambda self, other: method(self, other, True)


def _comparison(op: Op, swaps: bool = False, negates: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if not isinstance(other, Symbol | int | float):
            return NotImplemented
        return self.recording.compare(op, *((other, self) if swaps else (self, other))) != negates

    return method


class Symbol:
    """An int or a float, with the register in which a tape finds it."""

    __slots__ = ("recording", "register", "value")
    __hash__ = __array_ufunc__ = None  # type: ignore[assignment]

    def __init__(self, recording: Recording, register: int, value: Any) -> None:
        self.recording, self.register, self.value = recording, register, value

    __add__, __radd__ = _arithmetic(Op.ADD)
    __sub__, __rsub__ = _arithmetic(Op.SUBTRACT)
    __mul__, __rmul__ = _arithmetic(Op.MULTIPLY)
    __truediv__, __rtruediv__ = _arithmetic(Op.DIVIDE)
    __floordiv__, __rfloordiv__ = _arithmetic(Op.FLOOR_DIVIDE)
    __and__, __rand__ = _arithmetic(Op.AND)
    __or__, __ror__ = _arithmetic(Op.OR)
    __lt__, __ge__ = _comparison(Op.LESS), _comparison(Op.LESS, negates=True)
    __gt__, __le__ = _comparison(Op.LESS, swaps=True), _comparison(Op.LESS, swaps=True, negates=True)
    __eq__, __ne__ = _comparison(Op.EQUAL), _comparison(Op.EQUAL, negates=True)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: int) -> Any:
        return other - other // self * self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[Any, Any]:
        return other // self, other % self

    def __rlshift__(self, other: int) -> Any:
        return other * self.recording.apply(Op.POWER_OF_TWO, self, 0)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self.recording.apply(Op.MAXIMUM, self, -self) + 0 * self.value

    def __floor__(self) -> Any:
        return self.recording.apply(Op.FLOOR, self, 0)

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __round__(self) -> Any:
        return self.recording.apply(Op.ROUND, self, 0)

    def bit_length(self) -> Any:
        return self.recording.apply(Op.BIT_LENGTH, self, 0)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        return operator.index(self.recording.pin(self))

    def __int__(self) -> int:
        return int(self.recording.pin(self))

    def __float__(self) -> float:
        return float(self.recording.pin(self))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a tape cannot follow a number into NumPy; fill the table with a builder")

    def __repr__(self) -> str:
        return repr(self.value)


def value_of(number: Any) -> Any:
    """The value at hand, which is not pinned: use it only to tell an int from a float."""
    return number.value if type(number) is Symbol else number


def compute(op: Op, a: Any, b: Any = 0) -> Any:
    """A formula that Python has no operator for, on numbers or Symbols."""
    if type(a) is Symbol:
        return a.recording.apply(op, a, b)
    return b.recording.apply(op, a, b) if type(b) is Symbol else FORMULAS[op](a, b)


def gcd(first: Any, *others: Any) -> Any:
    for other in others:
        first = compute(Op.GCD, first, other)
    return first


def single(number: Any) -> Any:
    """The nearest float32."""
    return compute(Op.SINGLE, number)


def pinned(number: Any) -> Any:
    return number.recording.pin(number) if type(number) is Symbol else number


def recording_of(words: Sequence[Any]) -> Recording | None:
    return next((word.recording for word in words if type(word) is Symbol), None)


def pack_words(words: Sequence[Any]) -> bytes:
    """Ints as int64 and floats as float64."""
    return struct.pack("".join(["d" if type(word) is float else "q" for word in words]), *words)
