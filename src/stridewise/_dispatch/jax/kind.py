"""JAX arrays. Concrete ones run at once, and tracers go through a primitive."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from stridewise._dispatch.call import pack
from stridewise._dispatch.jax.arrays import empty, to_jax, view
from stridewise._dispatch.jax.derivatives import held
from stridewise._dispatch.jax.primitive import run_job
from stridewise._dispatch.numpy import as_ndarray, run
from stridewise._dispatch.request import Planner
from stridewise._geometry.spec import Spec, spec


def spec_of(name: str, array: Any) -> Spec:
    if not isinstance(array.dtype, np.dtype):
        raise TypeError(f"{name} has dtype {array.dtype}, which holds no plain values")
    if any(map(jax.export.is_symbolic_dim, array.shape)):
        raise TypeError(f"{name} has the symbolic shape {array.shape}; kernels are planned for known lengths")
    return spec(array.shape, array.dtype)


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return True


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    if out is not None:
        raise TypeError("out is given, but JAX arrays cannot be written; leave it out")
    names, is_traced = planner._names, any(isinstance(array, jax.core.Tracer) for array in arrays)
    inputs = [x if isinstance(x, jax.Array) else as_ndarray(name, x) for name, x in zip(names, arrays)]
    inputs = list(map(jax.numpy.asarray, inputs)) if is_traced else inputs
    shapes, dtypes, _ = zip(*map(spec_of, names, inputs))
    job = planner._job(shapes, dtypes)
    if is_traced:
        return pack(job.outline.pair, run_job.bind(*inputs, job=held(job), samples=()))
    results = list(map(empty, job.results))
    run(job, list(map(view, names, inputs)), results[0] if len(results) == 1 else results)
    return pack(job.outline.pair, [to_jax(result, arrays) for result in results])
