"""`grid_sample` and `affine_grid` beside torch's, and tensors through the warps."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from torch.nn import functional as theirs  # noqa: E402

import stridewise as sw  # noqa: E402
from stridewise import torch as ours  # noqa: E402


def transformed(F, x, theta, size, mode="bilinear", padding="zeros", aligned=False):
    return F.grid_sample(x, F.affine_grid(theta, (*x.shape[:2], *size), aligned), mode, padding, aligned)


def leaves(shape):
    rank, generator = len(shape) - 2, torch.Generator().manual_seed(0)
    theta = torch.eye(rank, rank + 1) + torch.randn(shape[0], rank, rank + 1, generator=generator) / 2
    return [each.double().requires_grad_() for each in (torch.randn(shape, generator=generator), theta)]


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((2, 1, 4, 5, 6), (3, 1, 7), ("bilinear", "border", True)),
        ((2, 2, 5, 6), (1, 7), ("nearest", "reflection", False)),
    ],
)
def test_values_and_gradients_are_torchs(shape, size, options):
    inputs = leaves(shape)
    found, expected = (transformed(F, *inputs, size, *options) for F in (ours, theirs))
    torch.testing.assert_close(found, expected)
    dy = torch.randn_like(expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, dy) for y in (found, expected)))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_the_slope_at_a_centre_is_torchs(padding):
    x, places = torch.randn(1, 1, 5, 5), torch.linspace(-2, 2, 9)
    grid = torch.stack(torch.meshgrid(places, places, indexing="xy"), -1)[None].requires_grad_()
    results = (F.grid_sample(x, grid, "bilinear", padding, True) for F in (ours, theirs))
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), grid) for y in results))


def test_one_graph_serves_every_size():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def halved(x, theta):
        return transformed(ours, x, theta, (x.shape[2] // 2, x.shape[3] // 2))

    compiled = torch.compile(halved, backend=backend, fullgraph=True, dynamic=True)
    for shape in ((4, 5, 12, 14), (6, 7, 16, 10)):
        inputs = [each.detach() for each in leaves(shape)]
        torch.testing.assert_close(compiled(*inputs), halved(*inputs))
    assert len(graphs) == 1


def test_the_dtype_and_the_memory_format_are_torchs():
    x, grid = torch.randn(1, 2, 5, 5).contiguous(memory_format=torch.channels_last), torch.zeros(1, 2, 2, 2)
    with torch.autocast("cpu"):
        found, expected = (F.grid_sample(x.bfloat16(), grid, align_corners=False) for F in (ours, theirs))
        theta = torch.eye(2, 3)[None]
        assert ours.affine_grid(theta, x.shape).dtype == torch.float32  # a bfloat16 grid would miss by pixels
    torch.testing.assert_close(found, expected, check_stride=True)


def test_a_repeated_call_skips_the_operator_but_no_check_of_the_grid(monkeypatch):
    x, grid = torch.randn(1, 2, 5, 5), torch.rand(1, 2, 2, 2)
    for _ in range(4):
        expected = ours.grid_sample(x, grid)
    assert torch.equal(ours.grid_sample(x, torch._neg_view(-grid)), expected)
    assert torch.equal(ours.grid_sample(x, grid.transpose(1, 2)), expected.transpose(2, 3))
    assert ours.grid_sample(x, grid.clone().requires_grad_()).requires_grad
    shrunk = grid.clone()
    shrunk.untyped_storage().resize_(8)
    with pytest.raises(ValueError, match="shrunk"):
        ours.grid_sample(x, shrunk)
    monkeypatch.setattr("stridewise.torch._warps.warp", None)
    assert torch.equal(ours.grid_sample(x, grid.flip(1)), expected.flip(2))


def test_a_matrix_from_numpy_serves_a_tensor():
    x = torch.arange(6.0).reshape(2, 3).requires_grad_()
    y = sw.warp(x, np.array([[0, 1.0, 0], [1, 0, 0]]), (3, 2))
    assert torch.equal(y, x.T) and y.requires_grad


def test_an_image_of_bytes_gives_its_matrix_a_gradient():
    matrix = torch.tensor([[1, 0.5]], requires_grad=True)
    sw.warp(torch.tensor([10, 20, 40], dtype=torch.uint8), matrix, 2, dtype="float32").sum().backward()
    assert matrix.grad.tolist() == [[20, 30]]


def test_a_spline_has_derivatives_for_both():
    x, matrix = torch.randn(5, dtype=torch.float64), torch.tensor([[1.7, -2.1]], dtype=torch.float64)
    inputs = [each.requires_grad_() for each in (x, matrix)]
    assert torch.autograd.gradcheck(lambda *both: sw.warp(*both, 6, method="spline", edge="edge"), inputs)


def test_accelerate_takes_them():
    class Transformer(torch.nn.Module):
        def forward(self, x, theta):
            grid = theirs.affine_grid(theta, x.shape, align_corners=False)
            return theirs.grid_sample(x, grid, "nearest", align_corners=False)

    inputs = leaves((2, 2, 5, 6))
    expected, found = Transformer()(*inputs), ours.accelerate(Transformer(), functional=True)(*inputs)
    torch.testing.assert_close(found, expected)
    assert found.grad_fn.name() != expected.grad_fn.name()


def test_bad_arguments():
    x = torch.zeros(2, 1, 4, 4)
    with pytest.raises(ValueError, match="padding_mode is 'wrap'"):
        ours.grid_sample(x, torch.zeros(2, 4, 4, 2), padding_mode="wrap")
    with pytest.raises(ValueError, match=r"grid \(1, 4, 4, 2\)"):
        ours.grid_sample(x, torch.zeros(1, 4, 4, 2))
    with pytest.raises(ValueError, match=r"theta has shape \(2, 3\)"):
        ours.affine_grid(torch.eye(2, 3), x.shape)
