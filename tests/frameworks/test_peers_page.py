"""Every row of docs/peers.md: our call gives the values, shape and dtype that theirs does.

Where their cell is Python, it is run as it stands. Where it is words, CALLS has the peer's call. TensorFlow
is too large to be a test dependency and MIOpen needs an AMD card, so STAND_INS has their documented
formulas; TensorFlow's cells run too if it is installed.
"""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
from arrays import random_array
from real_peers import run_native, run_onnx
from reference import lrn, patches, pool, resize, transpose
from warp_peers import itk_image

import stridewise as sw

PAGE = (Path(__file__).parents[2] / "docs" / "peers.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
ROWS = [
    (peer, theirs, ours)
    for peer, text in SECTIONS.items()
    for theirs, ours in re.findall(r"^\| (.+) \| `(sw\..+)` \|$", text, re.MULTILINE)
]
MODULES = {
    "Pillow": {"Image": "PIL.Image"},
    "OpenCV": {"cv2": "cv2"},
    "SciPy": {"ndimage": "scipy.ndimage"},
    "scikit-image": {"transform": "skimage.transform"},
    "ITK": {"sitk": "SimpleITK"},
    "nibabel": {"nibabel": "nibabel", "processing": "nibabel.processing"},
    "MONAI": {"T": "monai.transforms", "data": "monai.data"},
    "nnU-Net": {"nnunet": "nnunetv2.preprocessing.resampling.default_resampling"},
    "torch": {"torch": "torch", "F": "torch.nn.functional"},
    "JAX": {"jax": "jax"},
    "ONNX": {"onnxruntime": "onnxruntime"},
}

nchw, image = random_array((2, 4, 8, 10)) * 3, random_array((9, 12, 3), "uint8")
nhwc = nchw.transpose(0, 2, 3, 1)
TILT = np.array([[0.913, 0.42, -0.21], [-0.31, 1.137, 0.73], [0.011, -0.02, 1]])
AFFINE, OTHER = (
    np.diag([2.0, 1, 1, 1]),
    np.array([[0.8, -0.6, 0, 1.1], [0.6, 0.8, 0, 0.33], [0, 0, 1.5, 0.4], [0, 0, 0, 1]]),
)


def xnnpack_unpooled():
    """The shim has no unpooling, so XNNPACK's maxima are put where its indices, `kx * KH + ky`, say."""
    values, indices = run_native("xnnpack_argmax_pool", nhwc, 2)
    (n, row, column, c), spread = np.indices(values.shape), np.zeros_like(nhwc)
    spread[n, 2 * row + indices % 2, 2 * column + indices // 2, c] = values
    return spread


def onnx_resized(scales=None, sizes=None, **attributes):
    return run_onnx("Resize", nchw, None, scales, sizes, **attributes)


# Each is found by some words of its row's first cell.
CALLS = {
    "ONNX": {
        "exclude_outside": lambda: onnx_resized(np.float32([1, 1, 2, 2]), mode="cubic", exclude_outside=1),
        "asymmetric": lambda: onnx_resized(
            sizes=np.array([2, 4, 5, 7]), coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        ),
        "MaxPool": lambda: run_onnx("MaxPool", nchw, outputs=2, kernel_shape=[3, 3], pads=[0, 1, 2, 1]),
        "SAME_LOWER": lambda: run_onnx(
            "AveragePool", nchw, kernel_shape=[2, 2], auto_pad="SAME_LOWER", count_include_pad=1
        ),
        "GlobalAveragePool": lambda: run_onnx("GlobalAveragePool", nchw),
        "LRN": lambda: run_onnx("LRN", nchw, size=3, bias=2.0),
        "DCR": lambda: run_onnx("DepthToSpace", nchw, blocksize=2, mode="DCR"),
        "CRD": lambda: run_onnx("DepthToSpace", nchw, blocksize=2, mode="CRD"),
    },
    "oneDNN": {
        "reorder": lambda: run_native("onednn_reorder", nhwc, "nhwc", "nChw16c"),
        "pooling_max": lambda: run_native("onednn_max_pool", nchw, 3, 2),
        "include_padding": lambda: run_native(
            "onednn_pool", np.pad(nchw, [(0, 0), (0, 0), (1, 1), (1, 1)]), 3, 2, mean=True
        ),
        "resampling": lambda: run_native("onednn_resample", nchw, (5, 7), "linear"),
        "LRN": lambda: run_native("onednn_lrn", nchw, 3, 1e-4, 0.75, 1.0, across=False),
    },
    "XNNPACK": {
        "argmax": lambda: run_native("xnnpack_argmax_pool", nhwc, 2),
        "unpooling": xnnpack_unpooled,
        "bilinear": lambda: run_native("xnnpack_resize_bilinear", nhwc, (5, 7), align_corners=True),
    },
    "Eigen": {
        "extract_image_patches": lambda: (
            run_native("eigen_patches", nhwc, (2, 3), padding="same").reshape(2, -1, 2, 3, 4).T
        )
    },
}


def tensorflow_argmax():
    """Its indices start again in each sample."""
    values, indices = pool.argmax_pool(nhwc, {1: pool.window(8, 2), 2: pool.window(10, 2)}, "flat")
    return values, indices % nhwc[0].size


def tensorflow_patches():
    taps = {axis: patches.taps(nhwc.shape[axis], 3, 2, padding=(0, 1)) for axis in (1, 2)}
    return np.moveaxis(patches.patches(nhwc, taps, 0), 3, -1).reshape(2, 4, 5, -1)


STAND_INS = {
    "TensorFlow": {
        "extract_patches": tensorflow_patches,
        "argmax": tensorflow_argmax,
        "avg_pool2d": lambda: np.float32(
            pool.avg_pool(
                nhwc, {axis: pool.window(nhwc.shape[axis], 3, 2, padding=(0, 1)) for axis in (1, 2)}
            )
        ),
        "bicubic": lambda: np.float32(resize.resize(nhwc, (5, 7), (1, 2), method="cubic")),
        "compat.v1": lambda: np.float32(
            resize.resize(nhwc, (5, 7), (1, 2), antialias=False, coords="asymmetric", edge="edge")
        ),
        "local_response": lambda: np.float32(lrn.lrn(nhwc, lrn.centred([3], 5), 1, 0.5, 2)[0]),
        "space_to_depth": lambda: transpose.space_to_depth(nchw, (2, 2)).transpose(0, 2, 3, 1),
    },
    "MIOpen": {
        "CrossChannel": lambda: tuple(np.float32(lrn.lrn(nchw, lrn.centred([1], 5), 1 / 5, 1, 1))),
        "WithinChannel": lambda: np.float32(lrn.lrn(nchw, lrn.centred([2, 3], 5), 1 / 25, 1, 1)[0]),
    },
}


def scope_for(peer):
    scope = {"np": np, "sw": sw, "image": image, "nchw": nchw, "nhwc": nhwc, "volume": nchw[0]}
    scope |= {name: pytest.importorskip(module) for name, module in MODULES.get(peer, {}).items()}
    scope |= {"plane": nchw[0, 0] / 8, "points": np.abs(nchw[1, :2].T), "matrix": TILT[:2], "tilt": TILT}
    scope |= {"affine": AFFINE, "other": OTHER, "respaced": AFFINE @ np.diag([0.5, 1.5, 1.5, 1])}
    scope["labels"] = random_array(nchw[0].shape, "uint8") % 4
    if peer == "MONAI":
        scope["meta"] = scope["data"].MetaTensor(nchw[:1], AFFINE)
    if peer == "nnU-Net":
        scope["resample"] = scope["nnunet"].resample_data_or_seg
        scope["as_skimage"] = dict(like="skimage", edge="edge", antialias=False)
    if peer == "ITK":
        scope |= {"scan": itk_image(nchw[0], AFFINE), "reference": itk_image(np.zeros((5, 6, 7)), OTHER)}
        scope["segments"] = itk_image(scope["labels"], AFFINE)
    if peer == "nibabel":
        scope["nifti"] = scope["nibabel"].Nifti1Image(nchw[0], AFFINE)
    if peer == "Pillow":
        scope["photo"] = scope["Image"].fromarray(image)
    if peer == "torch":
        scope["t"] = scope["torch"].from_numpy(nchw)
    return scope


def assert_same_results(ours, theirs):
    ours, theirs = (result if isinstance(result, tuple) else (result,) for result in (ours, theirs))
    for got, expected in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(("peer", "theirs", "ours"), ROWS, ids=[f"{peer}: {ours}" for peer, _, ours in ROWS])
def test_row(peer, theirs, ours):
    scope, calls = scope_for(peer), (CALLS | STAND_INS).get(peer)
    found = eval(ours, scope)
    if calls:
        (call,) = (call for words, call in calls.items() if words in theirs)
        assert_same_results(found, call())
    if peer == "TensorFlow" and importlib.util.find_spec("tensorflow"):
        scope["tf"], calls = importlib.import_module("tensorflow"), None
    if not calls:
        assert_same_results(found, eval(theirs.strip("`"), scope))


def test_no_row_is_missed():
    lines = [line for text in SECTIONS.values() for line in text.splitlines() if line.startswith("| ")]
    assert len(ROWS) == len(lines) - len(SECTIONS)
