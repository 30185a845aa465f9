"""NumPy arrays, and whatever `np.asarray` turns into one."""

from __future__ import annotations

from typing import Any

import numpy as np

from stridewise._dispatch.kinds import Planner
from stridewise._dispatch.out import is_masked
from stridewise._geometry.spec import Spec, spec


def as_ndarray(name: str, array: Any) -> np.ndarray[Any, Any]:
    if type(array) is np.ndarray:
        return array
    if is_masked(array):
        raise TypeError(f"{name} is a masked array, and its mask would be lost; pass {name}.filled(value)")
    if isinstance(array, Spec):
        raise TypeError(f"{name} is a Spec, which holds no data; only plan() and Plan.reshape() take one")
    return np.asarray(array)


def spec_of(name: str, array: Any) -> Spec:
    array = as_ndarray(name, array)
    return Spec(array.shape, array.dtype, array.strides)


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return True


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    plain = list(map(as_ndarray, planner._names, arrays))
    return planner._plan(tuple([spec(array.shape, array.dtype) for array in plain]))._run(plain, out)
