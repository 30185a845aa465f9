"""Concrete JAX arrays on the CPU, read in place. JAX takes over a result's memory through DLPack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import jax
import numpy as np

from stridewise._dispatch.numpy import NDArray, as_ndarray
from stridewise._geometry.spec import Spec, nbytes
from stridewise._runtime.memory import aligned_empty

_ALIGNMENT = 64  # XLA copies memory that is aligned to less


def view(name: str, array: Any) -> NDArray:
    if not isinstance(array, jax.Array):
        return as_ndarray(name, array)
    device, *others = array.devices()
    if others or device.platform != "cpu":
        raise TypeError(f"{name} is on {array.devices()}; it must be on one CPU device: use jax.device_put")
    # NumPy's DLPack lacks the dtypes of ml_dtypes; for those, the buffer protocol gives the same view.
    return np.from_dlpack(cast(Any, array)) if _is_numpys_own(array.dtype) else np.asarray(array)


def empty(result: Spec) -> NDArray:
    return aligned_empty(result.shape, result.dtype, nbytes(result), _ALIGNMENT)


def _is_numpys_own(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "numpy"


def to_jax(result: NDArray, inputs: Sequence[Any]) -> Any:
    device = next((array.device for array in inputs if isinstance(array, jax.Array)), None)
    held = jax.dtypes.canonicalize_dtype(result.dtype)
    if held != result.dtype and held.kind in "iu":
        limits = np.iinfo(held)
        if result.min(initial=0) < limits.min or result.max(initial=0) > limits.max:
            raise ValueError(f"the result has values past {held}; set jax_enable_x64 to get {result.dtype}")
    if held == result.dtype and _is_numpys_own(held):
        return jax.dlpack.from_dlpack(result, device)
    return jax.device_put(result, device, may_alias=True)
