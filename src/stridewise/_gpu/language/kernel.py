"""The text of one kernel, and the arguments of its launch."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from stridewise._geometry.dtypes import DType
from stridewise._gpu.language.views import View


@functools.cache
def type_name(dtype: DType) -> str:
    """Bools in memory are bytes. bfloat16 is held as its bits: the interpreter cannot compute with it."""
    return "tl." + {"bool": "uint8", "bfloat16": "int16"}.get(dtype.name, dtype.name)


class Kernel:
    """Each program works on a tile of two dimensions; a value that is the same along one has length 1 there.

    A `tailored` kernel has its extents and strides as constants. Any other takes them as arguments, and so
    serves many sizes.
    """

    def __init__(self, name: str, tailored: bool, interpreted: bool) -> None:
        self.name, self.tailored, self.interpreted = name, tailored, interpreted
        self.tile = (1, 1)
        self.programs = 1
        self.warps = 4
        self.views: list[View] = []
        self.numbers: list[int] = []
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
        def add() -> str:
            self.views.append(view)
            return f"p{len(self.views) - 1}"

        return self.once((view.slot, view.offset, view.dtype), add)

    def source(self) -> str:
        """Only names and numbers of our own making get into it."""
        pointers = [f"p{place}" for place in range(len(self.views))]
        numbers = [f"n{place}" for place in range(len(self.numbers))]
        casts = []
        if self.interpreted:  # it gets addresses as plain integers, and takes some of those for unsigned
            for name, view in zip(pointers, self.views):
                casts.append(f"    {name} = {name}.to(tl.int64).to(tl.pointer_type({type_name(view.dtype)}))")
            wide = [name for name, number in zip(numbers, self.numbers) if abs(number) >= 2**31]
            casts += [f"    {name} = {name}.to(tl.int64)" for name in wide]
        return "\n".join([f"def {self.name}({', '.join(pointers + numbers)}):", *casts, *self._lines, ""])
