"""`sw.preprocess` in place of the transform of timm/resnet18.a1_in1k.

pip install ".[torch]" timm scikit-image
python examples/timm_preprocess.py [PHOTOGRAPH ...]
"""

import timm
import torch
from photographs import photographs, report

import stridewise as sw

model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
config = timm.data.resolve_model_data_config(model)
transform = timm.data.create_transform(**config)
photos = photographs()
images = list(photos.values())


def theirs():
    return torch.stack([transform(image) for image in images])


def ours():
    side = config["input_size"][-1]
    framing = {"shortest": int(side / config["crop_pct"]), "crop": side, "crop_round": "even"}
    batch = sw.preprocess(
        images, **framing, method=config["interpolation"], mean=config["mean"], std=config["std"]
    )
    return torch.from_numpy(batch)


@torch.inference_mode()
def predict(batch):
    return map(timm.data.ImageNetInfo().index_to_description, model(batch).argmax(1).tolist())


report(photos, theirs, ours, predict)
