"""Runs one call on NumPy arrays, whatever their strides and overlaps."""

from __future__ import annotations

import functools
import itertools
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

    def __call__(self, *arrays: Any, out: Any = None, **named: Any) -> Any:
        if (launch := self._launch) is not None and len(arrays) == len(self._specs) and not named:
            if len(self._results) == 1:
                if out is not None or type(arrays[0]) is np.ndarray:
                    result = self._allocators[0]() if out is None else out
                    if not launch(limit.count, *arrays, result):
                        return result
            elif isinstance(out, tuple) or (out is None and type(arrays[0]) is np.ndarray):
                results = [allocate() for allocate in self._allocators] if out is None else out
                if not launch(limit.count, *arrays, *results):
                    return self._call.pack(results)
        return self._check_and_run(arrays, named, out)

    def _check_and_run(self, arrays: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
        assert [(array.shape, array.dtype) for array in arrays] == [given[:2] for given in self._specs]
        return self._run(arrays, out)

    def _run(self, arrays: Sequence[NDArray], out: Any) -> Any:
        """Run on plain ndarrays that match the specs."""
        if out is None:
            results = [allocate() for allocate in self._allocators]
            self._run_apart((*arrays, *results))
            return self._call.pack(results)
        results = check_out(out, self._results)
        if any([np.may_share_memory(result, array) for result in results for array in arrays]):
            temporaries = [allocate() for allocate in self._allocators]
            self._run_apart((*arrays, *temporaries))
            for source, result in zip(temporaries, results):
                copy = Transpose(spec(source.shape, source.dtype), tuple(range(source.ndim)), source.dtype)
                runner_for(copy)(source, out=result)
        else:
            self._run_apart((*arrays, *map(np.asarray, results)))
        return self._call.pack(results)

    def _run_apart(self, arrays: Sequence[NDArray]) -> None:
        """Run on the inputs, followed by results that do not overlap them."""
        strides = tuple([array.strides for array in arrays])
        program = self._programs.get(strides)
        if program is None:
            program = self._program(strides)
        else:  # only a call that recurs is worth a guard
            launch = functools.partial(launcher(), program.words, make_guard(arrays, len(self._specs)))
            vars(launch)["points_into"] = program, [array.dtype for array in arrays]
            self._launch = launch
        program.run(*arrays)

    def _program(self, strides: tuple[Shape, ...]) -> Program:
        """Compile for inputs, followed by results, with these strides."""
        problem, result = self._call.problem, self._results[0]
        operands: list[Operand] = []
        arrays = zip(self._specs + self._results, strides, problem.inputs + problem.outputs, strict=True)
        for (shape, dtype, _), steps, view in arrays:
            whole = Operand(len(operands), 0, shape, steps, dtype, byte_extent(shape, steps, dtype.itemsize))
            operands.append(whole.split(view.shape))
        if len(self._programs) >= _PROGRAMS_KEPT:
            self._programs.clear()
        is_empty = 0 in result.shape or not result.dtype.itemsize
        program = self._programs[strides] = Program([] if is_empty else _cpu.lower(problem, operands))
        return program

    def _prepare(self, given: Sequence[Shape | None]) -> Program:
        """`_program`, for inputs with these strides (None: C order) and for fresh results."""
        arrays = itertools.zip_longest(self._specs + self._results, given)
        strides = tuple(steps or dense_strides(array.shape, array.dtype.itemsize) for array, steps in arrays)
        launcher()
        return self._programs.get(strides) or self._program(strides)


@functools.lru_cache(256)
def runner_for(problem: Problem) -> Runner:
    """Runs a bare problem on NumPy arrays of its own shapes: a restriction, say, or a gradient."""
    return Runner(Call(problem), problem.inputs)
