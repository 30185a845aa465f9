import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from cli.samples import add_labels, levels, make_ome_zarr, ome_of, units_of
from processes import run_python

import stridewise as sw

tifffile, nibabel, zarr, Image = map(pytest.importorskip, ("tifffile", "nibabel", "zarr", "PIL.Image"))
da = pytest.importorskip("dask.array")

VOLUME = random_array((13, 22, 27), "uint16")


@pytest.mark.parametrize("method", ["linear", "label"])
def test_each_level_halves_the_last_and_covers_the_same_box(command, either_way, method):
    x = VOLUME % 3 if method == "label" else VOLUME
    metadata = {"axes": "ZYX", "spacing": 3.0, "unit": "um"}
    tifffile.imwrite("a.tif", x, imagej=True, resolution=(4, 2), metadata=metadata)
    command("pyramid", "a.tif", "b.ome.zarr", "--levels", 5, "--method", method)
    found = levels("b.ome.zarr")
    assert units_of("b.ome.zarr") == ["micrometer"] * 3
    assert [level.shape for level, _, _ in found] == [x.shape, (6, 11, 13), (3, 5, 6), (1, 2, 3), (1, 1, 1)]
    spacing = np.array([3, 0.5, 0.25])
    for level, scale, translation in found:
        x = sw.resize(x, level.shape, method=method)
        assert_same_bits(level, x)
        np.testing.assert_allclose(np.multiply(scale, level.shape), spacing * VOLUME.shape)
        np.testing.assert_allclose(translation - np.divide(scale, 2), -spacing / 2)


class Counting:
    """An array in chunks, as h5py's are."""

    def __init__(self, x, chunks):
        self.x, self.chunks, self.shape, self.dtype, self.reads = (
            x,
            chunks,
            x.shape,
            x.dtype,
            np.zeros(x.shape, int),
        )

    def __getitem__(self, box):
        self.reads[box] += 1
        return self.x[box]


@pytest.mark.parametrize("chunks", [(5, 7, 9), (1, 22, 27)])
@pytest.mark.parametrize("lazy", [False, True])
def test_the_source_is_read_once(tmp_path, small_blocks, chunks, lazy):
    source = Counting(VOLUME, chunks)
    array = da.from_array(source, chunks, name=False, meta=VOLUME) if lazy else source
    group = sw.pyramid(array, tmp_path / "a.zarr", layout="ZYX", levels=3, chunks=(13, 4, 4))
    assert (source.reads == 1).all()
    assert_same_bits(group["0"][...], VOLUME)
    assert_same_bits(group["2"][...], sw.resize(sw.resize(VOLUME, (6, 11, 13)), (3, 5, 6)))


def test_with_little_room_for_scratch(tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr("stridewise._images.job.Job.has_room", lambda _, nbytes: nbytes < VOLUME.nbytes / 2)
    group = sw.pyramid(
        Counting(VOLUME, (1, 22, 27)), tmp_path / "a", layout="ZYX", levels=2, chunks=(13, 4, 4)
    )
    assert_same_bits(group["0"][...], VOLUME)
    assert_same_bits(group["1"][...], sw.resize(VOLUME, (6, 11, 13)))


def test_a_photograph_has_its_channels_first(command):
    x = random_array((40, 1030, 3), "uint8")
    Image.fromarray(x).save("a.png")
    command("pyramid", "a.png", "b.zarr")
    found = levels("b.zarr")
    assert [axis["type"] for axis in ome_of("b.zarr")["multiscales"][0]["axes"]] == [
        "channel",
        "space",
        "space",
    ]
    assert [level.shape[2] for level, _, _ in found] == [1030, 515, 257, 128]
    assert_same_bits(found[1][0], sw.resize(x.transpose(2, 0, 1), (20, 515), layout="CHW"))
    assert found[1][1:] == ([1, 2, 2], [0, 0.5, 0.5])


def test_places_survive_from_nifti_through_ome_zarr(command):
    affine = nibabel.affines.from_matvec(np.diag([0.5, 1, 2]), [10, 20, 30])
    image = nibabel.Nifti1Image(VOLUME[:12, :, :26].reshape(12, 22, 13, 2), affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = 2.5
    image.to_filename("a.nii")
    command("pyramid", "a.nii", "b.zarr", "--levels", 2)
    (level, scale, translation), _ = levels("b.zarr")
    assert units_of("b.zarr") == ["second", *["millimeter"] * 3]
    assert (scale, translation) == ([2.5, 2, 1, 0.5], [0, 30, 20, 10])
    assert_same_bits(level, np.asarray(image.dataobj).T)
    command("resize", "b.zarr", "c.zarr", "--size", "11,6")
    ((_, scale, translation),) = levels("c.zarr")
    assert (scale, translation) == ([2.5, 2, 2, 1], [0, 30, 20.5, 10.25])


def test_ome_zarr_0_4_is_read(command):
    steps = [{"type": "scale", "scale": [1, 500, 0.25]}, {"type": "translation", "translation": [0, 1000, 2]}]
    units = {"y": "nanometer", "x": "micrometer"}
    axes = [
        {"name": "c", "type": "channel"},
        *({"name": a, "type": "space", "unit": u} for a, u in units.items()),
    ]
    multiscale = {
        "version": "0.4",
        "axes": axes,
        "datasets": [{"path": "s0", "coordinateTransformations": steps}],
    }
    group = zarr.open_group("a.zarr", zarr_format=2, attributes={"multiscales": [multiscale]})
    group.create_array("s0", data=VOLUME)
    command("pyramid", "a.zarr", "b.zarr", "--levels", 2)
    level, scale, translation = levels("b.zarr")[1]
    assert level.shape == (13, 11, 13)
    np.testing.assert_allclose([scale[1], translation[1]], [1, 1.25])


def test_on_a_cluster(command, small_blocks):
    distributed = pytest.importorskip("distributed")
    tifffile.imwrite("a.tif", VOLUME, compression="zlib")
    local = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False})
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        command("pyramid a.tif b.zarr --levels 3 --scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 10
        with cluster.get_client():
            held = da.from_array(VOLUME, 9).persist()
            assert_same_bits(sw.pyramid(held, "c.zarr", layout="ZYX")["0"][...], VOLUME)
    assert_same_bits(levels("b.zarr")[2][0], sw.resize(sw.resize(VOLUME, (6, 11, 13)), (3, 5, 6)))


def test_under_query_planning(tmp_path):
    script = f"""
        import dask.array as da
        from stridewise._images import blocks
        from stridewise._images.job import Job
        blocks.BLOCK_BYTES = 2500
        x = np.random.default_rng(0).integers(0, 999, (13, 2, 21, 28), "uint16")
        options = dict(layout="ZCYX", levels=2, factors=(1, 4, 3))
        expected = sw.pyramid(x, r"{tmp_path}/whole", **options)
        for has_room in (True, False):
            Job.has_room = lambda *_: has_room
            lazy = (da.from_array(x, 9) + 1).rechunk(7) - 1
            got = sw.pyramid(lazy, r"{tmp_path}/lazy", force=True, **options)
            assert all(np.array_equal(got[level], expected[level]) for level in "01")
    """
    run_python(script, DASK_ARRAY__QUERY_PLANNING=True)


def test_automatic_factors_wait_for_the_coarse_axis(command, either_way):
    np.save("a.npy", x := VOLUME)
    command("pyramid a.npy b.zarr --factors Auto --voxel-size 2000x500x500nm --layout XYZ --levels 4")
    command("pyramid a.npy c.zarr --factors auto --voxel-size 2,0.5,0.5 --levels 4")
    for (a, *place), (b, *other) in zip(levels("b.zarr"), levels("c.zarr")):
        assert a.shape[::-1] == b.shape and [row[::-1] for row in place] == other
    found = levels("c.zarr")
    assert [scale for _, scale, _ in found] == [[2, 0.5, 0.5], [2, 1, 1], [4, 2, 2], [8, 4, 4]]
    assert [level.shape for level, _, _ in found] == [(13, 22, 27), (13, 11, 14), (7, 6, 7), (4, 3, 4)]
    assert found[3][2] == [3, 1.75, 1.75]
    assert_same_bits(found[1][0], sw.resize(x, (11, 14), factors=0.5, layout="TYX"))


@pytest.mark.parametrize("factors", [(1, 3, 4), (5, 2, 1)])
def test_any_factor_is_exact_and_rounds_up(command, either_way, factors):
    ramps = np.indices((16, 25, 33), "float32")
    zarr.create_array("a.zarr", data=ramps, chunks=(1, 4, 9, 8), dimension_names=list("czyx"))
    command("pyramid a.zarr b.zarr --levels 2 --factors", str(factors))
    level, scale, translation = levels("b.zarr")[1]
    assert scale[1:] == list(factors) and level.shape[1:] == tuple(-(-np.array([16, 25, 33]) // factors))
    for axis, got in enumerate(level):  # each voxel holds its own place; the last ones lean on the edge
        places = translation[1 + axis] + scale[1 + axis] * np.indices(got.shape)[axis]
        np.testing.assert_allclose(got[1:-2, 1:-2, 1:-2], places[1:-2, 1:-2, 1:-2], atol=1e-4)
        assert got.max() >= ramps[axis].max() - 0.6 * factors[axis]


def test_chunks_and_shards_are_chosen_or_kept(command, either_way):
    def stored(path):
        return {(array.chunks, array.shards) for array in zarr.open_group(path).array_values()}

    np.save("a.npy", x := np.uint8(VOLUME[:12].reshape(2, 6, 22, 27)))
    command("pyramid a.npy b.zarr --layout CZYX --levels 2 --chunks 2,4,8 --shards 16x8x4")
    command("pyramid b.zarr c.zarr --levels 3")
    command("resize b.zarr d.zarr --scale 0.7")
    assert stored("b.zarr") == stored("c.zarr") == stored("d.zarr") == {((1, 2, 4, 8), (1, 4, 8, 16))}
    assert_same_bits(levels("d.zarr")[0][0], sw.resize(x, scale=0.7, layout="CZYX"))
    command("pyramid b.zarr e.zarr --ome-version 0.4")
    assert stored("e.zarr") == {((1, 2, 4, 8), None)}
    command("pyramid b.zarr f.zarr --shards 6")
    assert stored("f.zarr") == {((1, 6, 6, 6), (1, 6, 6, 6))}
    assert_same_bits(levels("f.zarr")[0][0], x)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_results_validate(command, version):
    models = pytest.importorskip(f"ome_zarr_models.v0{version[-1]}", exc_type=ImportError)
    omero = {"channels": [{"label": "a"}, {"label": "b", "color": "FF0000"}], "rdefs": {"defaultZ": 99}}
    make_ome_zarr("a.zarr", VOLUME[:12].reshape(2, 6, 22, 27), "czyx", omero=omero)
    add_labels(
        "a.zarr",
        "cells",
        cells := VOLUME[:6] % 2 * 7,
        "zyx",
        **{"image-label": {"colors": [{"label-value": 7}]}},
    )
    Image.fromarray(np.uint8(VOLUME[:4].T)).save("a.png")
    Image.fromarray(np.uint8(VOLUME[0])).convert("P").save("palette.png")
    nibabel.Nifti1Image(np.float32(VOLUME[..., None]), np.diag([-1, 2, 3, 1])).to_filename("a.nii")
    for source, method in (
        ("a.png", "cubic"),
        ("palette.png", "label"),
        ("a.nii", "linear"),
        ("a.zarr", "area"),
    ):
        command(
            "pyramid",
            source,
            "b.zarr",
            "--levels",
            3,
            "--ome-version",
            version,
            "--method",
            method,
            "--force",
        )
        image = models.Image.from_zarr(zarr.open_group("b.zarr", mode="r"))
    assert image.labels is not None and ome_of("b.zarr")["omero"]["channels"][1]["color"] == "FF0000"
    models.ImageLabel.from_zarr(zarr.open_group("b.zarr/labels/cells", mode="r"))
    assert_same_bits(levels("b.zarr/labels/cells")[1][0], sw.resize(cells, (3, 11, 13), method="label"))


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ("--levels 0", "--levels is 0"),
        ("--levels 6", "room for 1 to 5"),
        ("--method smooth --levels 1", "smooth"),
        ("--factors 1.5", "whole numbers"),
        ("--factors 1 --levels 2", "room for 1 to 1"),
        ("--factors auto --voxel-size 1.0,1.0", "step along Z"),
        ("--chunks 1,2,3,4", "has 4 values"),
        ("--chunks 4 --shards 6", "multiple"),
        ("--shards 8 --ome-version 0.4", "--shards needs"),
        ("--ome-version 0.6", "give 0.4 or 0.5"),
    ],
)
def test_refusals(command, options, hint):
    np.save("a.npy", VOLUME)
    assert hint in command(f"pyramid a.npy b.zarr {options}", fails=True)


def test_the_function_is_the_command(command, either_way):
    np.save("a.npy", VOLUME)
    command("pyramid a.npy b.zarr --layout XYZ --voxel-size 3,2,1 --factors 1,2,3 --chunks 2,3,4 --levels 3")
    options = dict(layout="whd", spacing=(1, 2, 3), factors=(3, 2, 1), chunks=(4, 3, 2), levels=3)
    sw.pyramid(np.load("a.npy", "r").astype(">u2"), "c.zarr", **options)
    in_memory = sw.pyramid(zarr.array(VOLUME), zarr.storage.MemoryStore(), **options)
    for (a, *place), (b, *other), name in zip(levels("b.zarr"), levels("c.zarr"), "012", strict=True):
        assert place == other and in_memory[name].chunks == (2, 3, 4)
        assert_same_bits(b, a), assert_same_bits(in_memory[name][...], a)


def test_the_function_refuses_in_its_own_words(tmp_path):
    path = tmp_path / "a.zarr"
    sw.pyramid(VOLUME, path, layout="ZYX")
    for options, message in [
        ({}, "exists; add force=True"),
        (dict(layout="YX"), "pyramid: layout is 'YX'"),
        (dict(shards=8, ome_version="0.4"), "shards needs ome_version 0.5"),
        (dict(spacing=(1, 0, 1)), "spacing is"),
        (dict(factors="half"), "factors is 'half'"),
    ]:
        with pytest.raises(ValueError, match=message):
            sw.pyramid(VOLUME, path, **{"layout": "ZYX"} | options)
    with pytest.raises(ZeroDivisionError):
        failing = da.from_array(VOLUME).map_blocks(lambda block: 1 // 0, meta=VOLUME)
        sw.pyramid(failing, path, layout="ZYX", force=True)
    assert_same_bits(levels(path)[0][0], VOLUME)
    assert list(tmp_path.iterdir()) == [path]
