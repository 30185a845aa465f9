import itertools

import numpy as np
import pytest
from arrays import assert_same_bits, random_array, seeds
from hypothesis import given
from hypothesis import strategies as st
from reference import tiles as reference
from tile_cases import Stored, identity, uneven_model

import stridewise as sw


@st.composite
def tilings(draw):
    sizes = draw(st.lists(st.integers(1, 7), min_size=1, max_size=3))
    sizes[-1] *= draw(st.sampled_from([1, 5]))
    lengths = [draw(st.integers(1, 3 * size)) for size in sizes]
    return lengths, sizes, [draw(st.integers(0, size * 2 // 3)) for size in sizes]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("weights", ["gaussian", "hann", None, "array"])
@given(tilings(), st.integers(1, 2), st.integers(1, 4), st.sampled_from([None, identity]), seeds)
def test_against_a_plain_loop(weights, dtype, tiling, factor, batch, finish, seed):
    lengths, sizes, overlaps = tiling
    x, model = random_array((2, *lengths), "float64", seed).round(2), uneven_model(factor, dtype)
    if weights == "array":
        weights = 0.1 + np.random.default_rng(seed).random(sizes)
    layout = "C" + "ZYX"[-len(sizes) :]
    got = sw.map_tiles(
        model, x, sizes, overlap=overlaps, weights=weights, batch=batch, finish=finish, layout=layout
    )
    expected = reference.map_tiles(model, x, sizes, overlaps, weights, factor)
    assert (got.shape, got.dtype, got.flags.c_contiguous) == (expected.shape, expected.dtype, True)
    tolerance = {"float32": 1e-6, "float64": 1e-14, "int32": 0}[dtype]
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * max(abs(model(x[None])).max(), 1000))


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "bool", ">f4"])
def test_the_identity_gives_the_very_input(dtype):
    x = random_array((2, 37, 45, 3), dtype)
    got = sw.map_tiles(identity, x, (16, 20), overlap=0.3, batch=5, layout="NHWC")
    assert_same_bits(got, x.astype(x.dtype.name))
    assert sw.map_tiles(identity, np.arange(7.0), 4, overlap=2).tolist() == list(range(7))


@pytest.mark.parametrize(
    "layout",
    ["".join(order) for order in itertools.permutations("NCHW") if order.index("H") < order.index("W")],
)
def test_any_order_of_axes(layout):
    x, model = random_array((2, 2, 11, 13)), uneven_model(2, "float32")
    expected = [reference.map_tiles(model, item, (4, 6), (1, 2), "gaussian", 2) for item in x]
    tile = "N" + layout.replace("N", "")
    got = sw.map_tiles(
        lambda tiles: sw.reorder(model(sw.reorder(tiles, tile, "NCHW")), "NCHW", tile),
        sw.reorder(x, "NCHW", layout),
        (4, 6),
        overlap=(1, 2),
        layout=layout,
    )
    np.testing.assert_allclose(sw.reorder(got, layout, "NCHW"), expected, atol=1e-3)


def test_sizes_follow_axes_and_weights_follow_the_array():
    x, weights = random_array((1, 9, 11)), np.arange(1.0, 21).reshape(4, 5)
    model = lambda tiles: tiles + tiles.max((-2, -1), keepdims=True)  # noqa: E731
    got = sw.map_tiles(model, x, (5, 4), overlap=(2, 1), weights=weights, axes=(2, 1))
    np.testing.assert_allclose(got, reference.map_tiles(model, x, (4, 5), (1, 2), weights), atol=1e-5)


def test_stacks_are_full_and_their_own():
    x, seen = np.ones((3, 8, 8), "float32"), []

    def model(tiles):
        seen.append(tiles)
        tiles += len(seen)
        return tiles

    sw.map_tiles(model, x, 4, batch=5, layout="NHW")
    assert [(tiles.shape, tiles.max()) for tiles in seen] == [((5, 4, 4), 2), ((5, 4, 4), 3), ((2, 4, 4), 4)]
    assert (x == 1).all()


def test_channels_may_be_dropped_and_tiles_shrunk():
    x = random_array((2, 5, 20, 24))
    options = dict(overlap=2, layout="NCHW")
    assert_same_bits(sw.map_tiles(identity, x, 8, finish=lambda band: band.argmax(1), **options), x.argmax(1))
    assert_same_bits(sw.map_tiles(lambda tiles: tiles.argmax(1), x, 8, **options), x.argmax(1))
    assert_same_bits(sw.map_tiles(lambda tiles: tiles[:, 0], x, 8, finish=np.abs, **options), abs(x[:, 0]))
    assert_same_bits(sw.map_tiles(lambda tiles: tiles[..., ::2, ::2], x, 8, **options), x[..., ::2, ::2])


def test_nan_and_infinity_reach_only_what_gives_them_weight():
    answers = iter([[1, 1, np.inf, np.nan, -np.inf], [2, 2, -np.inf, 2, 2]])
    got = sw.map_tiles(
        lambda _: np.float32([next(answers)]), np.zeros(7), 5, overlap=3, weights=[1, 1, 1, 0, 1]
    )
    np.testing.assert_array_equal(got, [1, 1, np.inf, 2, -np.inf, 2, 2])


@pytest.mark.parametrize("rows", [1, 3, 8, 25])
def test_each_chunk_is_read_once_and_written_once(rows):
    x = Stored(random_array((3, 4, 101, 30)), (2, 3, rows, 7))
    out = Stored(np.zeros((3, 101, 30), "uint8"), (2, rows + 1, 11))
    options = dict(overlap=3, batch=4, layout="NCHW", finish=lambda band: band.argmax(1))
    assert sw.map_tiles(identity, x, 10, out=out, **options) is out
    assert (out.x == x.x.argmax(1)).all()
    assert (x.touched == 1).all() and (out.touched == 1).all()
    assert x.most <= 2 * 4 * (10 + rows) * 30


def test_zarr_hdf5_dask_and_memory_maps(tmp_path):
    zarr, h5py, da = map(pytest.importorskip, ("zarr", "h5py", "dask.array"))
    x = random_array((50, 40))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        arrays = [
            da.from_array(x, 9),
            zarr.create_array(
                tmp_path / "x.zarr", shape=x.shape, dtype=x.dtype, chunks=(7, 9), shards=(14, 18)
            ),
            file.create_dataset("chunked", x.shape, x.dtype, chunks=(11, 40)),
            file.create_dataset("plain", x.shape, x.dtype),
            np.memmap(tmp_path / "x.raw", x.dtype, "w+", shape=x.shape),
        ]
        for source, out in itertools.pairwise(arrays):
            sw.map_tiles(np.negative, source, (16, 16), overlap=5, out=out)
        assert_same_bits(np.asarray(arrays[-1]), x)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1]])
def test_out_may_be_x(view):
    x = random_array((30, 20))
    expected = -x
    assert_same_bits(sw.map_tiles(np.negative, x, (8, 8), overlap=4, out=x[view]), expected)


def test_torch_models_and_tensors():
    torch = pytest.importorskip("torch")
    model, x = torch.nn.Conv2d(3, 2, 1), random_array((3, 20, 22), "uint8")
    expected = model(torch.from_numpy(x).float()).detach()
    got = sw.map_tiles(model, x, 8, overlap=2, batch=3, layout="CHW")
    assert type(got) is np.ndarray
    np.testing.assert_allclose(got, expected, atol=1e-3)
    tensor = torch.from_numpy(x).bfloat16()
    assert torch.equal(sw.map_tiles(torch.neg, tensor, 8, overlap=2, finish=torch.neg, layout="CHW"), tensor)
    with pytest.raises(TypeError, match="x is on device meta"):
        sw.map_tiles(model, tensor.to("meta"), 8, layout="CHW")


def test_a_jax_array_gives_one():
    jax = pytest.importorskip("jax")
    got = sw.map_tiles(jax.numpy.negative, jax.numpy.arange(7.0), 4, overlap=2)
    assert isinstance(got, jax.Array) and got.tolist() == list(range(0, -7, -1))


def test_progress_bar(capsys):
    pytest.importorskip("rich")
    sw.map_tiles(identity, np.zeros((2, 8, 12)), 4, layout="NHW", progress=True)
    assert "12/12" in capsys.readouterr().err


def test_an_empty_batch_gives_an_empty_result():
    assert sw.map_tiles(identity, np.zeros((0, 8, 8)), 4, layout="NHW").shape == (0, 8, 8)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (dict(fn=3), TypeError, "fn is 3"),
        (dict(size=0), ValueError, "size is 0"),
        (dict(size=2**20), MemoryError, "at most"),
        (dict(overlap=4), ValueError, "overlap is 4; it must be at most 3"),
        (dict(overlap=1.5), ValueError, "overlap is 1.5"),
        (dict(overlap=np.nan), ValueError, "overlap is nan"),
        (dict(batch=0), ValueError, "batch is 0"),
        (dict(layout=None), ValueError, "say which axes"),
        (dict(weights="flat"), ValueError, "weights is 'flat'"),
        (dict(weights=-np.ones((4, 4))), ValueError, "negative"),
        (dict(fn=lambda tiles: None), TypeError, "must return one array"),
        (dict(fn=lambda tiles: tiles[0]), ValueError, "one answer for each tile"),
        (dict(fn=lambda tiles: tiles[:, None]), ValueError, "needs an axis C"),
        (dict(fn=lambda tiles: tiles[:, 1:]), ValueError, "length 4 into 3"),
        (dict(fn=lambda tiles: tiles * 1j), TypeError, "complex"),
        (dict(finish=lambda band: band[1:]), ValueError, "finish turned a band"),
        (dict(out=np.zeros((9, 8))), ValueError, "out has shape"),
        (dict(out=np.zeros((9, 9), "uint8")), TypeError, "out has dtype uint8"),
        (dict(out=np.zeros((9, 9), "uint8"), fn=lambda t: 300 * t.astype(int)), ValueError, "to 300"),
        (dict(out=np.broadcast_to(0.0, (9, 9))), ValueError, "out overlaps itself"),
        (dict(out=[]), TypeError, "out is a list"),
    ],
)
def test_refusals_come_before_any_write(options, error, message):
    with pytest.raises(error, match=message):
        sw.map_tiles(**dict(fn=identity, x=np.ones((9, 9)), size=4, layout="HW") | options)
    assert not np.any(options.get("out", 0))


def test_autograd_sees_a_tensor_given_as_out():
    torch = pytest.importorskip("torch")
    weight, out, x = torch.ones(8, requires_grad=True), torch.ones(8), torch.ones(8)
    loss = (weight * out).sum()
    sw.map_tiles(lambda tiles: 5 * tiles, x, 4, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    for refused, message in ((weight, "needs a gradient"), (torch.complex(x, x).conj().imag, "lazily")):
        with pytest.raises(ValueError, match=message):
            sw.map_tiles(lambda tiles: tiles, x, 4, out=refused)


def test_dask_arrays_with_a_mask_or_an_unknown_shape_are_refused():
    da = pytest.importorskip("dask.array")
    x = da.arange(8.0, chunks=4)
    with pytest.raises(TypeError, match="masked"):
        sw.map_tiles(lambda tiles: tiles, da.ma.masked_less(x, 2), 4)
    with pytest.raises(ValueError, match="unknown shape"):
        sw.map_tiles(lambda tiles: tiles, x[x > 2], 4)
