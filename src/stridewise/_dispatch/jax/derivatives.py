"""JAX's rules for derivatives, from the problems' gradients.

JAX asks for forward derivatives, and transposes those to go backward. A problem gives its gradient, which is
linear in `dy`. So the forward derivative is that gradient's transpose, and transposing again runs its kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from stridewise._dispatch.call import DIFFERENTIABLE, SHORT_INDICES
from stridewise._dispatch.jax.primitive import batch_rule, run_job
from stridewise._dispatch.job import Job
from stridewise._geometry.spec import Shape

# The transpose, in its first input, of a gradient `job` that has no kernel for that.
_transposed = Primitive("stridewise_transposed")
_transposed.multiple_results = True


def held(job: Any) -> Job:
    """The job with results of dtypes that JAX now allows."""
    if any(jax.dtypes.canonicalize_dtype(result.dtype) != result.dtype for result in job.results):
        job = job.derived(SHORT_INDICES)
    for _, dtype, _ in job.results:
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(f"the result has dtype {dtype}; set jax_enable_x64, or give a narrower dtype=")
    return job


def _for_each_sample(function: Callable[..., Any], samples: Shape) -> Callable[..., Any]:
    return functools.reduce(lambda inner, _: jax.vmap(inner), samples, function)


def _widened(x: Any, *others: Any) -> Any:
    return x.astype(functools.reduce(jnp.promote_types, (jnp.float32, *others), x.dtype))


def _formula(job: Job, samples: Shape) -> Callable[..., Any]:
    if not job.outline.has_formula:
        raise TypeError("this operator has only first derivatives, in reverse mode, for that input")

    def formula(*inputs: Any) -> list[Any]:
        results = job.call.problem.formula(jnp, *map(_widened, inputs))
        return [y.astype(wanted.dtype) for y, wanted in zip(results, job.results)]

    return _for_each_sample(formula, samples)


def _zero_for(x: Any) -> Any:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


def _jvp_of(function: Callable[..., Any], inputs: Sequence[Any], tangents: Sequence[Any]) -> Any:
    return jax.jvp(function, tuple(inputs), tuple(map(ad.instantiate_zeros, tangents)))


def _forward_term(gradient: Job, tangent: Any, saved: list[Any], y: Any, samples: Shape) -> Any:
    """What one input's tangent adds to that of the first result, `y`."""
    if (linear := gradient.derived(0)) is None:
        (term,) = _transposed.bind(tangent, *saved, job=gradient, samples=samples)
    else:
        needed = [saved[place - 1] for place in linear.outline.saved]
        (term,) = run_job.bind(tangent, *needed, job=linear, samples=samples)
    if not gradient.outline.prepares:
        return term

    def prepare(dy: Any) -> Any:
        return gradient.call.prepare(jnp, _widened(dy, term.dtype)).astype(term.dtype)  # type: ignore[misc]

    return jax.linear_transpose(_for_each_sample(prepare, samples), y)(term)[0]


def _jvp(inputs: Sequence[Any], tangents: Sequence[Any], *, job: Job, samples: Shape) -> Any:
    moving = [place for place in job.outline.differentiable_inputs if type(tangents[place]) is not ad.Zero]
    fuller = held(job.derived(DIFFERENTIABLE)) if moving else job
    results = run_job.bind(*inputs, job=fuller, samples=samples)
    gradients, arrays = [fuller.derived(place) for place in moving], [*inputs, *results]
    results = results[: len(job.results)]
    has_more = any(jnp.issubdtype(y.dtype, jnp.inexact) for y in results[1:])
    if moving and (has_more or None in gradients):
        return results, _jvp_of(_formula(job, samples), inputs, tangents)[1]
    terms = [
        _forward_term(
            gradient, tangents[place], [arrays[n] for n in gradient.outline.saved], results[0], samples
        )
        for place, gradient in zip(moving, filter(None, gradients))
    ]
    first = functools.reduce(jnp.add, terms) if terms else _zero_for(results[0])
    return results, [first, *map(_zero_for, results[1:])]


def _transpose(dys: Sequence[Any], *inputs: Any, job: Job, samples: Shape) -> list[Any]:
    gradient = job.derived(0)
    if (
        gradient is None
        or gradient.outline.prepares
        or not all(0 < n < len(inputs) for n in gradient.outline.saved)
    ):
        raise TypeError("this operator is not linear in its first input alone; use jax.vjp")
    saved = [inputs[place] for place in gradient.outline.saved]
    return _first_only(dys[0], gradient, saved, samples, len(inputs))


def _first_only(dy: Any, gradient: Job, saved: Sequence[Any], samples: Shape, count: int) -> list[Any]:
    found = [None] if type(dy) is ad.Zero else run_job.bind(dy, *saved, job=gradient, samples=samples)
    return [*found, *[None] * (count - 1)]


def _run_transposed(tangent: Any, *saved: Any, job: Job, samples: Shape) -> Any:
    formula, (shape, dtype, _) = _formula(job, samples), job.inputs[0]
    return jax.linear_transpose(
        lambda dy: formula(dy, *saved)[0], jax.ShapeDtypeStruct(samples + shape, dtype)
    )(tangent)


ad.primitive_jvps[run_job] = _jvp
ad.primitive_transposes[run_job] = _transpose

_transposed.def_impl(_run_transposed)
_transposed.def_abstract_eval(
    lambda *_, job, samples: [jax.core.ShapedArray(samples + job.inputs[0].shape, job.inputs[0].dtype)]
)
mlir.register_lowering(_transposed, mlir.lower_fun(_run_transposed, multiple_results=True))
batching.primitive_batchers[_transposed] = batch_rule(_transposed)
ad.primitive_jvps[_transposed] = lambda inputs, tangents, **given: _jvp_of(
    functools.partial(_run_transposed, **given), inputs, tangents
)
ad.primitive_transposes[_transposed] = lambda dys, _, *saved, job, samples: _first_only(
    dys[0], job, saved, samples, 1 + len(saved)
)
