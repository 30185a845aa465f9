"""One JAX primitive for every job: how it runs, compiles and takes a batch. `derivatives` adds the rest."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from stridewise._dispatch.jax import arrays, handler
from stridewise._dispatch.job import Job
from stridewise._dispatch.recipe import lower
from stridewise._geometry.spec import Shape, dense_strides, nbytes, spec
from stridewise._runtime.batch import Part, Repeat, batch
from stridewise._runtime.program import Program

# Its arrays are those of `job`, each with the axes `samples` in front, which `vmap` adds.
run_job = Primitive("stridewise")
run_job.multiple_results = True


def _program(job: Job, samples: Shape) -> Program:
    """For C-contiguous arrays."""
    specs = (*job.inputs, *job.results)
    strides = tuple([dense_strides(shape, dtype.itemsize) for shape, dtype, _ in specs])
    if (count := math.prod(samples)) == 1:
        return job.programs.get(strides) or job.add_program(strides, strides)
    each = Part(lower(job.call, [*itertools.chain(*strides)]), [Repeat(count, list(map(nbytes, specs)))])
    return Program([batch([each], len(specs))])


def _run(*inputs: Any, job: Job, samples: Shape) -> list[Any]:
    results = [arrays.empty(spec(samples + shape, dtype)) for shape, dtype, _ in job.results]
    _program(job, samples).run(*[np.asarray(arrays.view("an array", x), order="C") for x in inputs], *results)
    return [arrays.to_jax(result, inputs) for result in results]


def _shapes(*_: Any, job: Job, samples: Shape) -> list[Any]:
    return [jax.core.ShapedArray(samples + shape, dtype) for shape, dtype, _ in job.results]


def _compile(context: Any, *inputs: Any, job: Job, samples: Shape) -> Any:
    described = repr((job.call.problem, job.inputs, job.results, samples)).encode()
    digest = int.from_bytes(hashlib.sha256(described).digest()[:8]) >> 1
    handler.register(digest, _program(job, samples))
    return jax.ffi.ffi_lowering(handler.TARGET)(context, *inputs, program=np.int64(digest))


def _refuse(context: Any, *_: Any, **__: Any) -> Any:
    platforms = ", ".join(context.module_context.platforms)
    raise TypeError(f"stridewise runs on JAX's CPU backend only, not on {platforms}; use jax.device_put")


def batch_rule(primitive: Primitive) -> Any:
    def rule(inputs: Sequence[Any], axes: Sequence[int | None], *, job: Job, samples: Shape) -> Any:
        count = next(x.shape[axis] for x, axis in zip(inputs, axes) if axis is not None)
        stacks = [batching.bdim_at_front(x, axis, count) for x, axis in zip(inputs, axes)]
        results = primitive.bind(*stacks, job=job, samples=(count, *samples))
        return results, [0] * len(results)

    return rule


run_job.def_impl(_run)
run_job.def_abstract_eval(_shapes)
mlir.register_lowering(run_job, _refuse)
mlir.register_lowering(run_job, _compile, platform="cpu")
batching.primitive_batchers[run_job] = batch_rule(run_job)
