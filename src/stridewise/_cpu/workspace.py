"""Arrays that pass from one step of a call to a later one."""

from __future__ import annotations

import math

from stridewise._cpu.repack.routes import memory_order
from stridewise._geometry.spec import Shape, dense_strides
from stridewise._jit import CACHE_LINE, DType, Operand, Step, maximum


class Workspace:
    def __init__(self, slot: int) -> None:
        """`slot` is the number of the call's own arrays."""
        self._slot, self._used, self._most = slot, 0, 0

    def empty(self, shape: Shape, dtype: DType) -> Operand:
        start, size = self._used, math.prod(shape) * dtype.itemsize
        self._used += -(-size // CACHE_LINE) * CACHE_LINE
        self._most = maximum(self._most, self._used)
        return Operand(
            self._slot, start, shape, dense_strides(shape, dtype.itemsize), dtype, (start, start + size)
        )

    def empty_like(self, array: Operand, dtype: DType) -> Operand:
        """With its axes in the same order in memory."""
        order = memory_order(array)
        dense = self.empty(tuple([array.shape[axis] for axis in order]), dtype)
        return dense.strided(array.shape, [dense.strides[order.index(axis)] for axis in range(len(order))])

    def clear(self) -> None:
        """Later steps may use the same memory."""
        self._used = 0

    def attached(self, steps: list[Step]) -> list[Step]:
        return [step._replace(temporary=(self._slot, self._most)) for step in steps]
