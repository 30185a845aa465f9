import re

import llvmlite.binding as llvm
import numpy as np
import pytest

from stridewise._jit import Operand, Work, i64, kernel, shuffle, u8
from stridewise._jit.system import atomic_add
from stridewise._jit.targets import host, using, x86, x86_level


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


@pytest.fixture
def pretend(monkeypatch):
    """Makes LLVM report another processor."""

    def report(triple, cpu, **features):
        monkeypatch.delenv("STRIDEWISE_CPU", raising=False)
        with monkeypatch.context() as patch:
            patch.setattr(llvm, "get_process_triple", lambda: triple)
            patch.setattr(llvm, "get_host_cpu_name", lambda: cpu)
            patch.setattr(llvm, "get_host_cpu_features", lambda: llvm.FeatureMap(features))
            return host()

    return report


@kernel
def square(tasks, x):
    x.store(x.load(i64, 2) * x.load(i64, 2))  # SVE has this product, and NEON does not


def has_sve(machine):
    with using(machine):
        step = square(Work(1, 0), Operand.of(0, np.zeros(2, i64)))
    return bool(re.search(r"\bz\d+\.", step.code.assembly()))


@pytest.mark.parametrize("cpu", ["neoverse-v1", "neoverse-v2", "cortex-x4", "a64fx"])
def test_an_arm_core_gets_no_sve_for_its_name(pretend, cpu):
    core = pretend("aarch64-unknown-linux-gnu", cpu, neon=True)
    assert has_sve(core._replace(flags="+neon,+sve")), "this kernel no longer tempts LLVM"
    assert not has_sve(core)


@pytest.mark.parametrize("reported", [False, True])
def test_arm_atomics_follow_the_report(pretend, reported):
    with using(pretend("aarch64-unknown-linux-gnu", "neoverse-v2", neon=True, lse=reported)):
        step = kernel(lambda tasks, x: atomic_add(x, 1))(Work(1, 0), Operand.of(0, np.zeros(1, i64)))
    assert ("ldadd" in step.code.assembly()) == reported


def test_a_processor_below_the_minimum_is_refused(pretend):
    with pytest.raises(
        RuntimeError, match=r"needs a processor with SSE4\.2.*lacks popcnt, sse4\.1, sse4\.2, ssse3"
    ):
        pretend("x86_64-unknown-linux-gnu", "nocona", sse2=True, sse3=True, ssse3=False)
