import numpy as np
import pytest
from operator_calls import CALLS

import stridewise as sw

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.mark.parametrize("name", ["transpose", "fold", "unpool", "resize", "lrn_backward", "preprocess"])
def test_a_jax_array_gets_the_bits_that_an_ndarray_gets(name, rng):
    x = rng.standard_normal((2, 3, 6, 8))
    with jax.enable_x64():
        result = CALLS[name](jnp.asarray(x))
    assert isinstance(result, jax.Array)
    np.testing.assert_array_equal(np.asarray(result), CALLS[name](x), strict=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "bool", "complex64"])
@pytest.mark.parametrize("rows", [0, 2])
def test_dtypes_and_empty_arrays(dtype, rows):
    x = jnp.arange(3 * rows).reshape(rows, 3).astype(dtype)
    np.testing.assert_array_equal(np.asarray(sw.transpose(x)), np.asarray(x).T, strict=True)


def test_memory_is_shared_in_both_directions(monkeypatch):
    from stridewise._runtime.program import Program

    seen, x = [], jnp.ones((3, 5))
    monkeypatch.setattr(Program, "run", lambda _, *arrays: seen.extend(a.ctypes.data for a in arrays))
    result = sw.transpose(x)
    assert seen == [x.unsafe_buffer_pointer(), result.unsafe_buffer_pointer()]


def test_wide_indices_follow_jaxs_setting():
    indices = sw.argmax_pool(jnp.array([1.0, 5, 4, 3]), 2, index="plane").indices
    assert (indices.dtype, indices.tolist()) == (jnp.int32, [1, 2])


def test_tracers_and_out_are_refused():
    with pytest.raises(TypeError, match="x is a JAX tracer"):
        jax.jit(sw.transpose)(jnp.ones((2, 3)))
    with pytest.raises(TypeError, match="cannot be written"):
        sw.transpose(jnp.ones((2, 3)), out=np.empty((3, 2), "float32"))


def test_a_result_below_int32_is_refused():
    with pytest.raises(ValueError, match="past int32"):
        sw.reorder(jax.numpy.float32([[-1e12, 1]]), "NC", "CN", dtype="int64")
