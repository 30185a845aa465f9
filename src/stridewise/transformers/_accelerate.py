"""Gives a processor a subclass that does its family's steps, once it has been seen to give the same."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from transformers import ProcessorMixin
from transformers.image_processing_base import BatchFeature
from transformers.image_processing_utils import BaseImageProcessor

from stridewise.transformers._families import FAMILIES, Family
from stridewise.transformers._images import Declined, Images, is_same

Processor = TypeVar("Processor")

_HOOK = "_preprocess_image_like_inputs"  # all calls reach it, with their options merged and checked
# The methods below that which a family stands in for.
_STEPS = {_HOOK, "_prepare_image_like_inputs", "_preprocess", "process_image", "convert_to_rgb", "resize"}
_STEPS |= {"center_crop", "rescale", "normalize", "rescale_and_normalize", "pad", "patchify"}


class _Accelerated:
    _plain: ClassVar[type]
    _family: ClassVar[Family]

    def _preprocess_image_like_inputs(self: Any, images: Any, *args: Any, **options: Any) -> BatchFeature:
        images = self._prepare_images_structure(images)  # this fetches what paths and addresses name
        try:
            return self._family(Images(self, images, options), *args)
        except Declined:
            pass
        return self._plain._preprocess_image_like_inputs(self, images, *args, **options)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _new, (self._plain,), vars(self)


@functools.cache
def _subclass(plain: type) -> type:
    owners = [each for each in plain.__mro__ if _STEPS & vars(each).keys()]
    family = FAMILIES.get(owners[0].__name__.removesuffix("Pil"))
    if family is None or not all(each.__module__.startswith("transformers.") for each in owners):
        raise Declined("it has steps of its own")
    # The name and the module are what `save_pretrained` writes.
    own = {"__module__": plain.__module__, "__doc__": plain.__doc__}
    return type(
        plain.__name__, (_Accelerated, plain), own | {"_plain": plain, "_family": staticmethod(family)}
    )


def _new(plain: type) -> Any:
    """Pickles name this."""
    return object.__new__(_subclass(plain))


def _check(plain: Any, fast: Any) -> None:
    """Against changes in transformers, Pillow or torch. The two images take the passes in either order."""
    given = {"input_data_format": "channels_first", "pad_size": None, "return_tensors": None}
    options, rng = plain._merge_and_standardize_kwargs(**given), np.random.default_rng(0)
    is_grey = np.shape(options["image_mean"]) == (1,) and not options["do_convert_rgb"]
    for shape in [(170, 283), (1401, 450)] if options["do_resize"] else [(224, 224)]:
        images = [rng.integers(0, 256, (1 if is_grey else 3, *shape), np.uint8)]
        found, expected = fast._family(Images(fast, images, options)), plain(images, **given)
        if not isinstance(expected, Mapping) or list(found) != list(expected):
            raise Declined("it gives results of its own")
        if not all(is_same(found[key], expected[key]) for key in found):
            raise Declined("with the installed transformers, Pillow and torch it gives other values")


def accelerate(processor: Processor) -> Processor:
    """A copy of an image processor that gives the same results sooner. The original is left as it is.

    It is called, saved and pickled as before, and follows its own backend, Pillow or torchvision. Keys,
    shapes and dtypes are the same, and values are within 1e-6.

    Args:
        processor: An image processor, or a multimodal processor that has one.

    Raises:
        TypeError: It is not one whose results can be reproduced.

    Examples:
        >>> from transformers import ViTImageProcessorPil
        >>> processor = accelerate(ViTImageProcessorPil())
        >>> processor(np.zeros((480, 640, 3), "uint8"), return_tensors="np").pixel_values.shape
        (1, 3, 224, 224)
    """
    given: Any = processor
    if isinstance(given, ProcessorMixin) and hasattr(given, "image_processor"):
        whole: Any = copy.copy(given)
        whole.image_processor = accelerate(given.image_processor)
        return whole
    if not isinstance(given, BaseImageProcessor):
        raise TypeError(f"accelerate: processor is a {type(given).__name__}, not an image processor")
    if isinstance(given, _Accelerated):
        return copy.deepcopy(processor)
    try:
        if _STEPS & vars(given).keys():
            raise Declined("it has steps of its own")
        fast = _new(type(given))
        vars(fast).update(copy.deepcopy(vars(given)))
        _check(given, fast)
    except Declined as reason:
        raise TypeError(f"accelerate: this {type(given).__name__} cannot be reproduced: {reason}") from None
    return fast
