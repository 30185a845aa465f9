"""Plans the images of a `preprocess` batch, each from its own row of two tables, inside one launch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stridewise._geometry.framing import RECORD_WORDS, Framing, Record, record_of
from stridewise._jit import Step, Work
from stridewise._problems.preprocess import Image
from stridewise._runtime.each import Rows, run_each
from stridewise._runtime.program import held_bytes, program_words, tables_of
from stridewise._runtime.tape import Tape

# Lengths before and after. Their pairs meet every case that a peer tells apart among ordinary sizes.
_PROBES = ((12, 12), (24, 12), (36, 12), (17, 12), (97, 12), (7, 12))


class RecordPlanner:
    """The tape of `plan(row, image, record, *shared)`, which gives one row's steps.

    Geometry is the tape's input. It branches only where a peer changes its arithmetic or its order of passes.
    """

    def __init__(
        self, plan: Callable[..., list[Step]], on_growth: Callable[[int], None] = lambda size: None
    ) -> None:
        def words(row: int, *numbers: int) -> tuple[list[Any], list[Any]]:
            middle, end = len(Image._fields), len(Image._fields) + RECORD_WORDS
            steps = plan(row, Image._make(numbers[:middle]), Record.of(numbers[middle:end]), *numbers[end:])
            return tables_of(steps), program_words(steps)

        self._tape = Tape(words, lambda size, tables: on_growth(size + held_bytes(tables)))
        self._is_complete = False

    def complete(self, channels: int, shared: Sequence[int]) -> None:
        """Record every branch, and so compile every kernel, that ordinary sizes may need later."""
        if self._is_complete:
            return
        for rows, columns, own in itertools.product(_PROBES, _PROBES, {1, channels}):
            lengths, size = zip(rows, columns)
            image = Image._make([*lengths, own, 1, 1, 0, 0, lengths[1] * own, own, 1, 0, 0])
            self._tape(0, *image, *record_of(Framing(size), 0, lengths, {}).words, *shared)
        self._is_complete = True

    def run(
        self, images: Rows, records: Rows, shared: Sequence[int], cost: int, in_turn: bool, team: int
    ) -> None:
        """Each table has a row for every image, or one for all."""
        tables = [images, records, np.array([shared], np.int64)]
        run_each(self._tape, tables, Work(len(records), cost), in_turn, team)
