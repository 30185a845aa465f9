"""Contests, on a clock that the test sets, and the options that each family offers."""

import itertools

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw
from stridewise._cpu.transpose import matrices
from stridewise._runtime import machine, tuning
from stridewise._runtime.program import Program


def start_afresh():
    """As a new process would, but with its kernels."""
    tuning._winners.clear()
    for op in (sw.transpose, sw.reorder, sw.patches, sw.fold, sw.resize, sw.lrn, sw.avg_pool):
        op._definition.recipes.clear()
        op._definition.shortcuts.clear()


@pytest.fixture
def tuned(monkeypatch, tmp_path):
    """Winners go to a folder of their own."""

    class Disk:
        read = staticmethod(lambda key: (tmp_path / key).read_bytes() if (tmp_path / key).exists() else None)
        write = staticmethod(lambda key, data: (tmp_path / key).write_bytes(data))

    on_disk = tuning._on_disk
    monkeypatch.setattr(tuning, "_on_disk", lambda choice: (Disk, on_disk(choice)[1]))
    monkeypatch.setattr(tuning, "ENABLED", True)
    start_afresh()
    yield
    start_afresh()


class Race:
    """Transposes whose options differ only in their strip, which decides how long a call seems to take."""

    def __init__(self, monkeypatch, seconds):
        self.now, self.ran, self.planned, self.seconds = 0.0, [], [], seconds
        plain_schedule, plain_run = matrices.schedule_for, Program.run

        def schedule_for(move, *others):
            with monkeypatch.context() as patch:
                patch.setattr(tuning, "ENABLED", False)
                schedule = plain_schedule(move, *others)
            self.planned.append(pick := tuning.choose("race", range(len(seconds)), move.cost))
            return schedule._replace(strip_width=4 * (7001 + pick))

        def run(program, *arrays, **options):
            self.ran.append(pick := self.pick_in(program.words))
            self.now += self.seconds[pick]
            plain_run(program, *arrays, **options)

        monkeypatch.setattr(matrices, "schedule_for", schedule_for)
        monkeypatch.setattr(Program, "run", run)
        monkeypatch.setattr(tuning, "perf_counter", lambda: self.now)

    def pick_in(self, words):
        return next(pick for pick in range(4) if 7001 + pick in np.frombuffer(words, "i8"))

    def pick_of(self, plan):
        return self.pick_in(np.int64(plan._steps()[0].words).tobytes())


X = random_array((200, 210), "f4")


@pytest.mark.parametrize(("seconds", "pick"), [((3, 2, 1), 2), ((1, 2, 3), 0), ((100, 99), 0)])
def test_a_plan_holds_its_contest_at_once_and_the_next_process_knows(tuned, monkeypatch, seconds, pick):
    race, x = Race(monkeypatch, [each * 1e-5 for each in seconds]), X.copy()
    x.flags.writeable = False
    plan = sw.plan(sw.transpose, x)
    assert set(race.ran) == set(range(len(seconds)))
    assert_same_bits(plan(x), X.T)
    assert race.ran[-1] == race.pick_of(plan) == pick
    start_afresh()
    race.ran.clear(), race.planned.clear()
    for rows in range(190, 196):  # other sizes of the kind, planned and then replayed
        assert_same_bits(sw.transpose(X[:rows]), X[:rows].T)
    sw.plan(sw.transpose, x)(x)
    assert set(race.planned) == {pick}
    assert race.ran[-2:] == [pick, pick]


@pytest.mark.parametrize("limit", ["_REHEARSAL_BYTES", "_REHEARSAL_SECONDS"])
def test_a_plan_that_is_dear_to_rehearse_leaves_the_contest_to_its_calls(tuned, monkeypatch, limit):
    race = Race(monkeypatch, [2e-5, 1e-5])
    monkeypatch.setattr(tuning, limit, 0)
    plan = sw.plan(sw.transpose, X)
    assert (race.ran, race.planned[-1]) == ([], 1)
    for _ in range(30):
        assert_same_bits(plan(X), X.T)
    assert len(race.ran) == 21  # after which the launcher has the winner to itself
    assert race.ran[-1] == race.pick_of(plan) == 1


@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_a_plain_call_plans_no_option_until_it_has_paid_for_it(tuned, monkeypatch, kind):
    x = pytest.importorskip("torch").from_numpy(X) if kind == "torch" else X
    race = Race(monkeypatch, [tuning.PATIENCE / 50, tuning.PATIENCE / 40, tuning.PATIENCE / 100])
    first_call = {}
    for call in range(200):
        assert_same_bits(np.asarray(sw.transpose(x)), X.T)
        first_call = dict.fromkeys(race.planned, call) | first_call
    assert first_call[1] > 50
    assert first_call[2] > first_call[1] + 50
    race.planned.clear()
    for rows in range(190, 194):
        sw.transpose(x[:rows])
    assert set(race.planned) == {2} == {race.ran[-1]}


def test_a_short_call_has_no_contest(tuned, monkeypatch):
    race = Race(monkeypatch, [2e-5, 1e-5])
    sw.plan(sw.transpose, X[:40, :40])
    assert (race.ran, race.planned) == ([], [0])


def test_an_interrupted_contest_leaves_the_first_guess(tuned, monkeypatch):
    race, schedule_for = Race(monkeypatch, [0.5, 0.1]), matrices.schedule_for

    def interrupted(*arguments):
        schedule = schedule_for(*arguments)
        if race.planned[-1]:
            raise KeyboardInterrupt
        return schedule

    monkeypatch.setattr(matrices, "schedule_for", interrupted)
    with pytest.raises(KeyboardInterrupt):
        [sw.transpose(X) for _ in range(100)]
    for _ in range(50):
        assert_same_bits(sw.transpose(X), X.T)
    assert set(race.ran) == {0}
    assert set(tuning._winners.values()) == {None}


def test_a_winner_lies_beside_the_kernels(monkeypatch, tmp_path):
    monkeypatch.setenv("STRIDEWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "_winners", {})
    choice = tuning.Choice("any", (1, 2, 3), (), 9, tuning.target())
    tuning._remember(choice, 2)
    tuning._winners.clear()
    others = choice._replace(options=(1, 2)), choice._replace(target=choice.target._replace(cpu="another"))
    assert [tuning.winner(each) for each in (choice, *others)] == [2, None, None]


OFFERING = {
    "bytes": (sw.transpose, (301, 270), "u1", (), {}),
    "far pixels": (sw.transpose, (611, 530), "V3", (), {}),
    "low": (sw.transpose, (2, 37, 7001), "f4", ((0, 2, 1),), {}),
    "crowded": (sw.transpose, (70, 1024), "f4", (), {}),
    "a cast": (sw.reorder, (150, 400), "u1", ("WC", "CW"), {"dtype": "f4"}),
    "planes": (sw.transpose, (600, 601, 3), "u1", ((2, 0, 1),), {}),
    "long lines": (sw.patches, (60, 61, 64), "f4", (3,), {"padding": 1, "layout": "HWC"}),
    "short lines": (sw.patches, (90, 101, 3), "f4", (3,), {"padding": 1, "layout": "HWC"}),
    "fold": (
        sw.fold,
        (1, 36, 50 * 51),
        "f4",
        ((1, 4, 50, 51), 3),
        {"padding": 1, "like": "torch", "reduce": "mean"},
    ),
    "resize": (sw.resize, (3, 90, 101), "f4", ((1100, 1001),), {"layout": "CHW"}),
    "long rows": (sw.transpose, (3, 3001, 400), "f4", ((1, 0, 2),), {}),
    "many channels": (sw.lrn, (50, 70_000), "f4", (5,), {"layout": "CW"}),
    "pooling": (sw.avg_pool, (300, 300, 64), "f4", (2,), {"layout": "HWC"}),
    "wide cells": (sw.transpose, (101, 11, 40), "f4", ((1, 0, 2),), {}),
}


@pytest.mark.parametrize("name", OFFERING)
def test_every_option_gives_the_same_bits(tuned, monkeypatch, name):
    op, shape, dtype, args, options = OFFERING[name]
    x, results, counts = random_array(shape, dtype), [], []
    for pick in itertools.count():
        start_afresh()
        monkeypatch.setattr(
            tuning, "winner", lambda choice, pick=pick: counts.append(n := len(choice.options)) or pick % n
        )
        monkeypatch.setattr("stridewise._dispatch.recipe.winner", tuning.winner)
        results.append(op(x, *args, **options))
        assert_same_bits(results[-1], results[0])
        if pick + 1 == max(counts):
            break
    assert 2 <= len(results) <= 4


def test_cache_sizes_are_read_and_held_within_bounds(tmp_path):
    assert machine.cache_bytes(str(tmp_path)) == (32 << 10, 512 << 10, 32 << 20)
    caches = [
        (1, "Data", "48K"),
        (1, "Instruction", "64K"),
        (2, "Unified", "256K"),
        (3, "Unified", "307200K"),
    ]
    for number, fields in enumerate([*caches, (4, "Unified", "")]):
        (tmp_path / f"index{number}").mkdir()
        for name, text in zip(("level", "type", "size"), fields):
            (tmp_path / f"index{number}" / name).write_text(f"{text}\n")
    assert machine.cache_bytes(str(tmp_path)) == (48 << 10, 256 << 10, 32 << 20)
