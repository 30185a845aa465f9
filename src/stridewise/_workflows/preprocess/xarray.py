"""Images that are DataArrays. The batch keeps the names of their dims, but not their coordinates in space."""

from __future__ import annotations

from typing import Any

from stridewise._dispatch.registry import apply_changed
from stridewise._dispatch.request import Planner
from stridewise._dispatch.xarray.kind import data_of, read
from stridewise._dispatch.xarray.labels import labelled
from stridewise._geometry.origins import NEW, Line, Origin


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    request, plain = read(planner._request(), arrays)
    result = apply_changed(planner, request, plain, data_of(out))
    y, *placement = result if isinstance(result, tuple) else [result]
    if out is None:
        x = arrays[0] if request.listed is None else arrays[0].drop_vars(arrays[0].coords)
        options = (request.operator.body.__kwdefaults__ or {}) | request.options
        out = labelled(y, _origins(x.ndim, y.ndim, options), [x])
    return (out, *placement) if placement else out


def _origins(rank: int, new_rank: int, options: dict[str, Any]) -> list[Origin]:
    letters, to = options["layout"].upper(), options["to"].upper()
    letters = letters.replace("C", "") if len(letters) > rank else letters
    axes = dict(zip(reversed(letters), reversed(range(rank))))
    to = "T" * ("T" in letters and "T" not in to) + to
    if options["patch"] is not None:
        to = "T" * to.startswith("T") + ".."
    each = [Origin(axes.get(letter), Line() if letter == "T" else None) for letter in to]
    return [Origin(0) if rank > len(letters) else NEW] * (new_rank - len(each)) + each
