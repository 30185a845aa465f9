"""The public functions on tensors, with autograd."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gpu_runs import DEVICE
from reference import lrn as reference

import stridewise as sw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from lanes that the interpreter masks
PAIRS = {
    "unfold": (lambda x: sw.patches(x, 3, padding=1, like="torch"), lambda x: F.unfold(x, 3, padding=1)),
    "unshuffle": (lambda x: sw.space_to_depth(x, 2, like="torch"), lambda x: F.pixel_unshuffle(x, 2)),
    "max": (lambda x: sw.max_pool(x, 3, stride=2, like="torch"), lambda x: F.max_pool2d(x, 3, 2)),
    "bins": (lambda x: sw.adaptive_avg_pool(x, 3, like="torch"), lambda x: F.adaptive_avg_pool2d(x, 3)),
    "resize": (
        lambda x: sw.resize(x, (9, 5), like="torch"),
        lambda x: F.interpolate(x, (9, 5), mode="bilinear"),
    ),
    "lrn": (lambda x: sw.lrn(x, 3, alpha=1, like="torch"), lambda x: F.local_response_norm(x, 3, 1)),
}


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).to(DEVICE)


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
def test_values_and_gradients_are_torchs(name, form):
    x = noise(2, 4, 6, 8).contiguous(memory_format=form).requires_grad_()
    ours, theirs = (function(x) for function in PAIRS[name])
    torch.testing.assert_close(ours, theirs)
    dy = noise(*ours.shape)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, dy) for y in (ours, theirs)))


def test_explain_names_the_kernels():
    text = sw.plan(sw.max_pool, noise(2, 4, 6, 8), 2, like="torch").explain()
    assert "Triton" in text and "max_pool:" in text and ("interpreter" in text) == (DEVICE.type == "cpu")


def test_a_broadcast_input_and_a_strided_out():
    x, whole = noise(1, 8).expand(6, 8), torch.zeros(6, 9, device=DEVICE)
    sw.avg_pool(x, (2, 2), out=whole[::2, 1::2])
    torch.testing.assert_close(whole[::2, 1::2], F.avg_pool2d(x[None], 2)[0])
    assert not whole[1::2].any() and not whole[:, ::2].any()


@pytest.mark.parametrize(
    ("operator", "index", "wrong"),
    [(sw.unpool, "plane", 8), (sw.unpool, "window", -1), (sw.max_pool_backward, "plane", 0)],
)
def test_a_bad_index_is_refused_before_any_write(operator, index, wrong):
    values, indices = sw.argmax_pool(noise(8), 2, index=index)
    indices, out = indices.long(), torch.ones(8, device=DEVICE)
    indices[-1] = wrong
    with pytest.raises(ValueError, match="out of range"):
        operator(values, indices, (8,), 2, index=index, out=out)
    assert (out == 1).all()


def test_new_sizes_are_replayed():
    """The second size is recorded, and the third has only the tape."""

    def step(x, pool, resize):
        y = resize(pool(x), x.shape[2:])
        return y, *torch.autograd.grad(y, x, y)

    ours = partial(sw.max_pool, size=2, like="torch"), partial(sw.resize, like="torch")
    for shape in [(10, 12), (13, 11), (12, 15)]:
        x = noise(1, 1, *shape).requires_grad_()
        expected = step(x, partial(F.max_pool2d, kernel_size=2), partial(F.interpolate, mode="bilinear"))
        torch.testing.assert_close(step(x, *ours), expected)


@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
def test_new_sizes_without_a_gradient_have_torchs_values_and_strides(form):
    for shape in [(6, 8), (7, 10), (10, 7)]:
        x = noise(1, 5, *shape).contiguous(memory_format=form)
        got, expected = sw.argmax_pool(x, 2, like="torch"), F.max_pool2d(x, 2, return_indices=True)
        torch.testing.assert_close((got.values, got.indices), expected, check_stride=True)


@pytest.mark.parametrize(("dtype", "below"), [(np.float32, 17), (np.float16, 5)])
@pytest.mark.parametrize("size", [1, 4, 5])
@pytest.mark.parametrize("mode", ["across", "within"])
def test_miopens_cases_are_within_its_limits(mode, size, dtype, below, rng):
    def error(got, exact):
        got, exact = got.cpu().numpy().astype(float), exact.astype(dtype).astype(float)
        return (
            np.sqrt(np.mean((got - exact) ** 2)) / max(abs(got).max(), abs(exact).max()) / np.finfo(dtype).eps
        )

    shape = (16 if DEVICE.type == "cuda" else 2, 32, 8, 8)
    x, dy = (
        (rng.integers(0, below, shape) * (-1) ** np.indices(shape).sum(0)).astype(dtype) for _ in range(2)
    )
    scale = rng.integers(1, below, shape).astype(np.float32)
    axes = (1,) if mode == "across" else (2, 3)
    constants = reference.centred(axes, size), 1 / size ** len(axes), 1, 1
    options = dict(alpha=1, beta=1, k=1, mode=mode, like="miopen")
    on_device = [torch.from_numpy(array).to(DEVICE) for array in (dy, x, scale)]
    y = sw.lrn(on_device[1], size, **options)
    assert error(y, reference.lrn(x, *constants)[0]) <= 1.5
    dx = sw.lrn_backward(*on_device[:2], size, y=y, scale=on_device[2], **options)
    assert error(dx, reference.lrn_backward(dy, x, *constants, y.cpu().numpy(), scale)) <= 6
