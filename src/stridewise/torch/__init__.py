"""A drop-in replacement for `torch.nn.functional`.

After `from stridewise import torch as F`, a call such as `F.max_pool2d(x, 2)` takes torch's arguments and
runs stridewise's kernels. Any name that is not defined here, such as `F.relu`, is torch's own function.
`accelerate` makes an existing model use these functions.
"""

from typing import Any as _Any

try:
    import torch as _torch
except ModuleNotFoundError as error:
    error.msg = f"{error.msg}; stridewise.torch needs it: pip install 'stridewise[torch]'"
    raise

from stridewise._dispatch.torch import traced as _registers_the_graph_node  # noqa: F401
from stridewise.torch._accelerate import accelerate, restore
from stridewise.torch._functions import (
    fold,
    interpolate,
    local_response_norm,
    pixel_shuffle,
    pixel_unshuffle,
    unfold,
)
from stridewise.torch._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from stridewise.torch._warps import affine_grid, grid_sample

__all__ = [
    "accelerate",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "fold",
    "grid_sample",
    "interpolate",
    "local_response_norm",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "pixel_shuffle",
    "pixel_unshuffle",
    "restore",
    "unfold",
]


def __getattr__(name: str) -> _Any:
    if name.startswith("__") or not hasattr(_torch.nn.functional, name):
        raise AttributeError(f"neither stridewise.torch nor torch.nn.functional has the attribute {name!r}")
    return getattr(_torch.nn.functional, name)
