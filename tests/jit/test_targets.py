import re

import numpy as np
import pytest

from stridewise._jit import Operand, Work, kernel, shuffle, u8
from stridewise._jit.targets import using, x86, x86_level


@kernel
def splice(tasks, x):
    low = shuffle((x.load(u8, 16), (x + 16).load(u8, 16)), [16, 17, 18, 3, 4, 5, 6, 7])
    x.store(low)


def has_sse4a(machine):
    with using(machine):
        step = splice(Work(1, 0), Operand.of(0, np.zeros(32, u8)))
    return bool(re.search(r"\b(insertq|extrq)\b", step.code.assembly()))


@pytest.mark.parametrize("cpu, level", [("znver3", "x86-64-v3"), ("znver4", "x86-64-v4")])
def test_code_for_amd_has_no_shuffle_that_lacks_an_avx_encoding(cpu, level):
    generic = x86_level(level)
    amd = x86(generic.features, generic.triple, cpu, "+sse4a")
    assert has_sse4a(amd._replace(flags="+sse4a")), "this kernel no longer tempts LLVM"
    assert not has_sse4a(amd)
