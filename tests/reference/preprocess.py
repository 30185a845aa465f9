"""The steps of `preprocess`, one by one, on HWC images. `resize(image, size)` is given."""

import math

import numpy as np


def new_size(lengths, size=None, shortest=None, longest=None):
    if size is not None:
        return tuple(np.broadcast_to(size, 2).tolist())
    new = tuple(int(shortest * n / min(lengths)) for n in lengths) if shortest else tuple(lengths)
    if longest and (not shortest or max(new) > longest):
        return tuple(max(1, math.floor(n * longest / max(lengths) + 0.5)) for n in lengths)
    return new


def placed(image, shape, before, fill):
    canvas = np.empty((*shape, image.shape[2]), image.dtype)
    canvas[...] = fill
    canvas[before[0] : before[0] + image.shape[0], before[1] : before[1] + image.shape[1]] = image
    return canvas


def cropped(image, crop, crop_round, fill):
    crop = np.broadcast_to(crop, 2).tolist()
    spare = [max(wanted - n, 0) for n, wanted in zip(image.shape, crop)]
    before = [(n + 1) // 2 if crop_round == "floor" else n // 2 for n in spare]
    image = placed(image, np.add(image.shape[:2], spare), before, fill)
    excess = [n - wanted for n, wanted in zip(image.shape, crop)]
    top, left = (round(n / 2) if crop_round == "even" else n // 2 for n in excess)
    return image[top : top + crop[0], left : left + crop[1]]


def preprocess(
    images,
    resize,
    size=None,
    *,
    boxes=None,
    shortest=None,
    longest=None,
    crop=None,
    crop_round="floor",
    flip=False,
    pad=None,
    multiple=1,
    anchor="center",
    fill=0,
    channels=None,
    reverse_channels=False,
):
    """NHWC, in the images' own dtype."""
    images, done = images * len(boxes) if boxes is not None and len(images) == 1 else images, []
    for number, image in enumerate(images):
        if boxes is not None:
            top, left, height, width = boxes[number]
            image = image[top : top + height, left : left + width]
        own = size[number] if np.ndim(size) == 2 else size
        image = resize(image, new_size(image.shape[:2], own, shortest, longest))
        image = image.reshape(*image.shape[:2], -1)[..., :: -1 if reverse_channels else 1]
        image = np.broadcast_to(image, (*image.shape[:2], channels or image.shape[2]))
        image = image if crop is None else cropped(image, crop, crop_round, fill)
        done.append(image[:, ::-1] if np.broadcast_to(flip, len(images))[number] else image)
    largest = np.max([image.shape[:2] for image in done], 0)
    shape = (
        -(-(largest if pad is None or isinstance(pad, str) else np.broadcast_to(pad, 2)) // multiple)
        * multiple
    )
    spares = [(shape - image.shape[:2]) // 2 * (anchor == "center") for image in done]
    return np.stack([placed(image, shape, before, fill) for image, before in zip(done, spares)])
