"""What must hold of any call of any operator."""

from contextlib import contextmanager
from unittest import mock

import ml_dtypes
import numpy as np
from arrays import FORMS, assert_same_bits, laid_out
from trials import Dice, make_trial

import stridewise as sw
from stridewise._cpu.repack import choice, routes
from stridewise._dispatch.numpy import runner_for
from stridewise._jit import Work
from stridewise._problems.guided import Guided
from stridewise._runtime.program import Program

REFERENCE_SCALE = 24


@contextmanager
def tiny_repacks():
    """Small problems take the repacks of large ones, in many pieces."""
    with (
        mock.patch.object(choice, "LEAST_BYTES", 1),
        mock.patch.multiple(routes, PIECE_BYTES=1024, HALOS=1, CACHE_LINE=1),
    ):
        yield


def results_of(value):
    return list(value) if isinstance(value, tuple) else [value]


def is_float(x):
    return x.dtype.kind == "f" or x.dtype == ml_dtypes.bfloat16


def assert_same(got, expected):
    """The same bits, in either byte order; any NaN stands for any other."""
    for a, b in zip(results_of(got), results_of(expected), strict=True):
        a = a.astype(b.dtype) if a.dtype.kind in "iufc" and not a.dtype.isnative else a
        if is_float(a):
            a, b = (np.where(v != v, np.array(np.nan, v.dtype), v) for v in (a, b))
        assert_same_bits(a, b)


def agrees_with_the_reference(trial, base):
    for got, expected in zip(results_of(base), results_of(trial.expected()), strict=True):
        assert got.shape == expected.shape
        if trial.exact:
            assert_same(got, expected.astype(got.dtype))
            continue
        single = got.itemsize <= (4 if is_float(got) else 2)
        size = max(
            np.abs(values[np.isfinite(values)]).max(initial=1)
            for values in (expected, trial.arrays[0].astype("f8"))
        )
        summing = 64 * size * float(np.finfo("f4" if single else "f8").eps)
        if is_float(got):
            rounding = float(ml_dtypes.finfo(got.dtype).eps)
            np.testing.assert_allclose(got.astype("f8"), expected, rtol=rounding, atol=summing)
        else:
            limits = np.iinfo(got.dtype)
            np.testing.assert_allclose(got, expected.clip(limits.min, limits.max), rtol=0, atol=0.5 + summing)


def _repeated(x):
    """The same values, with a zero stride on each axis along which they do not change."""
    same = [x.tobytes() == np.broadcast_to(x.take([0], axis), x.shape).tobytes() for axis in range(x.ndim)]
    return np.broadcast_to(x[tuple(slice(1 if is_same else None) for is_same in same)], x.shape)


def ignores_strides_and_byte_order(trial, base, dice):
    swap = dice.rng.random() < 0.2
    arrays = [
        x.astype(x.dtype.newbyteorder()) if swap and x.dtype.kind in "iufc" else x for x in trial.arrays
    ]
    arrays = [
        dice.pick([_repeated, *[np.asarray] * 2])(laid_out(x, dice.pick(FORMS), dice.upto(99)))
        for x in arrays
    ]
    before = [x.copy() for x in arrays]
    plan = sw.plan(trial.op, *arrays, *trial.args, **trial.options)
    specs = [plan.output] if isinstance(plan.output, sw.Spec) else plan.output
    dirty = [np.ndarray(s.shape, s.dtype, b"\1" * (s.dtype.itemsize * np.prod(s.shape))) for s in specs]
    out = tuple(laid_out(y, dice.pick(FORMS), dice.upto(99)) for y in dirty)
    assert_same(plan(*arrays, out=out if len(out) > 1 else out[0]), base)
    for x, copy in zip(arrays, before):
        assert_same_bits(x, copy)


def may_overwrite_its_input(trial, plan, base):
    x, results = trial.arrays[0], results_of(base)
    memory = np.zeros(max(x.nbytes, results[0].nbytes), "u1")
    shared, first = (np.ndarray(a.shape, a.dtype, memory) for a in (x, results[0]))
    shared[...] = x
    assert_same(
        plan(shared, *trial.arrays[1:], out=(first, np.empty_like(results[1])) if results[1:] else first),
        base,
    )


def ignores_threads(arrays, plan, base, dice):
    """The launcher would keep so small a job on one thread, so its steps are given a higher cost."""
    steps = plan._steps()
    out = tuple(np.ones(y.nbytes, "u1").view(y.dtype).reshape(y.shape) for y in results_of(base))
    with sw.threads(dice.pick([2, 3, 4, 8])):
        Program([step._replace(work=Work(step.work.tasks, 1 << 40)) for step in steps]).run(*arrays, *out)
    assert_same(out, base)


def ignores_the_batch_size(trial, base):
    if trial.options.get("index") != "flat" and len(trial.arrays[0]) > 1:
        has_shape = len(trial.args) > 0 and trial.args[0] == results_of(base)[0].shape
        args = ((1, *trial.args[0][1:]), *trial.args[1:]) if has_shape else trial.args
        plan = sw.plan(trial.op, *(x[1:] for x in trial.arrays), *args, **trial.options)
        assert_same(plan(*(x[1:] for x in trial.arrays)), tuple(y[1:] for y in results_of(base)))


def restricts_to_the_same_bits(trial, plan, base, dice):
    problem = plan._problem
    if not isinstance(problem, Guided):
        return _restricts(problem, trial.arrays, results_of(base), dice)
    for (own, places), result in zip(problem.apart(), results_of(base)):
        _restricts(own, [trial.arrays[place] for place in places], [result], dice)


def _restricts(problem, arrays, results, dice):
    region = []
    for length, source in zip(problem.outputs[0].shape, problem.sources):
        start = dice.upto(length - 1, 0)
        cut = slice(start, dice.upto(length, start + 1))
        region.append(slice(0, length) if source is None else dice.pick([cut, slice(0, length)]))
    guide = getattr(problem, "guide", None)
    part, needs = (
        problem.restrict(tuple(region))
        if guide is None
        else problem.restrict_knowing(tuple(region), arrays[guide])
    )
    pieces = [x.reshape(whole.shape)[need] for x, whole, need in zip(arrays, problem.inputs, needs)]
    got = runner_for(part)(*(laid_out(piece, "page end") for piece in pieces))
    assert_same(got, tuple(y.reshape(problem.outputs[0].shape)[tuple(region)] for y in results))


@np.errstate(all="ignore")
def check(name, seed, scale=REFERENCE_SCALE):
    dice = Dice(seed, scale)
    trial = make_trial(name, dice)
    try:
        plan = sw.plan(trial.op, *trial.arrays, *trial.args, **trial.options)
        base = plan(*trial.arrays)
        if scale <= REFERENCE_SCALE or "pool" not in name:
            agrees_with_the_reference(trial, base)
        ignores_threads(trial.arrays, plan, base, dice)
        may_overwrite_its_input(trial, plan, base)
        ignores_strides_and_byte_order(trial, base, dice)
        ignores_the_batch_size(trial, base)
        restricts_to_the_same_bits(trial, plan, base, dice)
    except Exception as error:
        arrays = ", ".join(f"{x.dtype}{list(x.shape)}" for x in trial.arrays)
        error.add_note(f"check({name!r}, {seed}, {scale}): {arrays}, {trial.args}, {trial.options}")
        raise
