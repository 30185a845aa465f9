"""An operator with all of a call but its lengths, and the tapes that fill those in."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stridewise import _cpu
from stridewise._dispatch.call import Call
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape, dense_strides
from stridewise._jit import Operand, Step
from stridewise._runtime.program import Program, held_bytes, program_words, tables_of
from stridewise._runtime.tape import Tape
from stridewise._runtime.tuning import Contest, Picks, picking, winner


class Outline(NamedTuple):
    """What a kind of array must know of a call before it runs. The lengths come apart from it."""

    unpack: Callable[[bytes], Shape]  # gives the lengths of every array, end to end
    inputs: tuple[tuple[slice, DType], ...]  # where each array's lengths lie among those, and its dtype
    results: tuple[tuple[slice, DType], ...]
    pair: Any
    keeps_channels_last: bool
    differentiable_inputs: tuple[int, ...]
    has_formula: bool
    saved: tuple[int, ...]
    prepares: bool


def outline_of(call: Call) -> tuple[Outline, list[int]]:
    arrays, count, problem = (*call.inputs, *call.results), len(call.inputs), call.problem
    lengths = [length for array in arrays for length in array.shape]
    ends = itertools.pairwise(itertools.accumulate([len(array.shape) for array in arrays], initial=0))
    places = tuple([(slice(*pair), array.dtype) for pair, array in zip(ends, arrays)])
    return Outline(
        struct.Struct(f"{len(lengths)}q").unpack,
        places[:count],
        places[count:],
        call.pair,
        call.keeps_channels_last,
        problem.differentiable_inputs,
        problem.has_formula,
        call.saved,
        call.prepare is not None,
    ), lengths


def lower(call: Call, strides: Sequence[int]) -> list[Step]:
    """The steps for the inputs and then the results, whose strides in bytes are laid end to end."""
    problem, results, steps = call.problem, call.results, iter(strides)
    if all(0 in result.shape or not result.dtype.itemsize for result in results):
        return []
    arrays = enumerate(zip(call.inputs + results, problem.inputs + problem.outputs, strict=True))
    operands = [
        Operand.made(slot, shape, tuple(itertools.islice(steps, len(shape))), dtype).split(view.shape)
        for slot, ((shape, dtype, _), view) in arrays
    ]
    return _cpu.lower(problem, operands)


class Recipe:
    """`call(numbers)` checks the arguments and builds the problem, or gives None for a missing gradient.

    The `count` numbers are the arrays' lengths, and the options that change as freely, such as a size. The
    tape `outline` takes them, and the tape `program` takes them followed by the arrays' strides.
    `dense_program` does both at once for dense results of one shape, which follows the program's words.
    """

    def __init__(
        self,
        call: Callable[[Sequence[Any]], Any],
        count: int,
        on_growth: Callable[[int], None] = lambda size: None,
        is_gradient: bool = False,
    ) -> None:
        def outline(*numbers: Any) -> tuple[Outline | bool, list[int]]:
            return outline_of(found) if (found := call(numbers)) else (False, [])

        self.noted: set[tuple[Any, ...]] = set()  # numbers that came once, and got no job
        self.call, self.is_gradient = call, is_gradient
        self.outline = Tape(outline, lambda size, _: on_growth(size))
        self.jobs: dict[tuple[Any, ...], Any] = {}  # by their numbers
        self.planners: dict[Any, Any] = {}  # for each GPU
        self._count, self.on_growth = count, on_growth
        self._derived: dict[int, Recipe] = {}
        self._start_tapes()

    def _start_tapes(self) -> None:
        """All recordings of a tape must pick the same options, so a new winner calls for new tapes."""
        call, count, on_growth = self.call, self._count, self.on_growth
        fixed: Picks = {}

        def program(*numbers: Any) -> tuple[tuple[Picks, list[Any]], list[Any]]:
            with picking(fixed) as picks:
                steps = lower(call(numbers[:count]), numbers[count:])
            return (picks, tables_of(steps)), program_words(steps)

        def dense_program(*numbers: Any) -> tuple[tuple[Any, list[Any]], list[Any]]:
            found = call(numbers[:count])
            (shape, dtype, _), *others = results = found.results
            if any(other.shape != shape for other in others):
                return (None, []), []
            strides = [step for each in results for step in dense_strides(shape, each.dtype.itemsize)]
            with picking(fixed):
                steps = lower(found, (*numbers[count:], *strides))
            words, second = program_words(steps), (others[0].dtype, found.pair) if others else None
            result = dtype, struct.Struct(f"{len(shape)}q").unpack_from, 8 * len(words), second
            return (result, tables_of(steps)), [*words, *shape]

        def count_branch(size: int, value: tuple[Any, list[Any]]) -> None:
            on_growth(size + held_bytes(value[1]))

        self.program, self.dense_program = Tape(program, count_branch), Tape(dense_program, count_branch)

    def tuned(self, program: Program, numbers: Sequence[Any], picks: Picks, is_eager: bool) -> Program:
        """What to keep in place of the program that the tape gave for these numbers, with these picks."""

        def plan(fixed: Picks) -> Program:
            with picking(fixed):
                return Program(lower(self.call(numbers[: self._count]), numbers[self._count :]))

        if any(winner(choice) not in (None, pick) for choice, pick in picks.items()):
            self._start_tapes()
            return plan({})
        if (choice := next((each for each in picks if winner(each) is None), None)) is None:
            return program
        return Contest(program, choice, lambda pick: plan({choice: pick}), self._start_tapes, is_eager)

    def derived(self, step: int) -> Recipe:
        """The recipe of `Call.derived`, for the same numbers."""
        if step not in self._derived:
            call, is_gradient = self.call, self.is_gradient or step >= 0
            self._derived[step] = Recipe(
                lambda n: call(n).derived(step), self._count, self.on_growth, is_gradient
            )
        return self._derived[step]
