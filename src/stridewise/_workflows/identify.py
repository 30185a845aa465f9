"""Finding the convention that made a resized array."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stridewise._conventions import PEERS
from stridewise._conventions.resampling import CLAMPING_EDGES, OURS, ResizeRules
from stridewise._dispatch.kinds import named_axes
from stridewise._dispatch.numpy import as_ndarray
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.layout import find_spatial_axes
from stridewise._geometry.sampling import CELLS
from stridewise._ops.resize import resize
from stridewise._problems.labels import TIES

_CHUNK = 2**16  # elements compared at a time
_COORDS = ("half_pixel", "align_corners", "asymmetric")
_MOST_CHANNELS = 4  # of an image


class Match(NamedTuple):
    """A set of options that `identify` tried.

    Attributes:
        options: The keyword arguments, including the size, for `resize(x, **options)`.
        max_error: The greatest difference between that call's result and `y`.
    """

    options: dict[str, Any]
    max_error: float


def identify(
    x: ArrayLike, y: ArrayLike, *, layout: str | None = None, axes: int | Sequence[int] | None = None
) -> list[Match]:
    """Find which library and options resized `x` into `y`.

    Args:
        x: The original array. A tensor is copied to the CPU, without its gradient.
        y: The resized array.
        layout: The axes of both arrays. By default, an array with one or two axes has only spatial axes, and
            an image with up to four channels is `"HWC"`. In other arrays, the axes whose lengths differ are
            spatial.
        axes: The spatial axes, given in place of `layout`.

    Returns:
        A `Match` for each set of options that was tried, with the closest first.

    Examples:
        >>> best = sw.identify(np.arange(8.0), np.array([0.0, 2, 3, 4, 5, 7]))[0]
        >>> best.options["like"], best.options["method"], best.max_error
        ('pillow', 'nearest', 0.0)
    """
    with arguments.errors_named("identify"):
        source, result = _values("x", x), _values("y", y)
        shared = _shared_options(source, result, *named_axes(x, layout, axes))
    matches = []
    attempt = np.empty(result.shape, result.dtype)
    for candidate, rules in _candidates():
        own, votes = rules.methods[candidate["method"]].filter, candidate["method"] == "label"
        picks = own._replace(antialias=candidate.get("antialias", own.antialias)).picks
        if (result.dtype.kind == "b" and not (picks or votes)) or (votes and "dtype" in shared):
            continue
        options = {**shared, **candidate}
        if not votes and result.dtype != rules.result(source.dtype, own.shape == "nearest"):
            options["dtype"] = result.dtype.name
        resize(source, **{**options, "dtype": result.dtype}, out=attempt)
        matches.append((_errors(attempt, result), Match(options, 0.0)))
    matches.sort(key=lambda pair: pair[0])
    return [match._replace(max_error=errors[0]) for errors, match in matches]


def _values(name: str, array: Any) -> NDArray[Any]:
    if "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor):
        from stridewise._dispatch.torch.tensors import to_array

        return to_array(name, array)
    return as_ndarray(name, array)


def _shared_options(x: NDArray[Any], y: NDArray[Any], layout: Any, axes: Any) -> dict[str, Any]:
    dtypes.require_number("x", x.dtype)
    dtypes.require_number("y", y.dtype)
    if x.ndim != y.ndim or not (x.size and y.size and x.ndim):
        raise ValueError(f"x has shape {x.shape} and y {y.shape}; they need as many axes, and none empty")
    changed = tuple(axis for axis in range(x.ndim) if x.shape[axis] != y.shape[axis])
    if layout is None and axes is None:
        if x.ndim == 3 and x.shape[2] == y.shape[2] <= _MOST_CHANNELS:
            layout = "HWC"  # a peer resamples both axes of an image, even one that keeps its length
        else:
            axes = tuple(range(x.ndim)) if x.ndim <= 2 else changed or None
    spatial = find_spatial_axes(x.shape, layout, axes).spatial
    if set(changed) - set(spatial):
        raise ValueError(f"x has shape {x.shape} and y {y.shape}; only the spatial axes {spatial} may differ")
    options: dict[str, Any] = {"size": tuple(y.shape[axis] for axis in spatial)}
    if layout is not None:
        options["layout"] = layout
    elif spatial != tuple(range(x.ndim)):  # else the size names every axis
        options["axes"] = spatial
    if x.dtype != y.dtype:
        options["dtype"] = y.dtype.name
    return options


def _candidates() -> Iterator[tuple[dict[str, Any], ResizeRules]]:
    """Each method of each peer, under each of its options; ours come last."""
    peers = [({"like": name}, peer.resize) for name, peer in PEERS.items() if peer.resize]
    peers.sort(key=lambda pair: not pair[0]["like"].startswith("pillow"))
    for like, rules in (*peers, ({}, OURS)):
        for name in rules.own_methods():
            others = _other_options(rules, name)
            for values in itertools.product(*[[None, *values] for values in others.values()]):
                chosen = {option: value for option, value in zip(others, values) if value is not None}
                yield {**like, "method": name, **chosen}, rules


def _other_options(rules: ResizeRules, name: str) -> dict[str, list[Any]]:
    """For each option, the values that a peer has beside its default."""
    method, is_ours = rules.methods[name], rules is OURS
    own, coords = method.filter, {*method.places, *method.variants}
    smooths = (rules.antialiases or is_ours) and (own.blurs or own.shape not in ("nearest", *CELLS))
    has_modes = rules.edges is not CLAMPING_EDGES and not (is_ours or own.picks or name == "label")
    modes = {fields["edge"]: mode for mode, fields in rules.edges.items() if has_modes}
    return {
        "antialias": [not own.antialias] * smooths,
        "coords": [each for each in _COORDS if each != method.coords and (is_ours or each in coords)],
        "edge": [mode for edge, mode in modes.items() if edge not in (own.edge, "drop")],
        "clip": [False] * (rules.clips and name == "spline"),
        "ties": list(TIES[1:]) * (name == "label" and not is_ours),
    }


def _errors(attempt: NDArray[Any], y: NDArray[Any]) -> tuple[float, float]:
    """The greatest difference and the sum of all. NaN matches only NaN."""
    most = total = 0.0
    flags: Any = ["external_loop", "buffered"]
    with np.errstate(invalid="ignore", over="ignore"):
        for a, b in np.nditer(
            (attempt, y), flags, op_dtypes=("f8", "f8"), casting="unsafe", buffersize=_CHUNK
        ):
            gaps = abs(a - b)
            if np.isnan(gaps.sum()):
                same = (a == b) | (np.isnan(a) & np.isnan(b))
                gaps = np.where(same, 0.0, np.where(np.isnan(gaps), np.inf, gaps))
            most, total = max(most, float(gaps.max())), total + float(gaps.sum())
    return most, total
