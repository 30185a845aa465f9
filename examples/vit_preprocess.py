"""`sw.preprocess` in place of the image processor of google/vit-base-patch16-224.

pip install ".[torch]" transformers scikit-image
python examples/vit_preprocess.py [PHOTOGRAPH ...]
"""

import torch
from photographs import photographs, report
from transformers import ViTForImageClassification, ViTImageProcessorPil

import stridewise as sw

NAME = "google/vit-base-patch16-224"
processor = ViTImageProcessorPil.from_pretrained(NAME)
model = ViTForImageClassification.from_pretrained(NAME).eval()
photos = photographs()
images = list(photos.values())


def theirs():
    return processor(images, return_tensors="pt").pixel_values


def ours():
    return torch.from_numpy(sw.preprocess(images, 224, mean=processor.image_mean, std=processor.image_std))


@torch.inference_mode()
def predict(batch):
    return [model.config.id2label[best] for best in model(batch).logits.argmax(1).tolist()]


report(photos, theirs, ours, predict)
