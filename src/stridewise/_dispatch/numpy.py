"""NumPy arrays, whatever their strides and overlaps, and whatever `np.asarray` turns into one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._dispatch.call import Call, pack
from stridewise._dispatch.job import Job
from stridewise._dispatch.out import check_out, is_masked, may_overlap
from stridewise._dispatch.recipe import Recipe
from stridewise._dispatch.request import Planner
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Spec, spec
from stridewise._problems.base import Problem
from stridewise._problems.transpose import Transpose
from stridewise._runtime.cache import SIZES
from stridewise._runtime.from_python import make_guard
from stridewise._runtime.memory import allocator, empty
from stridewise._runtime.program import Program, held_bytes
from stridewise._runtime.threads import limit

NDArray: TypeAlias = "np.ndarray[Any, Any]"


def as_ndarray(name: str, array: Any) -> NDArray:
    if type(array) is np.ndarray:
        return array
    if is_masked(array):
        raise TypeError(f"{name} is a masked array, and its mask would be lost; pass {name}.filled(value)")
    if isinstance(array, Spec):
        raise TypeError(f"{name} is a Spec, which holds no data; only plan() and Plan.reshape() take one")
    converted = np.asarray(array)
    if not converted.ndim and converted.dtype.hasobject:
        raise TypeError(f"{name} is a {type(array).__name__}; it must be an array")
    return converted


def spec_of(name: str, array: Any) -> Spec:
    array = as_ndarray(name, array)
    return Spec(array.shape, array.dtype, array.strides)


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return True


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    inputs = list(map(as_ndarray, planner._names, arrays))
    job = planner._job([x.shape for x in inputs], tuple([x.dtype for x in inputs]))
    results, program, written = run(job, inputs, out)
    if job.recurs:
        planner._keep_shortcut(inputs[0], lambda: Runner(job, program, written), held_bytes(program.tables))
    return pack(job.outline.pair, results)


def result_specs(job: Job, own: DType) -> list[Spec]:
    """A result of the first input's dtype has its metadata too, which an equal dtype in a cache may lack."""
    first, *others = job.results
    return [spec(first.shape, own) if first.dtype == own else first, *others]


def run(job: Job, inputs: Sequence[NDArray], out: Any) -> tuple[list[Any], Program, list[NDArray]]:
    """The results; and the program, with the arrays that it ran on."""
    specs = result_specs(job, inputs[0].dtype)
    results = None if out is None else check_out(out, specs)
    is_direct = results and not any([may_overlap(y, x) for y in results for x in inputs])
    made = list(map(np.asarray, results)) if results and is_direct else [empty(y[0], y[1]) for y in specs]
    arrays = [*inputs, *made]
    strides = tuple([array.strides for array in arrays])
    program = job.programs.get(strides) or job.add_program(strides, strides)
    program.run(*arrays)
    if results and not is_direct:
        for y, result in zip(made, results):
            runner_for(Transpose(spec(y.shape, y.dtype), tuple(range(y.ndim)), y.dtype))(y, out=result)
    return results or made, program, arrays


class Runner:
    """`runner(*arrays, out=None)`. The launcher checks arrays like the last ones; others are checked here."""

    __slots__ = ("_allocators", "_inputs", "_launch", "_own_job")

    def __init__(self, job: Job, program: Program | None = None, arrays: Sequence[NDArray] = ()) -> None:
        self._own_job, self._inputs = job, len(job.outline.inputs)
        self._launch: Any = None
        if program is not None:
            self._expect(program, arrays)

    def __call__(self, *arrays: Any, out: Any = None, **named: Any) -> Any:
        if (launch := self._launch) is not None and len(arrays) == self._inputs and not named:
            if len(self._allocators) == 1:
                if out is not None or type(arrays[0]) is np.ndarray:
                    result = self._allocators[0]() if out is None else out
                    if not launch(limit.get().count, *arrays, result):
                        return result
            elif isinstance(out, tuple) or (out is None and type(arrays[0]) is np.ndarray):
                results = [allocate() for allocate in self._allocators] if out is None else out
                if not launch(limit.get().count, *arrays, *results):
                    return pack(self._own_job.outline.pair, results)
        return self._check_and_run(arrays, named, out)

    def _check_and_run(self, arrays: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
        assert [(x.shape, x.dtype) for x in arrays] == [given[:2] for given in self._own_job.inputs]
        return self._run(arrays, out)

    def _run(self, inputs: Sequence[NDArray], out: Any) -> Any:
        results, program, arrays = run(self._own_job, inputs, out)
        self._expect(program, arrays)
        return pack(self._own_job.outline.pair, results)

    def _expect(self, program: Program, arrays: Sequence[NDArray]) -> None:
        launch = program.guarded(make_guard(arrays, self._inputs))
        vars(launch)["points_into"] = program, [array.dtype for array in arrays]
        self._allocators = [allocator(y.shape, y.dtype) for y in result_specs(self._own_job, arrays[0].dtype)]
        self._launch = launch


_runners: dict[Problem, Runner] = {}


class _ProblemRunner(Runner):
    __slots__ = ()

    def _expect(self, program: Program, arrays: Sequence[NDArray]) -> None:
        """It holds on to no program, so that the budget can take any back."""


def runner_for(problem: Problem) -> Runner:
    """Runs a bare problem on NumPy arrays of its own shapes: a restriction, say, or a gradient."""
    if (runner := _runners.get(problem)) is None:
        job = Job(Recipe(lambda _: Call(problem, inputs=problem.inputs), 0), ())
        job.recurs = True
        runner = SIZES.keep(_runners, problem, _ProblemRunner(job))
    return runner
