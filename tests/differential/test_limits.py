"""Absurd arguments are refused at once, large ones compile, and offsets are 64-bit."""

import numpy as np
import pytest
from absurd import is_deliberate
from processes import run_python
from properties import assert_same
from trials import MAKERS

import stridewise as sw
from stridewise._jit.privacy import only_user_writes

CAPS = """
import resource
resource.setrlimit(resource.RLIMIT_CPU, (100, 100))
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
"""


@pytest.mark.parametrize("maker", dict.fromkeys(MAKERS.values()), ids=lambda maker: maker.__name__)
def test_any_value_of_any_argument_works_or_is_a_clear_error(maker):
    names = [name for name in MAKERS if MAKERS[name] is maker]
    code = f"{CAPS}import absurd\nfor name in {names}: absurd.try_each_argument(name)"
    assert run_python(code, STRIDEWISE_NUM_THREADS=1, OPENBLAS_NUM_THREADS=1) == ""


def test_an_accident_in_our_insides_is_not_a_clear_error():
    with pytest.raises(TypeError) as accident:
        only_user_writes(None, b"")
    with pytest.raises(TypeError) as refusal:
        sw.max_pool(np.ones(4), "two")
    assert (is_deliberate(accident.value), is_deliberate(refusal.value)) == (False, True)


def test_huge_windows_and_tap_counts_do_not_unroll():
    code = """
x, image = np.ones(200_000, "f4"), np.ones((700, 700), "f4")
assert sw.patches(x, 199_990).sum(dtype="f8") == 11 * 199_990
assert sw.fold(np.ones((11, 199_990), "f4"), x.shape, 199_990).sum(dtype="f8") == 11 * 199_990
assert (sw.max_pool(x, 100_000) == 1).all() and (sw.avg_pool(image, 699, stride=1, layout="HW") == 1).all()
assert (sw.avg_pool_backward(np.full(2, 1e5, "f4"), x.shape, 100_000) == 1).all()
assert np.allclose(sw.resize(x, 2, method="lanczos"), 1, atol=1e-2)
assert (sw.resize(x.astype("u1")[None], (1, 2), like="pillow") == 1).all()
assert np.allclose(sw.resize_backward(x, (2,)), 1e5, rtol=1e-2)
assert np.allclose(sw.lrn(image, 1401, alpha=1401, beta=1, layout="WC"), 1 / 701)
print("right")
"""
    assert run_python(CAPS + code, OPENBLAS_NUM_THREADS=1, STRIDEWISE_NUM_THREADS=2) == "right"


@pytest.fixture(scope="module")
def huge():
    """Over 2**32 elements. Pages that are never written take no memory."""
    x = np.zeros((2**16 + 64, 2**16), "u1")
    x[-64:] = np.random.default_rng(0).integers(1, 256, (64, 2**16), "u1")
    return x


@pytest.mark.parametrize(
    "call",
    [
        lambda x: sw.max_pool(x, 16, layout="HW"),
        lambda x: sw.avg_pool(x, 16, layout="HW"),
        lambda x: sw.patches(x, 2, stride=16, layout="HW"),
        lambda x: sw.resize(x, scale=1 / 16, method="nearest", layout="HW"),
        lambda x: sw.resize(x, scale=1 / 16, method="area", layout="HW"),
        lambda x: sw.transpose(x[::16, :1000]).T,
        lambda x: sw.lrn(x.view("f2")[::16, :1000], 3, layout="WC"),
    ],
)
def test_past_two_to_the_32_elements(huge, call):
    result = call(huge)
    assert_same(result[-4:], call(huge[-64:].copy()))
    assert not result[:-4].view(f"u{result.itemsize}").any()


def test_indices_past_two_to_the_32(huge):
    values, indices = sw.argmax_pool(huge, 32, index="plane", layout="HW")
    assert indices[-2:].min() >= 2**32
    assert np.array_equal(huge.ravel()[indices[-2:]], values[-2:])


def test_a_result_past_two_to_the_32_elements(huge):
    assert np.array_equal(sw.transpose(huge)[-100:, -100:], huge[-100:, -100:].T)
