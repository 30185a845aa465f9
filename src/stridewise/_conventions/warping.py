"""What a peer means by a warp's options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from stridewise._geometry.edges import EDGES
from stridewise._geometry.warps.coordinates import Units
from stridewise._geometry.warps.windows import METHODS, Interpolation

Fields = Mapping[str, Any]  # of an Interpolation


def edges_named(**names: str) -> dict[str, Fields]:
    """A peer's names for the modes of np.pad."""
    return {name: {"edge": edge} for name, edge in names.items()}


PAD_EDGES = edges_named(**{edge: edge for edge in EDGES})
WITHIN_EXTENT: Fields = {"edge": "edge", "margin": 0.5}  # the array ends half a pixel past its outer centres
_OWN_EDGES = PAD_EDGES | {"extent": WITHIN_EXTENT}


class WarpRules(NamedTuple):
    methods: tuple[str, ...] = METHODS
    edges: Mapping[str, Fields] = _OWN_EDGES
    fields: Fields = MappingProxyType({})
    adapt: Callable[[Interpolation], Interpolation] = lambda rule: rule
    units: tuple[Units, ...] = ("pixel",)  # the default, and what `coords` may name if there are several
    width_first: bool = False
    inverts: bool = False
    coordinates_first: bool = False  # points are `(d, *size)`
    takes_linear: bool = False  # a matrix may lack its last column
