"""Pieces of formulas. `xp` is torch or `jax.numpy`, and these use only what the two share."""

from __future__ import annotations

import functools
import operator
from typing import Any

from stridewise._geometry.layout import Blocks


def window_sums(xp: Any, x: Any, axis: int, back: int, forward: int) -> Any:
    """At each position i on the axis, the sum from `i - back` to `i + forward`, cut at the ends."""
    length, x = x.shape[axis], xp.moveaxis(x, axis, -1)
    back, forward = (min(reach, max(length - 1, 0)) for reach in (back, forward))
    padded = xp.concatenate([xp.zeros_like(x[..., :back]), x, xp.zeros_like(x[..., :forward])], -1)
    terms = [padded[..., start : start + length] for start in range(back + forward + 1)]
    return xp.moveaxis(functools.reduce(operator.add, terms), -1, axis)


def join_blocks(xp: Any, x: Any, blocks: Blocks) -> Any:
    """With the channels on one axis, and without the unused lanes."""
    x = xp.moveaxis(x, blocks.axis, -2)
    return xp.moveaxis(
        x.reshape(*x.shape[:-2], x.shape[-2] * blocks.block)[..., : blocks.channels], -1, blocks.axis
    )


def split_blocks(xp: Any, x: Any, blocks: Blocks) -> Any:
    """The inverse of `join_blocks`. Unused lanes are zero."""
    (axis, block, channels), x = blocks, xp.moveaxis(x, blocks.axis, -1)
    lanes = xp.concatenate([x, *[xp.zeros_like(x[..., :1])] * (-channels % block)], -1)
    return xp.moveaxis(lanes.reshape(*x.shape[:-1], -(-channels // block), block), -2, axis)
