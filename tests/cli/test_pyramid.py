from collections import Counter

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

tifffile, nibabel, zarr, Image = map(pytest.importorskip, ("tifffile", "nibabel", "zarr", "PIL.Image"))

VOLUME = random_array((13, 22, 27), "uint16")


def levels(path):
    """The axes of an OME-Zarr 0.5 image, and each level's array, scale and translation."""
    group = zarr.open_group(path, mode="r")
    assert (group.metadata.zarr_format, group.attrs["ome"]["version"]) == (3, "0.5")
    (multiscale,), found = group.attrs["ome"]["multiscales"], []
    for dataset in multiscale["datasets"]:
        array, (scale, translation) = group[dataset["path"]], dataset["coordinateTransformations"]
        assert array.metadata.dimension_names == tuple(axis["name"] for axis in multiscale["axes"])
        found.append((array[...], np.array(scale["scale"]), np.array(translation["translation"])))
    return multiscale["axes"], found


@pytest.mark.parametrize("method", ["linear", "label"])
def test_each_level_halves_the_last_and_covers_the_same_box(command, either_way, method):
    x = VOLUME % 3 if method == "label" else VOLUME
    metadata = {"axes": "ZYX", "spacing": 3.0, "unit": "um"}
    tifffile.imwrite("a.tif", x, imagej=True, resolution=(4, 2), metadata=metadata)
    command("pyramid", "a.tif", "b.ome.zarr", "--levels", 5, "--method", method)
    axes, found = levels("b.ome.zarr")
    assert axes == [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    assert [level.shape for level, _, _ in found] == [x.shape, (6, 11, 13), (3, 5, 6), (1, 2, 3), (1, 1, 1)]
    spacing = np.array([3, 0.5, 0.25])
    for level, scale, translation in found:
        x = sw.resize(x, level.shape, method=method)
        assert_same_bits(level, x)
        np.testing.assert_allclose(scale * level.shape, spacing * VOLUME.shape)
        np.testing.assert_allclose(translation - scale / 2, -spacing / 2)


def test_the_source_is_read_once(command, monkeypatch):
    monkeypatch.setattr("stridewise._cli.stored.BLOCK_BYTES", 3000)
    zarr.create_array("a.zarr", data=VOLUME, chunks=(5, 7, 9))
    reads, get = Counter(), zarr.storage.LocalStore.get

    async def counted(store, key, *args, **options):
        reads[key] += store.root.name == "a.zarr" and key.startswith("c/")
        return await get(store, key, *args, **options)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", counted)
    command("pyramid", "a.zarr", "b.zarr", "--levels", 3)
    counts = [count for count in reads.values() if count]
    assert len(counts) == 3 * 4 * 3 and set(counts) == {1}


def test_a_photograph_has_its_channels_first(command):
    x = random_array((40, 1030, 3), "uint8")
    Image.fromarray(x).save("a.png")
    command("pyramid", "a.png", "b.zarr")
    axes, found = levels("b.zarr")
    assert [axis["type"] for axis in axes] == ["channel", "space", "space"]
    assert [level.shape[2] for level, _, _ in found] == [1030, 515, 257, 128]
    assert_same_bits(found[1][0], sw.resize(x.transpose(2, 0, 1), (20, 515), layout="CHW"))
    assert (found[1][1].tolist(), found[1][2].tolist()) == ([1, 2, 2], [0, 0.5, 0.5])


def test_places_survive_from_nifti_through_ome_zarr(command):
    affine = nibabel.affines.from_matvec(np.diag([0.5, 1, 2]), [10, 20, 30])
    image = nibabel.Nifti1Image(VOLUME[:12, :, :26].reshape(12, 22, 13, 2), affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = 2.5
    image.to_filename("a.nii")
    command("pyramid", "a.nii", "b.zarr", "--levels", 2)
    axes, ((level, scale, translation), _) = levels("b.zarr")
    assert [axis["unit"] for axis in axes] == ["second", *["millimeter"] * 3]
    assert (scale.tolist(), translation.tolist()) == ([2.5, 2, 1, 0.5], [0, 30, 20, 10])
    assert_same_bits(level, np.asarray(image.dataobj).T)
    command("resize", "b.zarr", "c.zarr", "--size", "11,6")
    ((_, scale, translation),) = levels("c.zarr")[1]
    assert (scale.tolist(), translation.tolist()) == ([2.5, 2, 2, 1], [0, 30, 20.5, 10.25])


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
    level, scale, translation = levels("b.zarr")[1][1]
    assert level.shape == (13, 11, 13)
    np.testing.assert_allclose([scale[1], translation[1]], [1, 1.25])


def test_on_a_cluster(command, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("stridewise._cli.stored.BLOCK_BYTES", 3000)
    np.save("a.npy", VOLUME)
    local = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False})
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        command("pyramid", "a.npy", "b.zarr", "--levels", 3, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 10
    assert_same_bits(levels("b.zarr")[1][2][0], sw.resize(sw.resize(VOLUME, (6, 11, 13)), (3, 5, 6)))


@pytest.mark.parametrize("options", ["--levels 0", "--levels 6", "--method smooth"])
def test_refusals(command, options):
    np.save("a.npy", VOLUME)
    assert options.split()[1] in command("pyramid", "a.npy", "b.zarr", *options.split(), fails=True)
