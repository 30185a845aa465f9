"""Runs one call on NumPy arrays, whatever their strides and overlaps."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise import _cpu
from stridewise._dispatch.call import Call
from stridewise._dispatch.out import check_out
from stridewise._geometry.spec import Shape, Spec, dense_strides, spec
from stridewise._jit import Operand
from stridewise._jit.operands import byte_extent
from stridewise._problems.base import Problem
from stridewise._problems.transpose import Transpose
from stridewise._runtime.launcher import launcher, make_guard
from stridewise._runtime.memory import allocator
from stridewise._runtime.program import Program
from stridewise._runtime.threads import limit

NDArray: TypeAlias = "np.ndarray[Any, Any]"
_PROGRAMS_KEPT = 16  # for each call, one for each set of strides


class Runner:
    """`runner(*arrays, out=None)`. The launcher checks arrays like the last ones; others are checked here."""

    __slots__ = ("_allocators", "_call", "_launch", "_programs", "_results", "_specs")

    def __init__(self, call: Call, specs: tuple[Spec, ...]) -> None:
        self._call, self._specs, self._results = call, specs, call.results
        self._allocators = [allocator(result.shape, result.dtype) for result in self._results]
        self._programs: dict[tuple[Shape, ...], Program] = {}
        self._launch: Any = None

    def __call__(self, *arrays: Any, out: Any = None) -> Any:
        if (launch := self._launch) is not None and len(arrays) == len(self._specs):
            if len(self._results) == 1:
                if out is not None or type(arrays[0]) is np.ndarray:
                    result = self._allocators[0]() if out is None else out
                    if not launch(limit.count, *arrays, result):
                        return result
            elif type(out) is tuple or (out is None and type(arrays[0]) is np.ndarray):
                results = [allocate() for allocate in self._allocators] if out is None else out
                if not launch(limit.count, *arrays, *results):
                    return self._call.pack(results)
        return self._check_and_run(arrays, out)

    def _check_and_run(self, arrays: tuple[Any, ...], out: Any) -> Any:
        assert [(array.shape, array.dtype) for array in arrays] == [given[:2] for given in self._specs]
        return self._run(arrays, out)

    def _run(self, arrays: Sequence[NDArray], out: Any) -> Any:
        """Run on plain ndarrays that match the specs."""
        if out is None:
            results = targets = [allocate() for allocate in self._allocators]
        else:
            results = check_out(out, self._results)
            targets = [
                allocate()
                if any(np.may_share_memory(result, array) for array in arrays)
                else np.asarray(result)
                for result, allocate in zip(results, self._allocators)
            ]
        everything = (*arrays, *targets)
        strides = tuple([array.strides for array in everything])
        program = self._programs.get(strides)
        if program is None:
            program = self._program(strides)
        else:  # only a call that recurs is worth a guard
            self._guard(program, everything)
        program.run(*everything)
        if targets is not results:
            for result, target in zip(results, targets):
                if target.size and not np.may_share_memory(result, target):
                    identity = Transpose(
                        spec(target.shape, target.dtype), tuple(range(target.ndim)), target.dtype
                    )
                    runner_for(identity)(target, out=result)
        return self._call.pack(results)

    def _guard(self, program: Program, arrays: Sequence[NDArray]) -> None:
        launch = functools.partial(launcher(), program.words, make_guard(arrays, len(self._specs)))
        vars(launch)["points_into"] = program, [array.dtype for array in arrays]
        self._launch = launch

    def _program(self, strides: tuple[Shape, ...]) -> Program:
        problem = self._call.problem
        steps = []
        if self._results[0].dtype.itemsize and 0 not in self._results[0].shape:
            operands = [
                Operand(slot, 0, shape, apart, dtype, byte_extent(shape, apart, dtype.itemsize)).split(
                    inner.shape
                )
                for slot, ((shape, dtype, _), apart, inner) in enumerate(
                    zip(
                        (*self._specs, *self._results),
                        strides,
                        (*problem.inputs, *problem.outputs),
                        strict=True,
                    )
                )
            ]
            steps = _cpu.lower(problem, operands)
        if len(self._programs) >= _PROGRAMS_KEPT:
            self._programs.clear()
        program = self._programs[strides] = Program(steps)
        return program

    def _prepare(self, strides: Sequence[Shape | None]) -> Program:
        """Compile for inputs with these strides (None: C order) and for fresh results."""
        wanted = (*strides, *[None] * len(self._results))
        arrays = zip(wanted, (*self._specs, *self._results))
        key = tuple(
            dense_strides(s.shape, s.dtype.itemsize) if given is None else given for given, s in arrays
        )
        launcher()
        return self._programs.get(key) or self._program(key)


@functools.lru_cache(256)
def runner_for(problem: Problem) -> Runner:
    """Runs a bare problem on NumPy arrays of its own shapes: a restriction, say, or a gradient."""
    return Runner(Call(problem), problem.inputs)
