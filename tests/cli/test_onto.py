"""`resize --onto` gives what `respace(to=)` does, and the reference's geometry."""

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

nibabel, tifffile = map(pytest.importorskip, ("nibabel", "tifffile"))

SCAN, SHAPE = random_array((12, 20, 18), "int16") // 64, (22, 17, 30)
AFFINE = np.diag([2.0, -1, 1.5, 1])
OBLIQUE = np.array([[0, -0.75, 1, 4], [0.5, 0, 0, -15], [0, 1, 0.75, -3], [0, 0, 0, 1]])
FLIPPED = np.array([[0, 0, -1, 26.25], [0.5, 0, 0, -15], [0, 2, 0, -3], [0, 0, 0, 1]])


def save(name, data, affine):
    nibabel.save(image := nibabel.Nifti1Image(data, affine), name)
    return image


@pytest.mark.parametrize("affine", [OBLIQUE, FLIPPED], ids=["oblique", "flipped"])
def test_it_is_respace(command, either_way, affine):
    save("a.nii.gz", SCAN, AFFINE), save("r.nii", np.zeros(SHAPE, "u1"), affine)
    command("resize a.nii.gz b.nii --onto r.nii --fill -1024")
    result, (expected, _) = nibabel.load("b.nii"), sw.respace(SCAN, AFFINE, to=(SHAPE, affine), fill=-1024)
    assert_same_bits(np.asarray(result.dataobj), expected)
    assert (result.affine == affine).all() and (expected == -1024).any()


def test_time_and_scaling_are_the_sources(command):
    image = nibabel.Nifti1Image(np.stack([SCAN, -SCAN], -1), AFFINE)
    image.header.set_slope_inter(2, -1024), image.header.set_zooms((2, 1, 1.5, 7))
    nibabel.save(image, "a.nii"), save("r.nii", np.zeros(SHAPE, "u1"), OBLIQUE)
    command("resize a.nii b.nii --onto r.nii --method nearest")
    result, values = nibabel.load("b.nii"), nibabel.load("a.nii").get_fdata()
    expected, _ = sw.respace(values, AFFINE, to=(SHAPE, OBLIQUE), method="nearest", layout="XYZT")
    assert (result.get_fdata() == expected).all() and result.header.get_zooms() == (0.5, 1.25, 1.25, 7)


def test_files_with_only_voxel_sizes_share_their_first_voxel(command):
    for name, data, step in (("a", SCAN[0], 2), ("r", np.zeros((12, 7), "u1"), 4)):
        tifffile.imwrite(f"{name}.ome.tif", data, metadata={"PhysicalSizeX": step, "PhysicalSizeY": step})
    command("resize a.ome.tif b.npy --onto r.ome.tif --no-antialias")
    assert_same_bits(np.load("b.npy"), np.pad(SCAN[0, ::2, :14:2], [(0, 2), (0, 0)]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.nii b.nii --onto plain.npy", "the reference gives none along Z, Y, X"),
        ("plain.npy b.nii --onto a.nii", "add --voxel-size"),
        ("plain.npy b.nii --onto a.nii --voxel-size 1", "states no orientation"),
        ("a.nii b.nii --onto missing.nii", "missing.nii"),
        ("a.nii b.nii --onto a.nii --scale 2", "give one of"),
        ("a.nii b.nii --onto a.nii --like scipy", "--like"),
        ("a.nii b.nii --scale 2 --fill 3", "--fill goes with --onto"),
    ],
)
def test_grids_that_cannot_be_related(command, arguments, message):
    save("a.nii", SCAN, AFFINE), np.save("plain.npy", SCAN)
    assert message in command(f"resize {arguments}", fails=True)
