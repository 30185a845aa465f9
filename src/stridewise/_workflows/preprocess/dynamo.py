"""What `torch.compile` sees of a call. Data are inputs of the graph, unless a shape hangs on their values."""

from __future__ import annotations

from typing import Any

import torch

from stridewise._dispatch.request import Request
from stridewise._dispatch.torch import dynamo
from stridewise._geometry.framing import DATA
from stridewise._workflows.preprocess import routes

_outside_graph = torch.compiler.disable(routes.apply)


def apply(planner: Any, arrays: tuple[Any, ...], out: Any) -> Any:
    names = planner._names
    images = [array for name, array in zip(names, arrays) if name not in DATA]
    needs_values = routes.places_images(planner)
    if isinstance(planner, Request):
        has_size = any([size is not None for size in (planner.options.get("size"), *planner.args)])
        needs_values = needs_values or routes.hangs_on_data(names, planner.options, has_size)
    if needs_values or not images or not all([isinstance(image, torch.Tensor) for image in images]):
        return _outside_graph(planner, arrays, out)
    data = [torch.as_tensor(array, device=images[0].device) for array in arrays[len(images) :]]
    return dynamo.apply(planner, (*images, *data), out)
