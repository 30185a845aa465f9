"""Hugging Face image processors, before and after `stridewise.transformers.accelerate`.

    python benchmarks/processors.py [--threads N] [--images N] [--only TEXT] [--arrays] [--fresh-memory]

Each is called on Pillow images of the sizes of COCO's photographs, with `return_tensors="pt"`. The
torchvision backend is left out where torchvision is not installed.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util

import torch
import transformers
from PIL import Image
from timing import best_times, data, recycle_memory

import stridewise as sw
from stridewise.transformers import accelerate

SHAPES = [(480, 640), (427, 640), (640, 480), (375, 500)]
# The class of each model's checkpoints, and their settings that are not its defaults.
MODELS = {
    "ViT": ("ViT", {}),
    "CLIP": ("CLIP", {}),
    "SigLIP": ("Siglip", {}),
    "DINOv2": ("Bit", {"size": {"shortest_edge": 256}}),
    "ConvNeXt": ("ConvNext", {"size": {"shortest_edge": 224}}),
    "TrOCR": ("ViT", {"size": {"height": 384, "width": 384}}),
    "DETR": ("Detr", {}),
    "SAM": ("Sam", {}),
    "Qwen2-VL": ("Qwen2VL", {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--images", type=int, nargs="+", default=[8], help="in a call")
    parser.add_argument("--only", default="", help="the cases whose label holds this text")
    parser.add_argument("--arrays", action="store_true", help="NumPy arrays in place of Pillow images")
    parser.add_argument("--fresh-memory", action="store_true", help="both sides pay for their page faults")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    sw.set_num_threads(arguments.threads)
    if not arguments.fresh_memory:
        recycle_memory()
    photos = [data((*SHAPES[at % len(SHAPES)], 3), "uint8") for at in range(max(arguments.images))]
    photos = photos if arguments.arrays else list(map(Image.fromarray, photos))
    backends = {"Pillow": "Pil"} | ({"torchvision": ""} if importlib.util.find_spec("torchvision") else {})
    for backend, suffix in backends.items():
        for model, (kind, settings) in MODELS.items():
            if arguments.only not in (label := f"{model} {backend}"):
                continue
            plain = getattr(transformers, f"{kind}ImageProcessor{suffix}")(**settings)
            sides = {"theirs": plain, "ours": accelerate(plain)}
            for count in arguments.images:
                calls = {
                    who: functools.partial(side, photos[:count], return_tensors="pt")
                    for who, side in sides.items()
                }
                error = (calls["ours"]().pixel_values - calls["theirs"]().pixel_values).abs().max()
                theirs, ours = (each * 1e3 / count for each in best_times(calls, arguments.threads).values())
                print(
                    f"{label:22} {count:3} images  lead {theirs / ours:5.1f}  "
                    f"ms an image: theirs {theirs:6.2f}  ours {ours:5.2f}  largest difference {error:.0e}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
