"""Masks, margins, strides, `to` and several results."""

import collections
import tracemalloc

import numpy as np
import pytest
from arrays import assert_same_bits, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from reference import tiles as reference
from tile_cases import Stored, check_against_the_loop, identity

import stridewise as sw


@pytest.mark.parametrize("seed", range(30))
def test_every_option_against_a_plain_loop(seed):
    check_against_the_loop(seed)


def test_a_margin_gives_what_the_whole_mirrored_image_would():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 5), torch.nn.ReLU(), torch.nn.Conv2d(4, 2, 5)).double()
    x = torch.from_numpy(random_array((37, 50, 3), "float64"))
    with torch.no_grad():
        expected = model(torch.nn.functional.pad(x.permute(2, 0, 1), [4] * 4, "reflect")).permute(1, 2, 0)
    for size in (16, 23, 64):  # at 16 it also looks like a model that halves lengths
        got = sw.map_tiles(model, x, size, margin=4, batch=3, layout="YXC", to="CYX")
        torch.testing.assert_close(got, expected)


@given(st.integers(1, 60), st.integers(1, 5), st.integers(1, 4), st.floats(0, 0.9), st.integers(1, 9), seeds)
def test_a_stride_need_not_divide_the_length_or_the_step(length, stride, answer, overlap, batch, seed):
    x = random_array((length, 23), seed=seed)
    model = lambda tiles: (tiles[:, ::stride, ::2], tiles[:, :, ::3])  # noqa: E731
    got = sw.map_tiles(model, x, (stride * answer, 12), overlap=overlap, batch=batch)
    assert_same_bits(got[0], x[::stride, ::2])
    assert_same_bits(got[1], x[:, ::3])


def test_tiles_without_tissue_are_neither_read_nor_run():
    x, seen = Stored(random_array((64, 96, 3)), (8, 8, 3)), []
    mask = np.zeros((8, 12), "uint8")
    mask[3, 4] = mask[7, 11] = 255

    def model(tiles):
        seen.append(len(tiles))
        return tiles

    got = sw.map_tiles(model, x, 16, mask=mask, fill=(1, 2, 3), batch=4, layout="YXC")
    covered = np.zeros((64, 96), bool)
    covered[16:32, 32:48] = covered[48:, 80:] = True
    assert seen == [2] and (x.touched[..., 0] == covered[::8, ::8]).all()
    assert_same_bits(got, np.where(covered[..., None], x.x, np.float32([1, 2, 3])))


def test_fill_is_a_value_of_the_finished_result():
    x, out = random_array((3, 20, 20)), Stored(np.zeros((20, 20), "uint8"), (7, 7))
    options = dict(mask=[[False], [True]], fill=255, finish=lambda band: band.argmax(0), layout="CYX")
    sw.map_tiles(identity, x, 10, out=out, **options)
    assert (out.x[:10] == 255).all() and (out.x[10:] == x.argmax(0)[10:]).all() and (out.touched == 1).all()


@pytest.mark.parametrize("takes_none", [True, False])
def test_a_slide_with_no_tissue_has_the_shape_of_any_other(takes_none):
    x, seen = Stored(np.ones((21, 20), "uint8"), (4, 4)), []

    def model(tiles):
        seen.append(tiles.sum() if takes_none else tiles.max())
        return tiles[:, [0] * 5, ::2, ::2] / 2

    got = sw.map_tiles(model, x, 8, mask=[[False]], fill=np.nan, layout="YX", to="CYX")
    assert got.shape == (5, 11, 10) and np.isnan(got).all() and seen == [0] and not x.touched.any()


def test_tuples_and_dicts_of_results():
    x, pair = random_array((2, 20, 24)), collections.namedtuple("pair", "scores labels")
    options = dict(size=8, overlap=2, batch=3, layout="CYX")
    got = sw.map_tiles(lambda tiles: pair(-tiles, tiles.argmax(1)), x, **options)
    assert type(got) is pair and (got.scores == -x).all() and (got.labels == x.argmax(0)).all()

    out = {"b": np.empty((20, 24), "uint8"), "a": None}
    model = lambda tiles: {"a": tiles[..., ::2, ::2], "b": tiles}  # noqa: E731
    got = sw.map_tiles(model, x, out=out, finish={"a": None, "b": lambda band: band.argmax(0)}, **options)
    assert list(got) == ["a", "b"] and got["b"] is out["b"]
    assert (got["a"] == x[:, ::2, ::2]).all() and (got["b"] == x.argmax(0)).all()

    got = sw.map_tiles(lambda t: (t, t), x, mask=[[True] + [False] * 23], fill=(7, 8), finish=abs, **options)
    assert [part[0, 0, -1] for part in got] == [7, 8] and (got[1][..., :8] == abs(x[..., :8])).all()


@pytest.mark.parametrize("dtype", [">f4", ">i2", "float64"])
@pytest.mark.parametrize("mask", [None, np.eye(7, dtype=bool)[::-1] | np.eye(7, dtype=bool)])
def test_out_of_another_byte_order_or_width(dtype, mask):
    x = random_array((30, 40), "int16" if "i" in dtype else "float32")
    options = dict(size=(16, 24), overlap=3, mask=mask, fill=5)
    got = sw.map_tiles(identity, x, out=np.empty(x.shape, dtype), **options)
    assert (got == sw.map_tiles(identity, x, **options)).all()


def test_a_list_is_a_stack():
    assert sw.map_tiles(lambda tiles: [-tile for tile in tiles], np.arange(8), 4, batch=2)[-1] == -7


@pytest.mark.parametrize("options", [{}, dict(weights=None), dict(mask=np.arange(9) < 8)])
def test_heavy_overlap_is_blended_accurately(options):
    x = 1000 + random_array((1, 9000))
    model = lambda tiles: tiles + tiles[..., :1] / 1000  # noqa: E731
    got = sw.map_tiles(model, x, 3000, overlap=2999, batch=64, layout="CX", **options)
    expected = reference.map_tiles(model, x, [3000], [2999], options.get("weights", "gaussian"))
    np.testing.assert_allclose(got, expected, rtol=1.3e-7)


def test_weights_too_light_for_float32_still_count():
    answers = iter([[1, 1, 1], [4, 4, 4]])
    got = sw.map_tiles(
        lambda _: np.float32([next(answers)]), np.zeros(5), 3, overlap=1, weights=[1e-60, 1, 2e-60]
    )
    assert got.tolist() == [1, 1, 2, 4, 4]


@pytest.mark.parametrize("stored", [False, True])
def test_out_may_be_x_under_a_margin(stored):
    values = random_array((30, 20))
    x, expected = Stored(values, (3, 20)) if stored else values, np.pad(values, 2, "reflect")[:-4, 4:]
    sw.map_tiles(lambda tiles: tiles[:, :-4, 4:], x, (8, 8), margin=2, out=x)
    assert_same_bits(values, expected)


def test_memory_is_one_band():
    class Sink:
        shape, dtype = (20_000, 512), np.dtype("float32")

        def __setitem__(self, box, values):
            pass

    x = Stored(np.broadcast_to(np.float32(1), Sink.shape), (64, 64))
    options = dict(
        margin=4, overlap=8, mask=np.eye(9, dtype=bool), batch=4, layout="YX", out=(Sink(), Sink())
    )
    model = lambda tiles: (tiles[:, 4:-4, 4:-4],) * 2  # noqa: E731
    sw.map_tiles(model, x, 72, **options)  # which compiles
    tracemalloc.start()
    sw.map_tiles(model, x, 72, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * (64 * 512 * 4)


@pytest.mark.parametrize("mode", ["constant", "gaussian"])
def test_the_options_that_reproduce_monai(mode):
    monai, torch = pytest.importorskip("monai"), pytest.importorskip("torch")
    x, size = torch.from_numpy(random_array((2, 2, 30, 41))), (16, 12)
    model = lambda tiles: tiles + tiles.mean((2, 3), keepdim=True)  # noqa: E731
    expected = monai.inferers.sliding_window_inference(x, size, 3, model, 0.25, mode)
    weights = None if mode == "constant" else monai.data.utils.compute_importance_map(size, mode)
    got = sw.map_tiles(model, x, size, overlap=0.25, weights=weights, batch=3, layout="NCYX")
    torch.testing.assert_close(got, expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (dict(margin=2), ValueError, "leaves nothing"),
        (dict(margin=-1), ValueError, "margin is -1"),
        (dict(size=7, margin=1), ValueError, "length 7, 5 without its margin, into 7"),
        (dict(size=8, fn=lambda tiles: tiles[:, 1:-1, 1:-1]), ValueError, "give that as margin="),
        (dict(mask=np.ones((3, 3))), TypeError, "mask has dtype float64"),
        (dict(mask=[True]), ValueError, "2 spatial axes"),
        (dict(mask=np.ones((0, 3), bool)), ValueError, "none empty"),
        (dict(fill="mean"), TypeError, "fill is 'mean'"),
        (dict(fill=[1, 2], mask=np.eye(9) > 0), ValueError, "2 numbers, but the result has 1"),
        (dict(fill=300, mask=np.eye(9) > 0, fn=np.uint8), ValueError, "uint8 cannot hold"),
        (dict(to="YX"), ValueError, "axes of a tile, HW"),
        (dict(to="CHW", layout=None, axes=(0, 1)), ValueError, "give layout="),
        (dict(fn=lambda tiles: ()), ValueError, "empty tuple"),
        (dict(fn=lambda tiles: (tiles, None)), TypeError, "gave a NoneType"),
        (dict(fn=lambda tiles: (tiles,) * len(tiles), batch=2), ValueError, "a tuple of 1 for another"),
        (dict(fn=lambda tiles: (tiles, tiles), out=np.zeros((9, 9))), ValueError, "out is a single one"),
        (dict(fn=lambda tiles: {"a": tiles}, finish={"b": abs}), ValueError, r"dict of \['b'\]"),
    ],
)
def test_refusals_come_before_any_write(options, error, message):
    options = dict(fn=identity, x=np.ones((9, 9)), size=4, layout="HW") | options
    if "fill" in options:
        options["out"] = np.zeros((9, 9), options["fn"](options["x"]).dtype)
    with pytest.raises(error, match=message):
        sw.map_tiles(**options)
    assert not np.any(options.get("out", 0))
