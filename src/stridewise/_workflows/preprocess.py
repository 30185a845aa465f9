"""From photographs to a model's input, in one pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._conventions import find_peer
from stridewise._conventions.resampling import Extent
from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.operator import operator
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.arguments import MAX_OPTION
from stridewise._geometry.layout import SPATIAL, Layout, split_layout
from stridewise._geometry.spec import Shape, Spec, spec
from stridewise._jit import minimum
from stridewise._ops import pictures
from stridewise._ops.resize_options import Options, settle
from stridewise._ops.resize_passes import make_resize
from stridewise._problems.preprocess import ImageAxes, Preprocess
from stridewise._problems.resize import Pass, Resize

_USUAL_CHANNELS = 4  # more suggest that `layout` is wrong
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


class _Framing(NamedTuple):
    size: Shape | None
    shortest: int | None
    crop: Shape | None
    rounds_to_even: bool


@operator("images", takes_list=True, read_picture=pictures.for_preprocess)
def preprocess(
    images: Array,
    size: int | Sequence[int] | None = None,
    *,
    shortest: int | None = None,
    crop: int | Sequence[int] | None = None,
    crop_round: str = "floor",
    method: str = "linear",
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
    out: Array = None,
) -> Call:
    """Resize, crop the centre, normalize and reorder, in one pass. Cropped pixels are never computed.

    Args:
        images: One image, a stack of them, or a list of any sizes and one dtype. The last two give a batch.
        size: The height and width to resize to, in the images' own dtype.
        shortest: In place of `size`, the new shorter side. The longer is `int(shortest * long / short)`.
        crop: The height and width to keep.
        crop_round: The crop starts at `excess // 2` (`"floor"`, as Hugging Face does) or at
            `round(excess / 2)` (`"even"`, as torchvision does).
        method: As for `resize`. It is antialiased, unless the peer cannot be.
        like: The peer whose pixels to give, or None for those of `resize`.
        rescale: Values become `(v * rescale - mean) / std`. Default: 1/255, for uint8 alone.
        mean: One number, or one for each channel of the result.
        std: Likewise.
        reverse_channels: Whether to reverse the channels first, as from BGR to RGB.
        channels: The result's channels; an image of one is repeated. More than four must be stated.
        patch: The side of square patches, or a height and width, to cut the result into ViT tokens:
            `(patches, values)`, row-major, each patch in the order of `to`.
        layout: The axes of one image. An image of two axes has one channel.
        to: The axes of one image of the result.
        dtype: The result's dtype, a float.
        out: An array to write the result into.

    Examples:
        >>> photos = [np.zeros((480, 640, 3), "uint8"), np.zeros((300, 200), "uint8")]
        >>> sw.preprocess(photos, shortest=256, crop=224, channels=3, mean=0.5, std=0.5).shape
        (2, 3, 224, 224)
    """
    letters = _letters("layout", layout)
    source = _axes_of(letters, letters, 1)
    target_letters = _letters("to", to)
    if set(target_letters) - {"C"} != set(letters) - {"C"}:
        raise ValueError(f"to is {to!r}; it must have the same spatial letters as layout {layout!r}")
    listed = isinstance(images, list)
    if listed and not images:
        raise ValueError("images is an empty list; give at least one image, or an empty stack")
    stacks = [_as_stack(image, letters, source, listed) for image in (images if listed else [images])]
    picks = _picks(stacks, source, channels, arguments.flag("reverse_channels", reverse_channels))
    if "C" not in target_letters and len(picks) > 1:
        raise ValueError(f"to is {to!r}; {len(picks)} channels need an axis C, as in 'CHW'")
    result = dtypes.as_dtype("dtype", dtype)
    dtypes.require_float("the result", result)
    options = _resize_options(stacks, method, like)
    gains, biases = _normalization(stacks[0], len(picks), rescale, mean, std)
    framing = _framing(size, shortest, crop, crop_round)
    stacked = Layout(source[:2], source.channels, None, "N" + letters + "C" * ("C" not in letters))
    parts, frames = zip(*[_resize(stack, stacked, framing, options) for stack in stacks])
    grid, sides = _tiling(frames, patch)
    target = _axes_of(target_letters, letters, 3)
    problem = Preprocess(parts, source, target, grid, sides, picks, gains, biases, result)
    count, _, _, *image = problem.outputs[0].shape
    batch = [count] if listed or len(images.shape) > len(letters) else []
    seen = image[: len(target_letters)] if patch is None else [math.prod(grid), math.prod(image)]
    return Call(problem, (*batch, *seen))


def _letters(name: str, layout: Any) -> str:
    dots, letters, block = split_layout(name, layout)
    spatial = letters.replace("C", "")
    if dots or block or len(spatial) != 2 or set(spatial) - set(SPATIAL):
        raise ValueError(f"{name} is {layout!r}; it must name the axes of one image, as 'HWC' or 'CHW' do")
    return letters


def _axes_of(letters: str, source: str, first: int) -> ImageAxes:
    """Where `letters` has the rows and columns of `source`. Channels that it lacks come last."""
    rows, columns = [letter for letter in source if letter != "C"]
    return ImageAxes._make(first + (letters + "C").index(letter) for letter in (rows, columns, "C"))


def _as_stack(image: Spec, letters: str, source: ImageAxes, listed: bool) -> Spec:
    shape = image.shape
    extra = len(shape) - len(letters)
    if len(shape) != 2 and extra != 0 and (listed or extra != 1):
        raise ValueError(
            f"images has an array of shape {shape}; with layout {letters!r} "
            + ("each in a list must be one image" if listed else "it must be an image or a stack of them")
        )
    shape = shape if extra == 1 else (1, *shape)
    if len(shape) == 3:
        shape = (*shape[: source.channels], 1, *shape[source.channels :])
    return spec(shape, image.dtype)


def _picks(stacks: list[Spec], source: ImageAxes, channels: Any, reverse: bool) -> tuple[int, ...]:
    held = sorted({int(stack.shape[source.channels]) for stack in stacks})
    if channels is None and held[-1] > _USUAL_CHANNELS:
        raise ValueError(
            f"images has {held[-1]} channels; if layout is right, confirm that with channels={held[-1]}"
        )
    count = held[-1] if channels is None else arguments.whole("channels", channels, most=2**16)
    if not count or set(held) - ({count} if channels is None else {count, 1}):
        raise ValueError(
            f"channels is {channels}, but the images have {' or '.join(map(str, held))}; "
            "each must have that many, or one channel for channels= to repeat"
        )
    return tuple(range(count)[:: -1 if reverse else 1])


def _resize_options(stacks: list[Spec], method: Any, like: Any) -> Options:
    own = stacks[0].dtype
    for stack in stacks:
        if stack.dtype != own:
            raise TypeError(f"images has dtypes {own} and {stack.dtype}; convert them to one dtype")
    dtypes.require_number("images", own)
    peer = find_peer(like, "resize")
    antialias = True if peer and peer.resize and peer.resize.antialiases else None
    options = Options(arguments.per_axis("method", method, 2), antialias, dtype=own, like=like)
    if peer and peer.resize and peer.resize.clips:
        raise ValueError(f"like is {like!r}, whose clip preprocess lacks; call resize first")
    if settle(options, own, 2).votes:
        raise ValueError("method is 'label', which is for labels; images take a method such as 'linear'")
    return options


def _normalization(
    stack: Spec, count: int, rescale: Any, mean: Any, std: Any
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    if rescale is None and stack.dtype != "uint8":
        raise ValueError(f"images has dtype {stack.dtype}, so give rescale=, such as 1.0 or 1 / 65535")
    unit = 1 / 255 if rescale is None else arguments.real("rescale", rescale)
    means, spreads = _per_channel("mean", mean, count), _per_channel("std", std, count)
    if 0 in spreads:
        raise ValueError(f"std is {std!r}; it must not be zero")
    gains, biases = tuple([unit / s for s in spreads]), tuple([-m / s for m, s in zip(means, spreads)])
    if max(map(abs, gains + biases)) > _MAX_FLOAT32:
        raise ValueError(
            f"rescale is {rescale!r}, mean is {mean!r} and std is {std!r}; "
            "rescale / std and mean / std must fit float32"
        )
    return gains, biases


def _per_channel(name: str, value: Any, count: int) -> list[float]:
    listed = value.reshape(-1).tolist() if hasattr(value, "tolist") else value  # an array or a tensor
    values = [arguments.real(name, each) for each in (listed if arguments.is_sequence(listed) else [listed])]
    if len(values) not in (1, count):
        raise ValueError(f"{name} is {value!r}; give one number, or one for each of the {count} channels")
    return values * (count // len(values))


def _framing(size: Any, shortest: Any, crop: Any, crop_round: Any) -> _Framing:
    if size is not None and shortest is not None:
        raise ValueError(f"size is {size!r} and shortest is {shortest!r}; give only one of them")
    return _Framing(
        None if size is None else arguments.wholes_per_axis("size", size, 2),
        None if shortest is None else arguments.whole("shortest", shortest),
        None if crop is None else arguments.wholes_per_axis("crop", crop, 2),
        arguments.choice("crop_round", crop_round, ("floor", "even")) == "even",
    )


def _resize(stack: Spec, layout: Layout, framing: _Framing, options: Options) -> tuple[Resize, Shape]:
    """The cropped resize of a stack, and the height and width that it gives."""
    rows, columns = layout.spatial
    height, width = lengths = stack.shape[rows], stack.shape[columns]
    size: Shape = framing.size or lengths
    if framing.shortest and height and width:
        size = tuple([math.floor(framing.shortest * side / minimum(*lengths)) for side in lengths])
    if not (height and width) or any(side > MAX_OPTION for side in (*lengths, *size)):
        raise ValueError(f"images has one of {lengths}, to resize to {size}; sides must be 1 to {MAX_OPTION}")
    extents = Extent(height, size[0]), Extent(width, size[1])
    settled = settle(options, stack.dtype, 2)
    whole = make_resize(stack, layout, extents, settled, every=True)
    if framing.crop is None:
        return whole, size
    passes = []
    for axis, taps in whole.passes:
        kept = framing.crop[axis == columns]
        excess = taps.outputs - kept
        if excess < 0:
            raise ValueError(f"crop is {framing.crop}; it must fit in an image that is resized to {size}")
        passes.append(
            Pass(axis, taps.crop(round(excess / 2) if framing.rounds_to_even else excess // 2, kept))
        )
    return Resize(stack, tuple(passes), whole.arithmetic, whole.dtype), framing.crop


def _tiling(frames: Sequence[Shape], patch: Any) -> tuple[tuple[int, int], tuple[int, int]]:
    """The grid of patches, and the sides of one."""
    height, width = first = frames[0]
    for other in frames:
        if other != first:
            raise ValueError(f"images come out as {first} and as {other}; a batch needs size= or crop=")
    rows, columns = (height, width) if patch is None else arguments.wholes_per_axis("patch", patch, 2)
    if height % rows or width % columns:
        raise ValueError(f"patch is {patch!r}; it must divide the height {height} and the width {width}")
    return (height // rows, width // columns), (rows, columns)
