"""Accelerated Hugging Face processors beside the real ones, built from their constructors."""

import copy
import importlib.util
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from processes import run_python
from torch.nn import functional as F
from transformers import image_processing_backends as backends

from stridewise.transformers import accelerate

RNG = np.random.default_rng(0)
ARRAYS = [RNG.integers(0, 256, (*shape, 3), np.uint8) for shape in [(61, 97), (150, 43), (21, 30)]]
PHOTOS = list(map(Image.fromarray, ARRAYS))
HAS_TORCHVISION = importlib.util.find_spec("torchvision") is not None


def square(side):
    return {"height": side, "width": side}


DETECTOR = {"size": {"shortest_edge": 48, "longest_edge": 80}}
SMALL = {
    "ViT": {"size": {"height": 32, "width": 40}},
    "CLIP": {"size": {"shortest_edge": 36}, "crop_size": square(33)},
    "Siglip": {"size": square(32)},
    "Bit": {"size": {"shortest_edge": 40}, "crop_size": square(32)},  # DINOv2's
    "DeiT": {"size": square(40), "crop_size": square(32)},  # and ViT's are TrOCR's
    "ConvNext": {"size": {"shortest_edge": 32}},
    "Beit": {"size": square(40), "crop_size": square(32), "do_center_crop": True},
    "MobileNetV2": {"size": {"shortest_edge": 40}, "crop_size": square(32)},
    "Segformer": {"size": square(32)},
    "Sam": {
        "size": {"longest_edge": 64},
        "pad_size": square(64),
        "mask_size": {"longest_edge": 16},
        "mask_pad_size": square(16),
    },
    **dict.fromkeys(["Detr", "ConditionalDetr", "DeformableDetr", "GroundingDino"], DETECTOR),
    "RTDetr": {"size": square(48)},
    "Qwen2VL": {"size": {"shortest_edge": 56 * 56, "longest_edge": 70 * 70}},
}


@pytest.fixture(params=["Pil", ""], ids=["pillow", "torchvision"])
def make(request):
    if not (request.param or HAS_TORCHVISION):
        pytest.skip("torchvision is not installed")

    def make(model, **options):
        kind = getattr(transformers, f"{model}ImageProcessor{request.param}")
        return kind(**copy.deepcopy(SMALL.get(model, {})) | options)

    return make


def assert_same(found, expected):
    assert isinstance(found, type(expected))
    if hasattr(expected, "keys"):
        assert list(found) == list(expected)
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected):
            assert_same(*pair)
    else:
        assert getattr(found, "dtype", None) == getattr(expected, "dtype", None)
        np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=0, atol=1e-6, strict=True)


def check(plain, images, *args, is_ours=True, **options):
    """`is_ours`: the backend's own `_preprocess` must not have been given the images."""
    fast, counts = accelerate(plain), []
    fast._preprocess = lambda images, *a, **k: (
        counts.append(len(images)) or type(plain)._preprocess(fast, images, *a, **k)
    )
    assert_same(fast(images, *args, **options), plain(images, *args, **options))
    assert bool(counts) != is_ours


@pytest.mark.parametrize("model", SMALL)
def test_each_family(make, model):
    for kind in (None, "np", "pt"):
        check(make(model), PHOTOS, return_tensors=kind)


@pytest.mark.parametrize("model", ["ViT", "ConvNext", "Detr", "Sam", "Qwen2VL"])
def test_the_default_sizes(make, model):
    check(type(make(model))(), PHOTOS[0], return_tensors="pt")


def test_every_way_to_give_images(make):
    planar = torch.from_numpy(ARRAYS[0]).permute(2, 0, 1).contiguous()
    plain, stack = make("CLIP"), torch.stack([planar, planar.flip(1)])
    for images in (ARRAYS[0], planar, stack, stack.numpy(), [PHOTOS[:2], [], PHOTOS[2:]], tuple(ARRAYS)):
        check(plain, images, return_tensors="pt")
    check(
        plain, [PHOTOS[1], ARRAYS[0], planar, ARRAYS[2][..., :1], np.dstack([ARRAYS[0], ARRAYS[0][..., :1]])]
    )
    check(plain, ARRAYS[0][:3], input_data_format="channels_last")


def test_a_path_is_opened(make, tmp_path):
    PHOTOS[0].save(tmp_path / "photo.png")
    check(make("CLIP"), str(tmp_path / "photo.png"))


def test_pillows_modes_are_converted_as_the_processor_does(make):
    clear, keyed = PHOTOS[0].convert("RGBA"), PHOTOS[0].copy()
    clear.putalpha(PHOTOS[0].getchannel("G"))
    keyed.info["transparency"] = keyed.getpixel((40, 30))
    check(make("CLIP"), [clear, keyed, *map(clear.convert, ["L", "LA", "P", "1", "CMYK", "I"])])
    check(make("ViT", image_mean=[0.4], image_std=[0.3]), list(map(PHOTOS[0].convert, "LP")))


OVERRIDES = [
    {"size": {"max_height": 40, "max_width": 50}, "do_center_crop": False},
    {"size": {"shortest_edge": 30, "longest_edge": 50}, "do_center_crop": False, "do_pad": True},
    {"do_pad": True, "pad_size": {"height": 40, "width": 37}},
    {"do_resize": False, "crop_size": {"height": 24, "width": 46}},
    {"size": {"shortest_edge": 20}},
    {"do_normalize": False},
    {"do_normalize": False, "do_rescale": False},
    {"do_rescale": False, "image_mean": [123.7, 116.3, 103.5], "image_std": [58.4, 57.1, 57.4]},
    {"image_mean": 0.5, "image_std": 0.25, "rescale_factor": 1 / 256},
    {"resample": 0},
    {"resample": Image.Resampling.BILINEAR},
    {"resample": Image.Resampling.LANCZOS},
]


@pytest.mark.parametrize("options", OVERRIDES, ids=str)
def test_a_call_overrides_the_settings(make, options):
    check(make("CLIP"), PHOTOS, **options)


def test_overrides_of_the_other_families(make):
    check(make("ConvNext"), PHOTOS, crop_pct=1.1)
    check(make("Detr"), PHOTOS, pad_size=square(90))
    check(make("Detr", pad_size={"height": 48, "width": 80}), PHOTOS[0])
    check(make("Detr"), PHOTOS[0], do_pad=False)
    check(make("Sam"), PHOTOS, do_pad=False)
    check(make("Qwen2VL"), PHOTOS, patch_size=16, merge_size=3, temporal_patch_size=1)


def test_what_is_not_reproduced_is_left_to_the_processor(make):
    plain = make("CLIP")
    check(plain, ARRAYS[0] / np.float32(255), do_rescale=False, is_ours=False)
    check(plain, PHOTOS, do_rescale=False, is_ours=False)  # values near 1000 are 6e-5 apart
    check(plain, PHOTOS, size={"shortest_edge": 20}, do_pad=True, pad_size=square(40), is_ours=False)
    check(plain, PHOTOS[0].convert("RGBA"), do_convert_rgb=False, do_normalize=False, is_ours=False)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("CLIP", {"do_center_crop": False, "return_tensors": "pt"}),
        ("CLIP", {"size": {"longest_edge": 30}}),
        ("Detr", {"pad_size": square(20)}),
        ("Detr", {"size": {"shortest_edge": 30}}),
        ("Detr", {"annotations": [{"image_id": 1, "annotations": []}]}),
    ],
)
def test_errors_are_still_errors(make, model, options):
    for processor in (make(model), accelerate(make(model))):
        with pytest.raises(ValueError):
            processor(PHOTOS, **options)


@pytest.mark.parametrize("model", ["Detr", "GroundingDino", "RTDetr"])
@pytest.mark.parametrize("options", [{}, {"return_tensors": "pt"}, {"do_convert_annotations": False}])
def test_boxes_follow_their_images(make, model, options):
    thing = {"bbox": [3, 4, 15, 11.5], "category_id": 7, "area": 170.0, "iscrowd": 0}
    notes = [{"image_id": count, "annotations": [thing] * count} for count in range(3)]
    check(make(model), PHOTOS, notes, **options)
    check(make(model), PHOTOS[1], annotations=notes[1], **options)


def test_panoptic_masks_follow_their_images(make, tmp_path):
    segments = [{"id": id, "category_id": id, "iscrowd": 0, "area": 9} for id in (0, 1)]
    notes = [{"image_id": at, "file_name": f"{at}.png", "segments_info": segments} for at in range(3)]
    for note, x in zip(notes, ARRAYS):
        Image.fromarray(np.uint8((x > 128) * [1, 0, 0])).save(tmp_path / note["file_name"])
    check(make("Detr", format="coco_panoptic"), PHOTOS, notes, True, tmp_path, return_tensors="pt")


@pytest.mark.parametrize("model", ["Sam", "Segformer", "Beit", "MobileNetV2"])
def test_segmentation_maps_become_labels(make, model):
    maps, plain = [x[..., 0] // 64 for x in ARRAYS], make(model)
    for kind in (None, "pt"):
        assert_same(*[each(PHOTOS, maps, return_tensors=kind) for each in (accelerate(plain), plain)])


def test_it_is_saved_and_pickled_as_before(make, tmp_path):
    plain = make("Detr")
    fast = accelerate(plain)
    assert isinstance(fast, type(plain)) and fast.to_json_string() == plain.to_json_string()
    fast.save_pretrained(tmp_path)
    loaded = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend=plain.backend)
    assert type(loaded) is type(plain) and loaded.to_dict() == plain.to_dict()
    for again in (pickle.loads(pickle.dumps(fast)), copy.deepcopy(fast), copy.copy(fast), accelerate(fast)):
        assert type(again) is type(fast) and again is not fast
        assert_same(again(PHOTOS), plain(PHOTOS))


def test_it_has_settings_of_its_own(make):
    plain = make("ViT")
    fast = accelerate(plain)
    fast.size["height"] = 20
    assert [each(PHOTOS).pixel_values[0].shape[1] for each in (plain, fast)] == [32, 20]


def test_in_a_multimodal_processor(make, tmp_path):
    plain = transformers.CLIPProcessor(make("CLIP"), transformers.CLIPTokenizer())
    fast = accelerate(plain)
    assert type(fast.image_processor) is not type(plain.image_processor)
    assert fast.to_json_string() == plain.to_json_string()
    given = {"images": PHOTOS, "text": ["a"], "crop_size": square(30), "return_tensors": "pt"}
    assert_same(pickle.loads(pickle.dumps(fast))(**given), plain(**given))


def test_in_a_pipeline(make):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=(32, 40), **sizes)
    ).eval()
    found, expected = (
        transformers.pipeline("image-classification", model, image_processor=each)(PHOTOS[0])
        for each in (accelerate(make("ViT")), make("ViT"))
    )
    assert [each["score"] for each in found] == pytest.approx([each["score"] for each in expected])


def test_one_that_cannot_be_reproduced_is_refused(make, monkeypatch):
    class Mirroring(type(make("ViT"))):
        def resize(self, image, **options):
            return super().resize(image, **options)[..., ::-1]

    for processor in (make("Donut"), make("Idefics"), Mirroring(), make("CLIP", do_rescale=False)):
        with pytest.raises(TypeError, match="cannot be reproduced"):
            accelerate(processor)
    with pytest.raises(TypeError, match="not an image processor"):
        accelerate(len)
    plain = make("CLIP")
    monkeypatch.setattr(type(plain).__base__, "center_crop", lambda self, x, size: x[..., :33, :33])
    with pytest.raises(TypeError, match="gives other values"):
        accelerate(plain)


@pytest.fixture
def on_torch_alone(monkeypatch):
    """transformers' torchvision backend, with the four functions that it calls written in torch."""

    def resize(x, size, interpolation, antialias):
        return F.interpolate(x, size, mode=interpolation, antialias=interpolation != "nearest-exact")

    def normalize(x, mean, std, inplace):
        return (x - torch.as_tensor(mean).view(-1, 1, 1)) / torch.as_tensor(std).view(-1, 1, 1)

    functions = SimpleNamespace(
        InterpolationMode=SimpleNamespace(LANCZOS="lanczos"),
        resize=resize,
        normalize=normalize,
        crop=lambda x, top, left, height, width: x[..., top : top + height, left : left + width],
        pad=lambda x, sides, fill, **_: F.pad(x, (sides[0], sides[2], sides[1], sides[3]), value=fill),
    )
    modes = {0: "nearest-exact", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
    monkeypatch.setattr(backends, "tvF", functions, raising=False)
    monkeypatch.setattr(backends, "pil_torch_interpolation_mapping", modes)
    monkeypatch.setattr(backends, "is_torchvision_greater_or_equal", lambda _: True)
    return backends.TorchvisionBackend(
        **transformers.CLIPImageProcessorPil(**SMALL["CLIP"], do_convert_rgb=False).to_dict()
    )


@pytest.mark.parametrize("options", [{}, *OVERRIDES], ids=str)
def test_the_torchvision_backend_is_torchs_interpolate(on_torch_alone, options):
    check(on_torch_alone, PHOTOS, **options)


def test_the_torchvision_backend_spreads_grey_over_its_means(on_torch_alone):
    check(on_torch_alone, [PHOTOS[0].convert("L"), PHOTOS[1]], return_tensors="pt")


def test_the_library_does_not_import_transformers():
    assert run_python("sw.preprocess; print('transformers' in sys.modules)") == "False"
