"""`stridewise resize` on TIFF stacks, NIfTI, .npy and Zarr."""

from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

tifffile, nibabel, zarr = map(pytest.importorskip, ("tifffile", "nibabel", "zarr"))

VOLUME = random_array((12, 20, 26), "uint16")
HALF = (6, 10, 13)
OBLIQUE = np.array([[0, -0.6, 2.0, 30], [-0.5, 0, 0, -12], [0, 0.8, 1.5, 7], [0, 0, 0, 1]])


def page_by_page(path, x):
    with tifffile.TiffWriter(path) as file:
        for page in x:
            file.write(page)


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x).astype(">u2")),
    "a.zarr": lambda path, x: zarr.create_array(path, data=x, chunks=(5, 7, 9)),
    "second": lambda path, x: zarr.create_array(path, data=x, chunks=(1, 20, 26), zarr_format=2),
    "group.ZARR": lambda path, x: zarr.open_group(path).create_array("raw", data=x),
    "a.TIF": tifffile.imwrite,
    "big-endian.tiff": lambda path, x: tifffile.imwrite(
        path, x, byteorder=">", imagej=True, metadata={"axes": "ZYX"}
    ),
    "tiled.tif": lambda path, x: tifffile.imwrite(path, x, compression="zlib", tile=(16, 16), metadata=None),
    "strips.tif": lambda path, x: tifffile.imwrite(path, x, compression="zlib", rowsperstrip=7),
    "deep.tif": lambda path, x: tifffile.imwrite(
        path, x, compression="zlib", tile=(8, 16, 16), volumetric=True
    ),
    "pages.tif": page_by_page,
}
READERS = {"b.npy": np.load, "b.tif": tifffile.imread, "b.zarr": lambda path: zarr.open_array(path)[...]}


@pytest.mark.parametrize("source", WRITERS)
def test_each_format_to_each(command, either_way, source):
    WRITERS[source](source, VOLUME)
    for result, read in READERS.items():
        command("resize", source, result, "--scale", 0.5)
        got = read(result)
        assert_same_bits(got.astype(got.dtype.name), sw.resize(VOLUME, HALF))


def test_sizes_and_layouts(command):
    np.save("a.npy", VOLUME)
    for options, shape in {
        "--size 5,7": (12, 5, 7),
        "--size 3,5,7": (3, 5, 7),
        "--scale 1,0.5,2": (12, 10, 52),
    }.items():
        command("resize", "a.npy", "b.npy", "--force", *options.split())
        assert_same_bits(np.load("b.npy"), sw.resize(VOLUME, shape))
    command("resize", "a.npy", "b.npy", "--force", "--scale", 0.5, "--layout", "hwc")
    assert np.load("b.npy").shape == (6, 10, 26)
    np.save("a.npy", VOLUME[..., :3])
    assert "YXC (12, 20, 3) -> (6, 10, 3)" in command("resize", "a.npy", "c.png", "--scale", 0.5)
    np.save("a.npy", VOLUME[None])
    assert "--layout CZYX" in command("resize", "a.npy", "c.npy", "--scale", 0.5, fails=True)


def test_an_imagej_hyperstack_keeps_its_axes_and_spacing(command, either_way):
    x = VOLUME.reshape(2, 6, 2, 10, 26)
    metadata = {"axes": "TZCYX", "spacing": 3.0, "unit": "um", "finterval": 0.5}
    tifffile.imwrite("a.tif", x, imagej=True, resolution=(4, 2), metadata=metadata)
    command("resize", "a.tif", "b.tif", "--scale", 0.5)
    with tifffile.TiffFile("b.tif") as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("TZCYX", (2, 1))
        assert [file.imagej_metadata[name] for name in ("spacing", "unit", "finterval")] == [6, "um", 0.5]
        assert_same_bits(file.asarray(), sw.resize(x, scale=0.5, layout="TZCYX"))


def test_ome_tiff_to_a_spacing(command, either_way):
    sizes = {"PhysicalSizeZ": 2.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25}
    tifffile.imwrite("a.ome.tif", VOLUME, metadata={"axes": "ZYX", **sizes})
    command("resize", "a.ome.tif", "b.ome.tif", "--spacing", 0.001)
    with tifffile.TiffFile("b.ome.tif") as file:
        assert file.series[0].shape == (24, 10, 7)
        assert all(f'{name}="1.0"' in file.ome_metadata for name in sizes)


def world(image, affine=None):
    """The place of each voxel."""
    places = np.moveaxis(np.indices(image.shape[:3]), 0, -1)
    return nibabel.affines.apply_affine(image.affine if affine is None else affine, places)


@pytest.mark.parametrize(
    "options",
    [
        "--spacing 1",
        "--spacing 0.3,1.7,2",
        "--size 17,31,9",
        "--scale 1.3",
        "--scale 1.3 --like torch",
        "--size 17,31,40 --like scipy",
    ],
)
def test_every_voxel_stays_where_it_was(command, options):
    image = nibabel.Nifti1Image(np.zeros((20, 22, 18), "float32"), OBLIQUE)
    image = nibabel.Nifti1Image(np.float32(world(image) @ [1, 2, 3]), OBLIQUE)
    scanner = OBLIQUE + np.eye(4, k=3) * 5
    image.set_qform(scanner, 1)
    image.set_sform(OBLIQUE, 4)
    image.to_filename("a.nii")
    command("resize", "a.nii", "b.nii", *options.split())
    got, inside = nibabel.load("b.nii"), np.s_[2:-2, 2:-2, 2:-2]
    np.testing.assert_allclose(got.get_fdata()[inside], (world(got) @ [1, 2, 3])[inside], atol=0.3)
    np.testing.assert_allclose(got.get_qform(), got.get_sform() + np.eye(4, k=3) * 5, atol=1e-3)
    assert (got.header["qform_code"], got.header["sform_code"]) == (1, 4)
    if options == "--spacing 1":
        np.testing.assert_allclose(got.header.get_zooms(), 1, rtol=1e-6)


@pytest.mark.parametrize("source", ["a.nii", "a.nii.gz", "A.NII.GZ"])
@pytest.mark.parametrize("kind", ["Nifti1Image", "Nifti2Image"])
def test_slope_and_intercept(command, either_way, source, kind):
    stored = (VOLUME % 4000).astype("int16").reshape(12, 20, 13, 2)
    image = getattr(nibabel, kind)(stored, OBLIQUE)
    image.header.set_slope_inter(0.5, -1024)
    image.header["pixdim"][4] = 2.5
    image.to_filename(source.lower())
    Path(source.lower()).rename(source)
    for result in ("b.nii.gz", "b.npy"):
        command("resize", source, result, "--size", "6,10,13")
    got, expected = nibabel.load("b.nii.gz"), sw.resize(stored * 0.5 - 1024, HALF, layout="XYZT")
    assert (type(got), got.get_data_dtype(), got.header.get_zooms()[3]) == (type(image), "int16", 2.5)
    np.testing.assert_allclose(got.get_fdata(), expected, atol=0.251)
    np.testing.assert_allclose(np.load("b.npy"), expected, atol=1e-3)


def test_spacing_is_in_millimetres_and_labels_stay_labels(command):
    image = nibabel.Nifti1Image((VOLUME % 3 * 7).astype("uint8"), np.diag([500, 500, 500, 1]))
    image.header.set_xyzt_units("micron")
    image.to_filename("a.nii")
    command("resize", "a.nii", "b.nii", "--spacing", 1, "--method", "label")
    got = nibabel.load("b.nii")
    assert got.header.get_zooms() == (1000,) * 3
    assert_same_bits(np.asarray(got.dataobj), sw.resize(np.asarray(image.dataobj), HALF, method="label"))


def test_a_single_slice(command):
    nibabel.Nifti1Image(VOLUME[0], np.eye(4)).to_filename("a.nii")
    command("resize", "a.nii", "b.nii", "--scale", 0.5)
    assert_same_bits(np.asarray(nibabel.load("b.nii").dataobj), sw.resize(VOLUME[0], HALF[1:]))
    command("resize a.nii c.nii --spacing 0.5")
    assert nibabel.load("c.nii").shape == (40, 52) and nibabel.load("c.nii").header.get_zooms() == (0.5, 0.5)


def test_between_tiff_and_nifti_x_stays_x(command):
    metadata = {"axes": "ZYX", "spacing": 3.0, "unit": "um"}
    tifffile.imwrite("a.tif", VOLUME, imagej=True, resolution=(4, 2), metadata=metadata)
    command("resize", "a.tif", "b.nii", "--scale", 0.5)
    np.testing.assert_allclose(nibabel.load("b.nii").header.get_zooms(), (0.0005, 0.001, 0.006), rtol=1e-6)
    command("resize", "b.nii", "c.tif", "--scale", 1)
    assert_same_bits(tifffile.imread("c.tif"), sw.resize(VOLUME, HALF))


def test_identify_follows_the_axes_of_each_format(command, few_candidates):
    tifffile.imwrite("a.tif", VOLUME)
    command("resize", "a.tif", "b.nii", "--scale", "0.5")
    assert "None is exact" not in command("identify", "a.tif", "b.nii")


def test_spacing_turns_with_a_tiff(command):
    turned = [(274, "H", 1, 6, True)]
    tifffile.imwrite("a.tif", VOLUME[0], resolution=(10, 20), resolutionunit="CENTIMETER", extratags=turned)
    command("resize", "a.tif", "b.nii", "--scale", "1")
    image = nibabel.load("b.nii")
    assert image.shape == (20, 26)
    np.testing.assert_allclose(image.header.get_zooms(), (0.5, 1.0))


def test_nifti_gets_the_time_step(command):
    metadata = {"axes": "TYX", "finterval": 2.5, "unit": "um"}
    tifffile.imwrite("a.tif", VOLUME, imagej=True, metadata=metadata)
    command("resize", "a.tif", "b.nii", "--scale", "0.5")
    header = nibabel.load("b.nii").header
    assert (header.get_zooms()[3], header.get_xyzt_units()[1]) == (2.5, "sec")
