"""The kernels that cut patches, against the plain reference."""

import numpy as np
import pytest
from arrays import assert_same_bits, forms, laid_out, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from patch_cases import EDGES, cases, make_case
from reference import patches as reference

import stridewise as sw


def check(case, dtype="f4", form="page end", out_form="page end", seed=0):
    x, fill = random_array(case.shape, dtype, seed), random_array((), dtype, seed + 1)[()]
    expected = reference.patches(x, case.tables, fill).transpose(case.order)
    out = laid_out(np.zeros_like(expected), out_form, seed)
    sw.patches(laid_out(x, form, seed), case.size, fill=fill, out=out, **case.options)
    assert_same_bits(out, expected)


@given(cases(), st.sampled_from(["u1", ">i2", "V3", "f4", "f8", "V16", "V70"]), forms, forms, seeds)
def test_any_cut_of_any_array(case, dtype, form, out_form, seed):
    check(case, dtype, form, out_form, seed)
