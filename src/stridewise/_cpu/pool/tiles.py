"""Vector widths and the sizes of tasks, for the forward and the backward kernels alike."""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._cpu.pool.axes import NO_CHANNELS, Line, Sizes, axis_of
from stridewise._cpu.pool.job import Axis
from stridewise._cpu.pool.reducers import STRANDS
from stridewise._cpu.pool.rows import Tiling
from stridewise._geometry.window import Window
from stridewise._jit import Const, fitting_lanes, target

ROW_BYTES = 4096  # of a tile's row in scratch, apart from its padding
_BAND_BYTES = 8192
_SLAB_BYTES = 4096
_STRIDED_LANES = 8  # more streams than this would evict each other from one set of the cache
_LONGEST_SPAN = 1024
_MOST_SHUFFLED = 8  # a longer stride needs too many shuffles for each vector


def channel_vectors(through: Sequence[Line], lanes: int, sizes: Sizes) -> tuple[list[Line], Line, int, int]:
    """The other unpooled axes, the one that vectors lie along, their lanes, and the channels in a slab."""
    channel = through[-1] if through else NO_CHANNELS
    if channel.image != sizes.value:
        channel = max(
            reversed(through), key=lambda line: min(line.length, _STRIDED_LANES), default=NO_CHANNELS
        )
        lanes = slab = fitting_lanes(channel.length, _STRIDED_LANES)
    else:
        # Several registers at once hide the latency of a window's chain, if few lanes are then done twice.
        most = (4, 2) if channel.pooled in (0, sizes.value) else ()
        wider = [lanes * n for n in most if -channel.length % (lanes * n) * 8 <= channel.length]
        lanes = fitting_lanes(channel.length, wider[0] if wider else lanes)
        slab = _SLAB_BYTES // sizes.value
    return [line for line in through if line is not channel], channel, lanes, slab


def fits_rows(row: Line, channel: Line | None) -> bool:
    """Whether the kernels with vectors along a row can unroll its window."""
    window = row.window
    return (
        isinstance(window, Window)
        and window.size <= STRANDS
        and window.stride <= _MOST_SHUFFLED
        and window.span <= _LONGEST_SPAN
    )


def row_axis(row: Line, sizes: Sizes, *, backward: bool = False, count_padding: bool = False) -> Axis:
    """The argument for a row that `fits_rows`."""
    assert isinstance(row.window, Window)
    axis = axis_of(row, sizes, backward=backward, unrolled=True, count_padding=count_padding)
    gap = Const(row.gap) if backward else axis.windows.gap
    return axis._replace(windows=axis.windows._replace(stride=Const(row.window.stride), gap=gap))


def cut_rows(
    rows: int,
    length: int,
    tile: int,
    margin: int,
    width: int,
    channels: int,
    lanes: int,
    pixels: int,
    size: int,
) -> Tiling:
    """Bands of `rows` rows whose scratch holds `width` elements after a `margin`, in `size` bytes each."""
    whole = target().vector_bytes
    margin += -margin % max(lanes, pixels)
    slack = (_MOST_SHUFFLED + 1) * channels + max(lanes, pixels)  # what a last vector may run over
    pitch = margin + width + slack
    pitch += -pitch % max(whole // size, lanes, pixels)
    bands = -(-rows // max(_BAND_BYTES // (width * size), 1))
    band = -(-rows // bands)
    return Tiling(-(-rows // band), band, -(-length // tile), tile, pitch, margin, channels, lanes, pixels)
