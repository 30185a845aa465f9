"""Runs the PTX that Triton emits, in NumPy: a register is an array with an element for each thread.

It raises on an access that is misaligned or out of bounds, on a race in shared memory, and on any instruction
that it does not know. Whatever was never written holds noise, and approximate instructions are off by an ulp.
"""

import ctypes
import ctypes.util
import functools
import operator
import re

import ml_dtypes
import numpy as np

TYPES = {"pred": "?", "bf16": ml_dtypes.bfloat16}
TYPES |= {f"{a}{8 * n}": f"{b}{n}" for a, b in ("bu", "uu", "si") for n in (1, 2, 4, 8)}
TYPES = {name: np.dtype(t) for name, t in (TYPES | {f"f{8 * n}": f"f{n}" for n in (2, 4, 8)}).items()}
BOOL, U32, U64, F32, F64 = (TYPES[name] for name in ("pred", "u32", "u64", "f32", "f64"))
MOST_THREADS = 2**15  # at a time
NOBODY, SEVERAL = -1, -2  # in place of a warp's number

_libm = ctypes.CDLL(ctypes.util.find_library("m"))
_libm.fma.restype, _libm.fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3

PLAIN = {
    **dict(add=np.add, sub=np.subtract, mul=np.multiply, neg=np.negative, abs=np.abs, sqrt=np.sqrt),
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert},
    **dict(rcp=np.reciprocal, ex2=np.exp2, lg2=np.log2, rsqrt=lambda a: 1 / np.sqrt(a), div=np.divide),
    "copysign": lambda a, b: np.copysign(b, a),
}
TESTS = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")}
TESTS |= dict(ne=lambda a, b: (a < b) | (a > b), num=lambda a, b: (a == a) & (b == b))
for _name, _opposite in dict(equ="ne", neu="eq", ltu="ge", leu="gt", gtu="le", geu="lt", nan="num").items():
    TESTS[_name] = lambda a, b, opposite=TESTS[_opposite]: ~opposite(a, b)
ATOMICS = {"add": np.add, "min": np.minimum, "max": np.maximum, "or": np.bitwise_or}
ROUNDINGS = dict(rni=np.rint, rzi=np.trunc, rmi=np.floor, rpi=np.ceil)


class Fault(Exception):
    pass


def is_float(dtype):
    return dtype.kind not in "iub"


def unsigned(dtype):
    return TYPES[f"u{8 * dtype.itemsize}"]


def flushed(x):
    return np.where(np.abs(x) < 2.0**-126, x * 0, x) if x.dtype == F32 else x


@functools.lru_cache(64)
def parse(ptx):
    """Instructions as (guard, name, modifiers, operands), and the places of labels."""
    text = re.sub(r"//.*|\.loc\s.*", "", ptx)
    body = text[text.index("{", text.index(".entry")) : text.index("$L__func_end0")]
    code, labels = [], {}
    for statement in body.split(";")[:-1]:
        for label in re.findall(r"(\$\w+):", statement):
            labels[label] = len(code)
        statement = re.sub(r"\$\w+:", "", statement).lstrip("{} \t\n")
        if statement and not statement.startswith("."):
            guard, opcode, rest = re.match(r"(?:@(\S+)\s+)?(\S+)(.*)", statement, re.S).groups()
            operands = re.findall(r"\{.*?\}|[^,]+", re.sub(r"\s", "", rest))
            name, *modifiers = opcode.replace("::cta", "").split(".")
            code.append(
                (guard, name, modifiers, [o[1:-1].split(",") if o[0] == "{" else o for o in operands])
            )
    return code, labels


def launch(ptx, programs, shared_bytes, arguments, spans):
    """`spans` are the ranges of addresses that the kernel may touch."""
    threads = int(re.search(r"\.reqntid (\d+)", ptx)[1])
    step = MOST_THREADS // threads
    with np.errstate(all="ignore"):
        for first in range(0, programs, step):
            blocks = range(first, min(first + step, programs))
            Machine(blocks, threads, shared_bytes, arguments, spans).run(*parse(ptx))


class Machine:
    """All threads go in step. Where they part, those furthest behind go first."""

    def __init__(self, blocks, threads, shared_bytes, arguments, spans):
        self.arguments, self.spans, self.shared_bytes = arguments, spans, shared_bytes
        self.thread = np.arange(len(blocks) * threads)
        self.block, self.lane, self.warp = self.thread // threads, self.thread % 32, self.thread // 32
        rng = np.random.default_rng(0)
        self.noise = rng.integers(0, 2**64, len(self.thread), U64)
        special = {"%tid.x": self.thread % threads, "%ctaid.x": self.block + blocks[0], "%laneid": self.lane}
        self.registers = {
            name: x.astype(U64) for name, x in (special | {"global_smem": 0 * self.lane}).items()
        }
        self.shared = rng.integers(0, 256, (len(blocks), -(-shared_bytes // 16) * 16), np.uint8)
        self.reader, self.writer = np.full((2, *self.shared.shape), NOBODY, np.int16)
        self.base = min(start for start, _ in spans)
        size = max(stop for _, stop in spans) - self.base
        self.memory = np.frombuffer((ctypes.c_char * size).from_address(self.base), np.uint8)

    def run(self, code, labels):
        places, stops = np.zeros(len(self.thread), int), {*labels.values(), len(code)}
        while (at := int(places.min())) < len(code):
            here = places == at
            while True:
                guard, name, modifiers, operands = code[at]
                at += 1
                self.active = here & self.get(guard, BOOL) if guard else here
                if name in ("bra", "ret"):
                    places[here] = at
                    places[self.active] = labels[operands[0]] if operands else len(code)
                    break
                try:
                    if self.active.any():
                        self.execute(name, modifiers, operands)
                except Exception as error:
                    raise Fault(f"{'.'.join([name, *modifiers])} {operands}: {error!r}") from error
                if at in stops:
                    places[here] = at
                    break

    def get(self, operand, dtype):
        if operand[0] == "!":
            return ~self.get(operand[1:], dtype)
        if operand[0] in "-0123456789":
            bits = int(operand[2:], 16) if operand[:2] in ("0f", "0d") else int(operand.rstrip("U"), 0)
            bits = np.full(len(self.thread), bits % 2**64, U64)
        elif "." in operand:
            bits = self.registers[operand]
        else:
            bits = self.registers.get(operand, self.noise)
        return (bits & 1).astype(bool) if dtype == BOOL else bits.astype(unsigned(dtype)).view(dtype)

    def put(self, register, value):
        """A signed value is extended, for the sake of a register wider than its type."""
        bits = (value.view(unsigned(value.dtype)) if is_float(value.dtype) else value).astype(U64)
        if not self.active.all():
            bits = np.where(self.active, bits, self.registers.get(register, self.noise))
        self.registers[register] = bits

    def execute(self, name, modifiers, operands):
        self.name, self.modifiers = name, modifiers
        unknown = {"sat", "relu", "cc", "rz", "rm", "rp", "satfinite", "xorsign"} & {*modifiers}
        if unknown and not (name in ("min", "max") and modifiers == ["relu", "s32"]):
            raise NotImplementedError("a modifier")
        types = [TYPES[m.removesuffix("x2")] for m in modifiers if m.removesuffix("x2") in TYPES]
        compute = getattr(self, f"do_{name}", self.arithmetic)
        if name != "cvt" and modifiers[-1].endswith("16x2"):
            return self.by_halves(compute, types[0], *operands)
        result = compute(*types, *operands)
        if result is not None:
            self.put(operands[0], result)

    def by_halves(self, compute, dtype, target, *sources):
        results = []
        for shift in (0, 16):
            halves = {f"half{n}": self.get(source, U64) >> shift for n, source in enumerate(sources)}
            self.registers |= halves
            results.append(compute(dtype, "_", *halves))
        if self.name == "setp":
            for register, result in zip(target.split("|"), results, strict=True):
                self.put(register, result)
        else:
            self.put(target, np.stack(results, 1).view(U32)[:, 0])

    def numbers(self, dtype, sources):
        values = [self.get(source, dtype) for source in sources]
        return [flushed(value) for value in values] if "ftz" in self.modifiers else values

    def rounded(self, value, dtype):
        return flushed(value.astype(dtype)) if "ftz" in self.modifiers else value.astype(dtype)

    def arithmetic(self, dtype, _, *sources):
        values = self.numbers(dtype, sources)
        if not is_float(dtype):
            return PLAIN[self.name](*values)
        exact = PLAIN[self.name](*(value.astype(F64) for value in values))
        if {"approx", "full"} & {*self.modifiers}:
            wobble = np.where((values[-1].view(unsigned(dtype)) % 7) & 1, 2.0**-23, -(2.0**-23))
            exact = exact * (1 + wobble * (exact.astype(F32) != exact))
        return self.rounded(exact, dtype)

    def do_fma(self, dtype, _, *sources):
        a, b, c = (value.astype(F64) for value in self.numbers(dtype, sources))
        if dtype == F64:
            return np.frompyfunc(_libm.fma, 3, 1)(a, b, c).astype(F64)
        product = a * b
        total = product + c
        error = (product - (total - (total - product))) + (c - (total - product))
        even = np.isfinite(total) & (error != 0) & (total.view(U64) & 1 == 0)  # round to odd
        return self.rounded(np.where(even, np.nextafter(total, error * np.inf), total), dtype)

    def do_mul(self, dtype, _, *sources):
        if is_float(dtype):
            return self.arithmetic(dtype, _, *sources)
        a, b = self.numbers(dtype, sources)
        if "lo" in self.modifiers:
            return a * b
        wide = f"{dtype.kind}{2 * dtype.itemsize}" if dtype.itemsize < 8 else object
        product = a.astype(wide) * b.astype(wide)
        return product if "wide" in self.modifiers else (product >> 8 * dtype.itemsize).astype(dtype)

    def do_mad(self, dtype, _, a, b, c):
        assert not is_float(dtype)
        product = self.do_mul(dtype, _, a, b)
        return product + self.get(c, product.dtype)

    def do_div(self, dtype, _, *sources):
        if is_float(dtype):
            return self.arithmetic(dtype, _, *sources)
        a, b = self.numbers(dtype, sources)
        return (a - np.fmod(a, b)) // b

    def do_rem(self, dtype, _, *sources):
        return np.fmod(*self.numbers(dtype, sources))

    def do_max(self, dtype, _, *sources):
        a, b = self.numbers(dtype, sources)
        beats = operator.gt if self.name == "max" else operator.lt
        if not is_float(dtype):
            picked = np.where(beats(a, b), a, b)
            return np.maximum(picked, 0) if "relu" in self.modifiers else picked
        by_nan = a != a if "NaN" in self.modifiers else b != b
        return np.where(beats(a, b) | by_nan | (a == b) & beats(np.signbit(b), np.signbit(a)), a, b)

    do_min = do_max

    def do_setp(self, dtype, target, a, b):
        assert "|" not in target
        return TESTS[self.modifiers[0]](*self.numbers(dtype, (a, b)))

    def do_selp(self, dtype, _, a, b, test):
        return np.where(self.get(test, BOOL), self.get(a, dtype), self.get(b, dtype))

    def do_shl(self, dtype, _, a, by):
        return self.get(a, dtype) << np.minimum(self.get(by, U32), 64).astype(dtype)

    def do_shr(self, dtype, _, a, by):
        return self.get(a, dtype) >> np.minimum(self.get(by, U32), 64).astype(dtype)

    def do_shf(self, dtype, _, low, high, by):
        pair, by = self.pair(low, high), self.get(by, U32)
        by = by & 31 if "wrap" in self.modifiers else np.minimum(by, 32)
        return (pair << by >> 32 if "l" in self.modifiers else pair >> by).astype(dtype)

    def do_bfe(self, dtype, _, a, start, length):
        bits, start = 8 * dtype.itemsize, int(start)
        length = min(int(length), bits - start)
        return self.get(a, dtype) << bits - start - length >> bits - length

    def do_bfi(self, dtype, _, field, a, start, length):
        mask = dtype.type((2 ** int(length) - 1 << int(start)) % 256**dtype.itemsize)
        return self.get(a, dtype) & ~mask | self.get(field, dtype) << int(start) & mask

    def pair(self, low, high):
        return self.get(high, U64) << 32 | self.get(low, U32)

    def do_prmt(self, dtype, _, low, high, picks):
        assert len(self.modifiers) == 1
        picks = self.get(picks, U32)[:, None] >> np.arange(0, 16, 4, U32)
        picked = (self.pair(low, high)[:, None] >> 8 * (picks & 7)).astype(np.int8)
        return np.where(picks & 8, picked >> 7, picked).view(dtype)[:, 0]

    def do_dp2a(self, first, second, _, a, b, c):
        a = self.get(a, U32).view(f"{first.kind}{4 // int(self.name[2])}").reshape(len(self.thread), -1)
        b = self.get(b, U32).view(f"{second.kind}1").reshape(-1, 4)
        b = b[:, 2:] if "hi" in self.modifiers else b[:, : a.shape[1]]
        return (a.astype(int) * b).sum(1).astype(U32) + self.get(c, U32)

    do_dp4a = do_dp2a

    def do_mov(self, dtype, target, source):
        if isinstance(source, list):
            part = TYPES[f"u{8 * dtype.itemsize // len(source)}"]
            return np.stack([self.get(each, part) for each in source], 1).view(dtype)[:, 0]
        if not isinstance(target, list):
            return self.get(source, dtype)
        parts = self.get(source, dtype).view(f"u{dtype.itemsize // len(target)}").reshape(-1, len(target))
        return self.put_each(target, parts)

    def put_each(self, targets, columns):
        for target, column in zip(targets, columns.T, strict=True):
            self.put(target, column)

    def do_cvt(self, dtype, old, _, *sources):
        values = self.numbers(old, sources)
        if len(values) == 2:
            return np.stack(values[::-1], 1).astype(dtype).view(U32)[:, 0]
        (value,) = values
        if rounding := ROUNDINGS.get(self.modifiers[0]):
            value = rounding(value.astype(F64))
        if is_float(old) and not is_float(dtype):
            limits = np.iinfo(dtype)
            whole = np.maximum(np.where(value == value, value, 0), limits.min).astype(dtype)
            return np.where(value >= float(limits.max + 1), dtype.type(limits.max), whole)
        return value.astype(dtype)

    def address(self, operand):
        register, _, offset = operand[1:-1].partition("+")
        start = self.get(register, U32 if "shared" in self.modifiers else U64).astype(int) + int(offset or 0)
        return start % 2**32 if "shared" in self.modifiers else start

    def locate(self, address, size, writes):
        """A memory, and the places in it of each active thread's bytes."""
        address, shared = address[self.active], "shared" in self.modifiers
        spans = [(0, self.shared_bytes)] if shared else self.spans
        if (address % size).any():
            raise Fault("misaligned")
        if not np.any([(start <= address) & (address + size <= stop) for start, stop in spans], 0).all():
            raise Fault("out of bounds")
        places = address[:, None] + np.arange(size)
        if not shared:
            return self.memory, places - self.base
        places += self.block[self.active, None] * self.shared.shape[1]
        warp, reader, writer = self.warp[self.active, None], self.reader.ravel(), self.writer.ravel()
        before, mine = (reader, writer) if writes else (writer, reader)
        if ((before[places] != NOBODY) & (before[places] != warp)).any():
            raise Fault("a race between warps")
        earlier = mine[places]
        mine[places] = warp
        mine[places[(mine[places] != warp) | (earlier != NOBODY) & (earlier != warp)]] = SEVERAL
        return self.shared.ravel(), places

    def load(self, address, dtype, count):
        memory, places = self.locate(address, count * dtype.itemsize, False)
        values = np.zeros((len(self.thread), count), dtype)
        values[self.active] = memory[places].view(dtype)
        return values

    def store(self, address, values):
        data = np.ascontiguousarray(values[self.active]).view(np.uint8)
        memory, places = self.locate(address, data.shape[1], True)
        memory[places] = data
        if "global" in self.modifiers and (memory[places] != data).any():
            raise Fault("threads store different values in one place")

    def do_ld(self, dtype, targets, source):
        if "param" in self.modifiers:
            return self.get(str(self.arguments[int(source[:-1].rpartition("_")[2])]), dtype)
        targets = targets if isinstance(targets, list) else [targets]
        return self.put_each(targets, self.load(self.address(source), dtype, len(targets)))

    def do_st(self, dtype, target, sources):
        sources = sources if isinstance(sources, list) else [sources]
        self.store(self.address(target), np.stack([self.get(source, dtype) for source in sources], 1))

    def do_atom(self, dtype, _, target, source):
        """The old value is left as noise: no kernel takes it."""
        assert "global" in self.modifiers and not is_float(dtype)
        (combine,) = [ATOMICS[name] for name in self.modifiers if name in ATOMICS]
        memory, places = self.locate(self.address(target), dtype.itemsize, True)
        _, firsts, which = np.unique(places[:, 0], return_index=True, return_inverse=True)
        values = memory[places[firsts]].view(dtype)
        combine.at(values[:, 0], which, self.get(source, dtype)[self.active])
        memory[places[firsts]] = values.view(np.uint8)

    def do_red(self, dtype, target, source):
        self.do_atom(dtype, "_", target, source)

    def rows(self, operand, matrix):
        """For each thread, the address of row `lane // 4` of a matrix."""
        return self.address(operand)[32 * self.warp + 8 * matrix + self.lane // 4]

    def transposed(self, words):
        halves = np.ascontiguousarray(words).view(np.uint16).reshape(-1, 8, 8)
        return (halves.swapaxes(1, 2) if "trans" in self.modifiers else halves).reshape(-1, 2).view(U32)

    def do_ldmatrix(self, _, targets, source):
        for matrix, target in enumerate(targets):
            words = self.load(self.rows(source, matrix), U32, 4)[self.thread, self.lane % 4]
            self.put(target, self.transposed(words)[:, 0])

    def do_stmatrix(self, _, target, sources):
        for matrix, source in enumerate(sources):
            self.store(self.rows(target, matrix) + self.lane % 4 * 4, self.transposed(self.get(source, U32)))

    def together(self, groups):
        """Which warps or blocks are active; none may be so only in part."""
        active = self.active.reshape(groups[-1] + 1, -1)
        if (active.any(1) != active.all(1)).any():
            raise Fault("some threads are elsewhere")
        return active[:, 0]

    def do_bar(self, *_):
        if "warp" not in self.modifiers:
            blocks = self.together(self.block)
            self.reader[blocks] = self.writer[blocks] = NOBODY

    do_barrier = do_bar

    def do_shfl(self, dtype, target, source, other, clamp, members):
        assert (
            (self.get(clamp, U32) == 31).all() and not (~self.get(members, U32)).any() and "|" not in target
        )
        self.together(self.warp)
        other = self.get(other, U32) & 31
        lane = {"bfly": self.lane ^ other, "idx": other}[self.modifiers[1]]
        return self.get(source, dtype)[32 * self.warp + lane]

    def do_redux(self, dtype, _, source, members):
        assert not (~self.get(members, U32)).any()
        self.together(self.warp)
        reduce = dict(max=np.max, min=np.min, add=np.sum)[self.modifiers[1]]
        return reduce(self.get(source, dtype).reshape(-1, 32), 1).astype(dtype)[self.warp]
