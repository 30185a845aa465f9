"""Runs a resize problem in NumPy, straight from its tables and the formulas of `Arithmetic`."""

import numpy as np

from stridewise import Spec
from stridewise._geometry.dtypes import accumulator


def cast(values, dtype, ties_away=False):
    dtype = np.dtype(dtype)
    if dtype.kind not in "iu":
        return values.astype(dtype)
    values = np.nan_to_num(values.astype(np.float64), nan=0)
    values = np.trunc(values + np.copysign(0.5, values)) if ties_away else np.rint(values)
    most = np.iinfo(dtype).max
    inside = np.clip(values, np.iinfo(dtype).min, np.nextafter(most + 1.0, 0)).astype(dtype)
    return np.where(values >= most, most, inside).astype(dtype)


def products(x, axis, table, product=np.multiply):
    """Each tap's weight times what it reads, in tap order."""
    shape = [-1 if each == axis else 1 for each in range(x.ndim)]
    for tap in range(table.width):
        weights, read = table.weights[:, tap].reshape(shape), x.take(table.starts + tap, axis, mode="clip")
        yield product(weights, np.where(weights == 0, 0, read))


def run_resize(problem, x):
    """Exact, but that float sums are neither fused nor compensated."""
    arithmetic = problem.arithmetic
    tables = [(axis, taps.table()) for axis, taps in problem.passes]
    if arithmetic.kind == "copy":
        for axis, table in tables:
            x = x.take(table.starts, axis)
        return x if x.dtype == problem.dtype else cast(x, problem.dtype)
    x = x.astype(arithmetic.sums)
    if arithmetic.kind == "truncated":
        h = sum(products(x, *tables[0]))
        return ((sum(products(h >> 4, *tables[1], lambda w, v: (w * v) >> 16)) + 2) >> 2).astype(np.uint8)
    for at, (axis, table) in enumerate(tables):
        with np.errstate(invalid="ignore"):
            x = sum(products(x, axis, table))
        if arithmetic.kind == "bytes":
            x = np.clip((x + (1 << table.bits - 1)) >> table.bits, 0, 255)
        elif arithmetic.kind == "shorts":
            bits = table.bits + arithmetic.fraction * (at > 0)
            if at == len(tables) - 1:
                x = x.astype(np.float32) / 2**bits
            else:
                bits -= arithmetic.fraction
                x = (x + (1 << bits - 1) >> bits).astype(np.int16).astype(np.int32)
        elif arithmetic.rounds_passes:
            x = cast(x, problem.dtype, arithmetic.ties_away).astype(arithmetic.sums)
    if arithmetic.kind == "wide":
        bits = sum(table.bits for _, table in tables)
        x = (x + (1 << bits - 1)) >> bits
    if arithmetic.factor != 1:
        x = x.astype(accumulator(problem.x.dtype))
        x = x * x.dtype.type(arithmetic.factor)
    return cast(x, problem.dtype, arithmetic.ties_away)


def problem_of(operator, x, *args, **options):
    """The problem that a call would run."""
    return operator.__wrapped__(Spec(x.shape, x.dtype), *args, **options).problem


def modelled(operator, x, *args, **options):
    """What `resize` or `resize_backward` must give. A test can try many shapes and compile nothing."""
    problem = problem_of(operator, x, *args, **options)
    if problem.family not in ("transpose", "resize"):
        return operator(x, *args, **options)
    return x.astype(problem.dtype) if problem.family == "transpose" else run_resize(problem, x)
