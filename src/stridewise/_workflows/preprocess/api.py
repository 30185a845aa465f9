"""The operator, and the choice of a way to run it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from sys import modules
from typing import Any

from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.kinds import is_compiling, xarray_side
from stridewise._dispatch.operator import operator
from stridewise._geometry.framing import DATA, canvas_for, known_canvas, record_of
from stridewise._geometry.spec import Spec, spec
from stridewise._jit import maximum, minimum
from stridewise._ops import pictures
from stridewise._problems.preprocess import Preprocess
from stridewise._workflows.preprocess import routes
from stridewise._workflows.preprocess.options import check_options
from stridewise._workflows.preprocess.shapes import axes_of, count_images


def _apply(planner: Any, arrays: tuple[Any, ...], out: Any) -> Any:
    if "torch._dynamo" in modules and is_compiling():
        from stridewise._workflows.preprocess import dynamo

        return dynamo.apply(planner, arrays, out)
    if xarray_side(arrays[0] if arrays else None):
        from stridewise._workflows.preprocess import xarray

        return xarray.apply(planner, arrays, out)
    return routes.apply(planner, arrays, out)


@operator(
    "images",
    takes_list=True,
    read_picture=pictures.for_preprocess,
    data={"boxes": 0, "size": 2, "flip": 1},
    apply=_apply,
)
def preprocess(
    images: Array,
    size: int | Sequence[int] | Array = None,
    *,
    boxes: Array = None,
    shortest: int | None = None,
    longest: int | None = None,
    crop: int | Sequence[int] | None = None,
    crop_round: str = "floor",
    flip: bool | Array = None,
    pad: int | Sequence[int] | str | None = None,
    multiple: int = 1,
    anchor: str = "center",
    fill: float | Sequence[float] | str = 0,
    method: str = "linear",
    antialias: bool | None = None,
    like: str | None = "pillow",
    rescale: float | None = None,
    mean: float | Sequence[float] = 0.0,
    std: float | Sequence[float] = 1.0,
    reverse_channels: bool = False,
    channels: int | None = None,
    patch: int | Sequence[int] | None = None,
    layout: str = "HWC",
    to: str = "CHW",
    dtype: Any = "float32",
    return_placement: bool = False,
    out: Array = None,
) -> Call:
    """Cut a box, resize, crop the centre, flip, pad, normalize and reorder, in that order and in one pass.

    Args:
        images: One image, a stack of them, or a list of any sizes and one dtype. The last two give a batch.
        size: The height and width to resize to, in the images' own dtype, or `(N, 2)` of them.
        boxes: Integers `(N, 4)`: the top, left, height and width to cut from each image. One image with N
            boxes gives a batch of N.
        shortest: In place of `size`, the new shorter side. The longer is `int(shortest * long / short)`.
        longest: In place of `size`, the new longer side; the shorter is rounded. With `shortest`, a limit.
        crop: The height and width to keep. A smaller image is padded evenly.
        crop_round: The crop starts at `excess // 2` and pads the odd pixel before (`"floor"`, as Hugging
            Face's Pillow backend does), or at `round(excess / 2)` and pads it after (`"even"`, as torchvision
            does). `"trunc"` crops as the first and pads as the second.
        flip: Whether to mirror the width: one bool, or `(N,)` of them.
        pad: The height and width to pad to, or `"largest"` for those of the batch.
        multiple: The height and width are then padded up to a multiple of this.
        anchor: Whether an image lies at the `"center"` of its padding, or at the `"start"`.
        fill: The padding, in the images' own units: one number, or one for each channel of the result.
            `"mean"` gives exactly 0 in the result.
        method: As for `resize`. `"nearest"` and `"label"` take masks.
        antialias: Whether to widen the filter when shrinking. Default: True, unless the peer cannot.
        like: The peer whose pixels to give, or None for those of `resize`.
        rescale: Values become `(v * rescale - mean) / std`. Default: 1/255, for uint8 alone.
        mean: One number, or one for each channel of the result.
        std: Likewise.
        reverse_channels: Whether to reverse the channels first, as from BGR to RGB.
        channels: The result's channels; an image of one is repeated. More than four must be stated.
        patch: The side of square patches, or a height and width, to cut the result into ViT tokens:
            `(patches, values)`, row-major, each patch in the order of `to`.
        layout: The axes of one image, or with a `T` of one clip. An image of two axes has one channel.
        to: The axes of one image or clip of the result.
        dtype: The result's dtype: a float, or the images' own integers, which are then not normalized.
        return_placement: Whether to give the pair `(batch, Placement)`.
        out: An array to write the result into. It may be a CPU tensor for images that are not tensors.

    Examples:
        >>> photos = [np.zeros((480, 640, 3), "uint8"), np.zeros((300, 200), "uint8")]
        >>> sw.preprocess(photos, shortest=256, crop=224, channels=3, mean=0.5, std=0.5).shape
        (2, 3, 224, 224)
        >>> sw.preprocess(photos[0], (128, 64), boxes=[[0, 0, 90, 40], [200, 310, 180, 75]]).shape
        (2, 3, 128, 64)
    """
    options, listed = locals().copy(), isinstance(images, list)
    data = {name: options.pop(name) for name in DATA if isinstance(options[name], Spec)}
    axes, given = axes_of(layout, to), images if listed else [images]
    found = axes.images([(x.shape, (0,) * len(x.shape), 0, 0) for x in given], listed)
    batch = check_options(options, axes, {x.dtype for x in given}, [image[2] for image in found], tuple(data))
    count, is_batch = count_images(found, listed or axes.is_stack(given[0].shape), data)
    framing, canvas = batch.framing, known_canvas(batch.framing, "size" in data)
    if data.keys() <= {"flip"}:
        records = [record_of(framing, place, image[:2], {}) for place, image in enumerate(found)]
        extents = [[record[axis].extent for record in records] for axis in (0, 1)]
        least, most = ([functools.reduce(pick, each) for each in extents] for pick in (minimum, maximum))
        canvas = canvas or canvas_for(framing, least, most)
    elif canvas is None:
        raise ValueError(
            "the result's shape hangs on boxes or size, which are data; give pad=(height, width)"
        )
    batch = batch._replace(count=count, frames=found[0][3], canvas=canvas)
    stacks = tuple([spec(axes.shape_of(image), batch.resizer.dtype) for image in found])
    return Call(Preprocess(batch, stacks, tuple(data.items())), axes.result_shape(batch, is_batch))
