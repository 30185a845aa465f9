"""Lists and boxes have the CPU's pixels."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from arrays import assert_same_bits, random_array
from gpu_runs import DEVICE, check_list, on_device

import stridewise as sw
from stridewise._gpu.preprocess import lists, packing

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from lanes that the interpreter masks


@pytest.mark.parametrize(
    ("dtype", "like", "method"),
    [
        ("u1", "pillow", "cubic"),
        ("u1", None, "linear"),
        ("u1", "opencv", "linear"),
        ("i8", "pillow", "nearest"),
        ("u1", None, "label"),
    ],
)
def test_random_geometry_has_the_cpus_bytes(dtype, like, method, rng):
    check_list(rng, dtype, like=like, method=method)


def test_each_image_takes_its_own_arithmetic():
    images, sizes = [random_array((6, 12, 3), "u1")] * 4, [[3, 6], [2, 4], [5, 7], [7, 9]]
    options = dict(size=sizes, pad="largest", to="HWC", like="opencv", method="area", dtype="u1")
    got = sw.preprocess(list(map(on_device, images)), **options)
    assert_same_bits(got.cpu().numpy(), sw.preprocess(images, **options))


def test_clips_and_patches_with_tables_that_outgrow_their_buffer(monkeypatch):
    monkeypatch.setattr(packing, "_FIRST_GUESS", 1)
    monkeypatch.setattr(lists, "_packers", {})
    clip, boxes = random_array((2, 3, 12, 15), "f4"), [[1, 2, 9, 7], [4, 3, 2, 11]]
    options = dict(boxes=boxes, pad=6, fill="mean", mean=0.5, layout="TCHW", to="CTHW", patch=2)
    options |= dict(rescale=0.5, dtype="float16", like="torch", antialias=False)
    got, where = sw.preprocess(on_device(clip), 4, return_placement=True, **options)
    np.testing.assert_allclose(got.cpu(), sw.preprocess(clip, 4, **options), rtol=1e-3, atol=1e-6)
    assert where.region.device == got.device


def test_a_stack_is_padded_and_flipped():
    stack = random_array((2, 9, 14, 3), "u1")
    options = dict(longest=8, crop=(6, 7), flip=True, pad=9, fill=(1, 2, 3), dtype="u1")
    assert_same_bits(
        sw.preprocess(on_device(stack), **options).cpu().numpy(), sw.preprocess(stack, **options)
    )


def test_boxes_of_a_clip_have_their_gradient():
    x, boxes = torch.randn(2, 1, 6, 7, device=DEVICE).requires_grad_(), [[0, 1, 4, 5], [2, 2, 4, 3]]
    options = dict(rescale=2, like="torch", antialias=False, layout="TCHW", to="TCHW")
    ours = sw.preprocess(x, (3, 5), boxes=boxes, flip=[False, True], **options)
    first, second = (
        F.interpolate(2 * x[..., t : t + h, a : a + w], (3, 5), mode="bilinear") for t, a, h, w in boxes
    )
    theirs, dy = torch.stack([first, second.flip(-1)]), torch.randn_like(ours)
    torch.testing.assert_close(*[(y, torch.autograd.grad(y, x, dy)) for y in (ours, theirs)])
