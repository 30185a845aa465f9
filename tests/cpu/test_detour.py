"""A problem that is worked in pieces, on another layout, gives the bits of the direct kernels."""

import numpy as np
import pytest
from arrays import assert_same_bits, laid_out, random_array

import stridewise as sw
from stridewise import _cpu
from stridewise._cpu.detour import choice
from stridewise._jit import Operand
from stridewise._jit.targets import target, using
from stridewise._runtime.program import Program

VIEWS = {
    "dense": lambda x: x,
    "mirrored": lambda x: x[:, :, ::-1],
    "last axis reversed": lambda x: x[..., ::-1],
    "every other": lambda x: x[..., ::2],
    "permuted": lambda x: np.moveaxis(x, -1, 1),
}
FIRST, LAST = {"layout": "NCHW"}, {"layout": "NHWC"}
CASES = [
    (sw.max_pool, (131, 33, 7, 6), "uint8", "dense", (3,), FIRST | {"stride": 1, "padding": "same"}),
    (sw.avg_pool, (5003, 3, 7), "float32", "dense", (2,), {"layout": "NCW"}),
    (sw.argmax_pool, (37, 35, 7, 7), "float32", "dense", (3,), {"stride": 2, "like": "torch"}),
    (sw.adaptive_avg_pool, (3, 701, 7, 8), "float16", "dense", (3,), FIRST),
    (sw.adaptive_argmax_pool, (3, 701, 7, 8), "float32", "last axis reversed", (3,), FIRST),
    (sw.max_pool, (2, 401, 303, 3), "uint8", "last axis reversed", (3,), LAST | {"stride": 2}),
    (sw.argmax_pool, (1, 301, 203, 3), "float32", "mirrored", (3,), LAST | {"stride": 1, "padding": "same"}),
    (sw.avg_pool, (2, 101, 53, 21), "float32", "permuted", (3,), FIRST | {"stride": 1, "padding": 1}),
    (sw.lrn, (2, 5, 101, 303), "float32", "every other", (3,), FIRST),
    (sw.lrn, (1, 201, 103, 3), "float16", "permuted", (5,), FIRST | {"mode": "within"}),
    (sw.lrn_backward, (2, 101, 103, 4), "float32", "last axis reversed", (3,), LAST),
    (sw.lrn_backward, (1, 301, 103, 3), "float32", "mirrored", (3,), LAST | {"mode": "within"}),
]


def run(plan, inputs):
    """The results of the plan's problem, lowered afresh, and whether it took a detour."""
    problem = plan._call.problem
    results = [laid_out(random_array(spec.shape, spec.dtype), "page end", 0) for spec in problem.outputs]
    steps = _cpu.lower(problem, [Operand.of(*pair) for pair in enumerate([*inputs, *results])])
    Program(steps).run(*inputs, *results)
    return results, "each_piece" in steps[0].code.name


@pytest.mark.parametrize(("op", "shape", "dtype", "view", "args", "options"), CASES)
def test_a_detour_keeps_every_bit(op, shape, dtype, view, args, options, monkeypatch):
    inputs = [VIEWS[view](random_array(shape, dtype))] * (2 if op is sw.lrn_backward else 1)
    plan = sw.plan(op, *inputs, *args, **options)
    with using(target()._replace(checked=True)):
        pieced, went_round = run(plan, inputs)
    monkeypatch.setattr(choice, "LEAST_BYTES", np.inf)
    direct, went_round_again = run(plan, inputs)
    assert went_round and not went_round_again
    for pair in zip(pieced, direct, strict=True):
        assert_same_bits(*pair)
