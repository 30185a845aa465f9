"""Sums of byte products in one instruction."""

from __future__ import annotations

from stridewise._jit.lanes import by_register, concat, machine_call, split
from stridewise._jit.targets import target
from stridewise._jit.values import Value, i16, i32


def has_byte_quads() -> bool:
    """Whether `add_byte_quads` is one instruction."""
    return target().name == "AVX-512" and "avx512vnni" in target().features


def add_byte_quads(total: Value, a: Value, b: Value) -> Value:
    """Each int32 lane of `total`, plus four neighbouring products of uint8 `a` and int8 `b`."""
    if has_byte_quads() and total.lanes % 16 == 0:
        groups = zip(*(split(operand.view(i32), 16) for operand in (total, a, b)))
        return concat([machine_call("x86.avx512.vpdpbusd.512", i32, 16, *group) for group in groups])
    products = a.wrap(i32) * b.wrap(i32)
    return total + products[0::4] + products[1::4] + products[2::4] + products[3::4]


def has_byte_pairs() -> bool:
    """Whether `dot_byte_pairs` is one instruction."""
    return target().name != "NEON"


def dot_byte_pairs(a: Value, b: Value) -> Value:
    """Products of uint8 `a` and int8 `b`, with neighbouring pairs added into int16 lanes, saturating."""
    names = {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}
    if (native := by_register(names, i16, a, b)) is not None:
        return native
    products = a.wrap(i32) * b.wrap(i32)
    return (products[0::2] + products[1::2]).to(i16)
