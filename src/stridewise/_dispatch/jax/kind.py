"""Concrete JAX arrays on the CPU, read in place. JAX takes over the result's memory through DLPack."""

from __future__ import annotations

from typing import Any, cast

import jax
import numpy as np

from stridewise._dispatch.call import pack
from stridewise._dispatch.numpy import as_ndarray, run
from stridewise._dispatch.request import Planner
from stridewise._geometry.spec import Spec, nbytes, spec
from stridewise._runtime.memory import aligned_empty

_ALIGNMENT = 64  # XLA copies memory that is aligned to less


def spec_of(name: str, array: Any) -> Spec:
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"{name} is a JAX tracer; it must be a concrete array: call outside jit, grad and vmap, "
            "or through jax.pure_callback"
        )
    if not isinstance(array.dtype, np.dtype):
        raise TypeError(f"{name} has dtype {array.dtype}, which holds no plain values")
    device, *others = array.devices()
    if others or device.platform != "cpu":
        raise TypeError(f"{name} is on {array.devices()}; it must be on one CPU device: use jax.device_put")
    return spec(array.shape, array.dtype)


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return True


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    if out is not None:
        raise TypeError("out is given, but JAX arrays cannot be written; leave it out")
    plain = list(map(_view, planner._names, arrays))
    job = planner._job([array.shape for array in plain], tuple([array.dtype for array in plain]))
    results = [aligned_empty(each.shape, each.dtype, nbytes(each), _ALIGNMENT) for each in job.results]
    run(job, plain, results[0] if len(results) == 1 else results)
    device = next(array.device for array in arrays if isinstance(array, jax.Array))
    return pack(job.outline.pair, [_to_jax(result, device) for result in results])


def _view(name: str, array: Any) -> np.ndarray[Any, Any]:
    if not isinstance(array, jax.Array):
        return as_ndarray(name, array)
    spec_of(name, array)
    # NumPy's DLPack lacks the dtypes of ml_dtypes; for those, the buffer protocol gives the same view.
    return np.from_dlpack(cast(Any, array)) if _is_numpys_own(array.dtype) else np.asarray(array)


def _is_numpys_own(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "numpy"


def _to_jax(result: np.ndarray[Any, Any], device: Any) -> Any:
    held = jax.dtypes.canonicalize_dtype(result.dtype)
    if held != result.dtype and held.kind in "iu":
        limits = np.iinfo(held)
        if result.min(initial=0) < limits.min or result.max(initial=0) > limits.max:
            raise ValueError(f"the result has values past {held}; set jax_enable_x64 to get {result.dtype}")
    if held == result.dtype and _is_numpys_own(held):
        return jax.dlpack.from_dlpack(result, device)
    return jax.device_put(result, device, may_alias=True)
