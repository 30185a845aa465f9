"""Pooling beside torch, on one thread: volumes, bytes, halves, global and adaptive pooling, and gradients.

python benchmarks/pooling.py [REGEX]
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from timing import aligned, compare, data, parts, plain_copy, planned, recycle_memory

import stridewise as sw

aten = torch.ops.aten


class Case(NamedTuple):
    op: Callable[..., Any]
    arrays: tuple[np.ndarray, ...]
    args: tuple[Any, ...]
    options: dict[str, Any]
    peer: Callable[[], Any]


def tensor(x: np.ndarray, layout: str) -> torch.Tensor:
    """The same memory, with torch's order of axes."""
    return torch.from_numpy(x).movedim(layout.index("C"), 1)


def windowed(kind: str, x: np.ndarray, layout: str, size: int, stride: int) -> Case:
    t, rank, pad = tensor(x, layout), x.ndim - 2, (size - 1) // 2
    t = t.contiguous() if x.dtype == np.uint8 else t  # torch refuses large channels-last bytes
    options = dict(stride=stride, padding=pad, layout=layout, like="torch")
    window = [size] * rank, [stride] * rank, [pad] * rank
    if kind in ("max", "argmax", "avg"):
        peer = getattr(F, f"{kind.removeprefix('arg')}_pool{rank}d")
        extra = {"return_indices": True} if kind == "argmax" else {}
        return Case(getattr(sw, f"{kind}_pool"), (x,), (size,), options, lambda: peer(t, *window, **extra))
    y, indices = map(aligned, sw.argmax_pool(x, size, **options))
    dy, where, args = tensor(y, layout), tensor(indices, layout), (x.shape, size)
    if kind == "avg backward":
        back = getattr(aten, f"avg_pool{rank}d_backward")
        return Case(
            sw.avg_pool_backward, (y,), args, options, lambda: back(dy, t, *window, False, True, None)
        )
    if kind == "max backward":
        back = getattr(aten, f"max_pool{rank}d_with_indices_backward")
        return Case(
            sw.max_pool_backward,
            (y, indices),
            args,
            options,
            lambda: back(dy, t, *window, [1] * rank, False, where),
        )
    return Case(sw.unpool, (y, indices), args, options, lambda: aten.max_unpool2d(dy, where, t.shape[2:]))


def adaptive(kind: str, x: np.ndarray, layout: str, size: int) -> Case:
    t, options = tensor(x, layout), {"layout": layout}
    if kind in ("max", "argmax", "avg"):
        peer = getattr(F, f"adaptive_{kind.removeprefix('arg')}_pool{x.ndim - 2}d")
        extra = {"return_indices": True} if kind == "argmax" else {}
        return Case(
            getattr(sw, f"adaptive_{kind}_pool"), (x,), (size,), options, lambda: peer(t, size, **extra)
        )
    y, indices = map(aligned, sw.adaptive_argmax_pool(x, size, **options))
    dy, where = tensor(y, layout), tensor(indices, layout)
    if kind == "avg backward":
        return Case(
            sw.adaptive_avg_pool_backward,
            (y,),
            (x.shape,),
            options,
            lambda: aten._adaptive_avg_pool2d_backward(dy, t),
        )
    return Case(
        sw.adaptive_max_pool_backward,
        (y, indices),
        (x.shape,),
        options,
        lambda: aten.adaptive_max_pool2d_backward(dy, t, where),
    )


FORWARD, BACKWARD = ("max", "argmax", "avg"), ("max backward", "avg backward")
# A name, the kinds, a shape with channels first, a dtype, and a window's size and stride or the bins.
TABLE = [
    ("volume", FORWARD + BACKWARD, (1, 16, 32, 64, 64), "float32", (2, 2)),
    ("volume", FORWARD + BACKWARD, (1, 32, 16, 40, 40), "float32", (3, 2)),
    ("bytes", ("max", "argmax"), (1, 3, 720, 1280), "uint8", (2, 2)),
    ("bytes", ("max",), (1, 64, 112, 112), "uint8", (3, 2)),
    ("halves", FORWARD + BACKWARD, (1, 64, 112, 112), "float16", (3, 2)),
    ("halves", ("max", "avg"), (1, 64, 112, 112), "float16", (2, 2)),
    ("wide", ("max", "avg"), (1, 128, 20, 20), "float32", (13, 1)),
    ("image", ("avg backward", "unpool"), (1, 64, 112, 112), "float32", (2, 2)),
    ("global", FORWARD + BACKWARD, (4, 2048, 7, 7), "float32", (1,)),
    ("global", FORWARD + BACKWARD, (2, 96, 56, 56), "float32", (1,)),
    ("adaptive", FORWARD + BACKWARD, (2, 256, 13, 13), "float32", (6,)),
    ("adaptive", FORWARD + BACKWARD, (1, 128, 64, 64), "float32", (6,)),
    ("adaptive", ("avg", "avg backward"), (1, 3, 500, 375), "float32", (224,)),
]


def cases(pattern: str) -> Iterator[tuple[str, Case]]:
    for name, kinds, (batch, channels, *spatial), dtype, window in TABLE:
        letters = "DHW"[-len(spatial) :]
        shapes = {f"NC{letters}": (batch, channels, *spatial), f"N{letters}C": (batch, *spatial, channels)}
        for kind in kinds:
            for layout, shape in shapes.items():
                shown = "k{} s{}".format(*window) if len(window) == 2 else f"to {window[0]}"
                label = f"{name} {kind} {layout} {'x'.join(map(str, shape))} {dtype} {shown}"
                if re.search(pattern, label):
                    yield (
                        label,
                        (windowed if len(window) == 2 else adaptive)(
                            kind, data(shape, dtype), layout, *window
                        ),
                    )


def main(pattern: str = "") -> None:
    recycle_memory()
    torch.set_num_threads(1)
    sw.set_num_threads(1)
    leads = []
    for label, (op, arrays, args, options, peer) in cases(pattern):
        ours = planned(op, arrays, *args, **options)
        for got, expected in zip(parts(ours()), parts(peer()), strict=True):
            rounding = 1e-2 if got.dtype == np.float16 else 1e-5
            torch.testing.assert_close(tensor(got, options["layout"]), expected, rtol=0, atol=rounding)
        leads.append(compare(label, ours, {"torch": peer}, plain_copy(arrays, ours())))
    print(f"lead: {np.exp(np.log(leads).mean()):.2f} as a geometric mean, {min(leads):.2f} at least")


if __name__ == "__main__":
    main(*sys.argv[1:])
