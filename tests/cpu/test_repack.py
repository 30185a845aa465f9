"""A problem that is worked in pieces, on another layout, gives the bits of the direct kernels."""

import numpy as np
import pytest
from arrays import assert_same_bits, laid_out, random_array
from properties import check, tiny_repacks
from sampling import every

import stridewise as sw
from stridewise import _cpu
from stridewise._cpu.repack import choice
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
WRAPS = {"padding": 2, "edge": "wrap"}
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
    (sw.avg_pool, (1501, 9, 6, 10), "uint8", "dense", (2,), LAST | {"stride": 1}),
    (sw.adaptive_max_pool, (1, 2, 300, 602), "uint8", "every other", (1,), FIRST),
    (sw.patches, (1301, 3, 7, 8), "uint8", "dense", (3,), FIRST | {"stride": 2, "padding": "same"}),
    (sw.patches, (1, 301, 203, 3), "uint8", "last axis reversed", (2,), LAST | {"padding": ((99, 0), 1)}),
    (sw.patches, (2, 163, 105, 9), "int16", "dense", (3,), LAST | {"stride": 2, "like": "torch", **WRAPS}),
    (sw.patches, (2, 9, 101, 53), "uint8", "dense", (3,), FIRST | {"padding": 1}),
    (sw.resize, (1301, 9, 7, 8), "uint8", "mirrored", ((4, 3),), FIRST | {"method": "cubic"}),
    (sw.resize, (9, 513, 7, 7), "float32", "dense", ((1, 1),), FIRST | {"method": "area"}),
    (sw.resize, (9001, 2, 12), "int16", "dense", ((5,),), {"layout": "NCW"}),
]


def run(plan, inputs):
    """The results of the plan's problem, lowered afresh, and whether it took a repack."""
    problem = plan._problem
    inputs = [x.reshape(spec.shape) for x, spec in zip(inputs, problem.inputs, strict=True)]
    results = [laid_out(random_array(spec.shape, spec.dtype), "page end", 0) for spec in problem.outputs]
    steps = _cpu.lower(problem, [Operand.of(*pair) for pair in enumerate([*inputs, *results])])
    Program(steps).run(*inputs, *results)
    return results, "batch" in steps[-1].code.name


def assert_a_repack_keeps_every_bit(plan, inputs, monkeypatch):
    with using(target()._replace(checked=True)):
        pieced, went_round = run(plan, inputs)
    monkeypatch.setattr(choice, "LEAST_BYTES", np.inf)
    direct, went_round_again = run(plan, inputs)
    assert went_round and not went_round_again
    for pair in zip(pieced, direct, strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize(("op", "shape", "dtype", "view", "args", "options"), CASES)
def test_a_repack_keeps_every_bit(op, shape, dtype, view, args, options, monkeypatch):
    inputs = [VIEWS[view](random_array(shape, dtype))] * (2 if op is sw.lrn_backward else 1)
    plan = sw.plan(op, *inputs, *args, **options)
    assert_a_repack_keeps_every_bit(plan, inputs, monkeypatch)


@pytest.mark.parametrize("op", [sw.fold, sw.avg_pool_backward, sw.max_pool_backward, sw.unpool])
def test_a_repack_back_to_tiny_planes(op, monkeypatch):
    x, options = random_array((1301, 3, 7, 6)), FIRST | {"stride": 2, "padding": "same"}
    inputs = [sw.patches(x, 3, **options)] if op is sw.fold else list(sw.argmax_pool(x, 3, **options))
    inputs = inputs[:1] if op is sw.avg_pool_backward else inputs
    assert_a_repack_keeps_every_bit(sw.plan(op, *inputs, x.shape, 3, **options), inputs, monkeypatch)


@pytest.mark.parametrize("edge", ["constant", "reflect"])
def test_a_fold_into_another_layout(edge, monkeypatch):
    x, options = (
        random_array((1, 203, 61, 18)),
        LAST | {"stride": 3, "padding": 2, "edge": edge, "like": "torch"},
    )
    inputs = [sw.patches(x, 5, **options)]
    assert_a_repack_keeps_every_bit(sw.plan(sw.fold, *inputs, x.shape, 5, **options), inputs, monkeypatch)


@pytest.mark.parametrize("edge", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_fold_by_way_of_a_plane_for_each_place_in_the_window(edge, stride, monkeypatch):
    x, options = (
        random_array((1, 2, 901, 45)),
        FIRST | {"stride": stride, "padding": ((40, 3), 1), "edge": edge},
    )
    inputs = [random_array(sw.plan(sw.patches, x, 3, **options).output.shape)]
    assert_a_repack_keeps_every_bit(sw.plan(sw.fold, *inputs, x.shape, 3, **options), inputs, monkeypatch)


def test_a_bad_index_in_the_last_piece_leaves_out_as_it_was():
    x = random_array((9001, 3, 6, 6))
    values, indices = sw.argmax_pool(x, 2, **FIRST)
    indices[-1, -1, -1, -1], out = 4, x.copy()
    with pytest.raises(ValueError, match="out of range"):
        sw.unpool(values, indices, x.shape, 2, out=out, **FIRST)
    assert_same_bits(out, x)


@pytest.mark.parametrize("name", ["patches", "fold", "argmax_pool", "avg_pool_backward", "resize", "lrn"])
@pytest.mark.parametrize("seed", every(3, range(3)))
def test_small_random_problems_in_tiny_pieces(name, seed):
    with tiny_repacks(), using(target()._replace(checked=True)):
        check(name, seed)
