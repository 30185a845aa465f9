"""Gathering a few neighbouring elements from each lane's own address.

Plain loads of up to 16 bytes, and shuffles that stay within 16 bytes, take half the time of the gather
instructions on Zen 4, and need none.
"""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._jit.lanes import concat, opaque
from stridewise._jit.memory import Pointer, _decode, _stored
from stridewise._jit.values import DType, Value, f64, shuffle, unsigned

_BLOCK = 16  # bytes


def gather_fields(
    pointers: Sequence[Pointer], dtype: DType, offsets: Sequence[int], spare: int = 0
) -> list[Value]:
    """For each of some close byte offsets, a vector of the elements that far from each pointer.

    The bytes between the elements are read too. So may be `spare` more after them, or if it is negative
    before them, where that saves a load. There are 1, 4, 8 or 16 pointers.
    """
    low, high = min(offsets), max(offsets) + dtype.itemsize
    size = _load_size(high - low)
    if size - (high - low) <= abs(spare) and size >= high - low:
        low, high = (low, low + size) if spare > 0 else (high - size, high)
    found: dict[int, Value] = {}
    at = low
    while wanted := [offset for offset in offsets if offset not in found]:
        at = max(at, min(wanted))
        size = _load_size(high - at)
        size = size if size <= high - low else size // 2
        start = min(at, high - size)
        word = max(dtype.itemsize, min(size, 4))
        words = _gather_words([pointer + start for pointer in pointers], unsigned(word), size // word)
        for offset in wanted:
            if offset < start + size:
                place, shift = divmod(offset - start, word)
                bits = (words[place] >> 8 * shift).wrap(unsigned(dtype.itemsize))
                found[offset] = _decode(bits.view(_stored(dtype)), dtype)
    return [found[offset] for offset in offsets]


def _load_size(size: int) -> int:
    return min(1 << (size - 1).bit_length(), _BLOCK)


def _gather_words(pointers: Sequence[Pointer], word: DType, count: int) -> list[Value]:
    """A vector for each of `count` words in a row."""
    if count == 1:
        return [concat([pointer.load(word) for pointer in pointers])]
    if len(pointers) == 1:
        return list(pointers[0].load(word, count))
    # Block b of every vector holds loads for the lanes of block b of the results.
    block, lanes = _BLOCK // word.itemsize, len(pointers)
    share, wide = block // count, f64  # as floats, two loads make one instruction
    loads = [pointer.load(wide, count * word.itemsize // 8) for pointer in pointers]
    vectors = [
        opaque(concat([load for at in range(first, lanes, block) for load in loads[at : at + share]])).view(
            word
        )
        for first in range(0, block, share)
    ]
    even = [at + side + i for at in range(0, lanes, block) for side in (0, lanes) for i in range(0, block, 2)]
    for _ in range(count.bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2]))
        vectors = [shuffle(pair, [lane + odd for lane in even]) for odd in (0, 1) for pair in pairs]
    return vectors
