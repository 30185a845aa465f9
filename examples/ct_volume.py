"""Resample a CT volume and its labels to voxels of 1 mm, and check that the organ keeps its size and place.

python examples/ct_volume.py
"""

import numpy as np

import stridewise as sw


def places(shape, affine):
    """The world coordinates of each voxel, in millimetres."""
    return np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3]


def describe(name, scan, labels, affine):
    organ = labels == 7
    millilitres = organ.sum() * abs(np.linalg.det(affine[:3, :3])) / 1000
    centre = places(labels.shape, affine)[organ].mean(axis=0)
    print(f"{name}: {scan.shape} {scan.dtype}, labels {np.unique(labels).tolist()}")
    print(f"  organ of {millilitres:.1f} ml at {centre.round(1).tolist()} mm, {scan[organ].mean():.0f} HU")
    return millilitres, centre


# A phantom with thick slices: air, a body (label 1), and an organ inside it (label 7).
affine = np.array([[-0.7, 0, 0, 56], [0, 0.7, 0, -56], [0, 0, 2.5, -50], [0, 0, 0, 1]])
world = places((160, 160, 40), affine)
labels = (np.hypot(world[..., 0], world[..., 1]) < 50).astype("uint8")
labels[np.linalg.norm(world - (12, -8, 5), axis=-1) < 22] = 7
scan = np.select([labels == 7, labels == 1], [120, 40], -1000).astype("int16")

# With a file: image = nibabel.load(path); scan, affine = np.asarray(image.dataobj), image.affine
new_scan, new_affine = sw.respace(scan, affine, 1.0)
new_labels, _ = sw.respace(labels, affine, 1.0, method="label")  # "linear" would invent the labels 2 to 6

size, centre = describe("before", scan, labels, affine)
new_size, new_centre = describe("after", new_scan, new_labels, new_affine)
assert abs(new_size / size - 1) < 0.02 and abs(new_centre - centre).max() < 0.3
