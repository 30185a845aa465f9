"""Everything that stridewise remembers about calls, bounded together by bytes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_LEAST_BYTES = 32 << 10  # what any entry counts for, which covers its Python objects


class Budget:
    """When its caches hold more than `limit` bytes, their oldest entries go."""

    def __init__(self, limit: int) -> None:
        self.limit, self.held = limit, 0
        self._entries: deque[tuple[dict[Any, Any], Any, int]] = deque()

    def keep(self, cache: dict[K, V], key: K, value: V, size: int = 0) -> V:
        """`cache[key] = value`, unless it is too large. Keeping a key again adds to what it counts for."""
        if size + _LEAST_BYTES <= self.limit:
            size += _LEAST_BYTES
            while self._entries and self.held + size > self.limit:
                old_cache, old_key, old_size = self._entries.popleft()
                self.held -= old_size
                old_cache.pop(old_key, None)
            cache[key] = value
            self._entries.append((cache, key, size))
            self.held += size
        return value

    def counter(self, cache: dict[K, V], key: K) -> Callable[[int], None]:
        """A function that is told by how many bytes `cache[key]` has grown."""

        def count(size: int) -> None:
            if (value := cache.get(key)) is not None:
                self.keep(cache, key, value, size)

        return count


# Apart, so that a stream of new sizes never pushes out the recipe that makes them cheap.
RECIPES, SIZES = Budget(64 << 20), Budget(128 << 20)
# The same for the sizes that recur on a GPU. Its kernels go only when another is compiled.
GPU_PROGRAMS, GPU_KERNELS = Budget(16 << 20), Budget(48 << 20)
