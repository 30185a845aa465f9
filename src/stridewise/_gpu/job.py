"""The launches that compute one problem, and the memory that they need."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape, dense_strides
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.views import View
from stridewise._problems.base import Problem


class Table(NamedTuple):
    """Constant data from the host. Equal keys mean equal values."""

    key: Hashable
    values: NDArray[Any]


class Branch(NamedTuple):
    """Waits for an int32 on the device, and goes on with the kernels listed for it, or raises."""

    verdict: View
    outcomes: tuple[list[Kernel] | Callable[[], Exception], ...]


class Job:
    """Its buffers are the problem's operands, then `extras`: tables, and scratch as sizes in bytes."""

    def __init__(self, operands: int, *, tailored: bool, interpreted: bool, checks_indices: bool) -> None:
        self.tailored, self.interpreted, self.checks_indices = tailored, interpreted, checks_indices
        self.steps: list[Kernel | Branch] = []
        self.extras: dict[int, Table | int] = {}
        self._operands = operands

    def lower(self, problem: Problem, *views: View) -> None:
        """Add the steps of a problem, whose inputs and then outputs are `views`."""
        importlib.import_module(f"{__package__}.{problem.family}").lower(self, problem, *views)

    def kernel(self, name: str) -> Kernel:
        """The next launch, for the caller to write."""
        kernel = Kernel(name, self.tailored, self.interpreted)
        self.steps.append(kernel)
        return kernel

    def aside(self, add_kernels: Callable[[], None]) -> list[Kernel]:
        """The kernels that a function adds, taken out for a Branch."""
        count = len(self.steps)
        add_kernels()
        added, self.steps = self.steps[count:], self.steps[:count]
        return [step for step in added if isinstance(step, Kernel)]

    def scratch(self, shape: Shape, dtype: DType, fastest_first: Sequence[int] = ()) -> View:
        order = [*fastest_first, *(axis for axis in reversed(range(len(shape))) if axis not in fastest_first)]
        strides = dense_strides(tuple(shape[axis] for axis in reversed(order)), 1)[::-1]
        slot = self._add(math.prod(shape) * dtype.itemsize)
        return View(slot, dtype, shape, tuple(strides[order.index(axis)] for axis in range(len(shape))))

    def table(self, key: Hashable, values: NDArray[Any]) -> View:
        return View(self._add(Table(key, values)), values.dtype, values.shape, dense_strides(values.shape, 1))

    def _add(self, extra: Table | int) -> int:
        slot = self._operands + len(self.extras)
        self.extras[slot] = extra
        return slot

    def kernels(self) -> list[Kernel]:
        """Every kernel that may run."""
        found = []
        for step in self.steps:
            lists = [[step]] if isinstance(step, Kernel) else step.outcomes
            found += [kernel for each in lists if isinstance(each, list) for kernel in each]
        return found
