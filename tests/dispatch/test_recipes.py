"""New sizes are replayed and give what planning gives. Caches keep calls apart, and are bounded."""

import pickle
import tracemalloc

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from properties import assert_same

import stridewise as sw
from stridewise._dispatch.numpy import runner_for
from stridewise._dispatch.request import Request
from stridewise._runtime.cache import RECIPES, SIZES

FIRST, LAST = {"layout": "NCHW"}, {"layout": "NHWC"}
SIZED = {
    "pillow": lambda h, w: (sw.resize, (h, w, 3), "u1", ((w // 2, h // 3),), {"like": "pillow"}),
    "opencv": lambda h, w: (sw.resize, (h, w, 3), "u1", ((32, 16),), {"like": "opencv"}),
    "scale": lambda h, w: (sw.resize, (2, 3, h, w), "f4", (), {"scale": h / 77, "edge": "constant", **FIRST}),
    "box": lambda h, w: (sw.resize, (h, w), "f4", ((20, 30),), {"box": [(h / 7, h - 0.5), (0, w)]}),
    "spline": lambda h, w: (
        sw.resize,
        (h, w),
        "f4",
        ((h + 40, 30),),
        {"method": "spline", "like": "skimage"},
    ),
    "backward": lambda h, w: (sw.resize_backward, (h, w), "f4", ((w + 9, h + 9),), {}),
    "max": lambda h, w: (sw.max_pool, (1, h, w, 16), "f4", (3,), {"stride": 2, "padding": "same", **LAST}),
    "argmax": lambda h, w: (sw.argmax_pool, (1, 2, h, w), "f4", (2,), {"index": "plane", **FIRST}),
    "global": lambda h, w: (sw.adaptive_avg_pool, (1, h, w, 16), "f4", (1,), LAST),
    "small planes": lambda h, w: (sw.avg_pool, (h + w, 32, 4, 4), "f4", (2,), FIRST),
    "patches": lambda h, w: (sw.patches, (1, h, w, 3), "f4", (3,), {"padding": 1, "edge": "reflect", **LAST}),
    "fold": lambda h, w: (sw.fold, (1, 18, h * w), "f4", ((1, 2, h, w), 3), {"padding": 1, "like": "torch"}),
    "echoes": lambda h, w: (sw.fold, (h, w, 3, 3), "f4", ((h, w), (3, 3)), {"padding": 1, "edge": "reflect"}),
    "tokens": lambda h, w: (
        sw.fold,
        (h, w, 2, 2, 8),
        "f4",
        ((2 * h, 2 * w + 1, 8), 2),
        {"stride": 2, "layout": "HWC"},
    ),
    "transpose": lambda h, w: (sw.transpose, (h, w), "f4", (), {}),
    "short axes": lambda h, w: (sw.transpose, (h // 9, w // 9, 7, 9), "f4", (), {}),
    "lrn": lambda h, w: (sw.lrn, (1, 8, h, w), "f4", (5,), FIRST),
}


@pytest.mark.parametrize("name", SIZED)
def test_most_new_sizes_are_replayed_with_the_bits_of_planning(name, rng, monkeypatch):
    planned, plain_call = [], Request.call
    monkeypatch.setattr(Request, "call", lambda *args: planned.append(turn) or plain_call(*args))
    for turn, (h, w) in enumerate(rng.integers(70, 90, (40, 2)).tolist()):  # noqa: B007
        op, shape, dtype, args, options = SIZED[name](h, w)
        x = random_array(shape, dtype)
        got = op(x, *args, **options)
        call = plain_call(op._definition.split((x, *args), dict(options))[0], (sw.Spec(shape, dtype),))
        expected = runner_for(call.problem)(x.reshape(call.problem.inputs[0].shape))
        assert_same(got, expected.reshape(got.shape) if call.shape else expected)
    assert len({turn for turn in planned if turn >= 20}) <= 5


def test_a_replayed_size_is_checked():
    for length in range(5, 9):
        sw.max_pool(np.ones(length), 4)
        sw.resize(np.ones(length), length + 2)
    with pytest.raises(ValueError, match="axis 0 has 3"):
        sw.max_pool(np.ones(3), 4)
    for size in (0, -1, 2**31, 10**400):
        with pytest.raises(ValueError, match="size is"):
            sw.resize(np.ones(4), size)


def test_options_that_are_equal_but_differ_are_told_apart():
    x = random_array((6, 10))
    for _ in range(3):
        sw.transpose(x, (1, 0)), sw.resize(x, (3, 4)), sw.resize(x, (np.int32(3), np.int32(4)))
    for call in (
        lambda: sw.transpose(x, (1.0, 0)),
        lambda: sw.resize(x, (3.0, 4)),
        lambda: sw.resize(x, (True, 4)),
    ):
        with pytest.raises(TypeError, match="whole number"):
            call()
    for fill in (
        0.0,
        -0.0,
        np.float32(1),
        np.float32(1).view("i4"),
        np.array(2, "f4"),
        np.array(2, "f4").view("i4"),
    ):
        for _ in range(3):
            assert_same_bits(sw.patches(x[0], 2, padding=1, fill=fill)[0, :1], np.float32([fill]))


@pytest.mark.parametrize("first", [0, 1])
def test_a_result_has_its_own_inputs_dtype_metadata(first):
    dtypes = [np.dtype("u2"), np.dtype("u2", metadata={"enum": {"A": 0}})]
    for dtype in [dtypes[first]] * 3 + [dtypes[1 - first]] * 3:
        x = np.zeros((2, 57 + first), dtype)
        results = sw.transpose(x), sw.resize(x, (3, 4)), sw.plan(sw.max_pool, x, (2, 2)).output
        assert [y.dtype.metadata for y in results] == [dtype.metadata] * 3


def test_the_caches_are_bounded_by_bytes(monkeypatch):
    assert SIZES.limit + RECIPES.limit <= 256 << 20
    monkeypatch.setattr(SIZES, "limit", 4 << 20)
    x = np.zeros(50_000, "f4")
    sw.resize(x, 9999)
    tracemalloc.start()
    for clip in range(40):
        for _ in range(3):
            sw.resize(x[: 44_100 + clip], scale=16000 / 44100)
            sw.plan(sw.resize_backward, x[:16000], (44_100 + clip,))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 5 << 20


def test_an_option_from_a_large_tensor_is_only_its_value():
    torch = pytest.importorskip("torch")
    sizes, x = torch.full((1_000_000,), 5), random_array((8, 8))
    for size in ((sizes[0], sizes[1]), sizes[:2]):
        assert len(pickle.dumps(sw.plan(sw.resize, x, size))) < 1000
        assert_same_bits(sw.resize(x, size), sw.resize(x, (5, 5)))


def test_an_option_that_needs_a_gradient_is_refused():
    torch = pytest.importorskip("torch")
    image, learned = torch.rand(4, 4, 3), torch.ones(3, requires_grad=True)
    for name, call in {
        "mean": lambda: sw.preprocess(image, mean=learned, rescale=1),
        "std": lambda: sw.preprocess(image, std=list(learned), rescale=1),
        "weights": lambda: sw.fold(image[0], (6,), 3, weights=learned),
        "alpha": lambda: sw.lrn(image, 3, alpha=learned[0], layout="HWC"),
        "scale": lambda: sw.resize(image, scale=learned[0], layout="HWC"),
    }.items():
        with torch.no_grad():
            call(), call()
        with pytest.raises(TypeError, match=f"{name} is a tensor that needs a gradient"):
            call()
