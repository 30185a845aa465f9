"""Runs the rows of `sw.conventions()` against the peers themselves.

For each peer, a function takes an operator, a method and random input, and yields for each variant of that
call our arguments and the peer's result.
"""

import functools
import importlib
import itertools

import numpy as np
from resize_model import modelled

import stridewise as sw

ROUNDING = 3e-5  # of the greatest value: a float32 coordinate near 100 is off by a tenth of that
ORDERS = {"nearest": 0, "linear": 1, "spline": 3}
WINDOW, STRIDE = (3, 2), (2, 1)
LRN = {"alpha": 0.3, "beta": 0.75, "k": 1.5}


def pillow(operator, method, x, size):
    from PIL import Image

    name = {"linear": "bilinear", "cubic": "bicubic"}.get(method, method).upper()
    x = x[0] if x.dtype == np.uint8 else x[0, ..., 0] // 2 + 2**14 if x.dtype == np.uint16 else x[0, ..., 0]
    image, (height, width) = Image.fromarray(x), x.shape[:2]
    yield (x, size), {}, np.asarray(image.resize(size[::-1], Image.Resampling[name]))
    if x.dtype == np.uint8:
        top, bottom, left, right = 0.13 * height, 0.9 * height, width // 3, width - 0.25
        theirs = image.resize(size[::-1], Image.Resampling[name], (left, top, right, bottom))
        yield (x, size), {"box": ((top, bottom), (left, right))}, np.asarray(theirs)
        sliver = np.resize(x, (301, 3, 3))  # on which Pillow 12 changes the order of its passes
        theirs = Image.fromarray(sliver).resize(size[::-1], Image.Resampling[name])
        yield (sliver, size), {}, np.asarray(theirs)


def opencv(operator, method, x, size):
    import cv2

    flag = getattr(cv2, "INTER_" + {"lanczos": "lanczos4"}.get(method, method).upper().replace("-", "_"))
    yield (x[0], size), {}, cv2.resize(x[0], size[::-1], interpolation=flag)
    fy, fx = (0.03 + new / old for new, old in zip(size, x.shape[1:]))
    yield (x[0],), {"scale": (fy, fx)}, cv2.resize(x[0], None, fx=fx, fy=fy, interpolation=flag)


def scipy(operator, method, x, size):
    from scipy import ndimage

    x, order = x[0, ..., 0], ORDERS[method]
    scale = [new / old for new, old in zip(size, x.shape)]
    # Under "reflect", SciPy's spline is inexact on a short axis.
    modes = ["nearest", "mirror", "grid-wrap", "grid-constant"] + ["reflect"] * (min(x.shape) > 12)
    for mode, coords in itertools.product((None, modes[sum(size) % len(modes)]), (None, "half_pixel")):
        theirs = ndimage.zoom(x, scale, order=order, mode=mode or "nearest", cval=3, grid_mode=bool(coords))
        yield (x,), {"scale": scale, "coords": coords, "edge": mode, "fill": 3}, theirs


def skimage(operator, method, x, size):
    from skimage.transform import resize

    if method == "label":
        x = x[0, ..., 0] % 4
        masks = np.stack([resize(np.float64(x == label), size, anti_aliasing=False) for label in range(4)])
        yield (x, size), {}, (masks >= masks.max(0) - 1e-10).argmax(0).astype(x.dtype)
        return
    run = functools.partial(resize, output_shape=size, order=ORDERS[method], preserve_range=True)
    yield (x[0], size), {"layout": "HWC"}, run(x[0])
    modes = ["edge", "wrap", "constant"] + ["symmetric"] * (min(x.shape[1:3]) > 12)
    mode, clip = modes[sum(size) % len(modes)], bool(size[0] % 3)
    x, ours = x[0, ..., 0], {"edge": mode, "antialias": False, "clip": clip}
    yield (x, size), ours, run(x, mode=mode, anti_aliasing=False, clip=clip)


def torch(operator, method, x, size):
    from torch import from_numpy
    from torch.nn import functional

    if operator != "resize":
        x = _channels_first(_blocks(x))
        t = from_numpy(x)
        yield {
            "patches": lambda: ((x, WINDOW), {"stride": STRIDE}, functional.unfold(t, WINDOW, stride=STRIDE)),
            "max_pool": lambda: ((x, WINDOW), {}, functional.max_pool2d(t, WINDOW)),
            "argmax_pool": lambda: ((x, WINDOW), {}, functional.max_pool2d(t, WINDOW, return_indices=True)),
            "avg_pool": lambda: ((x, WINDOW), {"padding": 1}, functional.avg_pool2d(t, WINDOW, padding=1)),
            "lrn": lambda: ((x, 4), LRN, functional.local_response_norm(t, 4, **LRN)),
            "space_to_depth": lambda: ((x, 2), {}, functional.pixel_unshuffle(t, 2)),
            "depth_to_space": lambda: ((x, 2), {}, functional.pixel_shuffle(t, 2)),
        }[operator]()
        return
    x, size = _channels_first(x), (size[0], max(size[1], 2))  # torch is wrong when it antialiases to width 1
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(method, method)
    scale = [(new + 0.3) / old for new, old in zip(size, x.shape[2:])]
    for antialias in {"linear": (False, True), "cubic": (False, True), "lanczos": (True,)}.get(
        method, (False,)
    ):
        run = functools.partial(functional.interpolate, from_numpy(x), mode=mode, antialias=antialias)
        yield (x, size), {"antialias": antialias}, run(size)
        if method in ("linear", "cubic"):
            yield (
                (x, size),
                {"antialias": antialias, "coords": "align_corners"},
                run(size, align_corners=True),
            )
        if not method.startswith("nearest"):  # whose kernels disagree among themselves about a scale
            yield (x,), {"antialias": antialias, "scale": scale}, run(scale_factor=scale)


def run_onnx(name, *arrays, outputs=1, **attributes):
    import onnx
    import onnxruntime

    given = {f"x{place}": array for place, array in enumerate(arrays) if array is not None}
    names = ["" if array is None else f"x{place}" for place, array in enumerate(arrays)]
    results = [f"y{place}" for place in range(outputs)]
    make, kind = onnx.helper.make_tensor_value_info, onnx.helper.np_dtype_to_tensor_dtype
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(name, names, results, **attributes)],
        name,
        [make(key, kind(array.dtype), None) for key, array in given.items()],
        [onnx.helper.make_empty_tensor_value_info(key) for key in results],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    got = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, given)
    return got[0] if outputs == 1 else tuple(got)


def onnx(operator, method, x, size):
    if operator != "resize":
        x, window = _channels_first(_blocks(x)), {"kernel_shape": WINDOW}
        columns = sw.patches(x, WINDOW, like="torch")
        shapes = np.array(x.shape[2:]), np.array(WINDOW)
        yield {
            "fold": lambda: ((columns, x.shape, WINDOW), {}, run_onnx("Col2Im", columns, *shapes)),
            "max_pool": lambda: ((x, WINDOW), {}, run_onnx("MaxPool", x, **window)),
            "argmax_pool": lambda: ((x, WINDOW), {}, run_onnx("MaxPool", x, outputs=2, **window)),
            "avg_pool": lambda: (
                (x, WINDOW),
                {"padding": 1},
                run_onnx("AveragePool", x, pads=[1] * 4, **window),
            ),
            "lrn": lambda: ((x, 3), LRN, run_onnx("LRN", x, size=3, alpha=0.3, beta=0.75, bias=1.5)),
            "space_to_depth": lambda: ((x, 2), {}, run_onnx("SpaceToDepth", x, blocksize=2)),
            "depth_to_space": lambda: ((x, 2), {}, run_onnx("DepthToSpace", x, blocksize=2)),
        }[operator]()
        return
    x, rng = _channels_first(x), np.random.default_rng(size)
    scale = np.float32([(new + 0.3) / old for new, old in zip(size, x.shape[2:])])
    for coords in ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"):
        rounding = str(rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]))
        antialias = int(method != "nearest" and x.dtype != np.uint8 and rng.random() < 0.5)
        drops = int((antialias or method == "cubic") and rng.random() < 0.5)
        ours = {"coords": coords, "nearest_rounding": rounding, "antialias": antialias}
        ours["edge"] = "drop" if drops else None
        theirs = {"coordinate_transformation_mode": coords, "nearest_mode": rounding, "antialias": antialias}
        run = functools.partial(run_onnx, "Resize", x, None, mode=method, exclude_outside=drops, **theirs)
        yield (x, size), ours, run(None, np.array([*x.shape[:2], *size]))
        yield (x,), {**ours, "scale": scale}, run(np.float32([1, 1, *scale]))


def run_native(name, *args, **options):
    run, result = getattr(importlib.import_module("native"), name)(*args, **options)
    run()
    return result


def onednn(operator, method, x, size):
    x = _channels_first(x if operator == "resize" else _blocks(x))
    yield {
        "resize": lambda: ((x, size), {}, run_native("onednn_resample", x, size, method)),
        "max_pool": lambda: ((x, WINDOW), {}, run_native("onednn_max_pool", x, WINDOW)),
        "lrn": lambda: ((x, 4), LRN, run_native("onednn_lrn", x, 4, **LRN)),
    }[operator]()


def xnnpack(operator, method, x, size):
    if operator == "argmax_pool":
        yield (_blocks(x), WINDOW), {}, run_native("xnnpack_argmax_pool", _blocks(x), WINDOW)
        return
    for coords in (None, "align_corners"):
        yield (x, size), {"coords": coords}, run_native("xnnpack_resize_bilinear", x, size, bool(coords))


def eigen(operator, method, x, size):
    x = _blocks(x)
    theirs = run_native("eigen_patches", x, WINDOW, STRIDE, padding="same")
    yield (x, WINDOW), {"stride": STRIDE}, theirs.reshape(len(x), -1, *WINDOW, x.shape[-1])


def tensorflow(operator, method, x, size):
    import tensorflow as tf

    if operator != "resize":
        x, window = _blocks(x), (1, *WINDOW, 1)
        pool = {"ksize": window, "strides": window, "padding": "SAME"}
        patches = tf.image.extract_patches(x, window, (1, *STRIDE, 1), (1, 1, 1, 1), "VALID")
        yield {
            "patches": ((x, WINDOW), {"stride": STRIDE}, patches),
            "max_pool": ((x, WINDOW), {"padding": "same"}, tf.nn.max_pool2d(x, **pool)),
            "argmax_pool": ((x, WINDOW), {"padding": "same"}, tuple(tf.nn.max_pool_with_argmax(x, **pool))),
            "avg_pool": ((x, WINDOW), {"padding": "same"}, tf.nn.avg_pool2d(x, **pool)),
            "lrn": ((x, 5), {}, tf.nn.local_response_normalization(x, 2)),
            "space_to_depth": ((x, 2), {}, tf.nn.space_to_depth(x, 2)),
            "depth_to_space": ((x, 2), {}, tf.nn.depth_to_space(x, 2)),
        }[operator]
        return
    names = {"linear": "bilinear", "cubic": "bicubic", "lanczos": "lanczos3", "mitchell": "mitchellcubic"}
    name = names.get(method, method)
    for antialias in (False, True):
        yield (x, size), {"antialias": antialias}, tf.image.resize(x, size, name, antialias=antialias)
    for coords in ("asymmetric", "align_corners") if method in ("nearest", "linear", "cubic") else ():
        legacy = tf.compat.v1.image.resize(x, size, name, align_corners=coords == "align_corners")
        # It hands back the very input, of any dtype, if the size stays.
        yield (x, size), {"coords": coords}, legacy if method == "nearest" else tf.cast(legacy, "float32")


def _channels_first(x):
    return np.ascontiguousarray(x.transpose(0, 3, 1, 2))


def _blocks(x):
    """Two images that every window and block here fits, with eight channels."""
    return np.resize(x, (2, 4 + x.shape[1] // 2 * 2, 4 + x.shape[2] // 2 * 2, 8))


def random_image(lengths, dtype, rng):
    """In NHWC, over the whole range of an integer or from 0 to 1."""
    shape = (1, *lengths, 3)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def random_case(dtype, rng):
    """An image and a size. Whole ratios, where peers take other routes, are common."""
    size, lengths = rng.integers(1, 50, 2), rng.integers(1, 90, 2)
    lengths = [lengths, lengths, lengths, 2 * size, size * rng.integers(1, 5, 2)][rng.integers(5)]
    return random_image(lengths, dtype, rng), tuple(size.tolist())


def check(row, trials):
    """Asserts that a row of `sw.conventions()` is true.

    Each kind of shape costs a kernel, so kernels run on one shape, and the model that they are tested against
    on the random ones.
    """
    rng, attempts = np.random.default_rng(0), globals()[row.peer.partition("-")[0]]
    for operator, method, dtype in itertools.product(row.operators, row.methods or [None], row.dtypes):
        run = getattr(sw, operator)
        for trial in range(trials + 1 if method else 1):
            case = random_case(dtype, rng) if trial else (random_image((37, 61), dtype, rng), (45, 40))
            for variant, (args, options, theirs) in enumerate(attempts(operator, method, *case)):
                options = {**options, "like": row.peer} | ({"method": method} if method else {})
                ours = modelled(run, *args, **options) if trial or variant else run(*args, **options)
                call = f"{operator} of {dtype}{list(args[0].shape)}, {args[1:]}, {options}"
                for got, expected in zip(ours, theirs) if isinstance(ours, tuple) else [(ours, theirs)]:
                    _compare(got, np.asarray(expected), row.closeness, call)


def _compare(got, expected, closeness, call):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), call
    allowed = {"bit-exact": 0, "within 1": 1, "within rounding": ROUNDING * np.abs(expected).max()}[closeness]
    error = np.abs(got.astype(np.float64) - expected).max()
    assert error <= allowed, f"{call} is off by {error}"
