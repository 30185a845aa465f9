"""The images of one call, and what the processor's backend would do to their pixels."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import PIL.Image
from transformers.image_utils import ChannelDimension, infer_channel_dimension_format
from transformers.utils import is_torch_tensor

from stridewise._dispatch.kinds import is_compiling
from stridewise._geometry.spec import Shape
from stridewise._workflows.preprocess.api import preprocess

Array = np.ndarray[Any, Any]

_TOLERANCE = 1e-6
_PILLOW = "pillow" if int(PIL.__version__.split(".")[0]) >= 13 else "pillow-12"
# For each backend: its `like`, its `crop_round`, and a method for each name in Pillow's `Resampling`.
_SHARED = {"BILINEAR": "linear", "BICUBIC": "cubic", "LANCZOS": "lanczos"}
_BACKENDS = {
    "pil": (_PILLOW, "floor", _SHARED | {"NEAREST": "nearest", "BOX": "box", "HAMMING": "hamming"}),
    "torchvision": ("torch", "trunc", _SHARED | {"NEAREST": "nearest-exact"}),
}
_COLOURS = ("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std")


class Declined(Exception):
    """The call is not one that we reproduce. The message says why."""


def is_same(found: Any, expected: Any) -> bool:
    found, expected = np.asarray(found), np.asarray(expected)
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return False
    return bool(np.abs(found - expected.astype(float)).max() <= _TOLERANCE)


class Images:
    """`shapes` has their heights and widths, and `options` all of the call's."""

    def __init__(self, processor: Any, images: Sequence[Any], options: Mapping[str, Any]) -> None:
        self.processor, self.options = processor, options
        self.gives_tensors = processor.backend == "torchvision"
        is_traced = "torch._dynamo" in sys.modules and is_compiling()
        if is_traced or not images or str(options.get("device") or "cpu") != "cpu":
            raise Declined("its device is not the CPU")
        self.given, self._pixels = images, list(map(self._read, images))
        found = [x.shape if isinstance(x, np.ndarray) else (*x.size[::-1], len(x.mode)) for x in self._pixels]
        self.shapes: list[Shape] = [shape[:2] for shape in found]
        held = {3} if options["do_convert_rgb"] else {shape[2] for shape in found}
        settings = [options[name] for name in _COLOURS]
        settings = [tuple(each.tolist()) if getattr(each, "ndim", 0) else each for each in settings]
        self._colours, *others = [_colours(processor.__class__, count, *settings) for count in held]
        if any(other != self._colours for other in others):
            raise Declined("the images have different channels")
        self.channels, self.dtype = self._colours["channels"], np.dtype(self._colours["dtype"])

    def _read(self, image: Any) -> Any:
        """A Pillow image of mode L or RGB, or a view with one or three channels last."""
        converts, order = self.options["do_convert_rgb"], self.options["input_data_format"]
        if isinstance(image, PIL.Image.Image):
            image.load()  # which may change the mode
            if image.mode in ("L", "RGB") and not (converts and "transparency" in image.info):
                return image
        elif str(image.dtype).removeprefix("torch.") != "uint8" or not getattr(image, "is_cpu", True):
            raise Declined("the images are not bytes in the host's memory")
        elif image.ndim == 3:
            order = order or infer_channel_dimension_format(image, num_channels=(1, 3, 4))
            x = image.numpy() if is_torch_tensor(image) else image
            x = x if order == ChannelDimension.LAST else x.transpose(1, 2, 0)
            if x.shape[2] in (1, 3):
                return x
        x = np.asarray(self.processor.process_image(image, do_convert_rgb=converts, input_data_format=order))
        if x.dtype != np.uint8 or x.ndim != 3 or len(x) not in (1, 3):
            raise Declined("the images are not grey or RGB bytes")
        return x.transpose(1, 2, 0)

    def run(self, sizes: Sequence[Shape], part: slice = slice(None), **framing: Any) -> Array:
        """The batch of some of the images, given the `sizes` of all."""
        return self._preprocess(sizes, part, **self._colours, **framing, anchor="start")

    def resized(self, sizes: Sequence[Shape], part: slice) -> Array:
        """Likewise, but still in bytes."""
        return self._preprocess(sizes, part, channels=self.channels, dtype="uint8")

    def gains_and_biases(self) -> Array:
        """What `run` would multiply each channel's bytes by, and then add."""
        rescale, mean, std = (np.array(self._colours[name], float) for name in ("rescale", "mean", "std"))
        table = np.empty((self.channels, 2), np.float32)
        table[:, 0], table[:, 1] = rescale / std, -mean / std
        return table

    def _preprocess(self, sizes: Sequence[Shape], part: slice, **options: Any) -> Array:
        like, crop_round, methods = _BACKENDS[self.processor.backend]
        method = methods.get(_name_of(self.options["resample"])) if self.options["do_resize"] else "linear"
        if method is None:
            raise Declined(f"resample is {self.options['resample']!r}")
        images, size = self._pixels[part], np.array(sizes[part])
        return preprocess(images, size, like=like, crop_round=crop_round, method=method, **options)

    def own(self, x: Array) -> Any:
        """As the backend's kind of array."""
        return _as_own(x, self.gives_tensors)

    def own_shape(self, shape: Shape) -> Shape:
        if not self.gives_tensors:
            return tuple(shape)
        import torch

        return torch.Size(shape)

    def own_batch(self, batch: Array) -> Any:
        """In place of a list of its images, which `return_tensors` would stack."""
        return list(map(self.own, batch)) if self.options["return_tensors"] is None else batch


def _as_own(x: Array, is_tensor: bool) -> Any:
    if not is_tensor:
        return x
    import torch

    return torch.from_numpy(x)


def _name_of(resample: Any) -> str:
    if isinstance(resample, int):
        return PIL.Image.Resampling(resample).name
    return (
        resample.name if getattr(resample, "name", None) in ("BILINEAR", "BICUBIC") else ""
    )  # torchvision's


@functools.lru_cache(64)
def _colours(kind: Any, count: int, *settings: Any) -> dict[str, Any]:
    """Our options for `_COLOURS`, checked against the backend on every value of `count` channels."""
    processor, (rescales, factor, normalizes, mean, std) = object.__new__(kind), settings
    ramp = np.tile(np.arange(256, dtype=np.uint8), (count, 1, 1))
    if processor.backend == "torchvision":
        expected = np.asarray(processor.rescale_and_normalize(_as_own(ramp, True)[None], *settings)[0])
    else:
        expected = processor.rescale(ramp, factor) if rescales else ramp
        expected = processor.normalize(expected, mean, std) if normalizes else expected
    options: dict[str, Any] = {"channels": len(expected), "dtype": expected.dtype.name}
    if rescales or normalizes:
        options |= {"rescale": factor if rescales else 1.0, "mean": 0.0, "std": 1.0}
    if normalizes:
        options |= {"mean": mean, "std": std}
    if not is_same(preprocess([ramp.transpose(1, 2, 0)], **options)[0], expected):
        raise Declined("its values are so large that rounding them differs by more than 1e-6")
    return options
