"""torch's modules with our functions inside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from torch import Tensor, nn

from stridewise.torch import _functions, _pooling

Model = TypeVar("Model", bound=nn.Module)


def accelerate(model: Model) -> Model:
    """Make the pooling, unpooling, upsampling, LRN, fold and pixel-shuffle modules of `model` use stridewise.

    Each stays the same object, with its settings and hooks, and becomes an instance of a subclass of its
    class. A subclass of your own is left alone, and so is a call of `torch.nn.functional` in a `forward`.
    The model is changed in place and returned.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; it must be a torch.nn.Module")
    for module in model.modules():
        if type(module) in _SUBCLASSES:
            module.__class__ = _SUBCLASSES[type(module)]
    return model


class _MaxPool:
    def forward(self: Any, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return _pooling.max_pool(self._axes, input, *window, self.return_indices)


class _AvgPool:
    def forward(self: Any, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        divisor = self.divisor_override if self._axes > 1 else None
        return _pooling.avg_pool(self._axes, input, *window, self.count_include_pad, divisor)


class _MaxUnpool:
    def forward(
        self: Any, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return _pooling.max_unpool(self._axes, input, indices, *window, output_size)


class _AdaptiveAvgPool:
    def forward(self: Any, input: Tensor) -> Tensor:
        return _pooling.adaptive_avg_pool(self._axes, input, self.output_size)


class _AdaptiveMaxPool:
    def forward(self: Any, input: Tensor) -> Any:
        return _pooling.adaptive_max_pool(self._axes, input, self.output_size, self.return_indices)


class _Upsample:
    def forward(self: Any, input: Tensor) -> Tensor:
        options = self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        return _functions.interpolate(input, *options)


class _LocalResponseNorm:
    def forward(self: Any, input: Tensor) -> Tensor:
        return _functions.local_response_norm(input, self.size, self.alpha, self.beta, self.k)


class _Unfold:
    def forward(self: Any, input: Tensor) -> Tensor:
        return _functions.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class _Fold:
    def forward(self: Any, input: Tensor) -> Tensor:
        window = self.kernel_size, self.dilation, self.padding, self.stride
        return _functions.fold(input, self.output_size, *window)


class _PixelShuffle:
    def forward(self: Any, input: Tensor) -> Tensor:
        return _functions.pixel_shuffle(input, self.upscale_factor)


class _PixelUnshuffle:
    def forward(self: Any, input: Tensor) -> Tensor:
        return _functions.pixel_unshuffle(input, self.downscale_factor)


def _subclass(forward: type, name: str, **fields: int) -> tuple[type, Any]:
    """torch's class of that name, and ours. Pickled models name ours, so it must stay in this module."""
    theirs = getattr(nn, name)
    globals()[name] = type(name, (forward, theirs), {"__module__": __name__, **fields})
    return theirs, globals()[name]


_POOLS = (_MaxPool, _AvgPool, _MaxUnpool, _AdaptiveAvgPool, _AdaptiveMaxPool)
_OTHERS = (_Upsample, _LocalResponseNorm, _Unfold, _Fold, _PixelShuffle, _PixelUnshuffle)
_SUBCLASSES = dict(
    [_subclass(pool, f"{pool.__name__[1:]}{axes}d", _axes=axes) for pool in _POOLS for axes in (1, 2, 3)]
    + [_subclass(other, other.__name__[1:]) for other in _OTHERS]
    + [_subclass(_Upsample, name) for name in ("UpsamplingNearest2d", "UpsamplingBilinear2d")]
)
