"""Patches, fold, and the gradient of a weighted fold.

Both directions are nested *loops* over the image's axes and the window's, and a task does one *tile* of them.

To cut patches, `lines` copies one *line* after another: the turns of the innermost loop, each of which moves
an *item*, the bytes that lie together in both arrays. Where lines are short, `bricks` first copies the tile's
part of the padded image into scratch, and then puts each *brick*, a few vectors of the result, together in
registers.

A fold gathers. Each *stretch*, a few vectors along a row of the image, adds up its *terms*, the shifted
pieces of the patches' lines that fall on it, and is stored once. The *sweep* says which way the lanes run
through the patches. The *echoes* of an element are the positions in the padding that repeat it.

Take 3x3 patches of a float32 image of shape (56, 56, 64). The loops run over the grid's rows and columns, and
the window's rows and columns. An item is a pixel of 256 bytes, and a line is three of them, which is one copy
unless it meets the padding. With 3 channels a line would be only 36 bytes, so a brick of eight whole patches
is built instead. In the fold of the first, a stretch is the 64 channels of one pixel, and has up to nine
terms.

Where no patches overlap or meet the padding, both directions are only transposes.
"""

from __future__ import annotations

from stridewise._cpu.patches.cutting import cut_patches
from stridewise._cpu.patches.folding import fold_patches, put_back, spread_image
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_fold, for_patches
from stridewise._jit import Operand, Step
from stridewise._problems.patches import Fold, FoldGradient, Patches


def lower(problem: Patches | Fold | FoldGradient, x: Operand, y: Operand) -> list[Step]:
    if isinstance(problem, Patches):
        return with_repack(for_patches(problem.cut, x, y), cut_patches, problem, (x, y))
    if isinstance(problem, Fold):
        return put_back(problem, x, y) or with_repack(
            for_fold(problem.cut, x, y), fold_patches, problem, (x, y)
        )
    return spread_image(problem.fold, x, y)
