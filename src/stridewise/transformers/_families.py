"""What each family of processors makes of its images. Sizes come from transformers' own functions."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from transformers.image_processing_base import BatchFeature
from transformers.image_transforms import get_size_with_aspect_ratio
from transformers.image_utils import get_image_size_for_max_height_width

from stridewise._geometry.spec import Shape
from stridewise._runtime.memory import empty
from stridewise.transformers._images import Array, Declined, Images
from stridewise.transformers._tokens import write_tokens

Family = Callable[..., BatchFeature]


def _pair(size: Any) -> Shape:
    if not (size.height and size.width):
        raise Declined(f"{dict(size)} has no height and width")
    return size.height, size.width


def _new_size(size: Any, shape: Shape) -> Shape:
    if size.shortest_edge and size.longest_edge:
        return get_size_with_aspect_ratio(shape, size.shortest_edge, size.longest_edge)
    if size.shortest_edge:
        return _by_shortest(size.shortest_edge, shape)
    if size.max_height and size.max_width:
        return get_image_size_for_max_height_width(shape, size.max_height, size.max_width)
    return _pair(size)


def _by_shortest(side: int, shape: Shape) -> Shape:
    return tuple([int(side * length / min(shape)) for length in shape])


def _sizes(images: Images, rule: Callable[[Any, Shape], Shape] = _new_size) -> list[Shape]:
    options = images.options
    return (
        [rule(options["size"], shape) for shape in images.shapes] if options["do_resize"] else images.shapes
    )


def _crop(images: Images) -> Shape | None:
    return _pair(images.options["crop_size"]) if images.options["do_center_crop"] else None


def _pad(images: Images) -> Shape | str | None:
    if not images.options["do_pad"]:
        return None
    return "largest" if images.options["pad_size"] is None else _pair(images.options["pad_size"])


def _batch(images: Images, sizes: Sequence[Shape], crop: Shape | None, pad: Shape | str | None) -> Array:
    """A crop pads with black, and `pad` with what is zero after normalizing."""
    crop_pads = crop and any(length < side for size in sizes for length, side in zip(size, crop))
    if crop_pads and pad not in (None, "largest", crop):
        raise Declined("both its crop and its pad_size add padding")
    return images.run(
        sizes, crop=crop, pad=pad, fill="mean" if images.dtype.kind == "f" and not crop_pads else 0
    )


def _pixel_values(images: Images, sizes: Sequence[Shape], crop: Shape | None, pad: Shape | str | None) -> Any:
    if crop or pad or len(set(sizes)) == 1:
        return images.own_batch(_batch(images, sizes, crop, pad))
    return [images.own(images.run(sizes, slice(at, at + 1))[0]) for at in range(len(sizes))]


def _feature(images: Images, **data: Any) -> BatchFeature:
    return BatchFeature(data, tensor_type=images.options["return_tensors"])


def _plain(images: Images) -> BatchFeature:
    return _feature(images, pixel_values=_pixel_values(images, _sizes(images), _crop(images), _pad(images)))


def _convnext(images: Images) -> BatchFeature:
    options, sizes, crop = images.options, images.shapes, _crop(images)
    if options["do_resize"]:
        side = options["size"].shortest_edge
        if not side or (crop and side < 384):
            raise Declined("it crops twice, or has no shortest_edge")
        if side < 384:
            sizes, crop = [_by_shortest(int(side / options["crop_pct"]), n) for n in sizes], (side, side)
        else:
            sizes = [(side, side)] * len(sizes)
    return _feature(images, pixel_values=_pixel_values(images, sizes, crop, None))


def _labels(images: Images, maps: Any) -> dict[str, Any]:
    """The processor's own, which do not depend on the images that it is given with them."""
    if maps is None:
        return {}
    options = {**images.options, "do_rescale": False, "do_normalize": False, "return_tensors": None}
    blank = [np.zeros((3, 8, 8), np.uint8)]
    options["input_data_format"], processor = "channels_first", images.processor
    return {
        "labels": processor._plain._preprocess_image_like_inputs(processor, blank, maps, **options).labels
    }


def _segmenter(images: Images, maps: Any = None, *, crops: bool = True) -> BatchFeature:
    values = _pixel_values(images, _sizes(images), _crop(images) if crops else None, None)
    return _feature(images, pixel_values=values, **_labels(images, maps))


def _sam(images: Images, maps: Any = None) -> BatchFeature:
    def fitted(size: Any, shape: Shape) -> Shape:
        if not size.longest_edge:
            raise Declined("it has no longest_edge")
        return images.processor._get_preprocess_shape(shape, size.longest_edge)

    sizes = _sizes(images, fitted)
    return _feature(
        images,
        pixel_values=_pixel_values(images, sizes, _crop(images), _pad(images)),
        original_sizes=list(map(images.own_shape, images.shapes)),
        reshaped_input_sizes=list(map(images.own_shape, sizes)),
        **_labels(images, maps),
    )


def _detr(
    images: Images, annotations: Any = None, gives_masks: Any = None, folder: Any = None
) -> BatchFeature:
    options, pad = images.options, _pad(images)
    if options["do_resize"] and options["size"].shortest_edge and not options["size"].longest_edge:
        raise Declined("it has no longest_edge")
    sizes, data, canvas = _sizes(images), {}, None
    if not pad and len(set(sizes)) > 1:
        if images.gives_tensors:
            raise Declined("its images do not stack")
        data["pixel_values"] = _pixel_values(images, sizes, None, None)
    else:
        batch, own = (
            _batch(images, sizes, None, pad),
            images.own if images.gives_tensors else images.own_batch,
        )
        if pad:
            canvas = batch.shape[2:]
            data["pixel_mask"] = own(_pixel_mask(sizes, canvas))
        data["pixel_values"] = own(batch)
    result = _feature(images, **data)
    if annotations is not None:
        result["labels"] = _annotations(images, sizes, canvas, annotations, gives_masks, folder)
    return result


def _pixel_mask(sizes: Sequence[Shape], canvas: Shape) -> Array:
    mask = np.empty((len(sizes), *canvas), np.int64)
    for own, (height, width) in zip(mask, sizes):
        own[:height, :width], own[:height, width:], own[height:] = 1, 0, 0
    return mask


def _annotations(
    images: Images, sizes: Sequence[Shape], canvas: Shape | None, given: Any, gives_masks: Any, folder: Any
) -> list[BatchFeature]:
    """By the processor's own methods, which read only an image's shape."""
    processor, options, module = images.processor, images.options, _module_of(images, "prepare_annotation")
    given, form = [given] if isinstance(given, dict) else given, module.AnnotationFormat(options["format"])
    if len(given) != len(sizes):
        raise Declined("the annotations are not one for each image")
    module.validate_annotations(form, module.SUPPORTED_ANNOTATION_FORMATS, given)
    converts, labels = options["do_convert_annotations"], []
    for label, shape, size in zip(given, images.shapes, map(images.own_shape, sizes)):
        outline = images.own(np.empty((0, *shape), np.uint8))
        label = processor.prepare_annotation(outline, label, form, gives_masks, folder, "channels_first")
        if options["do_resize"]:
            label = processor.resize_annotation(label, shape, size)
        if converts:
            label = processor.normalize_annotation(label, size)
        if canvas and canvas != size:
            below, beside = canvas[0] - size[0], canvas[1] - size[1]
            padding = [0, 0, beside, below] if images.gives_tensors else ((0, below), (0, beside))
            label = processor._update_annotation_for_padded_image(label, size, canvas, padding, converts)
        labels.append(BatchFeature(label, tensor_type=options["return_tensors"]))
    return labels


def _module_of(images: Images, method: str) -> Any:
    """Each backend has a module of its own, and only its own need be importable."""
    return sys.modules[getattr(images.processor, method).__module__]


def _qwen(images: Images) -> BatchFeature:
    side, merge, frames = (images.options[f"{name}_size"] for name in ("patch", "merge", "temporal_patch"))

    def fitted(size: Any, shape: Shape) -> Shape:
        if not (size.shortest_edge and size.longest_edge):
            raise Declined("it lacks shortest_edge or longest_edge")
        smart_resize = _module_of(images, "resize").smart_resize
        return smart_resize(*shape, side * merge, size.shortest_edge, size.longest_edge)

    sizes = _sizes(images, fitted)
    if images.dtype.kind != "f" or any(length % (side * merge) for size in sizes for length in size):
        raise Declined("it gives no floats, or its images are not whole patches")
    grids = [(1, height // side, width // side) for height, width in sizes]
    starts = [0, *itertools.accumulate(map(math.prod, grids))]
    values = empty((starts[-1], images.channels * frames * side * side), images.dtype)
    colours = images.gains_and_biases()
    for at, (start, stop) in enumerate(itertools.pairwise(starts)):
        (resized,) = images.resized(sizes, slice(at, at + 1))
        write_tokens(resized, values[start:stop], colours, side, merge, frames)
    grid = np.array(grids, np.int64)
    return _feature(images, pixel_values=images.own(values), image_grid_thw=images.own(grid))


def _named(family: Family, models: str) -> dict[str, Family]:
    return {f"{model}ImageProcessor": family for model in models.split()}


# By the most derived class that has steps, without its "Pil".
FAMILIES: dict[str, Family] = {
    "PilBackend": _plain,
    "TorchvisionBackend": _plain,
    **_named(_convnext, "ConvNext"),
    **_named(_segmenter, "Beit MobileNetV2"),
    **_named(functools.partial(_segmenter, crops=False), "Segformer"),
    **_named(_sam, "Sam"),
    **_named(_detr, "Detr ConditionalDetr DeformableDetr GroundingDino RTDetr"),
    **_named(_qwen, "Qwen2VL"),
}
