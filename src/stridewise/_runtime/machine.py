"""What planners assume of the machine. No result depends on any of it."""

from __future__ import annotations

from stridewise._jit import target

# What a core of the last ten years has at least, and so what a task may count on.
FIRST_CACHE_BYTES = 32 << 10
SECOND_CACHE_BYTES = 512 << 10

# A call that moves more than this leaves the second cache. The hardware then fetches too few of the lines
# that are about to be written, so kernels ask for them.
NEAR_BYTES = SECOND_CACHE_BYTES * 3 // 2
LARGE_RESULT_BYTES = (
    4 * SECOND_CACHE_BYTES
)  # from here, that pays even in a kernel that is busy with loads and sums

# A call that reads and writes more than this does not stay in the last cache, so streaming its result saves
# reading the lines that it overwrites. Below it, streaming throws away a result that the next call wants.
STREAMING_BYTES = 24 << 20

_SKYLAKE_SERVERS = ("skylake-avx512", "cascadelake", "cooperlake")


def streams_long_runs() -> bool:
    """Whether a long run of stores is faster past the caches than through them."""
    return target().cpu not in _SKYLAKE_SERVERS


def prefetches_from_last_cache() -> bool:
    """Whether it pays to ask for lines that the last cache already holds."""
    return target().cpu not in _SKYLAKE_SERVERS


def followed_rows() -> int | None:
    """How many distant rows the prefetcher follows, if it has a limit. More come at half speed."""
    here = target()
    return 64 if here.name == "AVX-512" and not here.cpu.startswith("znver") else None
