"""Put a PET scan on the oblique grid of a CT scan, check that its hot spot stays in place, and draw both.

pip install . matplotlib
python examples/oblique_grid.py [oblique_grid.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import stridewise as sw

SPOT = np.array([24.0, -14, 6])  # millimetres


def centred(shape, spacing, degrees=0.0):
    """The affine of a grid about the origin, tilted as a gantry is."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    linear = np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]]) * spacing
    return np.block([[linear, -linear @ (np.array(shape)[:, None] - 1) / 2], [np.eye(4)[3]]])


def places(shape, affine):
    return np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3]


def phantom(shape, affine):
    """Whether each voxel is in the body, and its distance from the spot."""
    world = places(shape, affine)
    return np.linalg.norm(world / (62, 46, 54), axis=-1) < 1, np.linalg.norm(world - SPOT, axis=-1)


# With two images from nibabel: sw.respace(pet.get_fdata(), pet.affine, to=(ct.shape, ct.affine))
ct_affine, pet_affine = centred((150, 130, 64), (-1, 1, 2), degrees=25), centred((36, 30, 28), 4)
body, distance = phantom((150, 130, 64), ct_affine)
ct = np.select([distance < 9, body], [150, 40], -1000).astype("int16")
body, distance = phantom((36, 30, 28), pet_affine)
pet = np.float32(body + 12 * np.exp(-((distance / 8) ** 2)))

on_ct, affine = sw.respace(pet, pet_affine, to=(ct.shape, ct_affine), method="spline")

hot = on_ct > 4
found = np.average(places(ct.shape, affine)[hot], axis=0, weights=on_ct[hot])
print(
    f"PET {pet.shape} on the CT's grid {on_ct.shape}: the spot is {np.linalg.norm(found - SPOT):.2f} mm off"
)
assert np.linalg.norm(found - SPOT) < 0.2

figure = Figure(figsize=(10, 3.2), layout="constrained")
(ct_slice, *_), (pet_slice, *_) = (np.unravel_index(scan.argmax(), scan.shape) for scan in (on_ct, pet))
own, scan, fused = figure.subplots(1, 3)
own.imshow(pet[pet_slice].T, "hot", origin="lower")
for axes in (scan, fused):
    axes.imshow(ct[ct_slice].T, "gray", vmin=-200, vmax=200, origin="lower", aspect=2)
fused.imshow(on_ct[ct_slice].T, "hot", alpha=0.6, origin="lower", aspect=2)
for axes, title in zip(
    (own, scan, fused), ("PET on its own grid", "CT, tilted by 25°", "PET on the CT's grid")
):
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "oblique_grid.png")
