"""Medical volumes beside SciPy: `respace`, `method="label"` and `resize_argmax`. The target is a lead of 10.

A nearest zoom does less than a vote, and has no target; it is shown because it is the usual stand-in.

python benchmarks/volumes.py [TEXT]    # only the cases whose name holds TEXT
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import ndimage
from timing import Call, aligned, compare, data, plain_copy, recycle_memory

import stridewise as sw

SHAPE = (40, 128, 128)
SPACINGS = {"finer": (2.5, 1.2, 1.2), "thin slices": (2.5, 1.0, 1.0), "coarser": (0.7, 0.45, 0.45)}  # to 1 mm
zoom = partial(ndimage.zoom, mode="nearest", grid_mode=True)


def organs(count: int) -> np.ndarray:
    """A segmentation: nested regions with smooth, winding borders."""
    field = ndimage.zoom(data((4, 6, 6)), np.divide(SHAPE, (4, 6, 6)), order=2)
    return aligned(np.digitize(field, np.quantile(field, np.linspace(0.4, 1, count)[:-1])).astype(np.uint8))


def vote_with_scipy(labels: np.ndarray, factors: tuple[float, ...]) -> np.ndarray:
    masks = [zoom((labels == label).astype(np.float32), factors, order=1) for label in np.unique(labels)]
    return np.argmax(masks, axis=0)


def cases() -> Iterator[tuple[str, np.ndarray, Call, Callable[[], np.ndarray]]]:
    ct, labels = data(SHAPE, np.int16), organs(4)
    volumes = {"int16": ct, "float32": data(SHAPE), "int16, Fortran order": np.asfortranarray(ct)}
    for name, old in SPACINGS.items():
        respace = partial(sw.respace, affine=np.diag([*old, 1]), spacing=1)
        for kind, x in volumes.items():
            yield f"respace {name}, {kind}", x, partial(respace, x), partial(zoom, x, old, order=1)
        ours = partial(respace, labels, method="label")
        yield (
            f"label {name}, against a linear zoom of each mask",
            labels,
            ours,
            partial(vote_with_scipy, labels, old),
        )
        yield f"label {name}, against a nearest zoom", labels, ours, partial(zoom, labels, old, order=0)
    scores = data((8, 20, 48, 48))
    yield (
        "argmax of 8 classes, twice the size",
        scores,
        partial(sw.resize_argmax, scores, scale=2, layout="CDHW"),
        lambda: np.argmax([zoom(each, 2, order=1) for each in scores], axis=0),
    )


def main(only: str = "") -> None:
    recycle_memory()
    with sw.threads(1):
        for name, x, ours, theirs in cases():
            if only in name:
                compare(name, ours, {"scipy": theirs}, plain_copy(x, ours()))


if __name__ == "__main__":
    main(*sys.argv[1:])
