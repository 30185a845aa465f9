"""Which problems gain by a repack. The limits come from timing both ways on `benchmarks/cliffs`."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stridewise._cpu.repack.routes import (
    HALOS,
    UNCUT_BYTES,
    Cuts,
    Repack,
    gathered,
    is_scattered,
    memory_order,
    planes_last,
    staged,
)
from stridewise._geometry.interval import Interval
from stridewise._geometry.spec import Shape
from stridewise._geometry.window import Window
from stridewise._jit import Operand, maximum

if TYPE_CHECKING:
    from stridewise._geometry.pooling import Encoding, Pooling
    from stridewise._problems.lrn import Lrn, LrnBackward
    from stridewise._problems.patches import Cut
    from stridewise._problems.resize import Resize

LEAST_BYTES = 64 << 10  # a smaller job does not repay the planning
SHORT_ROW, SHORT_ROW_BYTES = 8, 32  # of results: so few leave most lanes of a kernel idle
LONG_ROW = 1024
SHORT_BYTE_ROW = 48  # of a resize, which blends 64 bytes at a time
TINY_PLANE, SMALL_PLANE = 700, 3000  # bytes


class _Planes(NamedTuple):
    """An image, as the kernels that lay their lanes along its rows find it."""

    row: int  # the innermost spatial axis
    pixel: int  # the elements inside that
    bytes: int  # of one plane
    is_scattered: bool

    @staticmethod
    def of(image: Operand, spatial: Collection[int]) -> _Planes:
        order = memory_order(image)
        at = max(map(order.index, spatial))
        pixel = math.prod([image.shape[axis] for axis in order[at + 1 :]])
        size = math.prod([image.shape[axis] for axis in spatial]) * pixel * image.dtype.itemsize
        return _Planes(order[at], pixel, size, is_scattered(image, order))


def _has_long_mirrored_rows(x: Operand) -> bool:
    """The direct kernels take these about as fast as a copy can turn them round."""
    row = memory_order(x)[-1]
    return x.strides[row] == -x.dtype.itemsize and x.shape[row] >= 32


def _may_cut(pooling: Pooling, encoding: Encoding | None, image: Operand) -> bool:
    """Indices that count along an unpooled axis would make each piece of it a problem of its own."""
    steps = enumerate((encoding and encoding.steps) or ())
    counted = any(step and axis not in pooling.axes and image.shape[axis] > 1 for axis, step in steps)
    return image.nbytes >= LEAST_BYTES and not (counted or pooling.blocks)


def _has_small_planes(pooling: Pooling, image: Operand) -> bool:
    planes, size = _Planes.of(image, pooling.axes), image.dtype.itemsize
    inputs, outputs = image.shape[planes.row], pooling.pooled[planes.row]
    if all(window.outputs == 1 for window in pooling.windows):
        return planes.bytes <= TINY_PLANE and (planes.is_scattered or inputs * size < 16)
    if planes.is_scattered or (size == 1 and max(inputs // 2, outputs) <= SHORT_ROW and planes.pixel < 16):
        return planes.bytes <= SMALL_PLANE
    return planes.bytes <= TINY_PLANE and outputs * planes.pixel * max(size, 2) <= SHORT_ROW_BYTES


def for_pooling(pooling: Pooling, encoding: Encoding | None, operands: Sequence[Operand]) -> Repack | None:
    x, y = operands[0], operands[-1]
    if not _may_cut(pooling, encoding, x):
        return None
    if _has_small_planes(pooling, x) and (repack := planes_last(operands, pooling.axes)):
        return repack
    own, whole = memory_order(x), {axis: Cuts(y.shape[axis]) for axis in pooling.axes}
    if pooling.adaptive or all(window.outputs == 1 for window in pooling.windows):
        return gathered(operands, 1, own, whole, own[-1], UNCUT_BYTES)
    if own[-1] in pooling.axes and _has_long_mirrored_rows(x):
        return None
    row = memory_order(y)[-1]
    if own[-1] != row and x.shape[row] < min(x.shape[own[-1]], 2 * SHORT_ROW) and not is_scattered(x, own):
        return None  # its vectors are fuller as it lies
    cuts = {
        axis: Cuts.sliding(window.span, window.stride, window.interior())
        for axis, window in zip(pooling.axes, pooling.windows)
        if isinstance(window, Window) and not (encoding and encoding.steps) and not pooling.wide
    }
    return gathered(operands, 1, memory_order(y), whole | cuts, own[-1])


def for_unpooling(pooling: Pooling, encoding: Encoding | None, operands: Sequence[Operand]) -> Repack | None:
    """For the gradients too: any problem from pooled arrays to their image."""
    image = operands[-1]
    is_global = all(window.outputs == 1 for window in pooling.windows)
    if is_global or not (_may_cut(pooling, encoding, image) and _has_small_planes(pooling, image)):
        return None
    return planes_last(operands, pooling.axes)


def for_lrn(problem: Lrn | LrnBackward, operands: Sequence[Operand]) -> Repack | None:
    x, y = operands[0], operands[-1]
    if x.nbytes < LEAST_BYTES or problem.norm.blocks or x.dtype.itemsize == 8 or _has_long_mirrored_rows(x):
        return None
    cuts = {
        axis: Cuts(
            max(HALOS * (back + forward), 1),
            Interval(0, y.shape[axis]).overlap(back, y.shape[axis] - forward),
        )
        for axis, back, forward in problem.halo
    }
    return gathered(operands, len(problem.inputs), memory_order(y), cuts, memory_order(x)[-1])


def _has_small_grids(cut: Cut, image: Operand, patches: Operand) -> bool:
    outputs = cut.slides[-1].grid.length
    if outputs > SHORT_ROW or image.nbytes < LEAST_BYTES or patches.size > 16 * image.size:
        return False
    planes = _Planes.of(image, [slide.axis for slide in cut.slides])
    return planes.bytes <= SMALL_PLANE and outputs * planes.pixel * image.dtype.itemsize <= SHORT_ROW_BYTES


def _order_in(patches: Operand, cut: Cut) -> Shape:
    """The image's axes as the patches hold them: a spatial one where its grid or its window comes last."""
    axes = [*range(len(cut.shape)), *(slide.axis for slide in cut.slides)]
    return tuple(dict.fromkeys([axes[cut.order[axis]] for axis in memory_order(patches)[::-1]]))[::-1]


def _as_planes(patches: Operand, cut: Cut) -> Shape | None:
    """If the patches end in a short row of the window, the order with a plane for each of its places."""
    order, window = memory_order(patches), cut.slides[-1].window
    if cut.order[order[-1]] != len(cut.order) - 1 or window.size * patches.dtype.itemsize > SHORT_ROW_BYTES:
        return None
    if window.stride > 2 or cut.slides[-1].inflate > 1 or cut.slides[-1].grid.length <= SHORT_ROW:
        return None
    grid = [cut.order.index(slide.axis) for slide in cut.slides]
    return (*(axis for axis in order if axis not in grid), *grid)


def for_fold(cut: Cut, patches: Operand, image: Operand) -> Repack | None:
    if image.nbytes < LEAST_BYTES or not patches.size:
        return None
    if _has_small_grids(cut, image, patches):
        names = cut.order, tuple(range(len(cut.shape)))
        return planes_last((patches, image), [slide.axis for slide in cut.slides], names)
    cuts = {slide.axis: Cuts(slide.held.length) for slide in cut.slides}
    for slide in cut.slides[:-1] or cut.slides:
        if slide.covered:
            cuts[slide.axis] = Cuts(2 * slide.window.span, slide.covered, slide.window.stride)
    order = _order_in(patches, cut)
    if order[-1] != memory_order(image)[-1]:
        return staged((patches, image), order, cuts)
    if planes := _as_planes(patches, cut):
        channels = order[max(len(order) - len(cut.slides) - 1, 0)]  # in the patches, they adjoin the window
        return gathered((patches, image), 1, planes, cuts, channels, UNCUT_BYTES)
    return None


def for_patches(cut: Cut, x: Operand, y: Operand) -> Repack | None:
    rank, spatial = len(cut.shape), [slide.axis for slide in cut.slides]
    if x.nbytes < LEAST_BYTES or cut.is_a_view:
        return None
    if _has_small_grids(cut, x, y):
        return planes_last((x, y), spatial, (tuple(range(rank)), cut.order))
    if any(slide.inflate > 1 for slide in cut.slides):
        return None
    cuts = {axis: Cuts(y.shape[axis]) for axis, name in enumerate(cut.order) if name >= rank}
    for slide in cut.slides:
        cuts[cut.order.index(slide.axis)] = Cuts.sliding(slide.window.span, slide.window.stride, slide.inside)
    # The kernels want side by side in the image what lies so in the patches.
    order, own = _order_in(y, cut), memory_order(x)
    if own[-1] == order[-1]:
        order = own
        if x.strides[own[-1]] == x.dtype.itemsize and (planes := _as_planes(y, cut)):
            row, window = planes[-1], cut.slides[-1].window
            is_short = window.size * x.dtype.itemsize <= 4 or y.shape[row] <= 2 * SHORT_ROW
            has_channels = y.strides[row] > 4 * math.prod(cut.window_shape) * y.dtype.itemsize
            if is_short and has_channels:
                return staged((x, y), planes, cuts | {row: cuts[row]._replace(least=LONG_ROW)})
        if own[-1] in spatial and x.dtype.itemsize > 1:
            return None
    has_few_channels = own[-1] not in spatial and x.shape[own[-1]] * x.dtype.itemsize <= 16
    ends_in_channels = order[-1] not in spatial
    if not x.size < y.size <= (32 if has_few_channels or ends_in_channels else 7) * x.size:
        return None
    return gathered((x, y), 1, order, cuts, cut.order.index(own[-1]), UNCUT_BYTES)


def for_resize(problem: Resize, x: Operand, y: Operand) -> Repack | None:
    spatial = [each.axis for each in problem.passes]
    is_bytes = x.dtype.itemsize == 1
    if y.shape[max(spatial)] > (SHORT_BYTE_ROW if is_bytes else SHORT_ROW):
        return None
    if x.nbytes < LEAST_BYTES or problem.arithmetic.kind == "copy":
        return None
    planes = _Planes.of(x, spatial)
    inputs, outputs = (array.shape[planes.row] * planes.pixel for array in (x, y))
    if is_bytes:
        is_short = maximum(inputs, outputs) <= SHORT_BYTE_ROW and planes.bytes <= SMALL_PLANE
    else:
        is_narrow = x.dtype.itemsize < 4 and inputs <= 2 * SHORT_ROW
        is_thin = outputs < SHORT_ROW // 2 and (inputs < SHORT_ROW or len(spatial) == 1)
        gains = is_narrow or is_thin or planes.is_scattered
        is_short = outputs <= SHORT_ROW and planes.bytes <= TINY_PLANE and gains
    return planes_last((x, y), spatial) if is_short else None
