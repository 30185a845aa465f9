"""The launches that compute one problem, and the memory that they need."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape, Spec, dense_strides, nbytes
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.views import View
from stridewise._jit import Buffer, minimum
from stridewise._jit.steps import buffer_of
from stridewise._problems.base import Problem

MOST_PROGRAMS = 2**31 - 1  # in one launch
_ALIGNMENT = 256  # of each array within a block


class Block:
    """One allocation, which holds several arrays."""

    def __init__(self, slot: int) -> None:
        self.slot, self.size = slot, 0


class Stage(NamedTuple):
    """Steps, and the scratch memory that is allocated before them."""

    scratch: Block
    steps: list[Kernel | Branch]


class Branch(NamedTuple):
    """Waits for an int32 on the device, and goes on with the stage listed for it, or raises."""

    verdict: View
    outcomes: tuple[Stage | Callable[[], Exception], ...]


class Job:
    """Its blocks of memory are the problem's operands, then all tables, then each stage's scratch."""

    def __init__(self, specs: Sequence[Spec], *, tailored: bool, interpreted: bool) -> None:
        operands, self.moved = len(specs), minimum(sum(map(nbytes, specs)), 2**50)
        self.tailored, self.interpreted = tailored, interpreted
        self.table_block, self.stage = Block(operands), Stage(Block(operands + 1), [])
        self.tables: list[tuple[Buffer, int]] = []  # each with its place in their block
        self.stages = [self.stage]
        # For each view's slot: a block, and the bytes into it.
        self._places = [(slot, 0) for slot in range(operands)]

    def lower(self, problem: Problem, *views: View) -> None:
        """Add the steps of a problem, whose inputs and then outputs are `views`."""
        importlib.import_module(f"{__package__}.{problem.family}").lower(self, problem, *views)

    def kernel(self, name: str) -> Kernel:
        """The next launch, for the caller to write."""
        kernel = Kernel(name, self.tailored, self.interpreted)
        self.stage.steps.append(kernel)
        return kernel

    def aside(self, add_kernels: Callable[[], None]) -> Stage:
        """What a function adds, taken out for a Branch."""
        main, own = self.stage, Stage(Block(self.stages[-1].scratch.slot + 1), [])
        self.stages.append(own)
        self.stage = own
        add_kernels()
        self.stage = main
        return own

    def scratch(self, shape: Shape, dtype: DType, fastest_first: Sequence[int] = ()) -> View:
        order = [*fastest_first, *(axis for axis in reversed(range(len(shape))) if axis not in fastest_first)]
        strides = dense_strides(tuple(shape[axis] for axis in reversed(order)), 1)[::-1]
        view = self._add(self.stage.scratch, shape, dtype)
        return view._replace(strides=tuple(strides[order.index(axis)] for axis in range(len(shape))))

    def table(self, values: NDArray[Any]) -> View:
        """Constant data from the host."""
        return self.built(buffer_of(np.ascontiguousarray(values)), values.shape, values.dtype)

    def built(self, buffer: Buffer, shape: Shape, dtype: DType) -> View:
        """A table that a builder has filled."""
        self.tables.append((buffer.part(0, math.prod(shape) * dtype.itemsize), self.table_block.size))
        return self._add(self.table_block, shape, dtype)

    def _add(self, block: Block, shape: Shape, dtype: DType) -> View:
        self._places.append((block.slot, block.size))
        block.size += (math.prod(shape) * dtype.itemsize + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT
        return View(len(self._places) - 1, dtype, shape, dense_strides(shape, 1), 0, self.tailored)

    def place_of(self, view: View) -> tuple[int, int]:
        """The block that holds a view, and the bytes before its first element."""
        block, start = self._places[view.slot]
        return block, start + view.offset * view.dtype.itemsize

    def kernels(self) -> list[Kernel]:
        """Every kernel that may run."""
        return [step for stage in self.stages for step in stage.steps if isinstance(step, Kernel)]


def make_job(
    problem: Problem, strides: Sequence[Shape] = (), aligned: Sequence[bool] = (), **options: bool
) -> Job:
    """Strides count elements. By default the operands are C-contiguous, and aligned for vectors."""
    specs = (*problem.inputs, *problem.outputs)
    job, strides = Job(specs, **options), strides or [dense_strides(spec.shape, 1) for spec in specs]
    aligned = aligned or [job.tailored] * len(specs)  # a general kernel serves every address
    views = [
        View(slot, spec.dtype, spec.shape, strides[slot], 0, aligned[slot]) for slot, spec in enumerate(specs)
    ]
    if not all(0 in spec.shape for spec in problem.outputs):
        job.lower(problem, *views)
    if any(kernel.programs > MOST_PROGRAMS for kernel in job.kernels()):
        raise MemoryError(f"a result of shape {problem.outputs[0].shape} is too large for one GPU launch")
    return job
