"""A call that is checked and compiled once."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from stridewise._dispatch import numpy, stored
from stridewise._dispatch.call import pack
from stridewise._dispatch.job import Job
from stridewise._dispatch.kinds import kind_of, spec_of
from stridewise._dispatch.recipe import lower
from stridewise._dispatch.registry import request_of
from stridewise._dispatch.request import Request
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape, Spec, dense_strides
from stridewise._jit import Operand, Step, target
from stridewise._problems.base import Problem
from stridewise._runtime.from_python import launcher
from stridewise._runtime.tuning import Contest


class Plan(numpy.Runner):
    """An operator with its options, compiled for arrays of fixed shapes and dtypes. `plan` makes one.

    Call it with the operator's arrays, and optionally `out=`. The arrays may be of any kind and have any
    strides. A plan is immutable, picklable and safe to call from many threads.
    """

    __slots__ = ("_frozen", "_kernels", "_names", "_operator", "_specs")

    def __init__(self, request: Request, specs: tuple[Spec, ...]) -> None:
        shapes, dtypes = [given.shape for given in specs], tuple([given.dtype for given in specs])
        shared = request._job(shapes, dtypes)
        super().__init__(Job(shared.recipe, shared.numbers, is_planned=True))
        self._operator, self._names, self._specs = request.operator, request.names, specs
        self._frozen = request.pickled((request.args, request.options), shapes, dtypes)
        self._kernels: Callable[[Problem], str] | None = None  # describes them, if they are not the CPU's

    @property
    def output(self) -> Any:
        """The `Spec` of the result, or a pair of them if the operator has two results."""
        return pack(self._own_job.outline.pair, numpy.result_specs(self._own_job, self._specs[0].dtype))

    @property
    def factors(self) -> tuple[float, ...] | None:
        """For a resize, the new length divided by the old, for each spatial axis."""
        return self._own_job.call.factors

    def reshape(self, *arrays: Any, **named: Any) -> Plan:
        """Return a plan of the same operator and options, for other arrays or Specs."""
        request = self._request()
        if len(arrays) == 1 and self._takes_list and type(arrays[0]) in (list, tuple):  # of any length
            return make_plan(*self._operator.split((*arrays, *request.args), request.options | named))
        return make_plan(request, self._in_order(arrays, named))

    def explain(self) -> str:
        """Describe the problem, and each step's kernel, vector width, tasks and scratch memory."""
        problem = self._problem
        lines = [self._summary(), f"problem: {_shortened(problem)}"]
        if self._kernels is not None:
            return "\n".join([*lines, self._kernels(problem)])
        here = target()
        lines.append(f"target: {here.name}, vectors of {here.vector_bytes} bytes{', checked' * here.checked}")
        for step in self._steps():
            tuning = ", ".join(f"{name}={_shortened(value)}" for name, value in step.constants.items())
            work = f"{step.work.tasks} tasks; scratch {step.scratch} bytes a thread"
            lines.append(f"kernel: {step.code.name}({tuning}); {work}{'; polls for Ctrl-C' * step.polls}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Plan {self._summary()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        specs = list(map(tuple, self._specs))
        return restore, (self._operator.name, self._names, self._frozen, specs, stored.VERSION)

    @property
    def _problem(self) -> Problem:
        return self._own_job.call.problem

    def _summary(self) -> str:
        return f"{self._operator.name}: {_listed(self._specs)} -> {_listed(self._own_job.results)}"

    def _strides(self) -> tuple[Shape, ...]:
        """Those that were given, and C order for the other inputs and for fresh results."""
        arrays = (*self._specs, *self._own_job.results)
        return tuple([strides or dense_strides(shape, dtype.itemsize) for shape, dtype, strides in arrays])

    def _steps(self) -> list[Step]:
        return lower(self._own_job.call, [*itertools.chain(*self._strides())])

    @property
    def _takes_list(self) -> bool:
        return self._names[0].endswith("[0]")

    def _request(self) -> Request:
        return Request(self._operator, self._names, *pickle.loads(self._frozen))

    def _keep_shortcut(self, x: Any, make: Callable[[], Any], size: int = 0) -> None:
        """A plan is its own shortcut."""

    def _in_order(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """The arrays as the operator takes them (some by name, or several in a list), one after another."""
        if arrays and self._takes_list and type(arrays[0]) in (list, tuple):
            arrays = (*arrays[0], *arrays[1:])
        rest = self._names[len(arrays) :]
        if len(arrays) > len(self._names) or set(rest) != set(named):
            raise TypeError(
                f"this plan of {self._operator.name} takes ({', '.join(self._names)}), "
                f"but got {len(arrays)} arrays{''.join(f' and {name}=' for name in named)}"
            )
        return (*arrays, *[named[name] for name in rest])

    def _check_and_run(self, arrays: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
        arrays = self._in_order(arrays, named)
        if self._operator.apply and (y := self._operator.apply(self, arrays, out)) is not None:
            return y
        if (kind := kind_of(arrays)) is not numpy:
            return kind.apply(self, arrays, out)
        inputs = list(map(numpy.as_ndarray, self._names, arrays))
        self._job([x.shape for x in inputs], tuple([x.dtype for x in inputs]))
        return self._run(inputs, out)

    def _job(self, shapes: Sequence[Shape], dtypes: tuple[DType, ...]) -> Job:
        """This plan's job, if it is for such arrays."""
        for name, shape, dtype, planned in zip(self._names, shapes, dtypes, self._specs):
            if shape != planned.shape or dtype != planned.dtype:
                raise ValueError(
                    f"{name} has shape {tuple(shape)} and dtype {dtype}, but the plan is for "
                    f"shape {planned.shape} and dtype {planned.dtype}; make another with reshape()"
                )
        return self._own_job


def plan(op: Callable[..., Any], /, *args: Any, **options: Any) -> Plan:
    """Check a call and compile its kernels ahead of time, and return a `Plan` that runs it.

    Args:
        op: An operator, such as `sw.resize`.
        *args: The operator's arguments. A `Spec` may stand in for an array.
        **options: The operator's options, except `out`, which you give when you call the plan.

    Examples:
        >>> run = sw.plan(sw.transpose, sw.Spec((2, 3), "int64"))
        >>> run.output.shape
        (3, 2)
        >>> run(np.arange(6).reshape(2, 3))[0]
        array([0, 3])
    """
    definition = getattr(op, "_definition", None)
    if definition is None:
        raise TypeError(f"op is {op!r}; it must be an operator that takes out=, such as sw.resize")
    if options.pop("out", None) is not None:
        raise TypeError("out is given to plan; give it to each call of the plan instead")
    return make_plan(*definition.split(args, options))


def make_plan(request: Request, arrays: tuple[Any, ...]) -> Plan:
    while read := getattr(kind_of(arrays), "read", None):
        request, arrays = read(request, arrays)
    made, kind = Plan(request, tuple(map(spec_of, request.names, arrays))), kind_of(arrays)
    if kind.runs_kernels_here(arrays):
        launcher()
        strides = made._strides()
        if isinstance(program := made._own_job.add_program(strides, strides), Contest):
            specs = zip((*made._specs, *made._own_job.results), strides)
            program.rehearse([Operand.made(0, spec.shape, steps, spec.dtype) for spec, steps in specs])
    else:
        made._kernels = getattr(kind, "explain", None)
    return made


def restore(name: str, names: tuple[str, ...], frozen: bytes, specs: list[Any], version: int = 1) -> Plan:
    """Unpickle a plan. Stored pickles name this function and hold these arguments, so neither may change."""
    given = tuple(itertools.starmap(Spec, specs))
    return Plan(stored.migrated(request_of(name, names, *pickle.loads(frozen)), given, version), given)


def _listed(specs: tuple[Spec, ...]) -> str:
    return ", ".join(f"{dtype}{list(shape)}" for shape, dtype, _ in specs)


def _shortened(value: Any) -> str:
    text = str(value)
    return text if len(text) <= 1000 else text[:1000] + "..."
