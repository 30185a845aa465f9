"""nnU-Net's default resampling, both ways: a scan and its labels to the model's spacing, and the logits back.

pip install . nnunetv2
python examples/nnunet_resampling.py
"""

import time

import numpy as np
from nnunetv2.preprocessing.resampling.default_resampling import (
    compute_new_shape,
    resample_data_or_seg_to_shape,
)

import stridewise as sw

SKIMAGE = {"like": "skimage", "edge": "edge", "antialias": False}


def new_shape(shape, spacing, new_spacing):
    return tuple(round(old / new * length) for length, old, new in zip(shape, spacing, new_spacing))


def thick_axis(*spacings):
    """The axis along which nnU-Net only picks slices: its "separate z"."""
    for spacing in spacings:
        if max(spacing) / min(spacing) > 3:
            return spacing.index(max(spacing)) if spacing.count(max(spacing)) == 1 else None
    return None


def methods(method, thick):
    return ["nearest" if axis == thick else method for axis in range(3)]


def resample_scan(scan, shape, thick):
    """Under `axes`, each channel is clipped to its own range, and with a thick axis each slice is."""
    axes = [axis for axis in range(3) if axis != thick]
    scan = sw.resize(scan, [shape[a] for a in axes], method="spline", axes=[a + 1 for a in axes], **SKIMAGE)
    return scan if thick is None else sw.resize(scan, shape, method="nearest", layout="CZYX", **SKIMAGE)


def resample_labels(labels, shape, thick, ties="nearest"):
    return sw.resize(labels, shape, method=methods("label", thick), ties=ties, layout="CZYX", **SKIMAGE)


def labels_from_logits(logits, shape, thick):
    """nnU-Net rounds the resized logits to their own dtype, as `like="scipy"` does."""
    options = {"like": "scipy", "coords": "half_pixel", "layout": "CZYX"}
    return sw.resize_argmax(logits, shape, method=methods("linear", thick), **options)


def phantom(shape):
    """A normalized CT of five tissues, and its labels."""
    rng = np.random.default_rng(0)
    labels = sw.resize_argmax(rng.random((5, 4, 6, 6)), shape, method="cubic", layout="CZYX")[None]
    scan = np.float32([-2, -0.2, 0.1, 0.3, 2])[labels] + rng.normal(0, 0.05, labels.shape).astype("float32")
    return scan, labels.astype("int8")


def timed(function, *args, **options):
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def both(ours, x, shape, spacings, **options):
    """Our result, nnU-Net's, and how our times compare."""
    theirs, their_time = timed(
        resample_data_or_seg_to_shape, x, shape, *spacings, force_separate_z=None, **options
    )
    ours(x, shape, thick_axis(*spacings))  # the first call compiles
    result, our_time = timed(ours, x, shape, thick_axis(*spacings))
    return result, theirs, f"{their_time / our_time:.0f} times as fast"


for shape, spacing, model_spacing in [
    ((18, 96, 96), (5.0, 0.78, 0.78), (3.0, 0.9, 0.9)),
    ((48, 64, 64), (1.0, 0.75, 0.75), (2.0, 1.0, 1.0)),
]:
    scan, labels = phantom(shape)
    model_shape, there = new_shape(shape, spacing, model_spacing), (spacing, model_spacing)
    assert model_shape == tuple(compute_new_shape(shape, *there))
    print(f"{shape} at {spacing} mm to {model_shape} at {model_spacing} mm; thick axis: {thick_axis(*there)}")

    ours, theirs, speed = both(resample_scan, scan, model_shape, there, order=3)
    print(f"  the scan differs by at most {abs(ours - theirs).max():.1e}; {speed}")
    assert abs(ours - theirs).max() < 1e-5

    # Where two labels have just as much weight, the last bit of nnU-Net's sums can decide for it.
    ours, theirs, speed = both(resample_labels, labels, model_shape, there, is_seg=True, order=1)
    lowest, highest = (
        resample_labels(labels, model_shape, thick_axis(*there), t) for t in ("lowest", "highest")
    )
    print(
        f"  the labels differ in {np.sum(ours != theirs)} of their {np.sum(lowest != highest)} ties; {speed}"
    )
    assert (ours == theirs)[lowest == highest].all()

    noise = np.random.default_rng(1).normal(0, 1, (5, *model_shape))
    logits = (8 * (ours == np.arange(5).reshape(5, 1, 1, 1)) + noise).astype(
        "float16"
    )  # as a model gives them
    ours, theirs, speed = both(labels_from_logits, logits, shape, there[::-1], order=1)
    print(
        f"  the predicted labels differ in {np.sum(ours != theirs.argmax(0))} of {ours.size} voxels; {speed}"
    )
    assert np.mean(ours != theirs.argmax(0)) < 1e-5
