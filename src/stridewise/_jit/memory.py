"""Pointers. Offsets count bytes, as NumPy's strides do, and nothing need be aligned."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from stridewise._jit.arithmetic import any_of, minimum
from stridewise._jit.control import fail, loop, when
from stridewise._jit.lanes import concat, iota
from stridewise._jit.targets import target
from stridewise._jit.trace import current
from stridewise._jit.values import (
    DType,
    Int,
    Value,
    as_value,
    boolean,
    constant,
    i64,
    intrinsic,
    select,
    u8,
    unsigned,
)

CACHE_LINE = 64
_LEAD = 2048  # bytes from an access to the line that it asks for


class Pointer:
    """An address. In the checked mode it carries the bounds of the array that it came from."""

    __slots__ = ("bounds", "ref")

    def __init__(self, ref: str, bounds: tuple[Value, Value] | None = None) -> None:
        self.ref, self.bounds = ref, bounds

    @staticmethod
    def at(address: Value, bounds: tuple[Value, Value] | None = None) -> Pointer:
        return Pointer(current().emit(f"inttoptr {address} to ptr"), bounds if target().checked else None)

    @property
    def address(self) -> Value:
        return Value(current().emit(f"ptrtoint ptr {self.ref} to i64"), i64)

    def __add__(self, offset: Int) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        return Pointer(
            current().emit(f"getelementptr i8, ptr {self.ref}, {as_value(offset).wrap(i64)}"), self.bounds
        )

    def __sub__(self, offset: Int) -> Pointer:
        return self + -offset

    def where(self, condition: Value | bool, otherwise: Pointer) -> Pointer:
        """This pointer if the condition holds, else the other."""
        ref = current().emit(f"select {as_value(condition)}, ptr {self.ref}, ptr {otherwise.ref}")
        if self.bounds is None or otherwise.bounds is None:
            return Pointer(ref)
        low, high = (select(condition, a, b) for a, b in zip(self.bounds, otherwise.bounds))
        return Pointer(ref, (low, high))

    def _check(self, size: Int, mask: Value | None = None) -> None:
        if self.bounds is None:
            return
        start = self.address if mask is None else self.address + iota(mask.lanes, i64) * size
        outside = (start < self.bounds[0]) | (start + size > self.bounds[1])
        if mask is not None:
            outside = any_of(outside & mask)
        with when(outside):
            fail("a kernel reached outside its arrays; please report this call", RuntimeError)

    def load(
        self, dtype: DType, lanes: int = 1, *, step: Int | None = None, count: Int | None = None
    ) -> Value:
        """`lanes` elements of any byte order, `step` bytes apart (default: side by side).

        With `count`, only that many lanes (at least one, if there is a step) are read; the rest hold
        anything. A run-time count is fast only where the target has masks.
        """
        if _is_strided(step, dtype, lanes):
            return concat([self._lane(lane, step, count).load(dtype) for lane in range(lanes)])
        if count is not None:
            return self.load_masked(dtype, _first(count, lanes))
        self._check(lanes * dtype.itemsize)
        model = constant(0, _stored(dtype), lanes)
        return _decode(model.like(f"load {model.type}, ptr {self.ref}, align 1"), dtype)

    def store(
        self, value: Value, dtype: DType | None = None, *, step: Int | None = None, count: Int | None = None
    ) -> None:
        """The counterpart of `load`. With `dtype`, the value is converted to that dtype and byte order."""
        dtype = value.dtype if dtype is None else dtype
        value = value.to(dtype)
        if _is_strided(step, dtype, value.lanes):
            # Lanes past `count` go first, to the last place, which its own lane then overwrites.
            for lane in range(value.lanes)[:: 1 if count is None else -1]:
                self._lane(lane, step, count).store(value[lane], dtype)
        elif count is not None:
            self.store_masked(value, _first(count, value.lanes), dtype)
        else:
            self._check(value.lanes * dtype.itemsize)
            current().do(f"store {_encode(value, dtype)}, ptr {self.ref}, align 1")

    def _lane(self, lane: int, step: Any, count: Int | None) -> Pointer:
        return self + (lane if count is None else minimum(lane, count - 1)) * step

    def load_masked(self, dtype: DType, mask: Value) -> Value:
        """The lanes where `mask` holds, and zero elsewhere."""
        if mask.lanes == 1:
            zero = local(dtype.itemsize)
            zero.store(constant(0, u8, dtype.itemsize))
            return self.where(mask, zero).load(dtype)
        self._check(dtype.itemsize, mask)
        zero_lanes = constant(0, _stored(dtype), mask.lanes)
        operands = ("ptr", self.ref), ("i32", "1"), (mask.type, mask.ref), (zero_lanes.type, zero_lanes.ref)
        ref = current().call(zero_lanes.type, f"llvm.masked.load.{zero_lanes.overload}.p0", *operands)
        return _decode(Value(ref, zero_lanes.dtype, mask.lanes), dtype)

    def store_masked(self, value: Value, mask: Value, dtype: DType | None = None) -> None:
        dtype = value.dtype if dtype is None else dtype
        if mask.lanes == 1:
            with when(mask):
                self.store(value, dtype)
            return
        self._check(dtype.itemsize, mask)
        raw = _encode(value.to(dtype), dtype)
        operands = (raw.type, raw.ref), ("ptr", self.ref), ("i32", "1"), (mask.type, mask.ref)
        current().call("void", f"llvm.masked.store.{raw.overload}.p0", *operands)

    def stream(self, value: Value, dtype: DType | None = None) -> None:
        """Store past the caches. The value is whole registers, and the pointer is aligned to a register.

        It pays only for whole cache lines, written back to back, of a result that does not fit in cache.
        """
        dtype = value.dtype if dtype is None else dtype
        size = value.lanes * dtype.itemsize
        alignment = min(size, target().vector_bytes)
        self._check(size)
        if self.bounds is not None:
            with when(self.address % alignment != 0):
                fail("a kernel streamed to an unaligned address; please report this call", RuntimeError)
        current().streams = True
        current().do(
            f"store {_encode(value.to(dtype), dtype)}, ptr {self.ref}, align {alignment}, !nontemporal !0"
        )

    def gather(self, dtype: DType, offsets: Value) -> Value:
        """One element at each of a vector of byte offsets."""
        return concat([(self + offset).load(dtype) for offset in offsets])

    def item(self, dtype: DType, index: Int) -> Value:
        """Element `index` of a dense table."""
        return (self + index * dtype.itemsize).load(dtype)

    def prefetch(self, level: int = 1, *, write: bool = False) -> None:
        """Ask for a line in cache `level`. Any address will do: it never faults."""
        hints = (("i32", str(hint)) for hint in (int(write), 4 - level, 1))
        current().call("void", "llvm.prefetch.p0", ("ptr", self.ref), *hints)

    def will_write(self, size: int = 1) -> None:
        """Ask for the lines that a run of stores, now at these `size` bytes, reaches a while later."""
        for line in range(0, size, CACHE_LINE):
            (self + line + _LEAD).prefetch(write=True)

    def will_read(self, size: int) -> None:
        """The same for loads."""
        for line in range(0, size, CACHE_LINE):
            (self + line + _LEAD).prefetch()

    def gap_to(self, alignment: int) -> Value:
        """The bytes from here to the next multiple of `alignment`."""
        return -self.address & (alignment - 1)


def _is_strided(step: Int | None, dtype: DType, lanes: int) -> bool:
    return lanes > 1 and step is not None and (isinstance(step, Value) or step != dtype.itemsize)


def _first(count: Int, lanes: int) -> Value:
    if isinstance(count, Value) and lanes in (8, 16, 32, 64) and target().has_masks:
        bits = select(count >= 64, -1, (1 << count.wrap(i64)) - 1).wrap(unsigned(lanes // 8))
        return Value(current().emit(f"bitcast {bits} to <{lanes} x i1>"), boolean, lanes)
    places = iota(lanes)
    return places < as_value(minimum(count, lanes)).wrap(places.dtype)


def _stored(dtype: DType) -> DType:
    return dtype if dtype.isnative and dtype.kind != "b" else unsigned(dtype.itemsize)


def _decode(raw: Value, dtype: DType) -> Value:
    if dtype.kind == "b":
        return raw != 0
    return raw if dtype.isnative else intrinsic("bswap", raw).view(dtype.newbyteorder("="))


def _encode(value: Value, dtype: DType) -> Value:
    if dtype.kind == "b":
        return value.wrap(u8)
    return value if dtype.isnative else intrinsic("bswap", value.view(_stored(dtype)))


def local(size: int) -> Pointer:
    """A few bytes on the stack, aligned to a cache line. Use `Scratch` for more than 4 KB."""
    start = Pointer(current().slot(f"[{size} x i8]"))
    return Pointer(start.ref, (start.address, start.address + size)) if target().checked else start


def fence_streams() -> None:
    """Make streamed stores visible to other threads."""
    if current().streams and target().name != "NEON":
        current().call("void", "llvm.x86.sse.sfence")


class Span(NamedTuple):
    """`lanes` elements of a row from index `at`; only the first `count` exist, if that is given."""

    at: Int
    lanes: int
    count: Int | None = None  # type: ignore[assignment]

    def load(self, row: Pointer, dtype: DType, step: Int | None = None) -> Value:
        start = row + self.at * (dtype.itemsize if step is None else step)
        return start.load(dtype, self.lanes, step=step, count=self.count)

    def store(self, row: Pointer, value: Value, dtype: DType | None = None, step: Int | None = None) -> None:
        dtype = value.dtype if dtype is None else dtype
        start = row + self.at * (dtype.itemsize if step is None else step)
        start.store(value, dtype, step=step, count=self.count)


def spans(length: Int, lanes: int, start: Int = 0) -> Iterator[Span]:
    """Each element of `range(start, length)` once: whole vectors, then a masked one or narrower ones.

    The body is traced up to three times. `start` is at most `length`.
    """
    for width in dict.fromkeys((lanes,) if target().has_masks else (lanes, min(lanes, 4), 1)):
        stop = length - (length - start) % width
        if isinstance(stop - start, Value) or stop != start:
            for at in loop(start, stop, width):
                yield Span(at, width)
        start = stop
    rest = length - start
    if target().has_masks and lanes > 1 and (isinstance(rest, Value) or rest):
        with when(rest > 0):
            yield Span(start, lanes, rest)
