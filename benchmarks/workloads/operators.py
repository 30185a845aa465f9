"""Single operators on the shapes of networks and of the peers' own benchmarks."""

from __future__ import annotations

import itertools
from functools import partial

import cv2
import native
import numpy as np
import torch
import torch.nn.functional as F
from cases import Case, Group, Setting, as_torch, from_torch, label, laid_out, result
from scipy import ndimage
from timing import Call, aligned, data


def patches(s: Setting) -> Group:
    """Every case of Eigen's image-patch benchmark."""
    grid = itertools.product
    cases = [
        (1, c, h, k, 1, 1, p) for p, c, h, k in grid(("valid", "same"), (3, 32, 64), (32, 64, 128), (3, 5, 7))
    ]
    cases += [(1, c, h, k, t, 1, "same") for c, h, k, t in grid((3, 64), (56, 112, 224), (3, 5), (1, 2))]
    cases += [(1, c, h, k, 1, d, "same") for c, h, k, d in grid((3, 64), (32, 64), (3, 5), (2, 4))]
    cases += [(1, c, h, k, 1, 1, ((k // 2,) * 2,) * 2) for c, h, k in grid((3, 64), (32, 64, 128), (3, 5))]
    cases += [(n, c, h, k, 1, 1, "same") for c, h, k, n in grid((3, 64), (32, 56), (3, 5), (4, 16, 32))]
    cases += [(1, 128, h, k, 1, 1, "same") for h, k in grid((56, 112), (3, 5))]
    networks = [(3, 227, 11, 4), (256, 56, 3, 1), (128, 56, 3, 2), (256, 28, 3, 1), (512, 14, 3, 1)]
    cases += [(1, c, h, k, t, 1, "same") for c, h, k, t in [*networks, (32, 112, 3, 1), (192, 28, 1, 1)]]

    def build(n, c, hw, k, stride, dilation, padding) -> Case:
        x = data((n, *hw, c))
        run, out = result(native.eigen_patches(x, k, stride, dilation, padding, threads=s.threads))
        options = dict(stride=stride, dilation=dilation, padding=padding, layout="NHWC")
        name = label(
            x.shape, f"k{k} s{stride} d{dilation}", padding if isinstance(padding, str) else "explicit"
        )
        span, other = (k - 1) * dilation + 1, aligned(out)
        extra = [max((o - 1) * stride + span - i, 0) for i, o in zip(hw, out.shape[1:])]
        pads = [(0, 0), *((e // 2, e - e // 2) for e in extra), (0, 0)]

        def with_numpy() -> None:
            view = np.lib.stride_tricks.sliding_window_view(
                np.pad(x, pads) if any(extra) else x, (span, span), (1, 2)
            )
            np.copyto(
                other, view[:, ::stride, ::stride, :, ::dilation, ::dilation].transpose(0, 1, 2, 4, 5, 3)
            )

        return Case(name, "patches", (x,), (k,), options, {"eigen": run, "numpy": with_numpy}, out)

    for n, c, h, *rest in cases:
        yield partial(build, n, c, s.extents(h, h), *rest)


def unfold(s: Setting) -> Group:
    """Channels-first patches and fold."""

    def build(shape, k, stride, backward) -> Case:
        x, geometry = data(shape), dict(stride=stride, padding=k // 2 if stride < k else 0)
        t, options = torch.from_numpy(x), dict(geometry, like="torch")
        cols = F.unfold(t, k, **geometry)
        name = label("fold" if backward else "unfold", shape, f"k{k} s{stride}")
        if not backward:
            return Case(
                name,
                "patches",
                (x,),
                (k,),
                options,
                {"torch": lambda: F.unfold(t, k, **geometry)},
                cols.numpy(),
            )

        def peer() -> torch.Tensor:
            return F.fold(cols, shape[2:], k, **geometry)

        return Case(name, "fold", (cols.numpy(),), (shape, k), options, {"torch": peer}, peer().numpy(), 1e-5)

    for n, c, h, k, stride in [
        (1, 64, 56, 3, 1),
        (8, 3, 224, 16, 16),
        (1, 3, 224, 7, 2),
        (4, 128, 28, 3, 2),
        (4, 32, 112, 3, 1),
    ]:
        for backward in (False, True):
            yield partial(build, (n, c, *s.extents(h, h)), k, stride, backward)


def transpose(s: Setting) -> Group:
    """Matrices of every element size, layout changes, and higher ranks."""

    def build(shape, dtype, axes) -> Case:
        x = data(shape, dtype)
        view = x.transpose(axes)
        out = aligned(view)
        peers: dict[str, Call] = {"numpy": lambda: np.copyto(out, view)}
        if x.dtype.kind != "V":
            source, target = torch.from_numpy(x).permute(axes), torch.from_numpy(out)
            peers["torch"] = lambda: target.copy_(source)
        if x.ndim == 2:
            as_cv = [a.view(np.uint8).reshape(*a.shape, -1) for a in (x, out)]
            peers["opencv"] = lambda: cv2.transpose(*as_cv)
        if x.dtype == np.float32 and x.ndim <= 4:
            peers["eigen"] = native.eigen_shuffle(x, axes, threads=s.threads)[0]
        if x.dtype == np.float32 and (
            formats := {(0, 2, 3, 1): ("nchw", "nhwc"), (0, 3, 1, 2): ("nhwc", "nchw")}.get(axes)
        ):
            peers["onednn"] = native.onednn_reorder(x, *formats, threads=s.threads)[0]
        return Case(label(shape, x.dtype, axes), "transpose", (x,), (axes,), {}, peers, view)

    def blocked(shape, source, target) -> Case:
        x = data(shape)
        run, out = result(native.onednn_reorder(x, source, target, threads=s.threads))
        return Case(
            label(shape, source, "to", target), "reorder", (x,), (source, target), {}, {"onednn": run}, out
        )

    for dtype, shape in itertools.product(
        ("u1", "i2", "V3", "f4", "f8"), ((256, 256), (1080, 1920), (4096, 4096))
    ):
        yield partial(build, s.extents(*shape), dtype, (1, 0))
    for shape, dtype, axes in [
        ((*s.extents(1080, 1920), 3), "u1", (2, 0, 1)),
        ((3, *s.extents(1080, 1920)), "u1", (1, 2, 0)),
        ((8, *s.extents(224, 224), 3), "f4", (0, 3, 1, 2)),
        ((8, *s.extents(64, 56, 56)), "f4", (0, 2, 3, 1)),
        ((32, *s.extents(56, 56, 256)), "f4", (0, 3, 1, 2)),
        ((8, *s.extents(512, 12), 64), "f2", (0, 2, 1, 3)),
        (s.extents(256, 256, 256), "i2", (2, 1, 0)),
        (s.extents(16, 16, 16, 16, 16, 16), "f4", (4, 1, 5, 0, 3, 2)),
    ]:
        yield partial(build, shape, dtype, axes)
    yield partial(blocked, (8, 64, *s.extents(56, 56)), "nchw", "nChw16c")
    yield partial(blocked, (8, *s.extents(56, 56), 60), "nhwc", "nChw8c")


def pool(s: Setting) -> Group:
    """XNNPACK's argmax pooling; then maxima, indices, averages and gradients on network shapes."""

    def argmax(shape, k) -> Case:
        x = data(shape)
        run, out = result(native.xnnpack_argmax_pool(x, k, "same", threads=s.threads))
        options = dict(padding="same", like="xnnpack")
        return Case(
            label("argmax nhwc", shape, f"k{k}"), "argmax_pool", (x,), (k,), options, {"xnnpack": run}, out
        )

    def general(kind, layout, shape, k, stride) -> Case:
        x, pad = data(shape), (k - 1) // 2
        t, pairs, threads = as_torch(x, layout), ((pad, pad),) * 2, dict(threads=s.threads)
        options = dict(stride=stride, padding=pad, layout=layout)
        name = label(kind, layout, shape, f"k{k} s{stride}")
        if kind == "avg":
            peers = {"torch": lambda: F.avg_pool2d(t, k, stride, pad, count_include_pad=False)}
            if layout == "nhwc":
                peers["xnnpack"] = native.xnnpack_avg_pool(x, k, stride, pairs, **threads)[0]
            return Case(
                name, "avg_pool", (x,), (k,), options, peers, from_torch(peers["torch"](), layout), 1e-5
            )
        peers = {"torch": lambda: F.max_pool2d(t, k, stride, pad, return_indices=True)}
        y, where = peers["torch"]()
        values, indices = from_torch(y, layout), from_torch(where, layout)
        if kind == "max":
            peers["onednn"] = native.onednn_max_pool(x, k, stride, pairs, layout, **threads)[0]
            if layout == "nhwc":
                peers["xnnpack"] = native.xnnpack_max_pool(x, k, stride, pairs, **threads)[0]
            return Case(name, "max_pool", (x,), (k,), options, peers, values)
        options["index"] = "plane"
        if kind == "argmax":
            return Case(name, "argmax_pool", (x,), (k,), options, peers, (values, indices))

        def back() -> torch.Tensor:
            return torch.ops.aten.max_pool2d_with_indices_backward(y, t, k, stride, pad, 1, False, where)

        return Case(
            name,
            "max_pool_backward",
            (values, indices),
            (shape, k),
            options,
            {"torch": back},
            from_torch(back(), layout),
            1e-5,
        )

    for n, h, c, k in [(1, 112, 64, 2), (1, 56, 128, 3), (4, 224, 32, 2), (1, 224, 3, 2), (1, 60, 20, 5)]:
        yield partial(argmax, (n, *s.extents(h, h), c), k)
    shapes = [(1, 64, 112, 3, 2), (8, 64, 112, 2, 2), (1, 192, 28, 3, 1)]
    for kind, layout, (n, c, h, k, stride) in itertools.product(
        ("max", "argmax", "avg", "backward"), ("nchw", "nhwc"), shapes
    ):
        yield partial(general, kind, layout, laid_out(layout, n, c, s.extents(h, h)), k, stride)


def lrn(s: Setting) -> Group:
    """Local response normalization and its gradient, in both modes, plain and blocked."""

    def build(layout, shape, beta, mode, backward) -> Case:
        x, options = data(shape), dict(alpha=0.5, beta=beta, k=1.0, mode=mode, layout=layout)
        arrays = (aligned(x[::-1]), x) if backward else (x,)
        prepare = native.onednn_lrn_backward if backward else native.onednn_lrn
        run, out = result(
            prepare(*arrays[::-1], 5, 0.5, beta, 1.0, mode == "across", layout, threads=s.threads)
        )
        peers = {"onednn": run}
        if mode == "across" and not backward and layout in ("nchw", "nhwc"):
            t = as_torch(x, layout)
            peers["torch"] = lambda: F.local_response_norm(t, 5, 0.5, beta)
        op = "lrn_backward" if backward else "lrn"
        return Case(
            label(op, layout, shape, mode, f"beta {beta}"), op, arrays, (5,), options, peers, out, 1e-5
        )

    cases = [
        (layout, n, c, h, 0.75, "across")
        for layout in ("nchw", "nhwc", "nChw16c")
        for n, c, h in ((16, 32, 8), (8, 96, 55))
    ]
    cases += [
        ("nchw", 2, 64, 56, 0.6, "across"),
        ("nchw", 2, 32, 32, 0.75, "within"),
        ("nChw16c", 2, 32, 32, 0.75, "within"),
    ]
    for (layout, n, c, h, beta, mode), backward in itertools.product(cases, (False, True)):
        yield partial(build, layout, laid_out(layout, n, c, s.extents(h, h)), beta, mode, backward)


def nearest_adjoint(
    dy: np.ndarray, old: tuple[int, ...], new: tuple[int, ...], first_axis: int
) -> np.ndarray:
    for axis, (i, o) in enumerate(zip(old, new), first_axis):
        _, picked = result(
            native.onednn_resample(np.arange(i, dtype=np.float32)[None, None], o, "nearest", "ncw")
        )
        dy = np.moveaxis(
            np.tensordot(dy, np.eye(i, dtype=np.float32)[picked.ravel().astype(int)], (axis, 0)), -1, axis
        )
    return dy


def resample(s: Setting) -> Group:
    """Float resampling and its gradient, on oneDNN's test shapes and on network shapes."""

    def build(layout, n, c, old, new, method, backward) -> Case:
        shape, name = (
            laid_out(layout, n, c, old),
            label(method, "backward" if backward else "forward", layout, n, c, old, "to", new),
        )
        x = data(laid_out(layout, n, c, new) if backward else shape)
        options, plain = dict(method=method, layout=layout, like="onednn"), not any(map(str.isdigit, layout))
        mode = "nearest-exact" if method == "nearest" else ("linear", "bilinear", "trilinear")[len(old) - 1]
        if backward:
            run, out = result(native.onednn_resample_backward(x, old, method, layout, threads=s.threads))
            peers = {"onednn": run}
            if plain:
                t, source = as_torch(x, layout), as_torch(data(shape), layout).requires_grad_()
                y = F.interpolate(source, new, mode=mode)
                peers["torch"] = lambda: y.grad_fn(t)
            if method == "nearest":  # at some ties oneDNN's gradient is not the adjoint of its forward pass
                out = nearest_adjoint(x, old, new, 1 if plain and layout.endswith("c") else 2)
            return Case(name, "resize_backward", (x,), (shape,), options, peers, out, 1e-4)
        run, out = result(native.onednn_resample(x, new, method, layout, threads=s.threads))
        peers = {"onednn": run}
        if plain:
            t = as_torch(x, layout)
            peers["torch"] = lambda: F.interpolate(t, new, mode=mode)
        if layout == "nhwc" and method == "linear":
            peers["xnnpack"] = native.xnnpack_resize_bilinear(x, new, threads=s.threads)[0]
        return Case(name, "resize", (x,), (new,), options, peers, out, 1e-4)

    cases = [
        ("ncw", 13, 10, (7,), (13,)),
        ("nchw", 32, 10, (14, 7), (29, 5)),
        ("nChw8c", 32, 16, (14, 6), (28, 3)),
        ("ndhwc", 5, 5, (5, 10, 15), (10, 5, 7)),
        ("nchw", 1, 21, (64, 64), (512, 512)),
        ("nchw", 4, 64, (100, 152), (67, 100)),
        ("nhwc", 1, 256, (40, 40), (80, 80)),
        ("nChw16c", 4, 64, (56, 56), (112, 112)),
        ("ncdhw", 1, 1, (40, 128, 128), (100, 180, 180)),
    ]
    for (layout, n, c, old, new), method, backward in itertools.product(
        cases, ("nearest", "linear"), (False, True)
    ):
        yield partial(build, layout, n, c, s.extents(*old), s.extents(*new), method, backward)


def wide(s: Setting) -> Group:
    """Wide windows at stride 1: dilation and box blur of an image."""

    def dilation(x, k) -> Case:
        out, square = np.empty_like(x), np.ones((k, k), np.uint8)
        peers = {
            "opencv": partial(cv2.dilate, x, square, out),
            "scipy": partial(ndimage.maximum_filter, x, k, output=out),
        }
        name, options = label("max", x.shape, x.dtype, f"k{k}"), dict(stride=1, padding="same")
        return Case(name, "max_pool", (x,), ((k, k),), options, peers, cv2.dilate(x, square))

    def blur(x, k) -> Case:
        theirs = partial(cv2.blur, x, (k, k), borderType=cv2.BORDER_CONSTANT)
        peers, options = (
            {"opencv": partial(theirs, np.empty_like(x))},
            dict(stride=1, padding="same", count_padding=True),
        )
        tolerance = 1.5 / 128 if x.dtype == np.uint8 else 1e-4  # means of random bytes are near 128
        name = label("avg", x.shape, x.dtype, f"k{k}")
        return Case(name, "avg_pool", (x,), ((k, k),), options, peers, theirs(), tolerance)

    def build(kind, shape, dtype, k) -> Case:
        return kind(data(shape, dtype), k)

    for dtype, kind, k in itertools.product(("f4", "u1"), (dilation, blur), (7, 31, 101)):
        yield partial(build, kind, s.extents(1080, 1440), dtype, k)
