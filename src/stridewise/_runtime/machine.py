"""What planners assume of the machine, for their first guesses. No result depends on any of it."""

from __future__ import annotations

import glob
import os
from contextlib import suppress


def cache_bytes(folder: str = "/sys/devices/system/cpu/cpu0/cache") -> tuple[int, int, int]:
    """What a core may count on in each level of cache. Only Linux says; elsewhere these are usual sizes.

    A virtual machine reports all of a last cache that it shares with others, and a cluster of small cores all
    of its second, so each size is held within the range that the planners were made for.
    """
    sizes = {1: 32 << 10, 2: 512 << 10, 3: 32 << 20}
    for cache in glob.glob(os.path.join(folder, "index*")):
        with suppress(OSError, ValueError):
            if _read(cache, "type") != "Instruction":
                sizes[int(_read(cache, "level"))] = int(_read(cache, "size").removesuffix("K")) << 10
    return (
        min(max(sizes[1], 32 << 10), 64 << 10),
        min(max(sizes[2], 256 << 10), 1 << 20),
        min(max(sizes[3], 8 << 20), 32 << 20),
    )


def _read(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), "rb") as file:
        return file.read().decode().strip()


FIRST_CACHE_BYTES, SECOND_CACHE_BYTES, LAST_CACHE_BYTES = cache_bytes()
PAGE = 4096  # lines that lie a multiple of this apart compete for one set of the first cache

# A call that moves more than this leaves the second cache. The hardware then fetches too few of the lines
# that are about to be written, so kernels ask for them.
NEAR_BYTES = SECOND_CACHE_BYTES * 3 // 2
# From here, that pays even in a kernel that is busy with loads and sums.
LARGE_RESULT_BYTES = 4 * SECOND_CACHE_BYTES

# A call that reads and writes more than this does not stay in the last cache, so streaming its result saves
# reading the lines that it overwrites. Below it, streaming throws away a result that the next call wants.
STREAMING_BYTES = LAST_CACHE_BYTES * 3 // 4


def is_cold(cost: int) -> bool:
    """Whether some of a call that moves so many bytes is likely to come from memory."""
    return 3 * cost > LAST_CACHE_BYTES
