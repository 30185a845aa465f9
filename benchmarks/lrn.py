"""Local response normalization off the scoreboard, beside a plain copy.

python benchmarks/lrn.py [TEXT]    # the cases whose name holds TEXT
"""

import sys

from timing import best_times, data, plain_copy, planned

import stridewise as sw

CASES = [
    ("NCHW", (8, 96, 55, 55), "float16", 5, {}),
    ("NCHW", (4, 96, 55, 55), "float64", 5, {}),
    ("NCHW", (4, 96, 55, 55), "float64", 5, dict(beta=0.6)),
    ("NCHW", (2, 256, 64, 64), "float32", 5, {}),
    ("NCHW", (1, 64, 256, 256), "float32", 5, {}),
    ("NCHW", (64, 512, 7, 7), "float32", 5, {}),
    ("NCHW", (256, 512, 2, 2), "float32", 5, {}),
    ("NCHW", (4, 96, 55, 55), "float32", 31, {}),
    ("CHW", (3, 720, 1000), "float32", 5, {}),
    ("HWC", (720, 1000, 3), "float32", 5, {}),
    ("NHWC", (8, 55, 55, 20), "float32", 5, {}),
    ("NHWC", (8, 55, 55, 100), "float32", 5, {}),
    ("NHWC", (8, 27, 27, 256), "float32", 5, {}),
    ("NHWC", (8, 56, 56, 64), "float32", 11, dict(like="tensorflow")),
    ("nChw8c", (8, 8, 56, 56, 8), "float32", 5, {}),
    ("nChw16c", (8, 16, 27, 27, 16), "float32", 5, {}),
    ("CHW", (3, 720, 1000), "float32", 5, dict(mode="within")),
    ("HWC", (720, 1000, 3), "float32", 5, dict(mode="within")),
    ("NHWC", (8, 56, 56, 96), "float32", 3, dict(mode="within")),
    ("NCHW", (64, 512, 7, 7), "float32", 3, dict(mode="within")),
    ("DHW", (100, 128, 128), "float32", 3, dict(mode="within")),
    ("HW", (1000, 1000), "float32", 31, dict(mode="within")),
]


def main(only: str = "") -> None:
    sw.set_num_threads(1)
    print(f"{'time on one thread, in plain copies':58} forward backward")
    for layout, shape, dtype, size, options in CASES:
        name = " ".join(
            map(str, [layout, "x".join(map(str, shape)), dtype, f"size {size}", *options.values()])
        )
        if only in name:
            x, figures = data(shape, dtype), ""
            for op, arrays in ((sw.lrn, (x,)), (sw.lrn_backward, (data(shape, dtype), x))):
                ours = planned(op, arrays, size, layout=layout, **options)
                times = best_times({"ours": ours, "copy": plain_copy(*arrays, x)}, seconds=0.03)
                figures += f" {times['ours'] / times['copy']:7.1f}"
            print(f"{name:58}{figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
