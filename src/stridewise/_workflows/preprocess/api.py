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
    """Turn images into a normalized batch for a model, in one pass.

    The steps are, in this order: cut out a box, resize, crop the centre, flip, pad, normalize, and reorder
    the axes.

    Args:
        images: One image, a stacked array of images, or a list of images of any sizes and one dtype. A stack
            or a list gives a batch.
        size: The height and width to resize to, or an `(N, 2)` array with a size for each image. The resize
            is done in the images' own dtype.
        boxes: An `(N, 4)` array of integers: the top, left, height and width of the box to cut from each
            image. One image with N boxes gives a batch of N.
        shortest: The new length of the shorter side, given in place of `size`. The longer side becomes
            `int(shortest * long / short)`.
        longest: The new length of the longer side, given in place of `size`. The shorter side is rounded.
            Together with `shortest`, it is an upper limit.
        crop: The height and width of the centre crop. A smaller image is padded evenly on both sides.
        crop_round: How to split an odd excess. With `"floor"`, as in Hugging Face's Pillow backend, the crop
            starts at `excess // 2`, and an odd pixel of padding goes before the image. With `"even"`, as in
            torchvision, it starts at `round(excess / 2)`, and that pixel goes after. `"trunc"` crops like the
            first and pads like the second.
        flip: Whether to flip left and right: one bool, or one for each image.
        pad: The height and width to pad to, or `"largest"` for the largest in the batch.
        multiple: The height and width are then padded further, up to a multiple of this.
        anchor: Whether an image lies at the `"center"` of its padding, or at the `"start"`.
        fill: The value of the padding, before normalization: one number, or one for each channel of the
            result. `"mean"` gives exactly 0 in the result.
        method: The interpolation, as for `resize`. Use `"nearest"` or `"label"` for masks.
        antialias: Whether to widen the filter when shrinking. Default: True, unless the library that `like`
            names cannot.
        like: The library whose resize to reproduce, or None for the defaults of `resize`.
        rescale: Each value `v` becomes `(v * rescale - mean) / std`. The default is 1/255 for uint8, and
            other dtypes have none.
        mean: One number, or one for each channel of the result.
        std: One number, or one for each channel of the result.
        reverse_channels: Whether to reverse the channels before normalizing, as from BGR to RGB.
        channels: The number of channels in the result. A grey image is repeated to fill them. It must be
            given if there are more than four.
        patch: Cuts the result into tokens for a vision transformer. Give the side of a square patch, or a
            height and a width. Each image becomes `(patches, values)`, with the patches in row-major order
            and the values of each in the order of `to`.
        layout: The axes of one image, or of one video clip if it has a `T`. An image with two axes has one
            channel.
        to: The axes of one image or clip of the result.
        dtype: The result's dtype. It is a float, or the images' own integer dtype, which is not normalized.
        return_placement: Whether to return the pair `(batch, Placement)`.
        out: An array to write the result into. It may be a CPU tensor even if the images are not tensors.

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
