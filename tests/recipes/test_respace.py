import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from warp_peers import itk_image

import stridewise as sw

TURN = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, -1]])
AFFINE = np.block([[TURN * [2.5, 0.7, 0.9], np.array([[10], [-20], [5]])], [np.eye(4)[3]]])


def world(affine, shape):
    return np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3]


def test_every_point_stays_where_it_was():
    ramp = world(AFFINE, (9, 21, 16)) @ [1, 2, -3]
    volume, affine = sw.respace(ramp, AFFINE, (1.1, 1.3, 0.5), antialias=False)
    assert volume.shape == (20, 11, 29)
    np.testing.assert_allclose(affine[:3, :3], TURN * [1.1, 1.3, 0.5], atol=1e-14)
    np.testing.assert_allclose(
        world(affine, volume.shape).mean((0, 1, 2)), world(AFFINE, ramp.shape).mean((0, 1, 2))
    )
    inner = np.s_[1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(volume[inner], (world(affine, volume.shape) @ [1, 2, -3])[inner], atol=1e-11)


def test_the_same_spacing_changes_nothing():
    x = random_array((3, 4, 5), "int16")
    volume, affine = sw.respace(x, AFFINE, (2.5, 0.7, 0.9), method="cubic")
    assert_same_bits(volume, x)
    assert (affine == AFFINE).all()


def test_the_spacing_is_exact_even_if_the_length_stays():
    volume, _ = sw.respace(np.arange(9.0).reshape(9, 1, 1), np.eye(4), (0.95, 1, 1))
    np.testing.assert_allclose(volume.ravel(), 4 + 0.95 * np.arange(-4, 5))


def test_a_spacing_wider_than_the_volume_leaves_one_voxel():
    volume, affine = sw.respace(np.arange(27.0).reshape(3, 3, 3), np.eye(4), 1000)
    np.testing.assert_allclose(volume, [[[13]]])
    assert affine[:3, 3].tolist() == [1, 1, 1]


def test_labels_with_a_layout():
    x = random_array((2, 6, 8, 8), "uint8") % 3 * 50
    volume, _ = sw.respace(x, np.diag([2, 0.5, 0.5, 1]), 1, method="label", layout="CZYX")
    assert_same_bits(volume, sw.resize(x, (12, 4, 4), method="label", layout="CZYX"))


def test_a_tensor_that_carries_an_affine_does_not_pass_it_on():
    torch = pytest.importorskip("torch")

    class Scan(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs)
            if isinstance(result, Scan):
                result.affine = AFFINE
            return result

    x = torch.ones(3, 4, 5, requires_grad=True)
    volume, _ = sw.respace(x.as_subclass(Scan), AFFINE, 1.0)
    assert type(volume) is torch.Tensor and not hasattr(volume, "affine")
    volume.sum().backward()
    assert x.grad.sum().item() == pytest.approx(volume.numel())


@pytest.mark.parametrize(
    ("shape", "affine", "spacing", "message"),
    [
        ((4, 4), np.eye(4), 1, "three axes"),
        ((4, 4, 4), np.eye(3), 1, r"\(4, 4\)"),
        ((4, 4, 4), np.diag([1, 0, 1, 1]), 1, "column of zeros"),
        ((4, 4, 4), np.eye(4) * np.nan, 1, "finite"),
        ((4, 4, 4), np.eye(4), 0, "positive"),
        ((4, 4, 4), np.eye(4), 1e-300, "at most"),
        ((4, 4, 4), np.eye(4), (1, 2), "3 spatial axes"),
    ],
)
def test_bad_arguments(shape, affine, spacing, message):
    with pytest.raises(ValueError, match=f"^respace: .*{message}"):
        sw.respace(np.zeros(shape), affine, spacing)


def grid(linear, offset):
    return AFFINE @ np.block([[np.array(linear, float), np.array(offset, float)[:, None]], [np.eye(4)[3]]])


def by_itk(x, shape, affine, interpolator):
    sitk = pytest.importorskip("SimpleITK")
    images = itk_image(x, AFFINE), itk_image(np.zeros(shape), affine)
    return sitk.GetArrayFromImage(
        sitk.Resample(*images, sitk.Transform(), getattr(sitk, interpolator), -9.0)
    ).T


GRIDS = {
    "oblique": grid([[0.7, 0.2, -0.1], [-0.3, 0.9, 0.2], [0.1, 0.3, 1.1]], [-1.03, 1.07, -3.01]),
    "parallel": grid(np.diag([0.7, 1.3, 0.45]), [-1.13, -0.41, 2.02]),
    "flipped and permuted": grid([[0, -0.7, 0], [0, 0, 1.3], [-0.9, 0, 0]], [8.03, -2.91, 7.27]),
    "apart": grid(np.eye(3), [0, 40, 0]),
}


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize(
    ("method", "interpolator"), [("linear", "sitkLinear"), ("nearest", "sitkNearestNeighbor")]
)
def test_another_grid_is_as_in_itk(name, method, interpolator):
    x, shape = random_array((7, 9, 8)), (12, 13, 10)
    volume, affine = sw.respace(x, AFFINE, to=(shape, GRIDS[name]), method=method, antialias=False, fill=-9)
    np.testing.assert_allclose(volume, by_itk(x, shape, GRIDS[name], interpolator), atol=2e-6, strict=True)
    assert (affine == GRIDS[name]).all()


def test_a_parallel_grid_is_antialiased():
    x = random_array((2, 8, 12, 6))
    coarse, affine = sw.respace(x, AFFINE, (5, 2.1, 0.9), layout="CZYX")
    volume, _ = sw.respace(x, AFFINE, to=(coarse.shape[1:], affine), layout="CZYX")
    np.testing.assert_allclose(volume, coarse, atol=1e-6)


def test_the_same_grid_from_a_file_in_float32_changes_nothing():
    x = random_array((5, 6, 7))
    stored = grid([[0, 0, 1], [-1, 0, 0], [0, 1, 0]], [0, 5, 0]).astype("f4")
    assert_same_bits(sw.respace(x, AFFINE, to=((6, 7, 5), stored))[0], x[:, ::-1].transpose(1, 2, 0).copy())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(), "exactly one"),
        (dict(spacing=1, to=((4, 4, 4), AFFINE)), "exactly one"),
        (dict(to=AFFINE), "a pair"),
        (dict(to=((4, 4, 4), np.eye(3))), r"the affine in to has shape \(3, 3\)"),
        (dict(to=((4, 4, 4), GRIDS["oblique"]), antialias=True), "oblique"),
    ],
)
def test_bad_grids(options, message):
    with pytest.raises(ValueError, match=f"^respace: .*{message}"):
        sw.respace(np.zeros((4, 4, 4)), AFFINE, **options)
