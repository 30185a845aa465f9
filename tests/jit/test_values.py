import math
import operator

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from small_kernels import map_vectors

from stridewise import _jit as jit

ORDERS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8", "f4", "f8"])
def test_operators_follow_numpy(dtype):
    a, b = random_array(16, dtype, 1), random_array(16, dtype, 2)
    b[:2] = a[:2]
    operations = [operator.add, operator.sub, operator.mul, lambda a, b: 3 - a, lambda a, b: abs(-a)]
    if a.dtype.kind == "f":
        a[3] = np.nan
        operations += [operator.truediv, lambda a, b: 1 / b]
    else:
        operations += [operator.and_, operator.or_, operator.xor, lambda a, b: ~a >> 2, lambda a, b: a << 3]
        operations += [
            lambda a, b: a // 7,
            lambda a, b: a % 7,
            lambda a, b: a // 8,
            lambda a, b: a % (b & 7 | 1),
        ]
    operations += ORDERS
    got = map_vectors(lambda a, b: [f(a, b) for f in operations], dtype, a, b, size=16 * len(operations))
    np.testing.assert_array_equal(got, np.concatenate([f(a, b).astype(dtype) for f in operations]))


def test_mistakes_are_caught_while_tracing():
    x = np.ones(4, "f4")
    with pytest.raises(TypeError, match="does not match"):
        map_vectors(lambda a: a + a.to(jit.f64), "f4", x)
    with pytest.raises(TypeError, match="not known while"):
        map_vectors(lambda a: a if a > 0 else -a, "f4", x)
    with pytest.raises(TypeError, match="not a value of int32"):
        map_vectors(lambda a: a.to(jit.i32) * 0.5, "f4", x)
    with pytest.raises(RuntimeError, match="unrolls past"):
        map_vectors(lambda a: sum([a] * 100_000), "f4", x)


def test_floats_are_never_fused_unasked(each_target):
    a = np.full(8, 1 + 2.0**-12, "f4")
    c = -(a * a)
    plain, fused = map_vectors(lambda a, c: [a * a + c, jit.fma(a, a, c)], "f4", a, c, size=16).reshape(2, 8)
    assert (plain == 0).all()
    assert (fused == (2.0**-24 if "fma" in each_target.features else 0)).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("count", [1, 3, 4, 6, 9, 25, 27, 49, 125])
def test_dividing_by_a_count_gives_what_a_division_does(dtype, count, each_target):
    bits = np.random.default_rng(count).integers(0, 256, 1 << 18, np.uint8).view(dtype)
    info = np.finfo(dtype)
    tiny = np.arange(-510, 510, dtype=dtype) * info.smallest_subnormal
    x = np.concatenate([bits, tiny, np.array([np.inf, -np.inf, info.max, info.min], dtype)])
    with np.errstate(all="ignore"):
        expected = x / count
    np.testing.assert_array_equal(
        map_vectors(lambda v: jit.divide_by_count(v, count), dtype, x, lanes=8), expected
    )


def test_rounding_and_roots(each_target):
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 9, 1e10, 0.3])
    functions = [
        jit.floor,
        jit.ceil,
        jit.round_even,
        lambda v: jit.sqrt(abs(v)),
        lambda v: jit.clamp(v, 0, 2),
    ]
    got = map_vectors(lambda v: [f(v) for f in functions], "f4", x, size=40)
    assert_same_bits(
        got, np.concatenate([np.floor(x), np.ceil(x), np.rint(x), np.sqrt(abs(x)), x.clip(0, 2)])
    )


def test_libm_is_the_c_library():
    x = random_array(20, "f8")
    assert map_vectors(lambda v: jit.libm("sin", v), "f8", x, lanes=1).tolist() == [math.sin(v) for v in x]


@pytest.mark.parametrize("lanes", [8, 16, 64])
def test_fixed_point(each_target, lanes):
    a, b = random_array(64, "i2", 1), random_array(64, "i2", 2)
    products = a.astype("i4") * b
    assert_same_bits(
        map_vectors(jit.dot_pairs, "i4", a, b, lanes=lanes, size=32), products[::2] + products[1::2]
    )
    assert_same_bits(map_vectors(jit.multiply_high, "i2", a, b, lanes=lanes), (products >> 16).astype("i2"))
    got = map_vectors(lambda a, b: jit.pack_blocks(a >> 6, b >> 6, jit.u8), "u1", a, b, lanes=lanes, size=128)
    assert_same_bits(
        got, (np.hstack([a.reshape(-1, 8), b.reshape(-1, 8)]) >> 6).clip(0, 255).astype("u1").ravel()
    )
