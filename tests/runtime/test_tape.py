"""A replay must leave the very words that the planner would."""

import math
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stridewise._jit import Scratch, builder, fail, gcd, i64, loop, maximum, minimum, when
from stridewise._jit.symbols import pack_words, single
from stridewise._runtime import tape
from stridewise._runtime.tape import Tape


def taped(planner):
    return Tape(planner, lambda size, value: None)


def arithmetic(a, b, x):
    whole = [a + b, 3 - a, a * b, a // b, a % b, 7 // b, *divmod(-a, b), abs(a), gcd(a, b, 48), a & 12, b | 1]
    whole += [minimum(a, b), maximum(a, 0), a.bit_length(), 1 << b.bit_length(), round(x), math.ceil(x / 3)]
    real = [a / b, 0 * a * 1.0, 1.0 * (a - a) * -1, x * b + a, single(x / b), abs(x), -x, maximum(x, 1.0)]
    return "only branch", whole + real


ARITHMETIC = taped(arithmetic)


@settings(max_examples=300)
@given(
    st.integers(-(2**70), 2**70) | st.integers(-99, 99), st.integers(-(2**30), 2**30), st.floats(-1e9, 1e9)
)
def test_arithmetic_is_pythons(a, b, x):
    try:
        expected = pack_words(arithmetic(a, b, x)[1])
    except (ZeroDivisionError, struct.error) as error:
        with pytest.raises(type(error)):
            ARITHMETIC(a, b, x)
    else:
        assert ARITHMETIC(a, b, x)[1][-1] == expected


def test_each_branch_is_recorded_once():
    runs = []

    def planner(n):
        runs.append(n)
        return ("short" if n < 10 else "even" if n % 2 == 0 else "odd"), [n * n, *range(minimum(n, 2))]

    replay = taped(planner)
    for n in [50, *range(200)]:
        value, (words,), _ = replay(n)
        assert (value, words) == (planner(n)[0], pack_words(planner(n)[1]))
        del runs[-2:]
    assert len(runs) == 1 + 5  # the first size, and then 0, 1, short, even and odd


def test_a_planner_that_cannot_be_recorded_is_not_tried_again():
    runs = []
    replay = taped(lambda n: (runs.append(n), [hash(n)]))
    assert [replay(n)[1] for n in range(5)] == [[pack_words([n])] for n in range(5)]
    assert len(runs) == 5 + 1


def test_branches_are_bounded(monkeypatch):
    monkeypatch.setattr(tape, "MOST_BRANCHES", 3)
    replay = taped(lambda n: (int(n), []))
    assert [replay(n)[::2] for n in range(6)] == [(n, 1 <= n <= 3) for n in range(6)]


@builder
def squares(table, count):
    for n in loop(count):
        (table + 8 * n).store(n * n)
    return table.item(i64, count - 1)


def test_a_replay_calls_builders():
    replay = taped(lambda n: ("", [squares([8 * n], n)[0] + 1]))
    for n in range(1, 6):
        _, memory, is_replayed = replay(n)
        assert (memory[-1], is_replayed) == (pack_words([(n - 1) ** 2 + 1]), n > 1)
    assert memory[0] == pack_words([0, 1, 4, 9, 16])


@builder
def refuse(table, scratch):
    with when(table.address != 0):
        fail("this builder refuses")
    return 0


def test_a_builder_that_fails_frees_its_scratch():
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="refuses"):
            refuse([8], Scratch(1 << 27))
        held, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 1 << 27 <= most


def test_a_long_tape_reads_its_last_registers():
    def planner(n):
        return "long", [n + step for step in range(9000)]

    replay = taped(planner)
    for n in range(4):
        _, (words,), is_replayed = replay(n)
        assert words == pack_words(planner(n)[1])
    assert is_replayed
