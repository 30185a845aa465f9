import pickle

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from operator_calls import CALLS

import stridewise as sw


def image(dims="cyx", shape=(3, 12, 16)):
    """Its value is `y + 100 x`, in its own coordinates, so a linear operator shows where it has sampled."""
    axes = {dim: 5 + 0.25 * (1 + place) * np.arange(n) for place, (dim, n) in enumerate(zip(dims, shape))}
    x = xr.DataArray(np.zeros(shape), dims=list(dims), coords=axes, name="cells", attrs={"unit": "um"})
    x.x.attrs["unit"] = "um"
    return x.copy(data=(x + x.y + 100 * x.x).values).assign_coords(stain="DAPI")


def assert_lies_at_its_coordinates(y, margin=0):
    inside = y.isel(y=slice(margin, -margin or None), x=slice(margin, -margin or None))
    assert inside.size
    np.testing.assert_allclose(inside - inside.y - 100 * inside.x, 0, atol=1e-9)
    assert (y.name, y.attrs, y.x.attrs, y.stain) == ("cells", {"unit": "um"}, {"unit": "um"}, "DAPI")


@pytest.mark.parametrize("name", CALLS)
def test_every_operator_gives_the_values_of_an_ndarray(name, rng):
    x = rng.standard_normal((2, 3, 6, 8)).astype("float32")
    y = CALLS[name](xr.DataArray(x, dims=["n", "band", "row", "column"], attrs={"a": 1}))
    assert type(y) is xr.DataArray and y.attrs == {"a": 1}
    np.testing.assert_array_equal(y.values, CALLS[name](x), strict=True)


@pytest.mark.parametrize(
    ("call", "margin"),
    [
        (lambda x: sw.resize(x, (30, 21)), 2),
        (lambda x: sw.resize(x, scale=0.5), 1),
        (lambda x: sw.resize(x, (5, 7), coords="align_corners", antialias=False), 0),
        (lambda x: sw.resize(x, (5, 7), coords="asymmetric", antialias=False), 0),
        (lambda x: sw.resize(x, (9, 9), box=[(2, 7.5), (3, 9)]), 0),
        (lambda x: sw.resize(x, (6, 4), method="area", like="torch"), 0),
        (lambda x: sw.resize(x, (6, 4), method="nearest", like="torch"), 0),
        (lambda x: sw.resize(x, (6, 4), method="nearest", like="opencv"), 0),
        (lambda x: sw.resize(x, scale=1.75, like="torch"), 2),
        (lambda x: sw.resize(x, (7, 9), like="scipy"), 0),
        (lambda x: sw.resize(x, (32, 24), axes=("x", "y")), 1),
        (lambda x: sw.avg_pool(x, (2, 3), stride=2, dilation=(2, 1), padding=1), 1),
        (lambda x: sw.adaptive_avg_pool(x, (4, 2)), 0),
        (lambda x: sw.patches(x, (2, 3), stride=2).mean(["y_window", "x_window"], keep_attrs=True), 0),
        (lambda x: sw.space_to_depth(x, 2).mean("c", keep_attrs=True), 0),
        (lambda x: sw.depth_to_space(sw.space_to_depth(x, (2, 4)), (2, 4)), 0),
        (lambda x: sw.fold(sw.patches(x, 3, padding=1), x.shape, 3, padding=1, reduce="mean"), 0),
        (lambda x: sw.transpose(x, ("x", "c", "y")), 0),
        (lambda x: sw.reorder(x, "CYX", "XYC"), 0),
        (lambda x: sw.map_tiles(lambda t: sw.avg_pool(t, 2, layout="NCHW"), x, 8), 0),
        (lambda x: sw.plan(sw.avg_pool, x, 2)(x), 0),
        (lambda x: pickle.loads(pickle.dumps(sw.plan(sw.avg_pool, x, 2, axes="x")))(x), 0),
    ],
)
def test_coordinates_are_where_the_values_were_taken(call, margin):
    assert_lies_at_its_coordinates(call(image()), margin)


def test_gradients_go_back_to_the_first_grid():
    x = image()
    values, indices = sw.argmax_pool(x, 3, stride=2)
    for dx in (
        sw.unpool(values, indices.transpose("x", "y", "c"), x.shape, 3, stride=2),
        sw.avg_pool_backward(values, x.shape, 3, stride=2),
        sw.adaptive_avg_pool_backward(sw.adaptive_avg_pool(x, 5), x.shape),
        sw.resize_backward(sw.resize(x, (5, 7)), x.shape),
        sw.lrn_backward(x, x, 3),
        sw.warp_backward(sw.warp(x, np.eye(3)), x, np.eye(3)).dx,
    ):
        xr.testing.assert_allclose(dx.coords.to_dataset(), x.coords.to_dataset())


def test_dims_supply_the_layout_in_any_case_and_order(rng):
    plain = rng.integers(0, 255, (2, 9, 3, 7), "uint8")
    y = sw.resize(xr.DataArray(plain, dims=["T", "x", "C", "Y"]), (4, 5), like="pillow")
    assert y.dims == ("T", "x", "C", "Y")
    np.testing.assert_array_equal(y, sw.resize(plain, (4, 5), like="pillow", layout="TWCH"))
    many = xr.DataArray(np.ones((1, 1, 1, 1, 1, 2, 4, 4)), dims=[*"abdefg", "y", "x"])
    assert sw.max_pool(many, 2).shape == (1, 1, 1, 1, 1, 2, 2, 2)
    assert sw.resize(image("tyx"), (2, 3, 4)).shape == (2, 3, 4)
    assert sw.resize(xr.DataArray(np.ones((1, 2, 3, 4)), dims=[*"nchw"]), 5, like="torch").shape == (
        1,
        2,
        5,
        5,
    )
    assert sw.resize_argmax(image(), scale=2).dims == ("y", "x")
    assert sw.lrn(xr.DataArray(np.ones((2, 3)), dims=["sample", "c"]), 3).dims == ("sample", "c")


@pytest.mark.parametrize("layout", ["HWC", "CXY", "DHW", "...WH", "TYX"])
def test_a_layout_that_contradicts_the_dims_is_refused(layout):
    with pytest.raises(ValueError, match=r"resize: layout is .* takes the dim"):
        sw.resize(image(), 4, layout=layout)


def test_an_unknown_dim_is_refused():
    with pytest.raises(ValueError, match=r"'z', which is none of the dims \('c', 'y', 'x'\)"):
        sw.max_pool(image(), 2, axes=("z", "y"))


def test_only_even_coordinates_follow():
    times = np.datetime64("2020-01-01", "s") + np.arange(4)
    x = xr.DataArray(
        np.ones((4, 4, 4)),
        dims=["time", "lat", "lon"],
        coords={
            "time": times,
            "lat": np.float32([70.1, 70.0, 69.9, 69.8]),
            "lon": [0, 1, 3, 7],
            "name": ("lat", [*"abcd"]),
            "area": (("lat", "lon"), np.ones((4, 4))),
        },
    )
    y = sw.avg_pool(x, 2, axes=("time", "lat", "lon"))
    assert set(y.coords) == {"time", "lat"}
    np.testing.assert_array_equal(y.time, times[::2] + np.timedelta64(500, "ms"))
    np.testing.assert_allclose(y.lat, [70.05, 69.85], atol=1e-5)
    assert set(sw.avg_pool(x, 2, axes="time").coords) == set(x.coords)
    assert set(sw.warp(image(), np.eye(3)).coords) == {"c", "stain"}


def test_a_lazy_array_stays_lazy(tmp_path):
    x = image()
    x.drop_vars("stain").to_zarr(tmp_path / "cells", consolidated=False)
    unread = xr.open_dataarray(tmp_path / "cells", engine="zarr", consolidated=False)
    for lazy in (x.chunk(5), unread):
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
            y = sw.resize(lazy, (5, 7))
        assert isinstance(y.data, da.Array) and y.name == "cells"
        np.testing.assert_array_equal(y, sw.resize(x, (5, 7)))
    assert not unread.variable._in_memory
    assert sw.max_pool(xr.DataArray(da.ones((4, 4)), dims=[*"yx"]).rename(None), 2).name is None


def test_out_is_returned_and_its_dims_must_agree():
    x = image(shape=(3, 8, 8))
    for out in (np.empty((3, 4, 4)), xr.DataArray(np.empty((3, 4, 4)), dims=[*"cyx"])):
        assert sw.avg_pool(x, 2, out=out) is out
        np.testing.assert_array_equal(out, sw.avg_pool(x, 2))
    with pytest.raises(ValueError, match="out has dims"):
        sw.avg_pool(x, 2, out=out.transpose("c", "x", "y"))


def test_whole_jobs_read_the_dims():
    volume = image("czyx", (2, 4, 6, 8))
    y, _ = sw.respace(volume, np.eye(4), 0.5)
    assert y.shape == (2, 8, 12, 16)
    assert_lies_at_its_coordinates(y, 1)
    assert sw.pyramid(volume.chunk(3), zarr.storage.MemoryStore(), levels=2)["1"].shape == (2, 2, 3, 4)
    assert sw.identify(image(), sw.resize(image(), (5, 7)))[0].options["layout"] == "CHW"
    photos = image("tyxc", (2, 6, 8, 3)).astype("uint8")
    expected = sw.preprocess(photos.values, 4)
    batch = sw.preprocess(photos.transpose("t", "c", "y", "x"), 4)
    np.testing.assert_array_equal(batch, expected)
    assert batch.dims == ("t", "c", "y", "x") and set(batch.coords) == {"t", "stain"}
    batch, _ = sw.preprocess([photos[0].chunk(3), photos[1].T], 4, return_placement=True)
    assert batch.dims == ("dim_0", "c", "y", "x") and batch.chunks
    np.testing.assert_array_equal(batch, expected)
    np.testing.assert_array_equal(sw.preprocess([photos[0].values, photos[1]], 4), expected)
    np.testing.assert_array_equal(sw.plan(sw.preprocess, photos, 4)(photos), expected)
