"""Boxes, sizes, flips, padding, placements, masks and clips."""

import pickle

import numpy as np
import pytest
from arrays import assert_same_bits, random_array
from processes import run_python
from reference import preprocess as reference

import stridewise as sw
from stridewise._workflows.preprocess.options import Resizer

Image = pytest.importorskip("PIL.Image")

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTOS = [
    random_array((*shape, 3), "uint8", seed) for seed, shape in enumerate([(90, 61), (40, 133), (25, 25)])
]
BOXES = np.array([[10, 5, 70, 33], [0, 100, 40, 33], [3, 4, 1, 20]])
BYTES = {"dtype": "uint8", "to": "HWC"}


def with_pillow(image, size):
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR))


def with_opencv(image, size):
    return pytest.importorskip("cv2").resize(image, size[::-1])


def with_torch(image, size):
    torch = pytest.importorskip("torch")
    x = torch.tensor(image).permute(2, 0, 1)[None]
    return (
        torch.nn.functional.interpolate(x, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()
    )


STEPS = [
    dict(size=(32, 24), boxes=BOXES, flip=[True, False, True]),
    dict(size=[[45, 61], [20, 66], [25, 25]], pad="largest", multiple=32, anchor="start", fill=(1, 2, 3)),
    dict(longest=64, pad=64, fill=114),
    dict(shortest=30, longest=70, pad="largest", flip=True),
    dict(shortest=21, crop=(30, 24), flip=[True, True, False], fill=9),
    dict(shortest=21, crop=(30, 24), crop_round="even", pad=(33, 27), flip=True),
    dict(boxes=BOXES, crop=22, crop_round="trunc"),
]


@pytest.mark.parametrize("options", STEPS)
@pytest.mark.parametrize("like", ["pillow", "opencv", "torch"])
def test_the_bytes_are_the_peers_step_by_step(like, options):
    expected = reference.preprocess(PHOTOS, globals()[f"with_{like}"], **options)
    assert_same_bits(sw.preprocess(PHOTOS, like=like, **options, **BYTES), expected)


def test_padding_is_normalized_with_the_pixels():
    options = dict(longest=64, pad=64, fill=(114, 0, 255))
    expected = (reference.preprocess(PHOTOS, with_pillow, **options) / 255 - MEAN) / STD
    got = sw.preprocess(PHOTOS, mean=MEAN, std=STD, **options)
    np.testing.assert_allclose(got, expected.transpose(0, 3, 1, 2), atol=1e-6, rtol=0)
    zeros = sw.preprocess(PHOTOS, mean=MEAN, std=STD, **options | {"fill": "mean"})
    assert_same_bits(zeros[1, :, :22], np.zeros((3, 22, 64), "f4"))
    assert_same_bits(zeros[1, :, 22:41], got[1, :, 22:41])


def test_one_image_serves_many_boxes():
    boxes = [[0, 0, 90, 61], [7, 9, 30, 12], [89, 60, 1, 1]]
    expected = reference.preprocess(PHOTOS[:1], with_pillow, 16, boxes=boxes)
    for images in (PHOTOS[0], PHOTOS[:1], PHOTOS[0][None], Image.fromarray(PHOTOS[0])):
        assert_same_bits(sw.preprocess(images, 16, boxes=boxes, **BYTES), expected)
    assert_same_bits(sw.preprocess(PHOTOS[0], 16, boxes=np.uint8(boxes)[:1], **BYTES), expected[:1])
    for none in ([], np.zeros((0, 4), "i4")):
        batch, where = sw.preprocess(PHOTOS[0], 16, boxes=none, return_placement=True)
        assert batch.shape == (0, 3, 16, 16) and where.region.shape == (0, 4)


def test_a_stack_takes_a_box_and_a_flip_for_each_image():
    stack, options = random_array((3, 90, 140, 3), "uint8"), dict(boxes=BOXES, flip=np.array([0, 1, 1]))
    expected = reference.preprocess(list(stack), with_pillow, 20, **options)
    assert_same_bits(sw.preprocess(stack, 20, **options, **BYTES), expected)


@pytest.mark.parametrize("options", STEPS)
def test_a_placement_takes_points_to_where_they_went(options):
    grids = [np.dstack([*np.indices(photo.shape[:2]), np.zeros(photo.shape[:2])]) + 0.5 for photo in PHOTOS]
    options = options | dict(fill=-1, method="nearest", like=None, rescale=1, to="HWC", return_placement=True)
    batch, where = sw.preprocess(grids, **options)
    assert isinstance(where, sw.Placement) and isinstance(pickle.loads(pickle.dumps(where)), sw.Placement)
    for image, scale, offset, (top, left, height, width) in zip(batch, *where):
        places = np.argwhere(image[..., 0] > 0)
        assert [*places.min(0), *places.max(0) + 1] == [top, left, top + height, left + width]
        sources = (places + 0.5 - offset) / scale
        assert np.abs(sources - image[tuple(places.T)][:, :2]).max() <= 0.5 + 1e-9


@pytest.mark.parametrize(("method", "dtype"), [("nearest", "int64"), ("nearest", "bool"), ("label", "uint8")])
def test_masks(method, dtype):
    masks = [(photo[..., 0] % 3).astype(dtype) for photo in PHOTOS]
    options = dict(size=(32, 24), boxes=BOXES, flip=[True, False, True], pad=40, fill=1)
    like = "pillow" if method == "nearest" else None
    expected = reference.preprocess(
        masks, lambda x, size: sw.resize(x, size, method=method, like=like), **options
    )
    assert_same_bits(sw.preprocess(masks, method=method, dtype=dtype, to="HW", **options), expected[..., 0])


def test_the_frames_of_a_clip_share_its_box_and_flip():
    clips = [np.stack([photo, photo[::-1]]) for photo in PHOTOS]
    options = dict(size=16, boxes=BOXES, flip=[True, False, True])
    frames = [sw.preprocess([clip[at] for clip in clips], **options) for at in range(2)]
    assert_same_bits(sw.preprocess(clips, layout="THWC", to="CTHW", **options), np.stack(frames, 2))
    assert_same_bits(sw.preprocess(clips, layout="THWC", **options), np.stack(frames, 1))
    stack = np.stack([clips[0]] * 2).transpose(0, 4, 1, 2, 3)
    tokens = sw.preprocess(stack, 16, layout="CTHW", to="TCHW", patch=8)
    assert_same_bits(tokens[1], sw.preprocess(clips[0], 16, patch=8))
    assert sw.preprocess(clips[0], 16, layout="THWC", to="CTHW", patch=8).shape == (4, 384)


def test_antialiasing_can_be_turned_off():
    expected = sw.resize(PHOTOS[0], 11, like="torch", layout="HWC")
    assert_same_bits(sw.preprocess(PHOTOS[0], 11, like="torch", antialias=False, **BYTES), expected)


def test_pillows_weights_do_not_spoil_an_extreme_shrink():
    for shape in [(1, 10**6), (10**6, 1)]:
        assert sw.preprocess(np.full(shape, 200, "uint8"), 1, method="box", **BYTES).item() == 200


def test_boxes_and_flips_are_upright_in_a_sideways_layout():
    options = dict(boxes=BOXES, flip=[True, False, True], return_placement=True)
    sizes = np.array([[9, 20], [18, 7], [5, 5]])
    got = sw.preprocess(
        [x.swapaxes(0, 1) for x in PHOTOS], sizes[:, ::-1], pad=(21, 19), layout="WHC", **options
    )
    expected = sw.preprocess(PHOTOS, sizes, pad=(19, 21), **options)
    for ours, theirs in zip((got[0], *got[1]), (expected[0], *expected[1])):
        assert_same_bits(ours, theirs)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_pillow_weighs_colours_by_alpha(mode):
    image = Image.fromarray(random_array((40, 50, len(mode)), "uint8"), mode)
    boxes, sizes = [[0, 0, 40, 50], [5, 6, 12, 12]], [[12, 12], [12, 12]]
    expected = [image.resize((12, 12), Image.Resampling.BILINEAR), image.crop((6, 5, 18, 17))]
    assert_same_bits(sw.preprocess(image, sizes, boxes=boxes, **BYTES), np.stack(expected))
    assert_same_bits(sw.preprocess([image], 12, flip=True, **BYTES)[0], np.asarray(expected[0])[:, ::-1])


@pytest.mark.parametrize("mode", ["RGB", "L", "I;16", "F"])
def test_a_pillow_image_is_read_in_place_even_from_several_blocks(mode, monkeypatch):
    before = Image.core.get_block_size()
    Image.core.set_block_size(4096)
    try:
        image = Image.fromarray(PHOTOS[1]).convert("RGB" if mode == "RGB" else "L").convert(mode)
    finally:
        Image.core.set_block_size(before)
    options = dict(boxes=[[3, 5, 36, 120]], rescale=1, method="linear" if len(mode) % 2 else "nearest")
    expected = sw.preprocess(np.asarray(image), 16, **options)
    monkeypatch.setattr(Image.Image, "tobytes", None)
    assert_same_bits(sw.preprocess(image, 16, **options), expected)


def test_a_palette_mask_keeps_its_indices():
    indices = PHOTOS[0][..., 0] % 4
    mask = Image.fromarray(indices).convert("P")
    for method in ("label", Image.Resampling.NEAREST):
        options = dict(method=method, boxes=BOXES[:1], **BYTES)
        assert_same_bits(sw.preprocess(mask, 20, **options), sw.preprocess(indices, 20, **options))


def test_new_geometry_plans_nothing_and_compiles_nothing(rng, monkeypatch):
    image = random_array((130, 130, 3), "uint8")
    for like in ("pillow", "opencv"):
        sw.preprocess(
            [image, image], 32, boxes=[[0, 0, 50, 60]] * 2, flip=[True, False], channels=3, like=like
        )
    monkeypatch.setattr(Resizer, "__call__", None)
    before, sides = sw.cache_info(), [1, 2, 5, 16, 31, 32, 33, 64, 96, 100]
    for like in ("pillow", "opencv") * 20:
        boxes = np.hstack([rng.integers(0, 30, (8, 2)), rng.choice(sides, (8, 2))])
        images = [image, image[..., 0], image[:, ::-1], np.asfortranarray(image)] * 2
        sw.preprocess(images, 32, boxes=boxes, flip=rng.random(8) < 0.5, channels=3, like=like)
    assert sw.cache_info() == before


@pytest.mark.parametrize("like", ["pillow", "opencv"])
def test_a_training_loader_has_its_few_kernels_after_two_batches(like):
    code = f"""
        from PIL import Image

        rng = np.random.default_rng(0)
        shapes = [(375, 500, 3), (640, 427, 3), (448, 448), (30, 21, 3), (1500, 2000, 3)]
        photos = [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
        pictures = list(map(Image.fromarray, photos))
        for count in [2, 2, *[16] * 60, 1]:
            picks = rng.choice(len(photos), count, p=[0.4, 0.4, 0.1, 0.08, 0.02])
            limits = np.array([shapes[at][:2] for at in picks])
            sides, exact = rng.integers(1, limits + 1), np.minimum(rng.choice([224, 448]), limits)
            sides = np.where(rng.random((count, 2)) < 0.2, exact, sides)
            boxes = np.hstack([rng.integers(0, limits - sides + 1), sides])
            images = [(photos, pictures)[rng.integers(2)][at] for at in picks]
            sw.preprocess(images, 224, boxes=boxes, flip=rng.random(count) < 0.5, channels=3, like={like!r})
            print(sum(sw.cache_info()))
    """
    kernels = list(map(int, run_python(code).split()))
    assert kernels[1] == kernels[-1] <= 12


def test_out_may_be_strided_or_overlap_an_image():
    stack = random_array((2, 20, 20, 3), "uint8")
    expected = sw.preprocess(list(stack[::-1]), flip=[True, False], **BYTES)
    gapped = np.zeros((2, 20, 40, 3), "uint8")[:, ::-1, ::2]
    for out in (gapped, stack):
        assert sw.preprocess(list(stack[::-1]), flip=[True, False], out=out, **BYTES) is out
        assert_same_bits(out, expected)


def test_a_plan_takes_its_data_with_each_call():
    options = dict(boxes=sw.Spec((3, 4), "int64"), flip=[False] * 3, return_placement=True)
    plan = pickle.loads(pickle.dumps(sw.plan(sw.preprocess, PHOTOS, 16, **options)))
    data = dict(boxes=BOXES, flip=[True, False, True])
    got, expected = plan(PHOTOS, **data), sw.preprocess(PHOTOS, 16, return_placement=True, **data)
    assert_same_bits(got[0], expected[0])
    assert_same_bits(got[1].offset, expected[1].offset)
    with pytest.raises(ValueError, match="the plan is for"):
        plan(PHOTOS[::-1], **data)
    with pytest.raises(ValueError, match="give pad="):
        sw.plan(sw.preprocess, PHOTOS, boxes=BOXES, pad="largest")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"boxes": [[0, 0, 9, 9], [0, 0, 41, 9], [0, 0, 9, 9]]}, ValueError, r"boxes\[1\] is .* 40 x 133"),
        ({"boxes": [[0, 0, 9, 9], [0, 0, 9, 9], [5, 5, 0, 9]]}, ValueError, r"boxes\[2\]"),
        ({"boxes": [[-1, 0, 9, 9]] * 3}, ValueError, r"boxes\[0\]"),
        ({"boxes": [[2**63 - 1, 0, 9, 9]] * 3}, ValueError, r"boxes\[0\]"),
        ({"boxes": BOXES / 1}, TypeError, "integers"),
        ({"boxes": BOXES[0]}, ValueError, r"\(N, 4\)"),
        ({"boxes": BOXES[:2]}, ValueError, "2 rows, but there are 3"),
        ({"boxes": [[1, 2, 3, 4], [1]]}, ValueError, "several lengths"),
        ({"size": [[4, 4], [4, 0], [4, 4]], "pad": 9}, ValueError, "image 1 is to be resized"),
        ({"size": [[4, 4], [4, 5], [4, 4]]}, ValueError, "pad="),
        ({"flip": [True]}, ValueError, "1 rows"),
        ({"flip": [0, 2, 1]}, ValueError, r"flip\[1\]"),
        ({"flip": [0.5] * 3}, TypeError, "bools"),
        ({"flip": "yes"}, TypeError, "True or False"),
        ({"longest": 9}, ValueError, "only one"),
        ({"size": None, "pad": (90, 100)}, ValueError, "image 1 .* does not fit"),
        ({"pad": "longest"}, ValueError, "'largest'"),
        ({"multiple": 0}, ValueError, "at least 1"),
        ({"anchor": "end"}, ValueError, "'start'"),
        ({"fill": 300}, ValueError, "uint8"),
        ({"fill": (1, 2)}, ValueError, "3 channels"),
        ({"fill": "edge"}, ValueError, "'mean'"),
        ({"dtype": "uint8", "mean": 0.5}, ValueError, "not normalized"),
        ({"dtype": "uint8", "rescale": 1}, ValueError, "not normalized"),
        ({"dtype": "uint8", "fill": "mean"}, ValueError, "not normalized"),
        ({"to": "CTHW"}, ValueError, "same spatial"),
        ({"layout": "THW", "to": "THW"}, ValueError, "frames"),
        ({"padding": 3}, TypeError, "unexpected keyword"),
    ],
)
def test_bad_arguments(options, error, message):
    for _ in range(3):  # the third call finds a tape
        with pytest.raises(error, match=f"^preprocess.*{message}"):
            sw.preprocess(PHOTOS, **{"size": 16, **options})
