"""An ImageNet-style training loader that calls `sw.preprocess` in its `collate_fn`.

It is timed from JPEG files to batches, beside torchvision's transforms and Albumentations.

pip install ".[torch]" torchvision albumentations scikit-image
python examples/training_loader.py [--workers N] [FOLDER]
"""

import argparse
import functools
import math
import random
import tempfile
import time
from pathlib import Path

import albumentations as A
import cv2
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

import stridewise as sw

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def random_box(height, width):
    """Top, left, height and width: 8% to all of the area, and between 3:4 and 4:3."""
    for _ in range(10):
        area, ratio = height * width * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            return random.randint(0, height - rows), random.randint(0, width - columns), rows, columns
    return 0, 0, height, width


def collate(samples, **options):
    images, labels = map(list, zip(*samples))
    boxes = [random_box(*(x.size[::-1] if isinstance(x, Image.Image) else x.shape[:2])) for x in images]
    flips = [random.random() < 0.5 for _ in images]
    batch = sw.preprocess(images, 224, boxes=boxes, flip=flips, **options)
    return torch.from_numpy(batch), torch.tensor(labels)


class Photographs(Dataset):
    """JPEG files, in a folder for each class."""

    def __init__(self, folder, read, transform=None):
        self.paths = sorted(path for path in folder.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))
        self.classes = {name: at for at, name in enumerate(sorted({path.parent for path in self.paths}))}
        self.read, self.transform = read, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, at):
        image = self.read(self.paths[at])
        return self.transform(image) if self.transform else image, self.classes[self.paths[at].parent]


def with_pillow(path):
    image = Image.open(path)
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")


def with_opencv(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


TO_FLOATS = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
TORCHVISION = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *TO_FLOATS])
ALBUMENTATIONS = A.Compose(
    [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), A.Normalize(MEAN, STD), A.ToTensorV2()]
)


def albumentations(image):
    return ALBUMENTATIONS(image=image)["image"]


# Each loader's decoder, its transform of one image, and its collate_fn.
LOADERS = {
    "Pillow, decoding alone": (with_pillow, None, len),
    "Pillow and torchvision": (with_pillow, TORCHVISION, None),
    "Pillow and stridewise": (with_pillow, None, functools.partial(collate, mean=MEAN, std=STD)),
    "Pillow and stridewise, uint8": (with_pillow, None, functools.partial(collate, dtype="uint8")),
    "OpenCV, decoding alone": (with_opencv, None, len),
    "OpenCV and Albumentations": (with_opencv, albumentations, None),
    "OpenCV and stridewise": (
        with_opencv,
        None,
        functools.partial(collate, mean=MEAN, std=STD, like="opencv"),
    ),
}


def write_photographs(folder):
    """512 files of about ImageNet's sizes, from four photographs that come with scikit-image."""
    from skimage import data

    for name in ("astronaut", "chelsea", "coffee", "rocket"):
        (folder / name).mkdir()
        photo = Image.fromarray(getattr(data, name)())
        for number in range(128):
            size = [(500, 375), (500, 333), (375, 500), (640, 480)][number % 4]
            photo.resize(size).save(folder / name / f"{number}.jpg", quality=90)


def check_against_torchvision(image):
    """For training, with one box, and for validation."""
    box, to_floats = random_box(image.height, image.width), v2.Compose(TO_FLOATS)
    expected = to_floats(v2.functional.hflip(v2.functional.resized_crop(image, *box, (224, 224))))
    found = sw.preprocess(image, 224, boxes=[box], flip=True, mean=MEAN, std=STD)[0]
    torch.testing.assert_close(torch.from_numpy(found), expected, rtol=0, atol=1e-6)
    expected = to_floats(v2.CenterCrop(224)(v2.Resize(256)(image)))
    found = sw.preprocess(image, shortest=256, crop=224, crop_round="even", mean=MEAN, std=STD)
    torch.testing.assert_close(torch.from_numpy(found), expected, rtol=0, atol=1e-6)


def compare(folder, workers):
    check_against_torchvision(Photographs(folder, with_pillow)[0][0])
    options = {"shuffle": True, "num_workers": workers, "persistent_workers": workers > 0}
    loaders = {
        name: DataLoader(Photographs(folder, read, transform), 64, collate_fn=collate_fn, **options)
        for name, (read, transform, collate_fn) in LOADERS.items()
    }
    rates = {name: [] for name in loaders}
    for _ in range(4):  # they take turns, so that a busy moment of the machine is not one loader's alone
        for name, loader in loaders.items():
            start = time.perf_counter()
            for _ in loader:
                pass
            rates[name].append(len(loader.dataset) / (time.perf_counter() - start))
    for name, each in rates.items():
        print(f"{name:30} {max(each):6.0f} images a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="it has a folder of JPEG files for each class")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)  # the workers share out the cores; torch and stridewise know that themselves
    with tempfile.TemporaryDirectory() as spare:
        if arguments.folder is None:
            write_photographs(Path(spare))
        compare(arguments.folder or Path(spare), arguments.workers)
