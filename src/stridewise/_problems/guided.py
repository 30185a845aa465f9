"""Problems in which the values of one input say where the others are read."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from stridewise._geometry.spec import Region
from stridewise._problems.base import Problem


class Guided(Problem):
    """`restrict` knows no values, so it names all that a box of the output might read."""

    @abstractmethod
    def apart(self) -> list[tuple[Guided, tuple[int, ...]]]:
        """For each output, a problem that gives only it, and the places of the inputs that this takes."""

    @property
    @abstractmethod
    def guide(self) -> int | None:
        """The place of the input whose values can narrow a restriction."""

    @abstractmethod
    def restrict_knowing(
        self, region: Region, guide: np.ndarray[Any, Any]
    ) -> tuple[Guided, tuple[Region, ...]]:
        """`restrict`, given all of that input. A box that nothing reads is empty."""

    @abstractmethod
    def sources_in(self, place: int) -> tuple[int | None, ...]:
        """`sources`, for any input."""

    @property
    def sources(self) -> tuple[int | None, ...]:
        return self.sources_in(0)
