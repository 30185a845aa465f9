"""Patches and fold against the real torch, Eigen and ONNX."""

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

GEOMETRIES = [
    (3, dict(padding=1)),
    ((2, 3), dict(stride=(2, 3), dilation=(3, 1), padding=(0, 2))),
    (7, dict(stride=2, padding=3)),
    (4, dict(stride=4)),
]


@pytest.mark.parametrize(("size", "options"), GEOMETRIES)
def test_torch_unfold_and_fold_bit_for_bit(size, options):
    torch = pytest.importorskip("torch")
    x = random_array((2, 3, 21, 38))
    expected = torch.nn.functional.unfold(torch.from_numpy(x), size, **options).numpy()
    assert_same_bits(sw.patches(x, size, like="torch", **options), expected)
    columns = random_array(expected.shape)
    expected = torch.nn.functional.fold(torch.from_numpy(columns), x.shape[2:], size, **options).numpy()
    assert_same_bits(sw.fold(columns, x.shape, size, like="torch", **options), expected)


@pytest.mark.parametrize("channels", [3, 32])
@pytest.mark.parametrize(
    ("size", "options"),
    [
        (3, dict(padding="valid")),
        (5, dict(padding="same")),
        (11, dict(padding="same", stride=4)),
        (1, dict(padding="same", stride=4)),
        (3, dict(padding="same", dilation=4)),
        ((2, 3), dict(padding=((1, 0), (2, 3)), stride=(1, 2), inflate=(2, 3))),
    ],
)
def test_eigen_image_patches(size, options, channels):
    native = pytest.importorskip("native")
    x = random_array((2, 16, 19, channels))
    run, expected = native.eigen_patches(x, size, pad_value=1.5, **options)
    run()
    expected = expected.reshape(2, -1, *expected.shape[3:])
    for count in (1, 2, 4, 8):
        with sw.threads(count):
            assert_same_bits(sw.patches(x, size, fill=1.5, like="eigen", **options), expected)


def test_onnx_col2im_of_a_volume():
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    shape, size = (1, 2, 4, 5, 6), (2, 3, 2)
    options = dict(stride=(1, 2, 1), dilation=(1, 1, 2), padding=((1, 0), (0, 2), (1, 1)), like="onnx")
    columns = random_array(sw.plan(sw.patches, sw.Spec(shape, "f4"), size, **options).output.shape)
    node = onnx.helper.make_node(
        "Col2Im",
        ["x", "image", "block"],
        ["y"],
        strides=[1, 2, 1],
        dilations=[1, 1, 2],
        pads=[1, 0, 1, 0, 2, 1],
    )
    feeds = {"x": columns, "image": np.int64(shape[2:]), "block": np.int64(size)}
    (expected,) = ReferenceEvaluator(node).run(None, feeds)
    np.testing.assert_allclose(sw.fold(columns, shape, size, **options), expected, atol=1e-6)
