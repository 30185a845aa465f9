import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw


@pytest.mark.parametrize("to", ["nchw", "nhwc", "nChw8c", "nChw16c"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c", "nChw16c"])
def test_onednn_reorder(layout, to):
    native = pytest.importorskip("native")
    x = sw.reorder(random_array((2, 19, 5, 7)), "nchw", layout)
    run, expected = native.onednn_reorder(x, layout, to, channels=19)
    run()
    assert_same_bits(sw.reorder(x, layout, to, channels=19), expected)


@pytest.mark.parametrize("axes", [(1, 0, 2), (2, 0, 1), (2, 1, 0)])
def test_eigen_shuffle(axes):
    x = random_array((9, 20, 33))
    run, expected = pytest.importorskip("native").eigen_shuffle(x, axes)
    run()
    assert_same_bits(sw.transpose(x, axes), expected)


def test_torch_pixel_shuffle():
    torch, x = pytest.importorskip("torch"), random_array((2, 18, 6, 9))
    assert_same_bits(
        sw.depth_to_space(x, 3, like="torch"), torch.pixel_shuffle(torch.from_numpy(x), 3).numpy()
    )
    assert_same_bits(
        sw.space_to_depth(x, 3, like="torch"), torch.pixel_unshuffle(torch.from_numpy(x), 3).numpy()
    )
