"""Patches, fold, and the gradient of a weighted fold.

Both directions are nested *loops* over the axes of the image and of the window. A task does one *tile* of
those loops. Where patches neither overlap nor reach the padding, both directions are only transposes.

An *item* is the bytes that are adjacent in both the image and the patches. A *line* is the items that the
innermost loop moves. To cut patches, `lines` copies one line after another. Where lines are short, `bricks`
first copies the tile's part of the padded image into scratch memory. It then assembles each *brick*, which is
a few vectors of the result, in registers. Either may write at several *fronts* by turns, because the hardware
fetches lines faster for several runs of stores than for one. Planes with `short_rows` need no scratch memory.

A fold writes each element of the image once. A *stretch* is a few vectors along a row of the image, and its
*terms* are the pieces of the patches that fall on it. The fold adds up a stretch's terms and stores the sum.
A *sweep* is the direction in which a vector's lanes run through the patches. The *echoes* of an element are
the positions in the padding that repeat it. `sums` serves any fold, and `planes` the plain sums of small
windows with the channels first.

Take the 3x3 patches of a float32 image of shape (56, 56, 64). The loops run over the rows and columns of
patches, and over those of the window. An item is a pixel of 256 bytes. A line is three pixels, which take one
copy unless they reach the padding. With 3 channels a line would be only 36 bytes, so a brick of eight whole
patches is built instead. When the 64 channels are folded back, a stretch is one pixel, and has up to nine
terms.
"""

from __future__ import annotations

from stridewise._cpu.patches.cutting import cut_patches, cut_short_rows
from stridewise._cpu.patches.folding import fold_patches, put_back, spread_image
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_fold, for_patches
from stridewise._jit import Operand, Step
from stridewise._problems.patches import Fold, FoldGradient, Patches


def lower(problem: Patches | Fold | FoldGradient, x: Operand, y: Operand) -> list[Step]:
    if isinstance(problem, Patches):
        return cut_short_rows(problem, x, y) or with_repack(
            for_patches(problem.cut, x, y), cut_patches, problem, (x, y)
        )
    if isinstance(problem, Fold):
        return put_back(problem, x, y) or with_repack(
            for_fold(problem.cut, x, y), fold_patches, problem, (x, y)
        )
    return spread_image(problem.fold, x, y)
