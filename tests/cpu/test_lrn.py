"""The kernels of local response normalization, against plain loops and against themselves."""

import ml_dtypes
import numpy as np
import pytest
from arrays import FORMS, assert_same_bits, laid_out, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from reference import lrn as reference

import stridewise as sw
from stridewise._dispatch.numpy import runner_for
from stridewise._geometry.layout import Blocks
from stridewise._geometry.spec import Spec
from stridewise._problems.lrn import Halo, Lrn, LrnBackward, Norm

OPTIONS = dict(alpha=0.5, k=1.5)


def close(got, expected):
    eps = float(ml_dtypes.finfo(got.dtype.newbyteorder("=")).eps)
    tolerance = eps * (0.51 if got.itemsize == 2 else 8)  # a half is rounded once
    np.testing.assert_allclose(got.astype(np.float64), expected, rtol=tolerance, atol=min(tolerance, 1e-6))


def check(shape, layout, size, mode="across", beta=0.75, dtype="float32", seed=0):
    """Both directions, on arrays that end at an unmapped page."""
    x, dy = (laid_out(random_array(shape, dtype, seed + i), "page end") for i in range(2))
    axes = [axis for axis, letter in enumerate(layout) if letter in ("C" if mode == "across" else "DHWZ")]
    formula = (reference.centred(axes, size), 0.5 / size ** len(axes), beta, 1.5)
    options = dict(OPTIONS, beta=beta, mode=mode, layout=layout, out=laid_out(x, "page end"))
    close(sw.lrn(x, size, **options), reference.lrn(x, *formula)[0])
    close(sw.lrn_backward(dy, x, size, **options), reference.lrn_backward(dy, x, *formula))


@pytest.mark.parametrize("layout", ["NCW", "NWC"])
@given(st.integers(2, 3), st.integers(33, 140), st.integers(33, 600), seeds)
def test_across_channels_at_any_extents(layout, batch, rows, columns, seed):
    check((batch, rows, columns), layout, 5, seed=seed)


@given(st.integers(2, 20), st.integers(16, 70), seeds)
def test_within_channels_at_any_extents(height, width, seed):
    check((2, height, width), "CHW", 4, "within", seed=seed)


@pytest.mark.parametrize(
    ("shape", "layout", "size", "mode"),
    [
        ((1,), "C", 3, "across"),
        ((9000,), "C", 3, "across"),
        ((50, 70, 3), "HWC", 5, "across"),
        ((3, 30, 2, 2), "NCHW", 2, "across"),
        ((1100, 32), "NC", 4, "across"),
        ((30, 96), "NC", 5, "across"),
        ((2, 1100, 64), "NCW", 5, "across"),
        ((2, 3, 70), "NCW", 11, "across"),
        ((40, 7, 7), "CHW", 3, "within"),
        ((3, 40, 50), "NCW", 1, "across"),
        ((3, 300, 50), "NCW", 13, "across"),
        ((20, 500), "NC", 64, "across"),
        ((5000,), "C", 139, "across"),
        ((300, 400), "HW", 22, "within"),
        ((3, 7, 40), "NCW", 2**31 - 1, "across"),
        ((70, 300), "HW", 5, "within"),
        ((30, 40, 3), "HWC", 3, "within"),
        ((20, 30, 70), "HWC", 3, "within"),
        ((20, 30, 5), "HWC", 14, "within"),
        ((12, 40), "HW", 2**31 - 1, "within"),
        ((2, 9, 10, 20), "CDHW", 3, "within"),
        ((3, 4, 5, 6), "ZDHW", 2, "within"),
    ],
)
def test_each_kind_of_shape_and_window(shape, layout, size, mode):
    check(shape, layout, size, mode)


def test_a_wide_window_in_a_large_volume_makes_many_tasks():
    (step,) = sw.plan(sw.lrn, Spec((512,) * 3, np.dtype("f4")), 101, mode="within", layout="DHW")._steps()
    assert step.work.tasks >= 32


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float64", ">f4"])
def test_each_dtype(dtype):
    check((2, 9, 37), "NCW", 5, dtype=dtype)


@pytest.mark.parametrize("beta", [0.5, 1.0, 0.6, 0.0, -1.3, 2.0])
def test_each_form_of_the_power(beta):
    check((2, 9, 37), "NCW", 5, beta=beta)


@pytest.mark.parametrize(
    ("block", "channels", "size", "mode"),
    [
        (16, 32, 5, "across"),
        (16, 35, 5, "across"),
        (8, 1203, 4, "across"),
        (3, 20, 15, "across"),
        (8, 2405, 30, "across"),
        (8, 11, 3, "within"),
    ],
)
def test_unused_lanes_are_in_no_window_and_come_out_zero(block, channels, size, mode):
    x, dy = (random_array((2, channels, 5, 7), seed=seed) for seed in (0, 1))
    axes = (1,) if mode == "across" else (2, 3)
    formula = (reference.centred(axes, size), 0.5 / size ** len(axes), 0.75, 1.5)
    expected = (*reference.lrn(x, *formula), reference.lrn_backward(dy, x, *formula))
    x, dy = (laid_out(reference.to_blocks(a, block, np.nan), "page end") for a in (x, dy))
    options = dict(OPTIONS, mode=mode, layout=f"nChw{block}c", channels=channels)
    got = (*sw.lrn(x, size, return_scale=True, **options), sw.lrn_backward(dy, x, size, **options))
    for ours, theirs in zip(got, expected):
        close(ours, reference.to_blocks(theirs, block))


@pytest.mark.parametrize("layout", ["NCW", "NWC"])
@pytest.mark.parametrize("k", [0.0, 1.5, -1.0])
def test_special_values_reach_just_their_windows(layout, k):
    x = np.round(random_array((2, 40, 40)) * 4)
    x[0, :9, :9], x[0, 20, 20], x[1, 0, 39], x[1, 30, 0] = 0, np.nan, np.inf, -np.inf
    window = reference.centred([layout.index("C")], 5)
    close(sw.lrn(x, 5, alpha=5, k=k, layout=layout), reference.lrn(x, window, 1, 0.75, k)[0])


@pytest.mark.parametrize(("layout", "mode"), [("CW", "across"), ("WC", "across"), ("HW", "within")])
def test_a_mirrored_row_is_read_within_its_bounds(layout, mode):
    for form in ("page start", "page end"):
        x, options = laid_out(random_array((9, 37), "float16"), form)[:, ::-1], dict(layout=layout, mode=mode)
        assert_same_bits(sw.lrn(x, 4, alpha=1, **options), sw.lrn(x.copy(), 4, alpha=1, **options))


@pytest.mark.parametrize(("mode", "beta"), [("across", 0.75), ("within", 0.6)])
def test_the_bits_depend_on_neither_strides_nor_threads(mode, beta):
    x, dy = (random_array((5, 20, 30, 40), seed=seed) for seed in (0, 1))
    dy[:, :, :9] = -0.0
    options = dict(OPTIONS, beta=beta, mode=mode, layout="NCHW")
    with sw.threads(1):
        expected = sw.lrn_backward(dy, x, 3, **options)
    with sw.threads(3):
        for form in FORMS:
            out = laid_out(x, form, 1)
            sw.lrn_backward(laid_out(dy, form, 1), laid_out(x, form, 1), 3, out=out, **options)
            assert_same_bits(out, expected)


@pytest.mark.parametrize(
    ("shape", "window", "blocks", "cuts"),
    [
        ((2, 30, 40), [(1, 1, 2)], None, [(1, 2), (7, 20), (0, 40)]),
        ((2, 30, 40), [(1, 1, 2)], None, [(0, 2), (29, 30), (5, 6)]),
        ((30, 90), [(0, 2, 2), (1, 2, 2)], None, [(3, 28), (41, 70)]),
        ((20, 32), [(1, 2, 2)], None, [(3, 9), (0, 31)]),
        ((90, 3), [(0, 9, 8)], None, [(30, 50), (0, 3)]),
        ((90, 300), [(0, 20, 21), (1, 70, 70)], None, [(0, 9), (131, 170)]),
        ((2, 6, 9, 4), [(1, 2, 3)], Blocks(1, 4, 24), [(0, 2), (3, 4), (2, 9), (0, 4)]),
    ],
)
def test_a_restriction_gives_the_same_bits(shape, window, blocks, cuts):
    x = random_array(shape)
    norm = Norm(tuple(Halo(*reach) for reach in window), 0.1, 0.75, 1.0, blocks)
    fields, box = (Spec(shape, x.dtype), norm, (0,) * x.ndim, shape), tuple(slice(*cut) for cut in cuts)
    for problem in (Lrn(*fields), LrnBackward(*fields, x.dtype)):
        arrays = (x[::-1].copy(), x)[: len(problem.inputs)]
        part, needs = problem.restrict(box)
        pieces = [laid_out(array[need], "page start") for array, need in zip(arrays, needs)]
        assert_same_bits(runner_for(part)(*pieces), runner_for(problem)(*arrays)[box])
