"""Finds objects with facebook/detr-resnet-50, maps their boxes back to the photograph, and draws them.

pip install ".[torch,transformers]" timm scikit-image
python examples/detection.py [PHOTOGRAPH [DRAWING]]
"""

import sys

import numpy as np
import torch
from PIL import Image, ImageDraw
from transformers import AutoImageProcessor, DetrForObjectDetection

import stridewise as sw
from stridewise.transformers import accelerate

NAME, THRESHOLD = "facebook/detr-resnet-50", 0.9
model = DetrForObjectDetection.from_pretrained(NAME).eval().requires_grad_(False)
processor = AutoImageProcessor.from_pretrained(NAME, backend="pil")
if sys.argv[1:]:
    photo = Image.open(sys.argv[1]).convert("RGB")
else:
    from skimage import data

    photo = Image.fromarray(data.coffee())

# With `preprocess`. Padding to a multiple shows what a batch of several sizes would need.
framing = {"shortest": 800, "longest": 1333, "multiple": 32, "anchor": "start", "fill": "mean"}
batch, where = sw.preprocess(
    [photo], **framing, mean=processor.image_mean, std=processor.image_std, return_placement=True
)
top, left, height, width = where.region[0]
mask = torch.zeros(1, *batch.shape[2:], dtype=torch.int64)
mask[0, top : top + height, left : left + width] = 1
found = model(torch.from_numpy(batch), mask)
scores, labels = found.logits[0].softmax(1)[:, :-1].max(1)  # the last class is "no object"
kept = scores > THRESHOLD

# DETR gives centres and sides, x first, as fractions of what is not padding.
centres, sides = found.pred_boxes[0, kept].numpy().reshape(-1, 2, 2)[..., ::-1].swapaxes(0, 1)
corners = np.stack([centres - sides / 2, centres + sides / 2], 1) * (height, width) + (top, left)
boxes = ((corners - where.offset[0]) / where.scale[0])[..., ::-1].reshape(-1, 4)

drawing = photo.copy()
pen = ImageDraw.Draw(drawing)
for box, score, label in zip(boxes.tolist(), scores[kept].tolist(), labels[kept].tolist()):
    caption = f"{model.config.id2label[label]} {score:.2f}"
    pen.rectangle(box, outline="lime", width=2)
    pen.text((box[0] + 5, box[1] + 3), caption, "lime", font_size=16, stroke_width=2, stroke_fill="black")
    print("preprocess:", caption, np.round(box))
drawing.save(path := sys.argv[2] if sys.argv[2:] else "detections.png")
print("wrote", path)

# Or keep the model's own processor, and only make it faster.
fast = accelerate(processor)
inputs = fast(photo, return_tensors="pt")
torch.testing.assert_close(dict(inputs), dict(processor(photo, return_tensors="pt")), rtol=0, atol=1e-6)
(result,) = fast.post_process_object_detection(model(**inputs), THRESHOLD, [photo.size[::-1]])
for box, score, label in zip(*[result[name].tolist() for name in ("boxes", "scores", "labels")]):
    print("accelerate:", f"{model.config.id2label[label]} {score:.2f}", np.round(box))
