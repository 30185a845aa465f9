"""Runs the kernels that are planned for AVX-512 on a processor that has only AVX2. It is a plugin of pytest.

    STRIDEWISE_TUNE=0 PYTHONPATH=tools python -m pytest -p emulate_avx512 tests/cpu

LLVM splits wide vectors and masks by itself, so only the few intrinsics that we name need a stand-in. This
checks our choices and our IR, and not LLVM's own code for AVX-512. EMULATED_EXTENSIONS="" leaves out VBMI and
VNNI, as Skylake does. Processes that a test starts are not emulated.
"""

import os
import re

from stridewise._jit import compiler, targets

_HALVES = {
    "pshuf.b": "pshuf.b",
    "pmaddw.d": "pmadd.wd",
    "pmaddubs.w": "pmadd.ub.sw",
    **{name: name for name in ("packssdw", "packuswb")},
}


def _parts(vector):
    lanes, element = re.fullmatch(r"<(\d+) x (\w+)>", vector).groups()
    return int(lanes), element


def _shuffle(vector, a, b, lanes):
    picks = ", ".join(f"i32 {lane}" for lane in lanes)
    return f"shufflevector {vector} {a}, {vector} {b}, <{len(lanes)} x i32> <{picks}>"


def _half(vector):
    lanes, element = _parts(vector)
    return f"<{lanes // 2} x {element}>"


def _by_halves(name, result, operands):
    for side in (0, 1):
        for at, vector in enumerate(operands):
            count = _parts(vector)[0] // 2
            yield f"%a{at}.{side} = " + _shuffle(
                vector, f"%a{at}", "poison", range(side * count, (side + 1) * count)
            )
        given = ", ".join(f"{_half(vector)} %a{at}.{side}" for at, vector in enumerate(operands))
        yield f"%r{side} = call {_half(result)} @llvm.x86.avx2.{name}({given})"
    yield "%r = " + _shuffle(_half(result), "%r0", "%r1", range(_parts(result)[0]))


def _permute(vector, tables):
    lanes, element = _parts(vector)
    joined, done = f"<{tables * lanes} x {element}>", "poison"
    yield "%table = " + _shuffle(vector, "%a0", "%a2" if tables == 2 else "poison", range(tables * lanes))
    yield f"%picks = and {vector} %a1, splat ({element} {tables * lanes - 1})"
    for lane in range(lanes):
        yield f"%pick{lane} = extractelement {vector} %picks, i32 {lane}"
        yield f"%item{lane} = extractelement {joined} %table, {element} %pick{lane}"
        before, done = done, "%r" if lane == lanes - 1 else f"%r{lane}"
        yield f"{done} = insertelement {vector} {before}, {element} %item{lane}, i32 {lane}"


def _byte_quads():
    for at, extend in ((1, "zext"), (2, "sext")):
        yield f"%bytes{at} = bitcast <16 x i32> %a{at} to <64 x i8>"
        yield f"%wide{at} = {extend} <64 x i8> %bytes{at} to <64 x i32>"
    yield "%products = mul <64 x i32> %wide1, %wide2"
    for at, (before, after) in enumerate(zip(("%a0", "%r0", "%r1", "%r2"), ("%r0", "%r1", "%r2", "%r"))):
        yield f"%term{at} = " + _shuffle("<64 x i32>", "%products", "poison", range(at, 64, 4))
        yield f"{after} = add <16 x i32> {before}, %term{at}"


def _inverse_root(vector):
    """Cut to the 14 bits that the instruction promises."""
    lanes = _parts(vector)[0]
    yield f"%root = call {vector} @llvm.sqrt.v{lanes}f32({vector} %a0)"
    yield f"%exact = fdiv {vector} splat (float 1.0), %root"
    yield f"%bits = bitcast {vector} %exact to <{lanes} x i32>"
    yield f"%cut = and <{lanes} x i32> %bits, splat (i32 -512)"
    yield f"%r = bitcast <{lanes} x i32> %cut to {vector}"


def _stand_in(declaration):
    result, name, operands = declaration[1], declaration[2], declaration[3].split(", ")
    if name.startswith(("permvar", "vpermi2var")):
        body = _permute(result, len(operands) - 1)
    elif name.startswith("rsqrt14"):
        body = _inverse_root(result)
    elif name == "vpdpbusd.512":
        body = _byte_quads()
    else:
        body = _by_halves(_HALVES[name.removesuffix(".512")], result, operands)
    parameters = ", ".join(f"{vector} %a{at}" for at, vector in enumerate(operands))
    head = f"define internal {result} @llvm.x86.avx512.{name}({parameters}) noinline nounwind {{"
    return "\n".join([head, *body, f"ret {result} %r", "}"])


def _for_avx2(ir):
    ir = re.sub(r"declare (<.*?>) @llvm\.x86\.avx512\.(\S+?)\((.*)\)", _stand_in, ir)
    ir = re.sub(r'call (<[^>]*>) asm "", "=[vx],0"\((.*)\)', r"bitcast \2 to \1", ir)
    return ir.replace("@llvm.x86.avx512.", "@emulated.")


def _emit(ir, here, method):
    if here.name == "AVX-512" and method == "emit_object":
        ir, here = _for_avx2(ir), _HOST
    return _real_emit(ir, here, method)


_HOST, _real_emit = targets.host(), compiler._emit
_level = targets.x86_level("x86-64-v4", _HOST.triple)
_extensions = sorted(os.environ.get("EMULATED_EXTENSIONS", "avx512vbmi avx512vnni").split())
_flags = ",".join([*(f"+{name}" for name in _extensions), _level.flags])
compiler._PIPELINE += ", emulated"  # so that the disk cache keeps its code apart from a real processor's
compiler._emit = _emit
targets._current = _level._replace(
    features=_level.features | set(_extensions), flags=_flags, checked=_HOST.checked
)
