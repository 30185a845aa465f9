"""Problems for the GPU kernels, with their inputs: one for each path of each kernel, and random ones."""

import ml_dtypes
import numpy as np
from arrays import random_array
from pool_cases import awkward_values, one_of, random_case

import stridewise as sw

BF16 = ml_dtypes.bfloat16
FLOATS = ("float32", "float32", "float16", BF16, "float64")


def call(operator, shape, dtype, /, *args, **options):
    return lambda: problem_of(operator, [values(shape, dtype, operator)], *args, **options)


def values(shape, dtype, operator):
    """Ties, NaN and infinities wherever they can show a fault without hiding all others."""
    x = random_array(shape, dtype, sum(shape))
    if "max" in operator.__name__ and x.dtype != bool:
        x = awkward_values(np.random.default_rng(sum(shape)), shape, dtype)
    if (x.dtype.kind == "f" or x.dtype == BF16) and x.size > 200:
        x.flat[[17, 150]] = np.nan, np.inf
    return x


def problem_of(operator, arrays, *args, **options):
    specs = [sw.Spec(array.shape, array.dtype) for array in arrays]
    problem = operator.__wrapped__(*specs, *args, **options).problem
    return problem, [array.reshape(spec.shape) for array, spec in zip(arrays, problem.inputs)]


def with_patches(shape, dtype, size, reduce, weights=None, fill=0, **options):
    def make():
        patches = values(sw.patches(np.zeros(shape), size, **options).shape, dtype, sw.fold)
        return problem_of(
            sw.fold, [patches], shape, size, reduce=reduce, weights=weights, fill=fill, **options
        )

    return make


def with_indices(shape, dtype, size, shuffled=False, **options):
    def make():
        pooled, indices = sw.argmax_pool(random_array(shape, dtype), size, **options)
        if shuffled:
            indices = np.random.default_rng(0).integers(0, indices.max(), indices.shape)
        return problem_of(sw.unpool, [pooled, indices], shape, size, **options)

    return make


def labels(shape, dtype, size, **options):
    def make():
        x = np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)
        if x.dtype.kind == "f":
            x[x == 2] = np.nan
        return problem_of(sw.resize, [x], size, method="label", **options)

    return make


def warped(operator, shape, dtype, mapping, size=None, **options):
    """`mapping` is the shape of the matrix or of the points."""

    def make():
        x, rng = values(shape, dtype, operator), np.random.default_rng(0)
        x = x % 3 if options.get("method") == "label" else x
        given = rng.uniform(-0.2, 0.2, mapping)
        if operator is sw.warp:
            given = given * [[1], [1], [0.1]][: mapping[-2]] + np.eye(*mapping[-2:])
        else:
            given = rng.uniform(-3, 9, mapping)
            given.flat[:3] = np.nan, np.inf, 2.0**40 + 0.25
        return problem_of(operator, [x, given.astype("f4")], *[size] * bool(size), **options)

    return make


NCHW, NHWC, HWC = ({"layout": name} for name in ("NCHW", "NHWC", "HWC"))
LRN = dict(alpha=0.5, k=1.5)
CHOSEN = {
    "warp": warped(sw.warp, (2, 3, 7, 9), "float32", (2, 2, 3), like="torch"),
    "warp perspective": warped(sw.warp, (6, 7, 3), "uint8", (3, 3), (9, 5), fill=(1, 2, 3), like="opencv"),
    "warp labels": warped(sw.warp, (6, 7), "int16", (2, 3), method="label", edge="wrap"),
    "remap spline": warped(sw.remap, (5, 2), "float32", (20, 1), method="spline", edge="edge", layout="WC"),
    "remap nearest": warped(
        sw.remap, (5, 6, 8), "float16", (3, 4, 2), method="nearest", edge="reflect", **HWC
    ),
    "transpose": call(sw.transpose, (72, 132), "float32"),
    "transpose odd": call(sw.transpose, (3, 5, 7, 67), BF16, (2, 3, 0, 1)),
    "transpose rows": call(sw.transpose, (3, 5, 16), "float16", (1, 0, 2)),
    "transpose complex": call(sw.transpose, (9, 7), "complex128"),
    "transpose scalar": call(sw.transpose, (), "bool"),
    "to planes": call(sw.reorder, (4, 8, 3), "uint8", "HWC", "CHW", dtype="float16"),
    "from planes": call(sw.reorder, (3, 4, 8), "float32", "CHW", "HWC"),
    "reblock": call(sw.reorder, (2, 3, 5, 8), "float32", "nCw8c", "nCw3c", channels=19, dtype="int8"),
    "pixel shuffle": call(sw.depth_to_space, (2, 8, 5, 8), "float32", 2, like="torch"),
    "unfold": call(sw.patches, (2, 3, 6, 8), "float32", 3, padding=1, like="torch"),
    "patches": call(sw.patches, (2, 7, 6, 8), "float16", 3, stride=2, padding="same", fill=7, **NHWC),
    "patches from planes": call(sw.patches, (2, 3, 9, 11), BF16, (2, 3), dilation=2, **NCHW),
    "patches complex": call(sw.patches, (5,), "complex128", 3, padding=2, inflate=2, fill=1 + 2j),
    "patches of nothing": call(sw.patches, (0,), "float32", 2, padding=2, fill=3),
    "patches wide": call(sw.patches, (50,), "float32", 40, padding=5),
    **{
        f"patches {edge}": call(sw.patches, (4, 5, 2), "float32", 3, padding=(1, 7), edge=edge, **HWC)
        for edge in ("edge", "reflect", "symmetric", "wrap")
    },
    "fold mean": with_patches((7, 12, 4), "float16", 3, "mean", "hann", 5, stride=(2, 4), **HWC),
    "fold weights": with_patches((40,), "float64", 3, "sum", [1, 0, -2], padding=3, edge="reflect"),
    "fold integers": with_patches((9,), "uint8", 3, "mean"),
    "max 3/2": call(sw.max_pool, (2, 3, 12, 16), "float32", 3, stride=2, padding=1, **NCHW),
    "max 3/1 odd": call(sw.max_pool, (3, 7, 9), BF16, 3, stride=1, padding=1, layout="CHW"),
    "max padded vectors": call(sw.max_pool, (9, 8), BF16, 3, stride=2, padding=1, axes=0),
    "negative fill": call(sw.patches, (9, 16), "int8", 3, padding=1, fill=-3, axes=0),
    "max bool": call(sw.max_pool, (9,), "bool", 2, ceil_mode=True),
    "max blocked": call(
        sw.argmax_pool, (1, 2, 6, 8), "float32", 2, layout="nCw8c", channels=11, index="flat"
    ),
    "argmax torch": call(sw.argmax_pool, (2, 3, 9, 8), "float16", 3, stride=2, padding=1, like="torch"),
    "argmax xnnpack": call(sw.argmax_pool, (1, 5, 7, 4), "float32", 3, padding="same", like="xnnpack"),
    "argmax wide": call(sw.argmax_pool, (2, 13, 11, 4), "float32", 7, stride=3, padding=3, **NHWC),
    "argmax bins": call(sw.adaptive_argmax_pool, (3, 7, 10), "float32", (3, 4), layout="CHW"),
    "argmax global": call(sw.adaptive_argmax_pool, (2, 3, 9, 9), "int16", 1, **NCHW),
    "avg": call(sw.avg_pool, (2, 7, 9, 8), "float16", 3, stride=2, padding=1, ceil_mode=True, **NHWC),
    "max sliding": call(sw.max_pool, (5, 44), "float32", 18, stride=1, padding="same", axes=1),
    "avg sliding": call(sw.avg_pool, (3, 70), "float32", (2, 17), stride=1, padding=(0, 8)),
    "avg integers": call(sw.avg_pool, (2, 8, 8), "uint8", 2, layout="CHW"),
    "avg global": call(sw.adaptive_avg_pool, (2, 5, 7, 7), "float32", 1, **NCHW),
    "avg past the axis": call(sw.avg_pool, (3, 5), "float32", 10**6, stride=1, padding="same", axes=1),
    "unpool": with_indices((2, 7, 8), "float32", 3, stride=2, layout="CHW"),
    "unpool xnnpack": with_indices((1, 5, 7, 2), "float32", 3, stride=2, padding="same", like="xnnpack"),
    "unpool anywhere": with_indices((2, 3, 6, 8), "float16", 2, shuffled=True, like="torch"),
    "lrn": call(sw.lrn, (2, 11, 4, 4), "float32", 5, **LRN, **NCHW),
    "lrn last": call(sw.lrn, (2, 3, 3, 16), BF16, 4, beta=0.6, return_scale=True, **LRN, **NHWC),
    "lrn within": call(sw.lrn, (2, 6, 8), "float16", 3, mode="within", beta=1, layout="CHW", **LRN),
    "lrn wide": call(sw.lrn, (3, 50), "float64", 41, beta=0.5, layout="NC", **LRN),
    "lrn negative": call(sw.lrn, (3, 9), "float32", 3, alpha=-1, beta=3, k=-1, layout="NC"),
    "lrn blocked": call(sw.lrn, (2, 2, 3, 8), "float32", 5, layout="nCw8c", channels=13, **LRN),
    "resize double": call(sw.resize, (2, 3, 12, 16), "float32", scale=2, **NCHW),
    "resize half": call(sw.resize, (2, 24, 20, 8), "float16", scale=0.5, **NHWC),
    "resize cubic": call(sw.resize, (3, 17, 19), BF16, (31, 12), method="cubic", layout="CHW"),
    "resize far": call(sw.resize, (2, 300), "float64", 3, method="lanczos", axes=1),
    "resize volume": call(sw.resize, (5, 6, 7), "int16", (7, 4, 9), antialias=False),
    "nearest": call(sw.resize, (2, 6, 8), "float32", (12, 11), method="nearest", layout="CHW"),
    "nearest complex": call(sw.resize, (5, 3), "complex128", (3, 6), method="nearest"),
    "resize outside": call(
        sw.resize,
        (8, 9),
        "float32",
        (6, 7),
        coords="tf_crop_and_resize",
        box=((-3, 9), (2, 12)),
        fill=4,
        like="onnx",
    ),
    **{
        f"{like} {method} to {size}": call(
            sw.resize, (23, 28, 3), "uint8", size, method=method, like=like, **HWC
        )
        for like, method, size in [
            ("pillow", "cubic", (9, 11)),
            ("pillow", "linear", (46, 40)),
            ("torch", "linear", (30, 13)),
            ("opencv", "linear", (37, 56)),
            ("opencv", "linear-exact", (17, 31)),
            ("opencv", "cubic", (30, 13)),
            ("opencv", "area", (10, 9)),
            ("scipy", "linear", (30, 13)),
            (None, "lanczos", (9, 11)),
            (None, "linear", (46, 56)),
        ]
    },
    "pillow in grains": call(
        sw.resize, (1, 9, 80, 3), "uint8", (9, 23), method="cubic", like="pillow", **NHWC
    ),
    "resize in grains": call(sw.resize, (5, 96), "float32", 13, axes=1),
    "resize complex": call(sw.resize, (5, 6), "complex64", (7, 4), dtype="complex128"),
    "spline": call(sw.resize, (4, 30), "float32", (3, 41), method=("nearest", "spline"), antialias=False),
    "resize wrapped": call(sw.resize, (2, 30), "float32", 41, edge="wrap", axes=1),
    "clipped": call(sw.resize, (2, 5, 3), "float32", 9, method="spline", like="skimage", layout="NWC"),
    "clipped long": call(sw.resize, (3, 400), "int16", 500, method="cubic", clip=True, layout="CW"),
    "clipped constant": call(
        sw.resize, (7, 2), "uint8", 4, like="skimage", edge="constant", fill=-0.5, axes=0
    ),
    "clipped argmax": call(sw.resize_argmax, (3, 6), "float16", 11, method="cubic", clip=True, layout="CW"),
    "labels highest": labels((6, 8), "uint8", (3, 4), ties="highest", antialias=False),
    "labels nearest": labels((6, 8), "int8", (3, 4), ties="nearest", antialias=False),
    "labels": labels((9, 12), "int8", (4, 17)),
    "labels float": labels((14,), "float32", 4),
    "resize argmax": call(sw.resize_argmax, (5, 6, 7), "float32", (11, 9), layout="CHW"),
    "nearest argmax": call(sw.resize_argmax, (6, 7, 4), "uint8", (11, 9), method="nearest", **HWC),
    "preprocess": call(
        sw.preprocess, (2, 30, 41, 3), "uint8", shortest=18, crop=16, mean=(0.1, 0.2, 0.3), std=0.3
    ),
    "preprocess tokens": call(
        sw.preprocess, (20, 31, 3), "uint8", (8, 16), patch=4, to="HWC", reverse_channels=True, dtype=BF16
    ),
    "preprocess gray": call(sw.preprocess, (20, 31), "float32", (9, 9), channels=3, rescale=2),
}


def random_transpose(rng):
    shape = tuple(one_of(rng, (1, 2, 3, 4, 8, 13, 36)) for _ in range(rng.integers(1, 5)))
    dtype = one_of(rng, ("uint8", "float16", "float32", "int64"))
    return call(sw.transpose, shape, dtype, rng.permutation(len(shape)).tolist())()


def random_patches(rng):
    layout = one_of(rng, ("W", "CW", "HWC", "CHW", "NCHW"))
    shape = [one_of(rng, (5, 8, 12) if letter in "HW" else (1, 3, 4)) for letter in layout]
    options = {name: one_of(rng, (1, 1, 2, 3)) for name in ("stride", "dilation", "inflate")}
    size, edge = one_of(rng, (1, 2, 3)), one_of(rng, ("constant", "constant", "edge", "reflect", "wrap"))
    order = "".join(rng.permutation([*layout, *(letter.lower() for letter in layout if letter in "HW")]))
    options |= dict(padding=one_of(rng, (1, "same")), edge=edge, layout=layout, order=order)
    return call(sw.patches, tuple(shape), one_of(rng, FLOATS), size, **options)()


def random_pool(rng):
    case, dtype = random_case(rng, adaptive=rng.random() < 0.3), one_of(rng, (*FLOATS, "int8", "int32"))
    name, options = one_of(rng, ("max_pool", "argmax_pool", "avg_pool")), dict(case.options)
    if name == "argmax_pool" and not case.adaptive:
        options["index"] = one_of(rng, ("window", "plane", "flat"))
    elif name == "avg_pool" and not case.adaptive:
        options["count_padding"] = rng.random() < 0.5
    return call(getattr(sw, "adaptive_" * case.adaptive + name), case.shape, dtype, case.size, **options)()


def random_resize(rng):
    shape = tuple(one_of(rng, (1, 4, 7, 12, 24)) for _ in range(3))
    axes = one_of(rng, ((0, 1), (1, 2), (2,), (0,)))
    size = [max(1, int(shape[axis] * one_of(rng, (0.25, 0.5, 0.7, 1.5, 2, 2.3)))) for axis in axes]
    method = one_of(rng, ("nearest", "linear", "linear", "cubic", "area"))
    return call(sw.resize, shape, one_of(rng, FLOATS), size, method=method, axes=axes)()


def random_lrn(rng):
    shape = tuple(one_of(rng, (1, 3, 8, 12)) for _ in range(3))
    mode = one_of(rng, ("across", "across", "within"))
    options = dict(mode=mode, layout=one_of(rng, ("CHW", "HWC")), beta=one_of(rng, (0.75, 1, 0.3)), **LRN)
    return call(
        sw.lrn, shape, one_of(rng, FLOATS), int(rng.integers(1, 7 if mode == "across" else 4)), **options
    )()


RANDOM = (random_transpose, random_patches, random_pool, random_pool, random_resize, random_lrn)


def with_gradient(problem, inputs):
    """The problem, and its gradient if it has one, each with its inputs."""
    from stridewise._dispatch.numpy import runner_for

    yield problem, inputs
    if not all(
        spec.dtype.kind == "f" or spec.dtype == BF16 for spec in (problem.inputs[0], problem.outputs[0])
    ):
        return
    forward = problem.differentiable()
    for wanted in forward.differentiable_inputs[: 2 if problem.family == "warp" else 1]:
        if (found := forward.gradient(wanted)) is None or 0 in found.problem.outputs[0].shape:
            continue
        gradient, saved, _ = found
        results = runner_for(forward)(*inputs)
        arrays = [*inputs, *(results if isinstance(results, tuple) else [results])]
        yield gradient, [random_array(*gradient.inputs[0][:2], seed=1), *(arrays[place] for place in saved)]
