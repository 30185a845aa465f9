"""The public way to make a plan."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stridewise._dispatch.plan import Plan, make_plan


def plan(op: Callable[..., Any], /, *args: Any, **options: Any) -> Plan:
    """Check a call and compile its kernels once, to run it many times.

    Args:
        op: An operator, such as `sw.resize`.
        *args: Its arguments. An array may be given as a `Spec`.
        **options: Its options, but not `out`, which belongs to each run.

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
