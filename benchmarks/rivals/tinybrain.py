"""tinybrain's 2x2 mean, which has one thread. It is wrong at some odd widths, and then does not qualify."""

from __future__ import annotations

from functools import partial

from cases import Case
from tinybrain import downsample_with_averaging

from rivals import Entries, Entry


def pool(case: Case, threads: int) -> Entries:
    if (case.op, case.options.get("layout"), case.args) == ("avg_pool", "nchw", (2,)):
        (x,), shape = case.arrays, case.expected.shape
        run = partial(downsample_with_averaging, x.reshape(-1, *x.shape[2:]).T, (2, 2, 1))  # Fortran order
        yield Entry("tinybrain", run, lambda: run()[0].T[:, : shape[2], : shape[3]].reshape(shape))
