import tracemalloc

import numpy as np
import pytest
from arrays import DRIFTERS, assert_no_drift, assert_same_bits, drifter, hard_to_cast, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from reference import resize as reference
from resize_model import cast, modelled

import stridewise as sw
from stridewise._conventions import PEERS

METHODS = ["nearest", "linear", "cubic", "lanczos", "area", "hamming"]
lengths = st.integers(1, 24)
options = st.fixed_dictionaries(
    {},
    optional={
        "antialias": st.booleans(),
        "coords": st.sampled_from(["half_pixel", "align_corners", "asymmetric"]),
        "edge": st.sampled_from(["drop", "edge"]),
        "cubic_a": st.sampled_from([-0.75, -1.0, 0.0]),
        "nearest_rounding": st.sampled_from(sorted(reference.ROUNDINGS)),
    },
)


@pytest.mark.parametrize("method", METHODS)
@given(length=lengths, size=lengths, options=options, cropped=st.booleans())
def test_each_method_and_option(method, length, size, options, cropped):
    x = random_array((3, length), "float64")
    options = {**options, "method": method, "box": [(length / 8, length * 0.75)] if cropped else None}
    got = modelled(sw.resize, x, size, axes=1, **options)
    np.testing.assert_allclose(got, reference.resize(x, [size], [1], **options), atol=1e-7)
    dx = modelled(sw.resize_backward, got, x.shape, axes=1, **options)
    np.testing.assert_allclose(dx, reference.resize_backward(got, x.shape, [1], **options), atol=1e-6)


@pytest.mark.parametrize(("length", "size"), [(12, 4), (10, 4), (5, 13), (7, 1)])
def test_box(length, size):
    x = random_array((length,), "float64")
    np.testing.assert_allclose(
        sw.resize(x, size, method="box"), reference.resize(x, [size], [0], method="box")
    )


def test_a_method_for_each_of_four_axes_in_the_order_listed():
    x, methods = random_array((5, 2, 9, 4, 7)), ("cubic", "nearest", "area", "linear")
    expected = reference.resize(x, (11, 8, 3, 6), (4, 0, 2, 3), method=methods)
    np.testing.assert_allclose(
        sw.resize(x, (11, 8, 3, 6), axes=(4, 0, 2, 3), method=methods), expected, atol=2e-6
    )


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("uint8", None),
        ("int16", None),
        (">i4", None),
        ("float16", None),
        (bfloat16, None),
        ("float32", "int8"),
        ("uint16", "float64"),
        ("bool", "float32"),
    ],
)
def test_dtypes_round_half_to_even_and_saturate(source, result):
    values = np.random.default_rng(0).integers(0, 2 if source == "bool" else 256, 40) * 1.0
    x = values.astype(source)
    expected = cast(reference.resize(x, [80], [0], edge="edge"), result or source)  # quarters: exact
    assert_same_bits(sw.resize(x, 80, edge="edge", dtype=result), expected)


@pytest.mark.parametrize("dtype", ["complex64", "datetime64[s]", "V3", "bool", "int64"])
def test_nearest_moves_any_dtype(dtype):
    x = random_array((8,), dtype)
    assert_same_bits(sw.resize(x, 6, method="nearest"), x[[0, 2, 3, 4, 6, 7]])


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("int64", "uint64"),
        (">i8", "int64"),
        ("int64", "float32"),
        ("float32", ">f8"),
        ("float64", "bfloat16"),
        ("float16", "uint8"),
        ("bool", "int16"),
    ],
)
def test_values_that_only_move_are_cast_as_reorder_casts_them(source, result):
    x = np.resize(hard_to_cast(source), (7, 90))
    expected = sw.reorder(x, "HW", "HW", dtype=result)
    for size, options in [
        ((7, 90), {"method": "cubic"}),
        ((14, 180), {"method": "nearest"}),
        ((7, 180), {"method": ("linear", "nearest")}),
        ((14, 90), {"method": "nearest", "like": "scipy", "coords": "half_pixel"}),
    ]:
        got = sw.resize(x, size, dtype=result, **options)
        assert_same_bits(got, expected.repeat(size[0] // 7, 0).repeat(size[1] // 90, 1))


@pytest.mark.parametrize("dtype", DRIFTERS)
@pytest.mark.parametrize(("length", "method"), [(15_000, "area"), (10**6, "area"), (10**6, "cubic")])
def test_a_steep_shrink_keeps_a_constant(length, method, dtype):
    x = drifter(length, dtype)
    assert_no_drift(sw.resize(x, 3, method=method, edge="edge"), x[:3])


@pytest.mark.parametrize("method", ["area", "linear"])
def test_uint16_keeps_a_constant_on_both_sides_of_where_sums_widen(method):
    x = np.arange(65500, 65536, dtype="uint16")
    for length in (120, 128, 129, 254, 255, 256, 300, 1000, 4000):
        assert_same_bits(sw.resize(np.tile(x, (length, 1)), 1, axes=0, method=method)[0], x)


@pytest.mark.parametrize(
    ("like", "method", "dtype"),
    [
        ("pillow", "linear", "float32"),
        ("opencv", "area", "uint8"),
        ("opencv", "area", "uint32"),
        ("torch", "area", "uint16"),
        ("tensorflow", "area", "float32"),
    ],
)
@pytest.mark.parametrize("size", [1, 7])
def test_a_steep_shrink_like_a_peer_keeps_a_constant(like, method, dtype, size):
    x = drifter((2, 10**6), dtype)
    assert_no_drift(sw.resize(x, (1, size), method=method, like=like), x[:1, :size])


def test_a_long_sum_of_float64_keeps_an_infinity_where_it_belongs():
    x = np.ones((2, 30_001))
    x[0, 0], x[1, 15_000] = np.inf, np.nan
    np.testing.assert_allclose(sw.resize(x, 3, axes=1, method="area"), [[np.inf, 1, 1], [1, np.nan, 1]])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("size", "method"), [(10**6, "nearest"), (10**6, "linear"), (10_000, "nearest")])
def test_the_gradient_of_a_huge_enlargement(size, method, dtype):
    dy = drifter(size, dtype) / 64
    assert_no_drift(sw.resize_backward(dy, (2,), method=method), [float(dy[0]) * size / 2] * 2)


def test_a_steep_shrink_tells_close_scores_and_votes_apart():
    scores = np.float32([np.full(10**6, 0.7), np.resize([1.4, 0], 10**6), np.resize([0, 1.40001], 10**6)])
    assert sw.resize_argmax(scores, 1, layout="CW", method="area").tolist() == [2]
    labels = np.resize(np.uint8([7, 3]), 10**6)
    assert sw.resize(labels, 1, method="label").tolist() == [3]  # a tie
    labels[10**6 // 2 + 1] = 7
    assert sw.resize(labels, 1, method="label").tolist() == [7]


@pytest.mark.parametrize("method", ["linear", "cubic", "lanczos", "area"])
@pytest.mark.parametrize(("length", "size"), [(12, 36), (36, 12), (20, 13)])
def test_nan_and_infinity_reach_only_outputs_that_weigh_them(method, length, size):
    x = random_array((3, length), "float64")
    x[0, 5], x[1, 0], x[2, -1] = np.nan, np.inf, -np.inf
    expected = reference.resize(x, [size], [1], method=method)
    np.testing.assert_allclose(sw.resize(x, size, axes=1, method=method), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("like", "method"),
    [(None, name) for name in (*METHODS, "box")]
    + [
        (name, each)
        for name, peer in PEERS.items()
        for each in (peer.resize.own_methods() if peer.resize else ())
        if each != "label"
    ],
)
def test_backward_is_the_adjoint(like, method):
    for shape, how in [((2, 22, 9), {"size": (29, 4)}), ((2, 5, 26), {"scale": (2.19, 0.3)})]:
        x, options = random_array(shape, "float64"), {"method": method, "like": like, "axes": (1, 2)}
        options["clip"] = False
        y = modelled(sw.resize, x, dtype="float64", **how, **options)
        dy = random_array(y.shape, "float64", 1)
        assert np.vdot(y, dy) == pytest.approx(
            np.vdot(x, modelled(sw.resize_backward, dy, shape, **how, **options)), 1e-11
        )


@given(seed=seeds)
def test_filled_outputs_have_no_gradient(seed):
    x, dy = random_array((2, 9), "float64", seed), random_array((2, 14), "float64", seed + 1)
    options = {"axes": 1, "coords": "tf_crop_and_resize", "box": (-2, 11), "method": "nearest"}
    assert np.vdot(sw.resize(x, 14, **options), dy) == pytest.approx(
        np.vdot(x, sw.resize_backward(dy, x.shape, **options))
    )


@pytest.mark.parametrize(
    ("like", "expected"),
    [
        (None, [0, 2, 3, 4, 6, 7]),
        ("pillow", [0, 2, 3, 4, 5, 7]),
        ("torch", [0, 1, 2, 4, 5, 6]),
        ("opencv", [0, 1, 2, 4, 5, 6]),
    ],
)
def test_nearest_differs_among_peers(like, expected):
    assert sw.resize(np.arange(8.0), 6, method="nearest", like=like).tolist() == expected


@pytest.mark.parametrize("width", [1, 3, 200])
def test_torch_nearest_picks_the_same_rows_at_any_width(width):
    x, options = (
        np.arange(4.0)[:, None].repeat(width, 1),
        {"scale": (2.05, 2), "method": "nearest", "like": "torch"},
    )
    y = sw.resize(x, **options)
    assert y[:, 0].tolist() == [0, 0, 0, 1, 1, 2, 2, 3]
    assert sw.resize_backward(np.ones_like(y), x.shape, **options)[:, 0].tolist() == [6, 4, 4, 2]


@pytest.mark.parametrize("like", ["pillow", "opencv", "torch"])
def test_a_peers_bytes_do_not_depend_on_how_the_axes_are_named(like):
    x, options = random_array((12, 16, 3), "uint8"), {"like": like, "method": "linear"}
    expected = sw.resize(x, (9, 7), layout="HWC", **options)
    assert_same_bits(sw.resize(x, (7, 9), axes=(1, 0), **options), expected)
    for layout in "WHC", "XYC":
        assert_same_bits(
            sw.resize(x.swapaxes(0, 1), (7, 9), layout=layout, **options).swapaxes(0, 1), expected
        )


def test_argmax_of_masks():
    masks = np.eye(3, dtype=bool)[[2, 0, 1, 1]]
    expected = sw.resize(masks, 9, layout="WC", dtype="float32").argmax(1)
    assert sw.resize_argmax(masks, 9, layout="WC").tolist() == expected.tolist()


def test_small_cases():
    volume = np.float64([0, 0, 0, 8, 0, 0, 0, 0]).reshape(8, 1, 1)
    np.testing.assert_allclose(sw.resize(volume, (2, 1, 1)).ravel(), [10 / 7, 6 / 7])
    checks = np.uint8([[0, 255], [255, 0]])
    assert sw.resize(checks, (4, 4), method="cubic", like="pillow")[1].tolist() == [53, 84, 171, 202]
    ramp = np.float64([0, 10, 20, 30, 40])
    np.testing.assert_allclose(sw.resize(ramp, 2, method="area"), [8, 32])
    np.testing.assert_allclose(sw.resize(ramp, 2, method="area", like="torch"), [10, 30])
    np.testing.assert_allclose(sw.resize(ramp, 2, method="box", like="pillow"), [10, 35])
    assert sw.resize(np.uint8([5, 2, 5, 5, 0, 0, 2, 0]), 2, method="label").tolist() == [5, 0]
    assert sw.resize(np.arange(6.0), 3, antialias=False).tolist() == [0.5, 2.5, 4.5]
    assert [len(sw.resize(np.zeros(n), scale=z)) for n, z in ((88, 120 / 88), (100, 0.29))] == [120, 29]


def test_a_constant_edge_fills_beyond_the_outermost_centres():
    assert sw.resize(np.float64([0, 8]), 4, edge="constant", fill=-1).tolist() == [-1, 2, 6, -1]
    assert sw.resize(np.uint8([0, 8]), 4, edge="constant", fill=255.0).tolist() == [255, 2, 6, 255]
    for fill in (1e9, -1, 0.5, np.nan, None):
        for edge in ("constant", "drop"):
            with pytest.raises((ValueError, TypeError), match=r"fill is .* uint8 can hold"):
                sw.resize(np.uint8([0, 8]), 4, edge=edge, fill=fill)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "area", "coords": "asymmetric"},
        {"method": "area", "box": (0, 1e-300)},
        {"method": "area", "box": (1, 1 + 1e-7), "like": "torch"},
        {"method": "area", "box": (2 - 1e-9, 2), "like": "opencv"},
        {"coords": "tf_half_pixel_for_nn", "factors": 3.25},
    ],
)
def test_no_output_is_left_without_weight(options):
    np.testing.assert_allclose(modelled(sw.resize, np.ones(2), 7, **options), 1)


def test_torch_nearest_is_the_identity_past_float32():
    x = (np.arange(2**23 + 5) % 251).astype(np.uint8)
    assert_same_bits(sw.resize(x, 2 * len(x), method="nearest-exact", like="torch")[::2], x)


def test_tensorflow_gives_float32_but_for_nearest():
    x = sw.Spec((1, 4, 4, 3), "uint8")
    dtypes = [
        sw.plan(sw.resize, x, 8, method=m, like="tensorflow").output.dtype for m in ("bilinear", "nearest")
    ]
    assert dtypes == ["float32", "uint8"]


def test_an_unchanged_size_is_a_copy_and_an_empty_batch_is_empty():
    x = np.int64([[2**62 + 1, -1]])
    assert_same_bits(sw.resize(x, (1, 2), method="lanczos"), x)
    assert sw.resize(np.zeros((0, 4, 4), "float32"), 8, layout="NHW").shape == (0, 8, 8)
    assert sw.resize_argmax(np.zeros((0, 3, 4), "float32"), 8, layout="NCW").shape == (0, 8)


def test_argmax_needs_memory_for_the_labels_and_a_few_tiles():
    scores = sw.Spec((100, 128, 128, 125), "float32")
    tracemalloc.start()
    plan = sw.plan(sw.resize_argmax, scores, (512, 512, 500), layout="CDHW")
    planning = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert plan.output == sw.Spec((512, 512, 500), "uint8")
    assert planning + max(step.scratch for step in plan._steps()) < 64 << 20


IMAGE = np.zeros((4, 6, 3), "float32")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": None}, ValueError, "exactly one"),
        ({"scale": 2}, ValueError, "exactly one"),
        ({"size": 0}, ValueError, "size is 0"),
        ({"size": 2.0}, TypeError, "size is 2.0"),
        ({"size": (1, 2, 3)}, ValueError, "2 spatial axes"),
        ({"size": 2**31}, ValueError, "at most"),
        ({"size": 2**30}, MemoryError, "limit"),
        ({"size": None, "scale": float("nan")}, ValueError, "scale is nan"),
        ({"size": None, "scale": -1}, ValueError, "positive"),
        ({"size": None, "scale": 0.1}, ValueError, "turns length 4 into 0"),
        ({"size": None, "scale": 1e300, "like": "onnx"}, ValueError, "scale"),
        ({"layout": None}, ValueError, "layout="),
        ({"layout": "any"}, ValueError, "layout is 'any'"),
        ({"method": "quintic"}, ValueError, "'lanczos'"),
        ({"method": ["spline", "linear"], "edge": "drop"}, ValueError, "'spline' needs"),
        ({"edge": "wrap", "like": "pillow"}, ValueError, "'drop'"),
        ({"edge": "drop", "like": "skimage"}, ValueError, "'symmetric'"),
        ({"edge": "constant", "fill": [1, 2], "like": "skimage"}, ValueError, "fill is"),
        ({"edge": "constant", "clip": True}, ValueError, "clip=False"),
        ({"clip": "no"}, TypeError, "clip"),
        ({"ties": "first"}, ValueError, "'nearest'"),
        ({"method": "area", "like": "pillow"}, ValueError, "like='pillow'.*'hamming'"),
        ({"method": ["label", "cubic"]}, ValueError, "goes only with"),
        ({"method": "label", "dtype": "uint8"}, ValueError, "keeps the dtype"),
        ({"like": "eigen"}, ValueError, "'opencv'"),
        ({"like": ["torch"]}, ValueError, "like is"),
        ({"antialias": "yes"}, TypeError, "antialias"),
        ({"coords": "centre"}, ValueError, "'align_corners'"),
        ({"edge": "mirror"}, ValueError, "'drop'"),
        ({"cubic_a": 9}, ValueError, "cubic_a is 9"),
        ({"nearest_rounding": "up"}, ValueError, "'ceil'"),
        ({"box": (0, 4)}, ValueError, "pair"),
        ({"box": ((0, 5), (0, 6))}, ValueError, "stop <= 4"),
        ({"box": ((2, 2), (0, 6))}, ValueError, "start < stop"),
        ({"factors": 100}, ValueError, "factors"),
        ({"edge": "constant", "fill": "grey"}, TypeError, "fill is 'grey'"),
        ({"dtype": "bool"}, TypeError, "blend"),
        ({"dtype": "complex64"}, TypeError, "complex64"),
        ({"channels": 2}, ValueError, "channels is 2"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        sw.resize(IMAGE, **{"size": 8, "layout": "HWC", **options})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sw.resize(np.zeros((0, 3)), (2, 2)), ValueError, r"lengths \(0, 3\)"),
        (lambda: sw.resize(np.zeros(3, object), 2, method="nearest"), TypeError, "references"),
        (lambda: sw.resize_backward(np.zeros(3, "uint8"), (2,)), TypeError, "dy has dtype uint8"),
        (lambda: sw.resize_backward(IMAGE, (4, 6)), ValueError, "as many axes"),
        (lambda: sw.resize_backward(IMAGE, (2, 3, 4), layout="HWC"), ValueError, "dy has shape"),
        (lambda: sw.resize_backward(IMAGE, (2, 3, 3), scale=3, layout="HWC"), ValueError, "dy has shape"),
        (lambda: sw.resize_backward(IMAGE, (2, 3, 3), method="label"), ValueError, "no gradient"),
        (lambda: sw.resize_backward(IMAGE, (2, 3, 3), like="skimage"), ValueError, "clip=False"),
        (lambda: sw.resize_backward(IMAGE * 1j, (2, 3, 3), dtype="f4"), TypeError, "dy.real"),
        (lambda: sw.resize(IMAGE * 1j, (2, 3, 3), dtype="f4"), TypeError, "x.real"),
        (lambda: sw.resize(IMAGE * 1j, (2, 3, 3), method="label"), TypeError, "complex64"),
        (lambda: sw.resize(IMAGE * 1j, (2, 3, 3), like="skimage"), TypeError, "clip=False"),
        (lambda: sw.resize_argmax(IMAGE, 8, layout="NHW"), ValueError, "axis C"),
        (lambda: sw.resize_argmax(IMAGE[..., :0], 8, layout="HWC"), ValueError, "one class"),
        (lambda: sw.resize_argmax(np.zeros((300, 2)), 8, layout="CW", dtype="uint8"), ValueError, "299"),
        (lambda: sw.resize_argmax(IMAGE, 8, layout="HWC", method="label"), ValueError, "scores take"),
    ],
)
def test_bad_arrays(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("method", ["linear", "cubic", "lanczos", "area"])
@pytest.mark.parametrize("size", [701, 1301])
def test_float64_is_as_accurate_at_the_far_end_of_an_axis(method, size):
    x = np.random.default_rng(0).uniform(-1, 1, 1000)
    got = sw.resize(x, (size,), method=method, layout="W")
    np.testing.assert_allclose(got, reference.resize(x, (size,), (0,), method=method), rtol=0, atol=4e-15)


def test_a_fill_must_fit_the_labels():
    scores = random_array((3, 8))
    options = dict(layout="CW", coords="tf_crop_and_resize", box=(-7, 7), edge="constant", fill=-1)
    assert sw.resize_argmax(scores, (4,), dtype="int32", **options)[:2].tolist() == [-1, -1]
    with pytest.raises(ValueError, match="fill is -1"):
        sw.resize_argmax(scores, (4,), **options)
