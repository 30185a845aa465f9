"""An operator, and a call of it without the arrays."""

from __future__ import annotations

import inspect
import itertools
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from stridewise._dispatch.call import Call
from stridewise._dispatch.job import Job, job_of
from stridewise._dispatch.options import OptionError, blanked, filled, freeze, freeze_exactly, is_exact, plain
from stridewise._dispatch.recipe import Recipe
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import MAX_BYTES, Shape, Spec, nbytes, spec
from stridewise._runtime.cache import RECIPES, SIZES


def _rank(value: Any) -> int:
    if isinstance(value, tuple | list) and not isinstance(value, Spec):
        return 1 + (_rank(value[0]) if value else 0)
    return len(getattr(value, "shape", ()))


class Operator:
    """An operator's body, and the parts that its parameters play. `operator` describes them."""

    def __init__(
        self,
        body: Callable[..., Call],
        leading: tuple[str, ...],
        optional: tuple[str, ...],
        varying: tuple[str, ...],
        takes_list: bool,
        read_picture: Callable[..., Any] | None,
        data: Mapping[str, int],
        apply: Callable[..., Any] | None,
    ) -> None:
        self.body, self.name, self.leading, self.optional = body, body.__name__, leading, optional
        self.takes_list, self.read_picture, self.data, self.apply = takes_list, read_picture, data, apply
        self.positional = body.__code__.co_varnames[len(leading) : body.__code__.co_argcount]
        self.parameters = body.__code__.co_varnames[
            : body.__code__.co_argcount + body.__code__.co_kwonlyargcount
        ]
        self.varying = frozenset(varying)
        self._varying_places = [
            (place, name) for place, name in enumerate(self.positional) if name in varying
        ]
        self.recipes: dict[tuple[Any, ...], Recipe] = {}
        self.shortcuts: dict[tuple[Any, ...], Any] = {}  # for a call on one array that has come before

    def split(
        self, args: tuple[Any, ...], options: dict[str, Any], frozen: bytes | None = None
    ) -> tuple[Request, tuple[Any, ...]]:
        """A call's arrays, apart from all its other arguments."""
        count = len(self.leading)
        if len(args) < count:
            try:
                inspect.signature(self.body).bind(*args, **options)
            except TypeError as error:
                raise TypeError(f"{self.name}: {error}") from None
            args = (*args, *[options.pop(name) for name in self.leading[len(args) :]])
        names, arrays = self.leading, args[:count]
        if self.takes_list and isinstance(arrays[0], list | tuple) and not isinstance(arrays[0], Spec):
            listed = [f"{names[0]}[{place}]" for place in range(len(arrays[0]))]
            names, arrays = (*listed, *names[1:]), (*arrays[0], *arrays[1:])
        for name in self.optional:
            if (array := options.pop(name, None)) is not None:
                names, arrays = (*names, name), (*arrays, array)
        args = args[count:]
        for name, least in self.data.items():
            is_last = self.positional[len(args) - 1 : len(args)] == (name,) and name not in options
            array = args[-1] if is_last else options.get(name)
            if array is not None and _rank(array) >= least:
                names, arrays, args = (*names, name), (*arrays, array), args[:-1] if is_last else args
                options.pop(name, None)
        return Request(self, names, args, options, frozen), arrays

    def map_varying(
        self,
        change: Callable[[str, Any, Any], Any],
        args: tuple[Any, ...],
        options: dict[str, Any],
        numbers: Any,
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments, with `change(name, value, numbers)` for the value of each one that varies."""
        for place, name in self._varying_places:
            if place < len(args):
                args = (*args[:place], change(name, args[place], numbers), *args[place + 1 :])
        if not self.varying.isdisjoint(options):
            options = {
                n: change(n, value, numbers) if n in self.varying else value for n, value in options.items()
            }
        return args, options


class Planner(Protocol):
    """A Request, which finds a job for any arrays, or a Plan, which refuses all but its own."""

    @property
    def _names(self) -> tuple[str, ...]: ...

    def _request(self) -> Request: ...

    def _job(self, shapes: Sequence[Shape], dtypes: tuple[DType, ...]) -> Job: ...

    def _keep_shortcut(self, x: Any, make: Callable[[], Any], size: int = 0) -> None: ...


class Request(NamedTuple):
    """All of a call but its arrays."""

    operator: Operator
    names: tuple[str, ...]  # of the arrays given
    args: tuple[Any, ...]
    options: dict[str, Any]
    frozen: bytes | None = None  # the key under which the operator has looked for a shortcut

    @property
    def _names(self) -> tuple[str, ...]:
        return self.names

    @property
    def listed(self) -> int | None:
        """How many arrays the first argument holds, if it is a list."""
        if not self.operator.takes_list or self.names[:1] == self.operator.leading[:1]:
            return None
        return sum(name.endswith("]") for name in self.names)

    def _request(self) -> Request:
        return self

    def changed(self, changes: Mapping[str, Any]) -> Request:
        """With other values for these arguments, whether they were given by place or by name."""
        rest = dict(changes)
        args = [rest.pop(name, value) for name, value in zip(self.operator.positional, self.args)]
        return Request(self.operator, self.names, (*args, *self.args[len(args) :]), self.options | rest)

    def call(self, specs: tuple[Spec, ...]) -> Call:
        """Check the arguments and build the problem."""
        operator, listed = self.operator, self.listed
        arrays: tuple[Any, ...] = specs if listed is None else (list(specs[:listed]), *specs[listed:])
        count = len(operator.leading)
        optional = dict(zip(self.names[::-1], arrays[: count - 1 : -1]))
        try:
            call = operator.body(*arrays[:count], *self.args, **self.options, **optional)
            for array in (*specs, *call.results):
                if nbytes(array) > MAX_BYTES:
                    raise MemoryError(f"shape {array.shape} is past the limit of 2**62 bytes")
        except (ValueError, TypeError, MemoryError) as error:
            if not str(error).startswith(operator.name):
                error.args = (f"{operator.name}: {error}",)
            raise
        return call._replace(inputs=specs)

    def _job(self, shapes: Sequence[Shape], dtypes: tuple[DType, ...]) -> Job:
        operator, numbers = self.operator, [*itertools.chain(*shapes)]
        arguments = operator.map_varying(blanked, self.args, self.options, numbers)
        key: tuple[Any, ...] = (freeze(arguments), self.names, dtypes, *map(len, shapes))
        recipe = operator.recipes.get(key)
        if recipe is None and not is_exact(key[0]):
            key = (freeze_exactly(arguments), *key[1:])
            recipe = operator.recipes.get(key)
        if recipe is not None:
            return job_of(recipe, tuple(numbers))
        make_call = self._with_blanks(self.pickled(arguments, shapes, dtypes), list(map(len, shapes)), dtypes)
        recipe = Recipe(make_call, len(numbers), RECIPES.counter(operator.recipes, key))
        job = job_of(recipe, tuple(numbers))
        RECIPES.keep(operator.recipes, key, recipe, 2 * len(key[0] or b""))
        return job

    def pickled(self, arguments: Any, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> bytes:
        """A copy of the arguments, which later changes to the caller's lists cannot reach."""
        args, options = arguments
        try:
            named = itertools.zip_longest(args, self.operator.positional[: len(args)], fillvalue="an option")
            return pickle.dumps((tuple(itertools.starmap(plain, named)), plain(options)))
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            if not isinstance(error, OptionError):
                self.call(tuple(map(spec, shapes, dtypes)))  # it knows which argument is wrong
            raise TypeError(f"{self.operator.name}: {error}") from None

    def _with_blanks(
        self, pickled: bytes, ranks: list[int], dtypes: Sequence[DType]
    ) -> Callable[[Sequence[Any]], Call]:
        operator, names, (args, options) = self.operator, self.names, pickle.loads(pickled)

        def call(numbers: Sequence[Any]) -> Call:
            rest = iter(numbers)
            specs = tuple([spec(tuple(itertools.islice(rest, n)), dtype) for n, dtype in zip(ranks, dtypes)])
            return Request(operator, names, *operator.map_varying(filled, args, options, rest)).call(specs)

        return call

    def _keep_shortcut(self, x: Any, make: Callable[[], Any], size: int = 0) -> None:
        """Let calls with these options, and an array of this shape and dtype, go straight to `make()`."""
        if is_exact(self.frozen):
            key = (self.frozen, x.shape, x.dtype)
            SIZES.keep(self.operator.shortcuts, key, make(), size + len(self.frozen or b""))
