"""What a case of the scoreboard is, and the helpers that build one."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from timing import Call, parts


@dataclass
class Case:
    name: str
    op: str
    arrays: tuple[Any, ...]
    args: tuple[Any, ...]
    options: dict[str, Any]
    peers: dict[str, Call]
    expected: Any
    tolerance: float = 0.0  # largest error, as a share of the largest expected value
    ours: Call | None = None  # what is timed; by default a plan for `op`, writing into `out`

    def is_right(self, got: Any) -> bool:
        for part, expected in zip(map(np.asarray, parts(got)), parts(self.expected), strict=True):
            if (part.shape, part.dtype) != (expected.shape, expected.dtype):
                return False
            if self.tolerance == 0:
                if not np.array_equal(part, expected):
                    return False
            elif not abs(part.astype(np.float32) - expected).max() <= self.tolerance * abs(expected).max():
                return False
        return True


def whole_job(
    name: str, read: Any, ours: Call, peers: dict[str, Call], expected: Any, tolerance: float
) -> Case:
    """A case of plain calls, which plan and allocate for themselves. `read` is the arrays that they read."""
    return Case(name, "", (read,), (), {}, peers, expected, tolerance, ours)


@dataclass
class Setting:
    threads: int = 1
    vary: int = 0  # not 0: the seed from which every extent is moved by up to a fifth
    rng: random.Random = field(init=False)

    def __post_init__(self) -> None:
        self.rng = random.Random(self.vary)

    def extents(self, *sizes: int) -> tuple[int, ...]:
        return tuple(max(2, round(n * self.rng.uniform(0.8, 1.2))) if self.vary else n for n in sizes)


Group = Iterator[Callable[[], Case]]  # cases are built one at a time: some hold gigabytes


def laid_out(layout: str, n: int, c: int, spatial: tuple[int, ...]) -> tuple[int, ...]:
    if block := "".join(filter(str.isdigit, layout)):
        return (n, c // int(block), *spatial, int(block))
    return (n, *spatial, c) if layout.endswith("c") else (n, c, *spatial)


def as_torch(x: np.ndarray, layout: str) -> torch.Tensor:
    return torch.from_numpy(x).movedim(-1, 1) if layout.endswith("c") else torch.from_numpy(x)


def from_torch(t: torch.Tensor, layout: str) -> np.ndarray:
    return (t.movedim(1, -1) if layout.endswith("c") else t).detach().numpy()


def result(prepared: tuple[Call, Any]) -> tuple[Call, Any]:
    prepared[0]()
    return prepared


def label(*parts: Any) -> str:
    return " ".join("x".join(map(str, p)) if isinstance(p, tuple) else str(p) for p in parts)
