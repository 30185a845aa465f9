"""Gives every argument of an operator absurd values, and prints each error that is not clear."""

import dis
import inspect
import itertools
import re
import warnings

import numpy as np
from trials import Dice, make_trial

ABSURD = [
    *(0, -1, 2**31 - 1, 2**31, 2**63, 10**400, -(10**30), 0.5, 1e300, np.nan, np.inf, True, None, 1j),
    *("", "any", "NCHH", "nChw0c", "n" * 1000, b"HW", (), (None,), (2**31 - 1,) * 2, (2**62,) * 4),
    *(((1, 2, 3),) * 2, ((2**31 - 1,) * 2,) * 2, ((np.nan, 1),) * 2),
    *({}, object(), np.zeros((2, 2)), np.array([]), np.array("x")),
]


def is_deliberate(error):
    """Whether a `raise` of ours made it, and not Python or NumPy tripping over the value."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    is_ours = last.tb_frame.f_globals["__name__"].startswith("stridewise.")
    is_raise = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_ours and is_raise and isinstance(error, ValueError | TypeError | MemoryError)


def names_its_cause(error, function, argument, given):
    """It names the argument, or the other side of a clash between an option and an array's shape.

    A result that is too large has no single cause.
    """
    words = set(re.findall(r"\w+", str(error).removeprefix(f"{function}: ")))
    arrays = {name for name, value in given.items() if isinstance(value, np.ndarray)}
    clashing = set(given) if argument in arrays else arrays
    return isinstance(error, MemoryError) or bool(words & {argument, *clashing})


def try_each_argument(name):
    warnings.simplefilter("error")
    trial = next(t for seed in range(99) if (t := make_trial(name, Dice(seed, 8))).arrays[0].ndim == 4)
    function, signature = trial.op.__name__, inspect.signature(trial.op)
    given = signature.bind(*trial.arrays, *trial.args, **trial.options).arguments
    for argument, value in itertools.product(signature.parameters, ABSURD):
        try:
            trial.op(**given | {argument: value})
        except Exception as error:
            is_named = names_its_cause(error, function, argument, given)
            if not (is_named and is_deliberate(error)):
                print(name, argument, repr(value)[:40], repr(error)[:200])
