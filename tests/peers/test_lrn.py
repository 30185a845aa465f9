"""Local response normalization beside the real torch and oneDNN."""

import numpy as np
import pytest
from arrays import random_array
from reference.lrn import to_blocks

import stridewise as sw

OPTIONS = dict(alpha=0.5, beta=0.75, k=1.5)


def close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=3e-6, atol=1e-6)


@pytest.mark.parametrize("beta", [0.75, 0.6])
@pytest.mark.parametrize("size", [4, 5, 20])
def test_like_torch(size, beta):
    torch = pytest.importorskip("torch")
    x, dy = (random_array((2, 13, 5, 7), seed=seed) for seed in (0, 1))
    tensor = torch.from_numpy(x).requires_grad_()
    y = torch.nn.functional.local_response_norm(tensor, size, 0.5, beta, 1.5)
    y.backward(torch.from_numpy(dy))
    options = dict(OPTIONS, beta=beta, like="torch")
    close(sw.lrn(x, size, **options), y.detach().numpy())
    close(sw.lrn_backward(dy, x, size, **options), tensor.grad.numpy())


@pytest.mark.parametrize("mode", ["across", "within"])
@pytest.mark.parametrize(
    ("layout", "size"), [("nchw", 4), ("nchw", 5), ("nhwc", 5), ("nChw8c", 5), ("ncdhw", 3)]
)
def test_like_onednn(mode, layout, size):
    native = pytest.importorskip("native")
    x, dy = (random_array((2, 19, 4, 6, 7) if "d" in layout else (2, 19, 6, 7), seed=seed) for seed in (0, 1))
    channels = 19 if "8" in layout else None
    if channels:
        x, dy = to_blocks(x, 8), to_blocks(dy, 8)
    theirs = (size, *OPTIONS.values(), mode == "across", layout)
    ours = dict(OPTIONS, mode=mode, layout=layout, channels=channels, like="onednn")
    run, y = native.onednn_lrn(x, *theirs, channels=channels)
    run()
    close(sw.lrn(x, size, **ours), y)
    run, dx = native.onednn_lrn_backward(x, dy, *theirs, channels=channels)
    run()
    close(sw.lrn_backward(dy, x, size, **ours), dx)
