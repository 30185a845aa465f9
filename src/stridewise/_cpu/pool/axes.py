"""The axes of a problem with its arrays' strides, as the planner sorts and merges them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.pool.job import Axis, Job
from stridewise._cpu.pool.windows import Binned, Sliding, Through
from stridewise._geometry.bins import Bins
from stridewise._geometry.pooling import Encoding, Pooling
from stridewise._geometry.spec import Region, dense_strides
from stridewise._geometry.window import Window
from stridewise._jit import Const, Operand, gcd, known_if, maximum, merge_axes, minimum


class Line(NamedTuple):
    """One axis, or several that are not pooled and that every array walks as one."""

    number: int
    window: Window | Bins | None
    length: int  # of the image array, which may be a box of the window's axis
    outputs: int
    shift: int = 0
    image: int = 0  # strides, in bytes
    pooled: int = 0
    indices: int = 0
    step: int = 0

    @property
    def size(self) -> int:
        return self.window.size if self.window else 1

    @property
    def gap(self) -> int:
        return self.window.dilation if isinstance(self.window, Window) else 1

    @property
    def before(self) -> int:
        return self.window.before if isinstance(self.window, Window) else 0

    @property
    def is_inside(self) -> bool:
        """Whether no tap falls in the padding."""
        return not isinstance(self.window, Window) or self.window.interior().length == self.outputs

    @property
    def strides(self) -> tuple[int, int, int, int]:
        return self.image, self.pooled, self.indices, self.step


NO_CHANNELS = Line(-1, None, 1, 1)


class Sizes(NamedTuple):
    """The bytes in an element of the values and of the indices: the strides that are worth compiling in."""

    value: int
    indices: int


def find_lines(
    pooling: Pooling,
    encoding: Encoding | None,
    image: Operand,
    pooled: Operand,
    indices: Operand | None,
    box: Region | None = None,
) -> list[Line]:
    """A line for each axis. Without an encoding, the steps number a window's real taps in scan order."""
    windows = dict(zip(pooling.axes, map(_as_window, pooling.windows)))
    if encoding and encoding.steps:
        steps = dict(enumerate(encoding.steps))
    else:
        digits = tuple(
            w.size if encoding else minimum(w.size, maximum(w.length, 16)) for w in windows.values()
        )
        steps = {
            axis: step if step < 2**63 else step % 2**63
            for axis, step in zip(pooling.axes, dense_strides(digits, 1))
        }
    return [
        Line(
            axis,
            windows.get(axis),
            image.shape[axis],
            pooled.shape[axis],
            box[axis].start if box else 0,
            image.strides[axis],
            pooled.strides[axis],
            indices.strides[axis] if indices else 0,
            steps.get(axis, 0),
        )
        for axis in range(len(image.shape))
    ]


def _as_window(window: Window | Bins) -> Window | Bins:
    """Bins of one size are a window, which has faster kernels."""
    if isinstance(window, Window) or window.whole % window.bins:
        return window
    return Window(window.length, window.outputs, window.size, window.size, before=-window.start(0))


def encoded(job: Job, encoding: Encoding, lines: Sequence[Line]) -> Job:
    """The job, told how its indices name elements."""
    return job._replace(
        index_dtype=encoding.dtype,
        by_position=encoding.steps is not None,
        repeats_edge=encoding.repeats_edge and not all(line.is_inside for line in lines),
        offset=encoding.offset,
    )


def merged(lines: Iterable[Line]) -> list[Line]:
    """Without unpooled axes of one element, and with neighbouring unpooled axes joined where they can be."""
    kept = merge_axes(lines, lambda line: None if line.window else (line.length, line.strides))
    return [line if n is None else line._replace(length=n, outputs=n) for line, n in kept]


def unpooled(lines: Sequence[Line]) -> list[Line]:
    """The axes that are not pooled, merged, with the image's fastest last."""
    return merged(sorted((line for line in lines if not line.window), key=lambda line: -abs(line.image)))


def axis_of(
    line: Line,
    sizes: Sizes | None = None,
    *,
    backward: bool = False,
    unrolled: bool = False,
    count_padding: bool = False,
) -> Axis:
    """A line as a kernel's argument. `sizes` compiles unit strides in, for an axis that vectors lie along."""
    window = line.window
    windows: Any = Through()
    if isinstance(window, Bins):
        windows = Binned(
            window.outputs,
            window.whole,
            window.bins,
            window.first,
            window.origin,
            (window.whole + 1) * (window.bins + 1) < 2**50,
        )
    elif window:
        windows = _sliding(window, line.shift, backward, unrolled, count_padding)
    return Axis(
        windows,
        known_if(line.length if backward else line.outputs, 1),
        known_if(line.shift, 0),
        known_if(line.image, sizes.value, -sizes.value) if sizes else line.image,
        known_if(line.pooled, sizes.value, 0) if sizes else line.pooled,
        known_if(line.indices, sizes.indices, 0) if sizes else line.indices,
        known_if(line.step, 0, 1),
    )


def _sliding(window: Window, shift: int, backward: bool, unrolled: bool, count_padding: bool) -> Sliding:
    common = gcd(window.stride, window.dilation)
    period = window.dilation // common
    interior = window.interior()
    calm = interior.start, interior.stop
    if backward:
        calm = window.start(-1) + window.span - shift, window.start(window.outputs) - shift
    return Sliding(
        window.length,
        window.outputs,
        Const(window.size) if unrolled else window.size,
        known_if(window.stride, 1, 2, 3, 4) if backward else window.stride,
        known_if(window.dilation, 1),
        window.before,
        window.length + window.after if count_padding else None,
        interior.length == window.outputs,
        calm,
        common,
        period,
        0 if period == 1 else pow(int(window.stride // common), -1, int(period)),
    )
