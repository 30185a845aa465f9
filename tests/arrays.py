"""Arrays for tests: seeded values, awkward strides, and unmapped pages on either side."""

import ctypes
import mmap
import sys

import ml_dtypes  # noqa: F401  (it teaches NumPy the name "bfloat16")
import numpy as np
from hypothesis import strategies as st

FORMS = ("dense", "reversed", "gapped", "permuted", "unaligned", "page end", "page start")
forms = st.sampled_from(FORMS)
seeds = st.integers(0, 2**32 - 1)


def random_array(shape, dtype="float32", seed=0):
    """Floats from a normal distribution, or random bytes for any other dtype."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f" or dtype.name == "bfloat16":
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.ndarray(shape, dtype, bytearray(rng.bytes(int(np.prod(shape)) * dtype.itemsize)))


# The sums of these constants round at nearly every step.
DRIFTERS = {
    "uint8": 201,
    "uint16": 65001,
    "int16": -32001,
    "uint32": 4_000_000_001,
    "int64": 2**45 + 12345,
    "float16": 0.7,
    "bfloat16": 0.7,
    "float32": 0.7,
    "float64": 0.7,
}


def drifter(shape, dtype):
    return np.full(shape, DRIFTERS[dtype], dtype)


def assert_no_drift(got, expected):
    """Integers are exact, and floats within a few roundings."""
    tolerance = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 3e-7, "float64": 1e-15}.get(got.dtype.name, 0)
    np.testing.assert_allclose(got.astype(float), np.asarray(expected).astype(float), rtol=tolerance)


def hard_to_cast(dtype):
    """Halves, limits, and numbers that go wrong if they are rounded twice."""
    wholes = [0, 1, -1, 255, -129, 2049, 2**24 + 1, 2**31]
    wholes += [-(2**53) - 1, 2**60 + 1, 2**60 + 2**36 + 1, 2**63 - 1]
    reals = [-0.0, 0.5, 1.5, 2.5, -2.5, 255.5, 1e300, np.nan, -np.inf]
    reals += [1 + 2**-8 + 2**-40, 1 + 2**-11 + 2**-40]
    with np.errstate(over="ignore"):
        return np.array(wholes if np.dtype(dtype).kind in "iub" else wholes + reals).astype(dtype)


def against_unmapped_page(shape, dtype, at_end=True):
    """A dense array whose neighbouring byte, after its end or before its start, cannot be touched."""
    size, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = mmap.mmap(-1, inner + 2 * page)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for fence in (start, start + page + inner):
        span = ctypes.c_void_p(fence), ctypes.c_size_t(page)
        if sys.platform == "win32":
            no_access = 1
            assert ctypes.windll.kernel32.VirtualProtect(*span, no_access, ctypes.byref(ctypes.c_ulong()))
        else:
            assert ctypes.CDLL(None).mprotect(*span, 0) == 0
    return np.ndarray(shape, dtype, memory, page + (inner - size if at_end else 0))


def laid_out(x, form, seed=0):
    """A writable array equal to `x`, placed in memory in one of FORMS."""
    rng = np.random.default_rng(seed)
    if form == "dense" or x.ndim == 0:
        y = np.empty(x.shape, x.dtype)
    elif form == "reversed":
        y = np.empty(x.shape, x.dtype)[tuple(slice(None, None, rng.choice([-1, -1, 1])) for _ in x.shape)]
    elif form == "gapped":
        steps = [int(rng.integers(1, 3)) if axis >= x.ndim - 3 else 1 for axis in range(x.ndim)]
        whole = np.zeros(
            [n * step + (axis >= x.ndim - 3) for axis, (n, step) in enumerate(zip(x.shape, steps))], x.dtype
        )
        y = whole[tuple(slice(0, n * step, step) for n, step in zip(x.shape, steps))]
    elif form == "permuted":
        order = rng.permutation(x.ndim)
        y = np.empty([x.shape[axis] for axis in order], x.dtype).transpose(np.argsort(order))
    elif form == "unaligned":
        strides = np.cumprod([x.itemsize + int(rng.integers(0, 2)), *x.shape[:0:-1]])[::-1]
        y = np.ndarray(
            x.shape, x.dtype, bytearray(x.size * (x.itemsize + 1) + 1), 1, tuple(map(int, strides))
        )
    else:
        y = against_unmapped_page(x.shape, x.dtype, at_end=form == "page end")
    y[...] = x
    return y


def assert_same_bits(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if got.tobytes() != expected.tobytes():
        raw = [np.frombuffer(a.tobytes(), np.uint8).reshape(*a.shape, -1) for a in (got, expected)]
        wrong = np.argwhere(np.atleast_1d((raw[0] != raw[1]).any(-1)))
        first = tuple(wrong[0].tolist())[: got.ndim]
        raise AssertionError(
            f"{len(wrong)} elements differ; at {first}: {got[first]!r}, not {expected[first]!r}"
        )
