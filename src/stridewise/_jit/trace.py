"""Collects the LLVM IR of one function while its Python form runs."""

from __future__ import annotations

from collections.abc import Callable

from stridewise._jit.targets import compile_lock, target

MAX_INSTRUCTIONS = 60_000  # a kernel that unrolls past this would compile for minutes

# LLVM aligns spilled vectors only if it has a frame pointer. One that straddles two pages can make a kernel
# five times slower, in just those processes whose stack lies so.
_ATTRIBUTES = (
    'nounwind "no-builtins" "frame-pointer"="all" "min-legal-vector-width"="512" "prefer-vector-width"="512"'
)


class Trace:
    def __init__(self) -> None:
        self.entry: list[str] = []  # stack slots, which LLVM only promotes to registers from the first block
        self.body: list[str] = []
        self.declarations: dict[str, str] = {}
        self.symbols: set[str] = set()  # functions outside the kernel that it calls
        self.streams = False
        self.halt = ""  # in a kernel, the address of the word that is set to stop its call
        self.polls = False  # whether each turn of each loop looks at that word
        self.before_return: Callable[[], object] = lambda: None  # traced at each `finish`
        self._names = 0

    def name(self, prefix: str = "%v") -> str:
        self._names += 1
        if self._names > MAX_INSTRUCTIONS:
            raise RuntimeError(f"a kernel unrolls past {MAX_INSTRUCTIONS} instructions")
        return f"{prefix}{self._names}"

    def emit(self, instruction: str) -> str:
        """Append an instruction, and return the name of its result."""
        name = self.name()
        self.body.append(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.body.append(instruction)

    def begin(self, label: str) -> None:
        self.body.append(f"{label}:")

    def end(self, terminator: str) -> None:
        """End the block early. What is traced next, up to the enclosing block's end, is unreachable."""
        self.do(terminator)
        self.begin(self.name("after"))

    def slot(self, kind: str) -> str:
        name = self.name()
        self.entry.append(f"{name} = alloca {kind}, align 64")
        return name

    def call(self, returns: str, function: str, *operands: tuple[str, str]) -> str:
        self.declarations[function] = f"declare {returns} @{function}({', '.join(t for t, _ in operands)})"
        text = f"call {returns} @{function}({', '.join(f'{t} {ref}' for t, ref in operands)})"
        if returns != "void":
            return self.emit(text)
        self.do(text)
        return ""


_active: list[Trace] = []


def current() -> Trace:
    return _active[-1]


def trace_function(name: str, parameters: int, body: Callable[[], None]) -> tuple[str, frozenset[str]]:
    """The IR of a function of 64-bit integers `%a0`, `%a1`... that returns one, and the symbols it calls."""
    with compile_lock:
        trace = Trace()
        _active.append(trace)
        try:
            body()
        finally:
            _active.pop()
    signature = ", ".join(f"i64 %a{i}" for i in range(parameters))
    here = target()
    tuning = f' "tune-cpu"="{here.cpu}"' if here.cpu != here.baseline else ""
    lines = [
        *trace.declarations.values(),
        f"define i64 @{name}({signature}) {_ATTRIBUTES}{tuning} {{",
        *trace.entry,
        *trace.body,
        "ret i64 0\n}\n!0 = !{i32 1}\n!1 = !{}",
    ]
    return "\n".join(lines), frozenset(trace.symbols)
