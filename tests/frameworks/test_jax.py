import gc

import numpy as np
import pytest
from operator_calls import CALLS, DIFFERENTIABLE
from processes import run_python
from sampling import every

import stridewise as sw
from stridewise._runtime.program import Program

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
    seen, x = [], jnp.ones((3, 5))
    monkeypatch.setattr(Program, "run", lambda _, *arrays: seen.extend(a.ctypes.data for a in arrays))
    result = sw.transpose(x)
    assert seen == [x.unsafe_buffer_pointer(), result.unsafe_buffer_pointer()]


def test_wide_indices_follow_jaxs_setting():
    indices = sw.argmax_pool(jnp.array([1.0, 5, 4, 3]), 2, index="plane").indices
    assert (indices.dtype, indices.tolist()) == (jnp.int32, [1, 2])


def test_out_is_refused():
    with pytest.raises(TypeError, match="cannot be written"):
        sw.transpose(jnp.ones((2, 3)), out=np.empty((3, 2), "float32"))


def test_a_result_below_int32_is_refused():
    with pytest.raises(ValueError, match="past int32"):
        sw.reorder(jax.numpy.float32([[-1e12, 1]]), "NC", "CN", dtype="int64")


def images(*leading, dtype="float32"):
    return np.random.default_rng(len(leading)).standard_normal((*leading, 2, 3, 6, 8)).astype(dtype)


@pytest.mark.parametrize("name", CALLS)
def test_jit_and_vmap_give_the_bits_of_an_ndarray_with_no_python(name, monkeypatch):
    xs, function = images(3), CALLS[name]
    expected = np.stack([function(x) for x in xs])
    compiled = jax.jit(lambda xs: (function(xs[0]), jax.vmap(function, 2)(jnp.moveaxis(xs, 0, 2))))
    compiled(xs * 2)
    gc.collect()
    monkeypatch.delattr(Program, "run")
    first, every = compiled(xs)
    np.testing.assert_array_equal(first, expected[0], strict=True)
    np.testing.assert_array_equal(every, expected, strict=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_agree_with_differences(name):
    function, x, (tangent, _) = DIFFERENTIABLE[name], images(dtype="f8"), images(2, dtype="f8")
    expected = (function(x + 1e-7 * tangent) - function(x - 1e-7 * tangent)) / 2e-7
    dy = np.random.default_rng(5).standard_normal(expected.shape)
    with jax.enable_x64():
        np.testing.assert_allclose(jax.jvp(function, (x,), (tangent,))[1], expected, atol=1e-6)
        dx = jax.jit(jax.grad(lambda x: (function(x) * dy).sum()))(x)
        np.testing.assert_allclose((dx * tangent).sum(), (expected * dy).sum(), atol=1e-5)


@pytest.mark.parametrize("name", every(2, ["max_pool", "adaptive_max_pool", "resize", "lrn", "preprocess"]))
def test_rules_compose_without_x64(name):
    def loss(x):
        return jnp.sin(DIFFERENTIABLE[name](x)).sum()

    xs, tangent = images(2, 2), images()
    each = np.stack([jax.grad(loss)(x) for x in xs.reshape(4, *tangent.shape)]).reshape(xs.shape)
    np.testing.assert_allclose(jax.vmap(jax.vmap(jax.grad(loss)))(xs), each, atol=1e-6)
    np.testing.assert_allclose(
        jax.grad(lambda xs: jax.jit(jax.vmap(loss))(xs).sum())(xs[0]), each[0], atol=1e-6
    )
    forward_of_reverse = jax.jvp(jax.grad(loss), (xs[0, 0],), (tangent,))[1]
    reverse_of_forward = jax.grad(lambda x: jax.jvp(loss, (x,), (tangent,))[1])(xs[0, 0])
    assert np.abs(forward_of_reverse).max() > 0.01
    np.testing.assert_allclose(forward_of_reverse, reverse_of_forward, atol=2e-5)


def test_the_gradient_of_lrn_is_its_kernels():
    x, options = images(), {"layout": "NCHW", "alpha": 1.0}
    dx = jax.jit(lambda x: jax.vjp(lambda x: sw.lrn(x, 3, **options), x)[1](x)[0])(x)
    np.testing.assert_array_equal(dx, sw.lrn_backward(x, x, 3, **options))


def test_traced_indices_are_int32_and_a_bad_one_is_an_error():
    values, indices = jax.jit(lambda x: sw.argmax_pool(x, 2, index="plane"))(jnp.array([1.0, 5, 4, 3]))
    assert (indices.dtype, indices.tolist()) == (jnp.int32, [1, 2])
    with pytest.raises(Exception, match="out of range"):
        jax.jit(lambda v, i: sw.unpool(v, i, (4,), 2, index="plane"))(values, indices + 3).block_until_ready()
    with pytest.raises(TypeError, match="jax_enable_x64"):
        jax.jit(lambda x: sw.resize(x, 3, dtype="float64"))(values)


def test_a_queued_call_outlives_its_compiled_function():
    slow = jax.jit(lambda a: jax.lax.fori_loop(0, 40, lambda _, a: a @ a, a))(jnp.eye(400))
    y = jax.jit(lambda a: sw.avg_pool(a, (400, 400)))(slow)
    jax.clear_caches()
    gc.collect()
    np.testing.assert_allclose(y, [[1 / 400]])


def test_a_traced_option_is_refused():
    with pytest.raises(TypeError, match="mean is a JAX tracer"):
        jax.grad(lambda mean: sw.preprocess(jnp.ones((4, 4, 3)), mean=mean, rescale=1).sum())(jnp.ones(3))


def test_the_persistent_cache_serves_another_process(tmp_path):
    code = """
        import jax
        hits = []
        jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
        print(jax.jit(lambda x: sw.max_pool(x, 2))(np.float32([1, 5, 4, 3])), any(hits))
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": tmp_path, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    assert [run_python(code, **cache) for _ in range(2)] == ["[5. 4.] False", "[5. 4.] True"]
