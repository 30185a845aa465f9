"""From a warp's arguments to its problem."""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._conventions import find_peer
from stridewise._conventions.warping import WarpRules
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.fill import fill_bytes
from stridewise._geometry.layout import Layout, find_spatial_axes
from stridewise._geometry.spec import Shape, Spec
from stridewise._geometry.splines import prefilter_radius
from stridewise._geometry.warps.coordinates import Coordinates
from stridewise._geometry.warps.windows import Interpolation
from stridewise._problems.warp import Axes, Warp, sums_of

MAX_AXES = 8  # each doubles the taps of an output, or more
_SPELLINGS = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


class Options(NamedTuple):
    method: Any
    edge: Any
    fill: Any
    coords: Any
    layout: Any
    axes: Any
    like: Any


class _Mapping(NamedTuple):
    """Which axes of a matrix or of points are which."""

    batch: tuple[int, ...]
    size: tuple[int, ...] | None
    entries: tuple[int, ...]


def make_warp(
    x: Spec, name: str, mapping: Spec, size: Any, y_shape: Shape | None, dtype: dtypes.DType, options: Options
) -> Warp:
    """`name` is "matrix" or "points". A matrix with no `size` takes that of `y_shape`, or else of `x`."""
    peer = find_peer(options.like, "warp")
    rules = peer.warp if peer and peer.warp else WarpRules()
    dtypes.require_number(name, mapping.dtype)
    peer_layout = peer.layouts.get(len(x.shape)) if peer else None
    found = find_spatial_axes(
        x.shape, options.layout, options.axes, peer_layout=peer_layout, names_every_axis=True
    )
    listed, spatial = found.spatial, tuple(sorted(found.spatial))
    if len(listed) > MAX_AXES:
        raise ValueError(f"x has {len(listed)} spatial axes; a warp takes at most {MAX_AXES}")
    lengths = tuple([x.shape[axis] for axis in spatial])
    if not all([1 <= length <= arguments.MAX_OPTION for length in lengths]):
        raise ValueError(f"x has shape {x.shape}; each spatial length must be 1 to {arguments.MAX_OPTION}")
    places = [listed.index(axis) for axis in spatial]
    others = [axis for axis in range(len(x.shape)) if axis not in spatial]
    batch = [axis for axis in others if axis != found.channel]

    roles = (_matrix_axes if name == "matrix" else _point_axes)(
        x.shape, mapping.shape, len(spatial), len(batch), rules
    )
    point_axes = roles.size
    if point_axes is not None:
        point_axes = (
            tuple([point_axes[place] for place in places]) if len(point_axes) == len(places) else point_axes
        )
        sizes = tuple([mapping.shape[axis] for axis in point_axes])
    elif size is not None:
        given = arguments.wholes_per_axis("size", size, len(spatial), least=0)
        sizes = tuple([given[place] for place in places])
    else:
        model = y_shape if y_shape is not None and len(y_shape) == len(x.shape) else x.shape
        sizes = tuple([model[axis] for axis in spatial])

    targets = spatial if len(sizes) == len(spatial) else tuple(range(spatial[0], spatial[0] + len(sizes)))
    in_y = [axis for axis in range(len(others) + len(sizes)) if axis not in targets]
    shape = dict(zip(targets, sizes)) | {there: x.shape[axis] for axis, there in zip(others, in_y)}
    varying = _varying_axes(x.shape, batch, name, mapping.shape, roles.batch)
    passing = tuple([(axis, there, varying.get(axis)) for axis, there in zip(others, in_y)])
    fill, channel = _fill(
        options.fill, dtype, x.shape, found, [axis for axis in others if axis not in varying]
    )
    return Warp(
        takes=(("x", x.dtype), ("mapping", mapping.dtype)),
        gives=(("y", dtype),),
        x_shape=x.shape,
        y_shape=tuple([shape[axis] for axis in sorted(shape)]),
        mapping_shape=mapping.shape,
        axes=Axes(spatial, targets, passing, point_axes, roles.entries, channel),
        coordinates=_coordinates(options, rules, places, name),
        rule=_interpolation(options, rules, x.dtype, dtype),
        fill=fill,
        lengths=lengths,
        lows=(0,) * len(lengths),
        sizes=sizes,
        origin=(0,) * len(sizes),
    )


def _advice(shape: Shape, rank: int) -> str:
    hint = "; if not all are spatial, give layout= (such as 'HWC' or 'NCHW')" * (rank == len(shape) > 1)
    return f"x has shape {shape} with {rank} spatial axes{hint}"


def _matrix_axes(shape: Shape, given: Shape, rank: int, batch: int, rules: WarpRules) -> _Mapping:
    allowed = [(rank, rank + 1), (rank + 1, rank + 1), *[(rank, rank)] * rules.takes_linear]
    if not any([given[-2:] == each for each in allowed]) or len(given) - 2 > batch:
        front = f", with up to {batch} batch axes in front" if batch else ""
        raise ValueError(
            f"matrix has shape {given}; it must be {' or '.join(map(str, allowed))}{front}, "
            f"as {_advice(shape, rank)}"
        )
    if rules.inverts and rank != 2:
        raise ValueError(f"x has {rank} spatial axes; this peer's matrices are for 2")
    return _Mapping(tuple(range(len(given) - 2)), None, (len(given) - 2, len(given) - 1))


def _point_axes(shape: Shape, given: Shape, rank: int, batch: int, rules: WarpRules) -> _Mapping:
    front = max(len(given) - 1 - rank, 0) if batch else 0
    entry = front if rules.coordinates_first else len(given) - 1
    if len(given) < 2 or front > batch or given[entry] != rank:
        form = f"({rank}, *size)" if rules.coordinates_first else f"(*size, {rank})"
        form += f", with up to {batch} batch axes in front" if batch else ""
        raise ValueError(f"points has shape {given}; it must be {form}, as {_advice(shape, rank)}")
    return _Mapping(tuple(range(front)), tuple([a for a in range(front, len(given)) if a != entry]), (entry,))


def _varying_axes(
    shape: Shape, batch: list[int], name: str, given: Shape, own: tuple[int, ...]
) -> dict[int, int]:
    """The mapping's axis for each axis of x along which it is not broadcast."""
    varying = {}
    for axis, there in zip(batch, own):
        if given[there] == shape[axis]:
            varying[axis] = there
        elif given[there] != 1:
            raise ValueError(
                f"{name} has shape {given}, and x has shape {shape}; "
                f"axis {there} of {name} is a batch axis, so its length must be {shape[axis]} or 1"
            )
    return varying


def _coordinates(options: Options, rules: WarpRules, places: list[int], name: str) -> Coordinates:
    units: Any = rules.units[0]
    if options.coords is not None:
        if len(rules.units) == 1:
            raise ValueError(
                f"coords is {options.coords!r}; it applies only under like='torch' or like='onnx'"
            )
        units = arguments.choice("coords", options.coords, rules.units)
    order = tuple([len(places) - 1 - place if rules.width_first else place for place in places])
    return Coordinates(order, units, rules.inverts and name == "matrix")


def _interpolation(
    options: Options, rules: WarpRules, source: dtypes.DType, result: dtypes.DType
) -> Interpolation:
    like = "" if options.like is None else f", like {options.like!r},"
    method = (
        _SPELLINGS.get(options.method, options.method) if isinstance(options.method, str) else options.method
    )
    method = arguments.choice(f"method{like}", method, rules.methods)
    edge = rules.edges[arguments.choice(f"edge{like}", options.edge, rules.edges)]
    rule = rules.adapt(Interpolation(method, **rules.fields, **edge))
    if rule.edge == "symmetric" and options.coords == "align_corners":  # the mirrors stand at -1 and 1
        rule = rule._replace(edge="reflect")
    rule = rule._replace(rounds_away=rule.rounds_away and result.kind in "iu" and method != "nearest")
    return (
        rule._replace(radius=prefilter_radius(sums_of(rule, source, result))) if method == "spline" else rule
    )


def _fill(
    fill: Any, dtype: dtypes.DType, shape: Shape, found: Layout, shared: list[int]
) -> tuple[tuple[bytes, ...], int | None]:
    """The elements of the fill, and the axis of x that they follow if there are several."""
    values = list(fill) if arguments.is_sequence(fill) else [fill]
    channel = shared[0] if not found.letters and len(shared) == 1 else found.channel
    if len(values) != 1 and (channel is None or len(values) != shape[channel]):
        wanted = (
            "name the channel axis with layout=" if channel is None else f"x has {shape[channel]} channels"
        )
        raise ValueError(f"fill is {fill!r}; give one number, or one for each channel: {wanted}")
    elements = tuple([fill_bytes(value, dtype) for value in values])
    if len(set(elements)) > 1:
        return elements, channel
    return elements[: any(map(any, elements))], None
