"""Leaves slow cases that repeat one mechanism to `make soak`."""

import pytest


def every(step, cases):
    """`make test` runs every `step`-th of the cases, and `make soak` the others."""
    return [pytest.param(case, marks=[pytest.mark.soak] * bool(n % step)) for n, case in enumerate(cases)]
