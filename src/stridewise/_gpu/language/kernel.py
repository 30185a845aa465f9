"""The text of one kernel, and the arguments of its launch."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from stridewise._geometry.dtypes import DType
from stridewise._gpu.language.views import View


@functools.cache
def type_name(dtype: DType) -> str:
    """Bools in memory are bytes. bfloat16 is held as its bits: the interpreter cannot compute with it."""
    return "tl." + {"bool": "uint8", "bfloat16": "int16"}.get(dtype.name, dtype.name)


class Code(NamedTuple):
    """All that a kernel's machine code depends on."""

    name: str
    source: str
    types: tuple[str, ...]  # of the arguments, as Triton spells them: pointers, then numbers
    aligned: tuple[int, ...]  # the pointers that are multiples of VECTOR_BYTES
    threads: int


def key_of(code: Code) -> str:
    """It stands for the code, and is quicker to look up."""
    return hashlib.sha256(repr(code).encode()).hexdigest()


class Kernel:
    """Each program works on a tile of two dimensions; a value that is the same along one has length 1 there.

    A `tailored` kernel has its extents and strides as constants. Any other takes them as arguments, and so
    serves many sizes: it is general.
    """

    def __init__(self, name: str, tailored: bool, interpreted: bool) -> None:
        self.name, self.tailored, self.interpreted = name, tailored, interpreted
        self.tile = (1, 1)
        self.programs = 1
        self.threads = 128  # of a program
        self.views: list[View] = []
        self.numbers: list[tuple[int, bool]] = []  # each with whether it takes 64 bits
        self.magnitudes: dict[Any, int] = {}
        self.divisions: list[Any] = []
        self._lines: list[str] = []
        self._known: list[dict[str, str]] = [{}]  # the expressions of each open scope
        self._arguments: dict[Any, Any] = {}

    def let(self, expression: str) -> str:
        """The name of an expression, which is written out only if no open scope has it."""
        for known in self._known:
            if expression in known:
                return known[expression]
        name = self._known[-1][expression] = self.variable(expression)
        return name

    def variable(self, expression: str) -> str:
        name = f"v{len(self._lines)}"
        self.do(f"{name} = {expression}")
        return name

    def do(self, statement: str) -> None:
        self._lines.append("    " * len(self._known) + statement)

    @contextlib.contextmanager
    def loop(self, header: str) -> Iterator[str]:
        """`{}` in the header stands for the name of a counter, which is yielded."""
        name = f"i{len(self._lines)}"
        self.do(header.format(name))
        self._known.append({})
        yield name
        self._known.pop()

    def once(self, key: Any, make: Any) -> Any:
        """What `make()` gave the first time for this key. It must write no lines."""
        if key not in self._arguments:
            self._arguments[key] = make()
        return self._arguments[key]

    def pointer(self, view: View) -> str:
        for place, other in enumerate(self.views):
            if other.slot == view.slot and other.dtype == view.dtype and other.offset == view.offset:
                return f"p{place}"
        self.views.append(view)
        return f"p{len(self.views) - 1}"

    def argument(self, number: int, wide: bool) -> str:
        self.numbers.append((number, wide))
        return f"n{len(self.numbers) - 1}"

    def code(self) -> Code:
        """Only names and numbers of our own making get into it."""
        pointers = [(f"p{place}", type_name(view.dtype)) for place, view in enumerate(self.views)]
        numbers = [(f"n{place}", wide) for place, (_, wide) in enumerate(self.numbers)]
        casts = []
        if self.interpreted:  # it gets addresses as plain integers, and takes some of those for unsigned
            casts += [
                f"    {name} = {name}.to(tl.int64).to(tl.pointer_type({own}))" for name, own in pointers
            ]
            casts += [f"    {name} = {name}.to(tl.int64)" for name, wide in numbers if wide]
        header = f"def {self.name}({', '.join(name for name, _ in pointers + numbers)}):"
        types = [
            f"*{own[3:].replace('float', 'fp').replace('uint', 'u').replace('int', 'i')}"
            for _, own in pointers
        ]
        types += ["i64" if wide else "i32" for _, wide in numbers]
        aligned = tuple([place for place, view in enumerate(self.views) if view.starts_aligned])
        return Code(
            self.name, "\n".join([header, *casts, *self._lines, ""]), tuple(types), aligned, self.threads
        )
