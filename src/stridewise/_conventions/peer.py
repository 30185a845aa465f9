"""The record that says what a peer computes. A family that the peer lacks is None."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from stridewise._conventions.resampling import ResizeRules
from stridewise._conventions.warping import WarpRules

CHANNELS_FIRST = {4: "NCHW", 5: "NCDHW"}
CHANNELS_LAST = {4: "NHWC", 5: "NDHWC"}
IMAGES = {2: "HW", 3: "HWC"}


class PatchRules(NamedTuple):
    # The result's axes after the batch. Each string is one axis that merges its parts: "C" the channels,
    # "G" the grid, "w" the window. A lone "G*" or "w*" keeps an axis for each spatial axis.
    axes: tuple[str, ...]
    padding: str = "valid"
    volumes_crop: bool = False  # with three spatial axes, "same" padding may be negative


class PoolRules(NamedTuple):
    # Or "plane", "flat", or "sample": flat within one batch entry.
    index: str = "window"  # type: ignore[assignment]
    stride: int | None = None  # None: the window
    count_padding: bool = False
    column_major: bool = False  # the order of ties and of "window" indices
    repeats_edge: bool = False  # padding repeats the edge, so it can win a tie
    window_index_dtype: str | None = None
    refuses_trivial: bool = False  # a window of one element, an empty image, no channels


class LrnRules(NamedTuple):
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0
    reach: Callable[[int], tuple[int, int]] = lambda size: ((size - 1) // 2, size // 2)  # back, forward
    averages: bool = True  # alpha is divided by the window's size
    odd_only: bool = False
    modes: tuple[str, ...] = ("across", "within")


class DepthRules(NamedTuple):
    block_first: bool = True  # False: each channel's block lies together


class Peer(NamedTuple):
    name: str
    version: str
    layouts: Mapping[int, str]  # by rank, where the peer leaves no doubt
    patches: PatchRules | None = None
    pool: PoolRules | None = None
    lrn: LrnRules | None = None
    depth: DepthRules | None = None
    resize: ResizeRules | None = None
    warp: WarpRules | None = None
