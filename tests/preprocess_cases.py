"""Random calls of `preprocess`, checked against `resize` and the other steps in NumPy."""

import numpy as np
from arrays import laid_out, random_array
from reference import preprocess as reference

import stridewise as sw

VIEWS = {
    "dense": lambda x: laid_out(x, "page end"),
    "planar": lambda x: laid_out(np.moveaxis(x, 2, 0), "page end").transpose(1, 2, 0),
    "padded pixels": lambda x: np.concatenate([x, x[..., :1]], 2)[..., :-1],
    "reversed channels": lambda x: x[..., ::-1].copy()[..., ::-1],
    "mirrored": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "every other": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "columns first": np.asfortranarray,
}


def random_call(rng, dtype, channels=3, longest_side=150, count=4):
    """HWC images, and the options that place them."""

    def sides(*shape):
        return rng.integers(1, rng.choice([8, longest_side // 3, longest_side]) + 1, shape)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    shapes = [(*sides(2).tolist(), pick(channels, channels, channels, 1)) for _ in range(count)]
    images = [random_array(shape, dtype, int(rng.integers(99))) for shape in shapes]
    images = [pick(*VIEWS.values())(image) for image in images]
    lengths = np.array(shapes)[:, :2]
    options = dict(
        channels=channels, flip=pick(True, False, rng.random(count) < 0.5), anchor=pick("center", "start")
    )
    options |= dict(
        reverse_channels=pick(True, False), fill=pick(0, 1, rng.integers(0, 2, channels).tolist())
    )
    if pick(True, False):
        starts = rng.integers(0, lengths) // 2
        lengths = rng.integers(1, lengths - starts + 1)
        options["boxes"] = np.hstack([starts, lengths])
    special = np.maximum(lengths * pick(1, 2, [1, 2]) // pick(1, 2, [2, 1], 3), 1)
    limit = dict(longest=int(sides()))
    options |= pick(dict(size=sides(2)), dict(size=sides(count, 2)), dict(size=special), limit, {})
    if options.keys() & {"longest"} and pick(True, False):
        options["shortest"] = int(sides())
    if pick(True, False):
        options |= dict(crop=sides(2).tolist(), crop_round=pick("floor", "even", "trunc"))
    return images, options | dict(pad=pick("largest", 2 * longest_side), multiple=pick(1, 1, 16))


def in_steps(images, options, **how):
    """NHWC, in the images' dtype."""
    how = dict(antialias=True if how.get("like") in ("torch", "tensorflow", "onnx") else None) | how

    def resize(x, size):
        return sw.resize(np.ascontiguousarray(x), size, layout="HWC", dtype=x.dtype, **how)

    return reference.preprocess(images, resize, **options)
