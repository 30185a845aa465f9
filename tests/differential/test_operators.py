"""Every operator against the plain references, with every load and store checked."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from properties import check
from sampling import every
from trials import MAKERS

import stridewise as sw
from stridewise._jit.targets import target, using

WARPS = [name for name in MAKERS if "warp" in name or "remap" in name]


@pytest.mark.parametrize("name", [name for name in MAKERS if name not in WARPS])
@settings(max_examples=3)  # each example compiles several kernels; `make soak` runs thousands
@given(seed=st.integers(0, 2**32 - 1))
def test_every_property(name, seed):
    with using(target()._replace(checked=True)):
        check(name, seed)


@pytest.mark.parametrize("name", WARPS)
@pytest.mark.parametrize("seed", every(2, [1, 2]))  # their kernels take three times as long to compile
def test_every_property_of_a_warp(name, seed):
    with using(target()._replace(checked=True)):
        check(name, seed * len(name))


def test_every_operator_has_a_trial():
    operators = {name for name in sw.__all__ if hasattr(getattr(sw, name), "_definition")}
    assert operators == {name.split()[0] for name in MAKERS}
