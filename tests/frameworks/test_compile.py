"""Operators under `torch.compile` and torch's other tracers."""

import io

import numpy as np
import pytest
from operator_calls import CALLS, DIFFERENTIABLE
from sampling import every

import stridewise as sw

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, backend="aot_eager"):
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=True)


def assert_one_graph_serves(function, inputs, backend="aot_eager"):
    traced = compiled(function, backend)
    for place, x in enumerate(inputs):
        with torch.compiler.set_stance("fail_on_recompile" if place else "default"):
            found = traced(x)
        expected = function(x)
        torch.testing.assert_close(found, expected)
        assert (found.stride(), found.requires_grad) == (expected.stride(), expected.requires_grad)
        if expected.requires_grad:
            dy = torch.randn_like(expected)
            torch.testing.assert_close(
                torch.autograd.grad(found, x, dy), torch.autograd.grad(expected, x, dy)
            )


def images(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("name", every(3, CALLS))
def test_a_new_size_does_not_recompile(name):
    assert_one_graph_serves(CALLS[name], images((2, 3, 6, 8), (5, 3, 14, 12)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sw.avg_pool(x, x.shape[2:], layout="NCHW"),
        lambda x: sw.max_pool(x, 2, stride=3, padding=1, ceil_mode=True, like="onnx"),
        lambda x: sw.patches(x, (1, 2), stride=2, like="eigen"),
        lambda x: sw.resize(x, scale=0.5, like="onnx"),
        lambda x: sw.resize(x, scale=0.5, like="opencv", axes=(3, 2)),
    ],
)
def test_lengths_follow_each_rule_through_odd_and_even_sizes(function):
    assert_one_graph_serves(function, [torch.randn(2, 3, side, side + 1) for side in range(7, 13)])


def test_the_shorter_side_may_change_places():
    def function(x):
        return sw.preprocess(x, shortest=4, rescale=1.0) * 2

    assert_one_graph_serves(function, [torch.randn(5, 8, 3), torch.randn(9, 6, 3)])


def test_inductor_trains_a_model_in_channels_last():
    from stridewise import torch as functions

    def model(x):
        values, indices = functions.max_pool2d(functions.local_response_norm(x, 3), 2, return_indices=True)
        return functions.interpolate(functions.max_unpool2d(values, indices, 2), scale_factor=2)

    inputs = [x.contiguous(memory_format=torch.channels_last) for x in images((2, 3, 6, 8), (4, 5, 11, 14))]
    assert_one_graph_serves(model, inputs, backend="inductor")


def test_out_pairs_and_plans_are_traced():
    x, out = torch.randn(4, 4), torch.empty(4, 4)
    compiled(lambda x, out: sw.transpose(x, out=out))(x, out)
    assert torch.equal(out, x.T)
    assert torch.equal(compiled(sw.argmax_pool)(x, (2, 2)).indices, sw.argmax_pool(x, (2, 2)).indices)
    use = compiled(lambda plan, x: plan(x) + 1)
    for axes in ((0, 1), (1, 0)):
        assert torch.equal(use(sw.plan(sw.transpose, x, axes), x), x.permute(axes) + 1)


def test_an_ndarray_runs_outside_the_graph():
    function, x = torch.compile(lambda x: sw.transpose(x) + 1, backend="eager"), np.arange(6.0).reshape(2, 3)
    for _ in range(3):
        np.testing.assert_array_equal(function(x), x.T + 1)


def test_a_bad_option_is_reported_while_tracing():
    with pytest.raises(Exception, match="size is 0; it must be at least 1"):
        compiled(lambda x: sw.max_pool(x, 0))(torch.ones(4))


@pytest.mark.parametrize("name", ["max_pool", "unpool", "lrn_backward"])
def test_an_exported_program_keeps_a_length_free_and_its_gradient(name):
    class Model(torch.nn.Module):
        forward = staticmethod(DIFFERENTIABLE[name])

    x, other = images((2, 3, 6, 8), (2, 3, 11, 8))
    example = x if name == "unpool" else x.detach()
    program = torch.export.export(Model(), (example,), dynamic_shapes=({2: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, saved := io.BytesIO())
    found, expected = torch.export.load(saved).module()(other), Model()(other)
    assert torch.equal(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), other) for y in (found, expected)))


@pytest.mark.filterwarnings("ignore")
def test_a_recorded_graph_holds_the_call_and_refuses_other_sizes():
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x):
        return sw.transpose(x)

    x, other = images((2, 3), (2, 3))
    graph = make_fx(function)(x)
    assert torch.equal(graph(other), other.T)
    assert torch.equal(torch.autograd.grad(graph(other), other, x.T)[0], x)
    with pytest.raises((ValueError, RuntimeError), match="record it again"):
        graph(torch.randn(1, 2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CALLS)
def test_a_jit_trace_takes_other_sizes_once_it_is_saved(name):
    x, other = images((2, 3, 6, 8), (5, 3, 14, 12))
    torch.jit.save(torch.jit.trace(CALLS[name], x, check_trace=False), saved := io.BytesIO())
    found, expected = torch.jit.load(io.BytesIO(saved.getvalue()))(other), CALLS[name](other)
    assert torch.equal(found, expected)
    if expected.requires_grad:
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), other) for y in (found, expected)))


def test_a_size_that_first_equals_the_length_is_not_taken_for_it():
    def function(x):
        return sw.resize(x, (6, 5), layout="NCHW") * 2

    assert_one_graph_serves(function, images((2, 3, 6, 8), (4, 3, 9, 11)))


def test_a_window_that_outgrows_its_indices_recompiles():
    def function(x):
        return sw.argmax_pool(x, x.shape[2:], layout="NCHW").indices + 1

    traced = compiled(function)
    for x in (torch.randn(2, 3, 6, 8), torch.randn(2, 3, 20, 30)):
        torch.testing.assert_close(traced(x), function(x))
