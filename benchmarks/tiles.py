"""`map_tiles` beside MONAI's `sliding_window_inference`, with the identity as the model.

python benchmarks/tiles.py [CASE NUMBER ...]
"""

import functools
import math
import sys
import timeit

import torch
from monai.data.utils import compute_importance_map
from monai.inferers import sliding_window_inference

import stridewise as sw

CASES = [  # the channels and lengths, the tile's side, the overlap, and the tiles in a stack
    ((1, 256, 256, 256), 96, 0.25, 4),
    ((1, 256, 256, 256), 64, 0.25, 1),
    ((4, 192, 192, 192), 64, 0.5, 4),
    ((4, 192, 192, 192), 64, 0.5, 1),
    ((14, 160, 160, 160), 96, 0.5, 2),
    ((3, 4000, 4000), 512, 0.25, 4),
    ((3, 3000, 3000), 256, 0.5, 1),
    ((1, 2000, 2000), 64, 0.25, 16),
    ((1, 1000, 1000), 64, 0.25, 1),
]


def compare(shape, side, overlap, batch):
    values, size = torch.rand(1, *shape), (side,) * (len(shape) - 1)
    x, identity = values.clone(), lambda stack: stack
    layout = "NC" + "ZYX"[-len(size) :]
    ours = functools.partial(sw.map_tiles, identity, x, size, overlap=overlap, batch=batch, layout=layout)
    calls = {
        "ours": ours,
        "with its weights": functools.partial(ours, weights=compute_importance_map(size, "gaussian")),
        "MONAI": lambda: sliding_window_inference(x, size, batch, identity, overlap, "gaussian"),
    }
    times = dict.fromkeys(calls, math.inf)
    for name, call in [*calls.items()] * 9:
        x.copy_(values)  # with stacks of one tile, MONAI weighs the identity's answers in x itself
        times[name] = min(times[name], timeit.timeit(call, number=1))
    theirs = times.pop("MONAI")
    shown = ", ".join(f"{name} {t * 1e3:.1f} ms ({theirs / t:.1f}x)" for name, t in times.items())
    print(f"{shape}, tiles of {side}, overlap {overlap}, batch {batch}: MONAI {theirs * 1e3:.0f} ms, {shown}")


if __name__ == "__main__":
    torch.set_num_threads(sw.get_num_threads())
    for number in map(int, sys.argv[1:] or range(len(CASES))):
        compare(*CASES[number])
