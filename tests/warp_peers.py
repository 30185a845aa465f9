"""The running peers' warps. Each yields the arrays and options of our call, and the peer's own result.

The tests take some of the cases. Run this file to check them all.
"""

import itertools

import numpy as np

import stridewise as sw

ROUNDING = 2e-5  # of the range, on images of some tens of pixels; most peers' coordinates are float32
SHAPE, SIZE = (19, 23), (21, 37)
ORDERS = {"nearest": 0, "linear": 1, "cubic": 3, "spline": 3}
FILL = 7


def _matrices(rng, ties=True):
    """From an output's (x, y) to an input's. They reach well outside; the second meets ties and centres."""
    yield np.array([[1.3, 0.5, -16], [-0.4, 1.6, 2]]) + rng.normal(0, 0.05, (2, 3))
    if ties:
        yield np.array([[1.5, 0, -26.5], [0, -2.5, 41]])


def _tilted(matrix):
    return np.vstack([matrix, [0.0031, -0.0043, 1]])


def _points(matrix):
    return np.dstack(np.indices(SIZE)[::-1]) @ matrix[:, :2].T + matrix[:, 2]


def scipy(operator, method, x, rng):
    from scipy import ndimage

    modes = ["constant", "grid-constant", "nearest", "reflect", "mirror", "wrap", "grid-wrap"]
    for mode, matrix in itertools.product(modes, _matrices(rng)):
        theirs, options = dict(order=ORDERS[method], mode=mode, cval=FILL), dict(edge=mode, fill=FILL)
        if operator == "warp":
            yield (
                (x[..., 0], matrix, SIZE),
                options,
                ndimage.affine_transform(x[..., 0], matrix, 0, SIZE, **theirs),
            )
        else:
            points = np.moveaxis(_points(matrix), -1, 0)
            yield (x[..., 0], points), options, ndimage.map_coordinates(x[..., 0], points, **theirs)


def skimage(operator, method, x, rng):
    from skimage.transform import warp

    for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
        matrix = _tilted(*_matrices(rng, ties=False))
        theirs = warp(x, matrix, None, SIZE, ORDERS[method], mode, FILL, clip=False, preserve_range=True)
        yield (x, matrix, SIZE), dict(edge=mode, fill=FILL, layout="HWC"), theirs


def _normalized_cases(rng):
    for padding, aligned in itertools.product(("zeros", "border", "reflection"), (False, True)):
        options = dict(edge=padding, coords="align_corners" if aligned else "half_pixel")
        yield (
            padding,
            aligned,
            options,
            np.float32(rng.normal([[[1.9, 0.6, 0.1], [-0.7, 2.2, 0.2]]], 0.1)),
        )


def torch(operator, method, x, rng):
    import torch
    import torch.nn.functional as F

    x, mode = x.transpose(2, 0, 1)[None].copy(), method if method == "nearest" else f"bi{method}"
    for padding, aligned, options, theta in _normalized_cases(rng):
        image, theta = (torch.tensor(a.astype(x.dtype), requires_grad=True) for a in (x, theta))
        grid = F.affine_grid(theta, (1, 3, *SIZE), aligned)
        y = F.grid_sample(image, grid, mode, padding, aligned)
        mapping = theta if "warp" in operator else grid
        if "backward" in operator:
            dy = rng.random(y.shape).astype(x.dtype)
            theirs = torch.autograd.grad(y, (image, mapping), torch.tensor(dy))
            yield (dy, x, mapping.detach().numpy()), options, tuple(each.numpy() for each in theirs)
        else:
            yield (x, mapping.detach().numpy(), *[SIZE] * (operator == "warp")), options, y.detach().numpy()


def onnx(operator, method, x, rng):
    import onnx.parser
    import onnxruntime

    x = x.transpose(2, 0, 1)[None].copy()
    for padding, aligned, options, theta in _normalized_cases(rng):
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
            sample (float[N, C, H, W] x, float[N, 2, 3] theta, int64[4] size) => (float[N, C, A, B] y) {{
                grid = AffineGrid <align_corners = {aligned:d}> (theta, size)
                y = GridSample <mode = "{method}", padding_mode = "{padding}", align_corners = {aligned:d}>
                (x, grid)
            }}""")
        feeds = {"x": x, "theta": theta, "size": np.int64([1, 3, *SIZE])}
        yield (
            (x, theta, SIZE),
            options,
            onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0],
        )


def opencv(operator, method, x, rng):
    import cv2

    flags = getattr(cv2, f"INTER_{method.upper()}")
    for edge in ("constant", "replicate", "reflect", "reflect_101", "wrap"):
        (matrix,), options = _matrices(rng, ties=False), dict(edge=edge, fill=(1, 20, 3))
        border = dict(borderMode=getattr(cv2, f"BORDER_{edge.upper()}"), borderValue=options["fill"])
        if operator == "remap":
            points = _points(matrix).astype("f4")
            yield (x, points), options, cv2.remap(x, points, None, flags, **border)
            continue
        affine, perspective = cv2.invertAffineTransform(matrix), np.linalg.inv(_tilted(matrix))
        yield (x, affine, SIZE), options, cv2.warpAffine(x, affine, SIZE[::-1], flags=flags, **border)
        if edge == "constant":
            yield (
                (x, perspective, SIZE),
                options,
                cv2.warpPerspective(x, perspective, SIZE[::-1], flags=flags, **border),
            )


def pillow(operator, method, x, rng):
    from PIL import Image

    x = x if x.dtype == "uint8" else x[..., 0]
    resample = Image.Resampling["NEAREST" if method == "nearest" else f"BI{method.upper()}"]
    (affine,), fill = _matrices(rng, ties=False), (1, 20, 3) if x.ndim == 3 else FILL
    affine = np.round(affine * 2**12) / 2**12  # Pillow's nearest steps through an affine map in fixed point
    for matrix, kind in ((affine, Image.Transform.AFFINE), (_tilted(affine), Image.Transform.PERSPECTIVE)):
        theirs = Image.fromarray(x).transform(
            SIZE[::-1], kind, matrix.ravel()[:8].tolist(), resample, fillcolor=fill
        )
        yield (x, matrix, SIZE), dict(fill=fill), np.asarray(theirs)


def itk_image(array, affine):
    import SimpleITK as sitk

    image, spacing = sitk.GetImageFromArray(array.T), np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    return image


def itk(operator, method, x, rng):
    import SimpleITK as sitk

    interpolator = {
        "nearest": sitk.sitkNearestNeighbor,
        "linear": sitk.sitkLinear,
        "spline": sitk.sitkBSpline,
    }
    for matrix in _matrices(rng):
        transform = sitk.AffineTransform(matrix[:, :2].ravel().tolist(), matrix[:, 2].tolist())
        image = sitk.GetImageFromArray(x[..., 0])
        theirs = sitk.Resample(image, SIZE[::-1], transform, interpolator[method], defaultPixelValue=FILL)
        yield (x[..., 0], matrix, SIZE), dict(fill=FILL), sitk.GetArrayFromImage(theirs)


def check(row, share=1):
    """Asserts that a row of `sw.conventions()` is true. Each case costs a kernel, so `share` takes fewer."""
    rng, turn = np.random.default_rng(0), itertools.count()
    for operator, method, dtype in itertools.product(row.operators, row.methods, row.dtypes):
        x = (rng.random((*SHAPE, 3)) * 255).astype(dtype)
        for args, options, theirs in globals()[row.peer](operator, method, x, rng):
            if next(turn) % share != share // 3:
                continue
            ours = getattr(sw, operator)(*args, method=method, like=row.peer, **options)
            for got, expected in zip(ours, theirs) if isinstance(ours, tuple) else [(ours, theirs)]:
                call = f"{operator} of {dtype}, {method}, {options}"
                assert (got.shape, got.dtype) == (expected.shape, expected.dtype), call
                allowed = {"bit-exact": 0, "within 1": 1}.get(
                    row.closeness, ROUNDING * np.abs(expected).max()
                )
                error = np.abs(got.astype("f8") - expected)
                assert error.max() <= allowed, f"{call} is off by {error.max()} at {(error > allowed).sum()}"


if __name__ == "__main__":
    for each in sw.conventions():
        if "warp" in each.operators:
            check(each)
