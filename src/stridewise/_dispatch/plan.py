"""A call that is checked and compiled once."""

from __future__ import annotations

import importlib
import pickle
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from stridewise._dispatch.kinds import kind_of, spec_of
from stridewise._dispatch.runner import Runner
from stridewise._geometry.spec import Spec, spec
from stridewise._jit import target
from stridewise._problems.base import Problem

if TYPE_CHECKING:
    from stridewise._dispatch.request import Operator, Request


class Plan(Runner):
    """An operator with its options, for arrays of fixed shapes and dtypes. `plan` makes one.

    Call it with the operator's arrays, of any kind and strides, and optionally `out=`. A plan is immutable,
    picklable and safe to call from many threads.
    """

    __slots__ = ("_frozen", "_job", "_kernels", "_names", "_operator", "_strides")

    def __init__(self, request: Request, specs: tuple[Spec, ...], frozen: bytes) -> None:
        super().__init__(request.call(specs), specs)
        # The options are kept as their pickle, which later changes to the caller's lists cannot reach.
        self._operator, self._names, self._frozen = request.operator, request.names, frozen
        self._strides: tuple[Any, ...] = (None,) * len(specs)
        self._job: Any = None  # what runs it on tensors, once it has met some
        self._kernels: Callable[[Problem], str] | None = None  # describes them, if they are not the CPU's

    @property
    def output(self) -> Any:
        """The result's Spec, or a pair of them."""
        return self._call.pack(self._results)

    @property
    def factors(self) -> tuple[float, ...] | None:
        """For a resize, the output's length over the input's on each spatial axis."""
        return self._call.factors

    def reshape(self, *arrays: Any, **named: Any) -> Plan:
        """The plan of the same operator and options for other arrays or Specs."""
        if len(arrays) == 1 and self._takes_list and type(arrays[0]) in (list, tuple):  # of any length
            args, options = pickle.loads(self._frozen)
            return make_plan(*self._operator.split((*arrays, *args), options | named))
        return make_plan(self._request(), self._in_order(arrays, named))

    def explain(self) -> str:
        """The geometry, and each step's kernel, vector width, tiles and scratch memory."""
        lines = [f"{self._operator.name}: {_listed(self._specs)} -> {_listed(self._results)}"]
        lines.append(f"problem: {_shortened(self._call.problem)}")
        if self._kernels is not None:
            return "\n".join([*lines, self._kernels(self._call.problem)])
        here = target()
        lines.append(f"target: {here.name}, vectors of {here.vector_bytes} bytes{', checked' * here.checked}")
        for code, work, scratch, _, _, constants in self._prepare(self._strides).steps:
            tuning = ", ".join(f"{name}={_shortened(value)}" for name, value in constants.items())
            lines.append(
                f"kernel: {code.name}({tuning}); {work.tasks} tasks; scratch {scratch} bytes a thread"
            )
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Plan {self._operator.name}: {_listed(self._specs)} -> {_listed(self._results)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        specs = [(shape, dtype, strides) for (shape, dtype, _), strides in zip(self._specs, self._strides)]
        return restore, (self._operator.name, self._names, self._frozen, specs)

    @property
    def _takes_list(self) -> bool:
        return not self._names or self._names[0].endswith("[0]")

    def _request(self) -> Request:
        return self._operator.request(self._names, *pickle.loads(self._frozen))

    def _in_order(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """The arrays as the operator takes them (some by name, or several in a list), one after another."""
        if len(arrays) == 1 and self._takes_list and type(arrays[0]) in (list, tuple):
            arrays = tuple(arrays[0])
        rest = self._names[len(arrays) :]
        if len(arrays) > len(self._names) or set(rest) != set(named):
            raise TypeError(
                f"this plan of {self._operator.name} takes ({', '.join(self._names)}), "
                f"but got {len(arrays)} arrays{''.join(f' and {name}=' for name in named)}"
            )
        return (*arrays, *[named[name] for name in rest])

    def _check_and_run(self, arrays: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
        arrays = self._in_order(arrays, named)
        return kind_of(arrays).apply(self, arrays, out)

    def _plan(self, specs: tuple[Spec, ...]) -> Plan:
        """This plan, if it is for such arrays."""
        if specs != self._specs:
            name, got, planned = next(row for row in zip(self._names, specs, self._specs) if row[1] != row[2])
            raise ValueError(
                f"{name} has shape {got.shape} and dtype {got.dtype}, but the plan is for "
                f"shape {planned.shape} and dtype {planned.dtype}; make another with reshape()"
            )
        return self


def make_plan(request: Request, arrays: tuple[Any, ...]) -> Plan:
    specs = tuple(map(spec_of, request.names, arrays))
    plan = request.new_plan(tuple([spec(shape, dtype) for shape, dtype, _ in specs]))
    plan._strides = tuple(given.strides for given in specs)
    kind = kind_of(arrays)
    if kind.runs_kernels_here(arrays):
        plan._prepare(plan._strides)
    else:
        plan._kernels = getattr(kind, "explain", None)
    return plan


def request_of(name: str, names: Sequence[str], args: Any, options: Any) -> Request:
    """For the public operator of that name, which lives in a layer above this one."""
    operator: Operator = getattr(importlib.import_module("stridewise"), name)._definition
    return operator.request(tuple(names), tuple(args), dict(options))


def restore(name: str, names: tuple[str, ...], frozen: bytes, specs: list[tuple[Any, ...]]) -> Plan:
    """Unpickle a plan. Stored pickles name this function and hold these arguments, so neither may change."""
    plan = request_of(name, names, *pickle.loads(frozen)).new_plan(tuple(spec(*given[:2]) for given in specs))
    plan._strides = tuple(given[2] for given in specs)
    return plan


def _listed(specs: tuple[Spec, ...]) -> str:
    return ", ".join(f"{dtype}{list(shape)}" for shape, dtype, _ in specs)


def _shortened(value: Any) -> str:
    text = str(value)
    return text if len(text) <= 1000 else text[:1000] + "..."
