"""Warps and their gradients. `_geometry/warps` has the formulas, and defines *mapping* and *window*.

The outputs are cut into *tiles*, and a tile into *blocks* of one vector each. A *plane* is one channel of one
item of the batch. Planes that share a mapping also share their windows.

Take the rotation of an RGB image. For each tile, `tiles` finds the windows of every block and keeps them in
scratch memory. `sample` then goes over those blocks for each of the three planes, and sums the weighted
inputs. For a matrix, `stretches` tells beforehand which blocks lie far from any edge, and those
take a shorter way.

The gradients go over the same blocks: `spread` gives that of x, and `slope` that of the mapping. For a
spline, `prefilter` first turns the samples into the coefficients that the other kernels read.
"""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._cpu.warp.prefilter import coefficients_of, transposed_coefficients
from stridewise._cpu.warp.sample import sample
from stridewise._cpu.warp.slope import slope
from stridewise._cpu.warp.spread import spread
from stridewise._cpu.workspace import Workspace
from stridewise._jit import Operand, Step
from stridewise._problems.warp import Warp


def lower(problem: Warp, *operands: Operand) -> list[Step]:
    workspace = Workspace(len(operands))
    if not problem.is_complex:
        return workspace.attached(_steps(problem, operands, workspace))
    (x, mapping, y), steps = operands, []
    for number in (0, 1):
        part = problem.part(number)
        own_x, own_y = (
            array._replace(dtype=dtype, offset=array.offset + number * dtype.itemsize)
            for array, dtype in ((x, part.dtype_of("x")), (y, part.dtype_of("y")))
        )
        steps += _steps(part, (own_x, mapping, own_y), workspace)
    return workspace.attached(steps)


def _steps(problem: Warp, operands: Sequence[Operand], workspace: Workspace) -> list[Step]:
    mappings = problem.taken("mapping", operands) + problem.taken("direction", operands)
    xs, dys = problem.taken("x", operands), problem.taken("y", operands)
    steps: list[Step] = []
    for (role, _), result in zip(problem.gives, operands[len(problem.takes) :]):
        workspace.clear()
        if result.size == 0:
            continue
        if role == "x":
            gradient, after = transposed_coefficients(problem, result, workspace)
            steps += [spread(problem, gradient, dys[0], mappings), *after]
        elif role == "y":
            x, before = coefficients_of(problem, xs[0], workspace)
            steps += [*before, sample(problem, x, result, mappings)]
        else:
            x, before = coefficients_of(problem, xs[0], workspace)
            steps += [*before, *slope(problem, x, dys[0], mappings, result, workspace)]
    return steps
