"""Where an image lies in space and time."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stridewise._images import units

_FINEST_PRINT = 2400  # dots an inch; a finer resolution is a measurement
_USUAL_PRINTS = (72, 96, 150, 300, 600, 1200)  # which some writers give in dots a centimetre


class Axis(NamedTuple):
    """Element i has its centre at `origin + i * step`. A step without a unit only compares with others."""

    step: float
    unit: str | None = None
    origin: float = 0.0

    def converted(self, unit: str) -> Axis:
        assert self.unit is not None
        ratio = units.ratio(self.unit, unit)
        return Axis(self.step * ratio, unit, self.origin * ratio)


class World(NamedTuple):
    """A 4x4 map from the indices x, y and z, which may turn or flip them.

    A NIfTI has "qform" and "sform", to millimetres. A GeoTIFF has "geotiff", to the indices of its tags.
    """

    affine: NDArray[Any]
    code: int = 0  # NIfTI's


@dataclass(frozen=True)
class Geometry:
    axes: dict[str, Axis] = field(default_factory=dict)  # of T, Z, Y and X; what is unknown is absent
    worlds: dict[str, World] = field(default_factory=dict)
    is_placed: bool = False  # the file gave the origins
    is_printed: bool = False  # the steps are on paper, and say nothing of the subject's size

    @staticmethod
    def of_resolution(counts: Any, unit: str | None) -> Geometry:
        """From the pixels in a unit, across and down."""
        x, y = map(float, counts)
        if not (0 < x < math.inf and 0 < y < math.inf) or (unit is None and x == y):
            return Geometry()
        if unit is None:
            x, y = x / max(x, y), y / max(x, y)
        axes = {"Y": Axis(1 / y, unit), "X": Axis(1 / x, unit)}
        if unit == "inch" and min(x, y) > _FINEST_PRINT:
            return Geometry({letter: axis.converted("micrometer") for letter, axis in axes.items()})
        is_usual = unit == "centimeter" and x == y and np.isclose(2.54 * x, _USUAL_PRINTS, 4e-4).any()
        return Geometry(axes, is_printed=unit == "inch" or bool(is_usual))

    def resolution(self, unit: str) -> tuple[float, float] | None:
        """The pixels in a unit, across and down."""
        steps = self.steps(unit)
        return (1 / steps["X"], 1 / steps["Y"]) if {"X", "Y"} <= set(steps) else None

    def aspect(self) -> float:
        """A pixel's height over its width."""
        x, y = self.axes.get("X"), self.axes.get("Y")
        return abs(y.step / x.step) if x and y and x.unit == y.unit else 1.0

    def steps(self, unit: str) -> dict[str, float]:
        """The size of an element on each axis that can be given in this unit of length or of time."""
        kind = units.TIMES if unit in units.TIMES else units.LENGTHS
        return {a: abs(axis.converted(unit).step) for a, axis in self.axes.items() if axis.unit in kind}

    def measured(self) -> Geometry:
        """For formats whose steps are the subject's. Of a print, only the shape of the pixels is true."""
        if not self.is_printed:
            return self
        others = {letter: axis for letter, axis in self.axes.items() if letter not in "YX"}
        shape = Geometry.of_resolution((self.aspect(), 1), None).axes
        return replace(self, axes=others | shape, is_printed=False)

    def in_one_unit(self) -> Geometry:
        """With every length in the unit of X."""
        unit = self.axes["X"].unit if "X" in self.axes else None
        if unit not in units.LENGTHS:
            return self
        lengths = {a: axis.converted(unit) for a, axis in self.axes.items() if axis.unit in units.LENGTHS}
        return replace(self, axes=self.axes | lengths)

    def moved(self, moves: dict[str, Axis]) -> Geometry:
        """That of a new grid. `moves` say where its elements lie among the old indices."""
        axes = dict(self.axes)
        for letter in moves.keys() & axes.keys():
            old, move = axes[letter], moves[letter]
            axes[letter] = Axis(old.step * move.step, old.unit, old.origin + old.step * move.origin)
        to_old = affine_of(moves)
        worlds = {name: World(affine @ to_old, code) for name, (affine, code) in self.worlds.items()}
        return replace(self, axes=axes, worlds=worlds)

    def calibrated(self, micrometres: dict[str, float]) -> Geometry:
        """With the voxel size that the user gave. A stated origin and an orientation stay."""
        known = self.measured()
        axes, stretches = dict(known.axes), {}
        for letter, step in micrometres.items():
            old = axes.get(letter, Axis(1.0))
            old = old.converted("micrometer") if old.unit in units.LENGTHS else Axis(step)
            axes[letter] = Axis(step, "micrometer", old.origin)
            stretches[letter] = Axis(step / abs(old.step))
        worlds = {
            name: World(affine @ affine_of(stretches), code) if code else World(affine)
            for name, (affine, code) in self.worlds.items()
        }
        return replace(known, axes=axes, worlds=worlds).in_one_unit()


def affine_of(axes: dict[str, Axis]) -> NDArray[Any]:
    """The 4x4 map from the indices x, y and z to places along these axes."""
    along = [axes.get(letter, Axis(1.0)) for letter in "XYZ"]
    affine = np.diag([*(axis.step for axis in along), 1.0])
    affine[:3, 3] = [axis.origin for axis in along]
    return affine
