"""Moving lanes within and between vectors."""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._jit.targets import target
from stridewise._jit.trace import current
from stridewise._jit.values import (
    DType,
    Value,
    constant,
    element_type,
    i32,
    select,
    shuffle,
    u8,
    unsigned,
    vector_type,
)


def iota(lanes: int, dtype: DType = i32) -> Value:
    return constant(range(lanes), dtype)


def widen(value: Value, lanes: int) -> Value:
    """The value in the first lanes of a longer vector, whose other lanes hold anything."""
    return (
        value
        if lanes == value.lanes
        else shuffle(value, [*range(value.lanes), *[None] * (lanes - value.lanes)])
    )


def concat(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    if all(part.lanes == 1 for part in parts):
        kind, ref = vector_type(parts[0].type, len(parts)), "poison"
        for lane, part in enumerate(parts):
            ref = current().emit(f"insertelement {kind} {ref}, {part}, i64 {lane}")
        return Value(ref, parts[0].dtype, len(parts))
    a, b = concat(parts[: (len(parts) + 1) // 2]), concat(parts[(len(parts) + 1) // 2 :])
    lanes = max(a.lanes, b.lanes)
    return shuffle((widen(a, lanes), widen(b, lanes)), [*range(a.lanes), *range(lanes, lanes + b.lanes)])


def split(value: Value, lanes: int) -> list[Value]:
    return (
        [value] if lanes >= value.lanes else [value[at : at + lanes] for at in range(0, value.lanes, lanes)]
    )


def opaque(value: Value) -> Value:
    """The same value. LLVM cannot merge the shuffles before it with those after, which it may do badly."""
    size = value.lanes * value.dtype.itemsize
    if size < 16 or size & (size - 1) or value.dtype.kind == "b":
        return value
    register = "w" if target().name == "NEON" else "v"
    parts = split(value.view(i32), target().lanes(i32))
    return concat([p.like(f'call {p.type} asm "", "={register},0"({p})') for p in parts]).view(value.dtype)


def pick(sources: Sequence[Value], picks: Sequence[int]) -> Value:
    """Lanes of any number of vectors of one length, laid end to end."""
    lanes = sources[0].lanes
    used = sorted({at // lanes for at in picks})
    first, second = used[0], used[min(1, len(used) - 1)]
    places = {second: lanes, first: 0}
    start = [places[at // lanes] + at % lanes if at // lanes in places else 0 for at in picks]
    result = shuffle((sources[first], sources[second]), start)
    for index in used[2:]:
        mine = [at // lanes == index for at in picks]
        if len(picks) == lanes:
            more = [lanes + at % lanes if is_mine else i for i, (at, is_mine) in enumerate(zip(picks, mine))]
            result = shuffle((result, sources[index]), more)
        else:
            moved = shuffle(sources[index], [at % lanes for at in picks])
            result = shuffle((result, moved), [i + len(picks) * is_mine for i, is_mine in enumerate(mine)])
    return result


def interleave(parts: Sequence[Value]) -> list[Value]:
    """Vectors that, end to end, hold lane 0 of each part, then lane 1 of each, and so on."""
    count, lanes = len(parts), parts[0].lanes
    order = [at % count * lanes + at // count for at in range(count * lanes)]
    return [pick(parts, order[at : at + lanes]) for at in range(0, count * lanes, lanes)]


def deinterleave(parts: Sequence[Value]) -> list[Value]:
    """The inverse of `interleave`."""
    return [pick(parts, range(first, len(parts) * parts[0].lanes, len(parts))) for first in range(len(parts))]


def zip_blocks(a: Value, b: Value) -> tuple[Value, Value]:
    """Alternate the lanes of `a` and `b` within each 16 bytes: their low halves, and their high halves."""
    block = min(16 // a.dtype.itemsize, a.lanes)
    low = [at + i // 2 + i % 2 * a.lanes for at in range(0, a.lanes, block) for i in range(block)]
    return shuffle((a, b), low), shuffle((a, b), [lane + block // 2 for lane in low])


def transpose_blocks(rows: Sequence[Value]) -> list[Value]:
    """Transpose each square of 16 bytes a side: there are as many rows as lanes in 16 bytes."""
    rows, half = list(rows), len(rows) // 2
    for _ in range(half.bit_length()):
        rows = [zipped for a, b in zip(rows[:half], rows[half:]) for zipped in zip_blocks(a, b)]
    return rows


def transpose_square(rows: Sequence[Value]) -> list[Value]:
    """Transpose n vectors of n lanes, for n a power of two."""
    count = len(rows)
    block = min(16 // rows[0].dtype.itemsize, count)
    rows = [row for at in range(0, count, block) for row in transpose_blocks(rows[at : at + block])]
    even = [at + i for at in range(0, 2 * count, 2 * block) for i in range(block)]
    for _ in range((count // block).bit_length() - 1):
        pairs = [(rows[at], rows[at + block]) for at in range(count) if at // block % 2 == 0]
        rows = [shuffle(pair, [lane + odd for lane in even]) for odd in (0, block) for pair in pairs]
    return rows


def machine_call(name: str, dtype: DType, lanes: int, *operands: Value) -> Value:
    kind = vector_type(element_type(dtype), lanes)
    return Value(current().call(kind, f"llvm.{name}", *((v.type, v.ref) for v in operands)), dtype, lanes)


def by_register(names: dict[int, str], dtype: DType, *operands: Value) -> Value | None:
    """An x86 intrinsic, named for each width in bytes, over the operands a register at a time; or None."""
    size = operands[0].lanes * operands[0].dtype.itemsize
    width = next((w for w in (64, 32, 16) if w <= target().vector_bytes and size % w == 0), None)
    if width is None or target().name == "NEON":
        return None
    groups = zip(*(split(operand, width // operand.dtype.itemsize) for operand in operands))
    return concat([machine_call(f"x86.{names[width]}", dtype, width // dtype.itemsize, *g) for g in groups])


def lookup_blocks(table: Value, picks: Value) -> Value:
    """For each uint8 pick, that byte of the same 16 bytes of `table`; 0 for a pick from 128 up."""
    names = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}
    if (native := by_register(names, u8, table, picks)) is not None:
        return native
    pairs = zip(split(table, 16), split(picks, 16))
    return concat([machine_call("aarch64.neon.tbl1.v16i8", u8, 16, *pair) for pair in pairs])


def permute(tables: Sequence[Value], picks: Value) -> Value:
    """`pick` with places known only at run time: integer lanes of the tables' element size.

    The tables and `picks` are whole registers. One or two tables take one instruction on AVX-512 (bytes need
    VBMI), as does one table of 4-byte lanes on AVX2. A pick past the tables gives any value.
    """
    dtype, lanes, size = tables[0].dtype, picks.lanes, picks.dtype.itemsize
    bits, here = unsigned(size), target()
    raw, picks = [table.view(bits) for table in tables], picks.view(bits)
    if here.name == "AVX-512" and lanes * size == 64 and (size > 1 or "avx512vbmi" in here.features):
        letter = {1: "q", 2: "h", 4: "s", 8: "d"}[size]
        if len(raw) == 1:
            return machine_call(f"x86.avx512.permvar.{letter}i.512", bits, lanes, raw[0], picks).view(dtype)
        if len(raw) == 2:
            name = f"x86.avx512.vpermi2var.{ {1: 'qi', 2: 'hi', 4: 'd', 8: 'q'}[size] }.512"
            return machine_call(name, bits, lanes, raw[0], picks, raw[1]).view(dtype)
    if len(raw) > 1:
        first = 1 << (len(raw) - 1).bit_length() - 1
        rest = permute(tables[first:], picks - first * lanes)
        return select(picks < first * lanes, permute(tables[:first], picks), rest)
    if size == 4 and lanes == 8 and "avx2" in here.features:
        return machine_call("x86.avx2.permd", bits, lanes, raw[0], picks).view(dtype)
    ones = int.from_bytes(b"\1" * size)
    places = ((picks & (lanes - 1)) * (ones * size) + int.from_bytes(bytes(range(size)), "little")).view(u8)
    result, *others = (
        lookup_blocks(concat([block] * (places.lanes // 16)), places & 15)
        for block in split(raw[0].view(u8), 16)
    )
    for block, other in enumerate(others, 1):
        result = select(places >= 16 * block, other, result)
    return result.view(dtype)
