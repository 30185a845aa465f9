"""The GPU kernels beside torch, eager and compiled: single operators, training steps and photographs.

Prints Markdown tables. With --trial it needs no device: every case runs small and on the CPU, and the times
mean nothing.
"""

import argparse
import copy
import functools
import math
import statistics
import sys
import time

import networks
import numpy as np
import torch
import torch._functorch.config
import torch.nn.functional as F
import triton
from gpu_operators import CASES, U8

import stridewise as sw
import stridewise.torch
from stridewise._gpu.planner import PAYBACK_BYTES

AIMS = {"transpose": 0.85, "patches": 0.85, "pool": 0.85, "resize": 0.7, "warp": 0.7, "lrn": 0.7}  # of a copy
torch._functorch.config.donated_buffer = False  # or a compiled gradient could be taken only once


class Gpu:
    device, backend, shrinkage = "cuda", "inductor", 1

    def count(self, wanted):
        """Of images, or of repeats."""
        return wanted

    def tensor(self, wanted):
        return wanted.make(self.device)

    def wait(self):
        torch.cuda.synchronize()

    def microseconds(self, call, rounds=5, calls=10):
        """The device's time: the median over rounds. A long fill runs first, so that the host gets ahead."""
        times, ballast = [], torch.empty(2**30, dtype=U8, device=self.device)
        for _ in range(3):
            call()
        for _ in range(rounds):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            for _ in range(16):
                ballast.zero_()
            start.record()
            for _ in range(calls):
                call()
            stop.record()
            stop.synchronize()
            times.append(start.elapsed_time(stop) * 1e3 / calls)
        return statistics.median(times)

    def milliseconds(self, call, *arguments):
        """By the clock, so with the host's time."""
        self.wait()
        start = time.perf_counter()
        call(*arguments)
        self.wait()
        return (time.perf_counter() - start) * 1e3

    def compiled(self, function, dynamic):
        torch.compiler.reset()
        return torch.compile(function, dynamic=dynamic, backend=self.backend)


class Trial(Gpu):
    device, backend, shrinkage = "cpu", "eager", 4

    def count(self, wanted):
        return min(wanted, 2)

    def tensor(self, wanted):
        """Some of torch's operators take no halves on the CPU."""
        dtype = U8 if wanted.dtype == U8 else torch.float32
        return wanted._replace(shape=(2, *wanted.shape[1:]), dtype=dtype).make(self.device)

    def wait(self):
        pass

    def microseconds(self, call):
        return self.milliseconds(call) * 1e3


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row("---", *["--:"] * len(names[1:]))


def prepared(case, function, x):
    """The call to time, and the bytes that it must move: each input and output once."""
    if not case.backward:
        y = function(x)
        return lambda: function(x), x.nbytes + sum(own.nbytes for own in (y if isinstance(y, tuple) else [y]))
    x = x.detach().requires_grad_()
    y = function(x)
    dy = torch.empty_like(y).copy_(torch.arange(y.shape[-1], device=y.device).cos())
    saved = x.nbytes if case.family == "lrn" else y.numel() if case.what.startswith("max") else 0
    return lambda: torch.autograd.grad(y, x, dy, retain_graph=True), x.nbytes + y.nbytes + saved


def difference(*results):
    """The mean distance between ours and torch's, as a share of torch's mean size."""
    ours, theirs = [(y[0] if isinstance(y, tuple) else y).float().flatten() for y in results]
    return float((ours - theirs).abs().mean() / theirs.abs().mean())


def operators(machine, cases):
    families = {}
    names = "general, µs", "tailored, µs", "torch, µs", "compiled, µs", "lead", "of a copy", "difference"
    header("case", *names)
    for case in cases:
        x = machine.tensor(case.x)
        ours, moved = prepared(case, case.ours, x)
        general = machine.microseconds(ours)
        for _ in range(machine.count(2 * PAYBACK_BYTES // moved)):  # as a long run would
            ours()
        eager, compiled = [
            prepared(case, own, x)[0] for own in (case.theirs, machine.compiled(case.theirs, False))
        ]
        source, target = (torch.ones(moved // 32 * 16, dtype=U8, device=machine.device) for _ in range(2))
        plain_copy = functools.partial(target.copy_, source)
        *times, copying = map(machine.microseconds, (ours, eager, compiled, plain_copy))
        lead, share = min(times[1:]) / times[0], copying / times[0]
        families.setdefault(case.family, []).append((lead, share))
        shown = [f"{each:.0f}" for each in (general, *times)]
        row(case.name, *shown, f"{lead:.2f}", f"{share:.0%}", f"{difference(ours(), eager()):.0e}")
    header("family", "cases", "lead, geometric mean", "least", "of a copy, median", "least", "at the aim")
    for family, rows in families.items():
        leads, shares = zip(*rows)
        row(
            family,
            len(rows),
            *[f"{own(leads):.2f}" for own in (statistics.geometric_mean, min)],
            *[f"{own(shares):.0%}" for own in (statistics.median, min)],
            f"{sum(share >= AIMS[family] for share in shares)} at {AIMS[family]:.0%}",
        )


def race(machine, name, contenders, make_input, count):
    """The mean and the longest time of each on the same inputs, after a few to warm up."""
    cells, warm = [], machine.count(10)
    for call in contenders:
        rng = np.random.default_rng(0)
        times = [machine.milliseconds(call, make_input(rng)) for _ in range(warm + machine.count(count))]
        cells.append(f"{statistics.mean(times[warm:]):.2f} ({max(times[warm:]):.2f})")
    row(name, *cells)


STEPS = {  # a network, its batch, and the least and greatest side of its images
    "training ResNet-18, 128x3x224x224": (networks.resnet18, 128, 224, 224),
    "training a U-Net, 16x3x256x256": (networks.UNet, 16, 256, 256),
    "training LR-ASPP, 16x3x512x512": (networks.LRASPP, 16, 512, 512),
    "training a U-Net, 8 images of a new size each step": (networks.UNet, 8, 200, 600),
}


def training(machine, name, network, batch, least, greatest):
    def step_of(model):
        optimizer = torch.optim.SGD(model.parameters(), 1e-3)

        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        return step

    def images(rng):
        sides = (rng.integers(least, greatest + 1, 2) // machine.shrinkage).tolist()
        return torch.randn(machine.count(batch), 3, *sides, device=machine.device)

    model = network().to(machine.device)
    ours = stridewise.torch.accelerate(copy.deepcopy(model), functional=True)
    compiled = machine.compiled(copy.deepcopy(model), least != greatest)
    race(machine, name, map(step_of, (ours, model, compiled)), images, 200)


def cropped(x, height, width):
    top, left = (height - 224) // 2, (width - 224) // 2
    return resized(x, height, width)[:, top : top + 224, left : left + 224]


def letterboxed(x, height, width):
    return F.pad(resized(x, height, width), (0, 640 - width, 0, 640 - height))


def resized(x, height, width):
    """torch has no uint8 filters on a GPU."""
    return F.interpolate(x.permute(2, 0, 1)[None].float(), (height, width), mode="bilinear", antialias=True)[
        0
    ]


LISTS = {  # our options, torch's steps for one image, and its scale
    "64 photographs, shortest 256, crop 224": (dict(shortest=256, crop=224), cropped, lambda s: 256 / min(s)),
    "64 photographs, letterboxed to 640": (
        dict(longest=640, pad=640, anchor="start"),
        letterboxed,
        lambda s: 640 / max(s),
    ),
}


def photographs(machine, name, options, steps, scale):
    def one_by_one(steps, images):
        sizes = [[math.floor(n * scale(x.shape[:2]) + 0.5) for n in x.shape[:2]] for x in images]
        return torch.stack([steps(x, *size) for x, size in zip(images, sizes)]).sub_(127.5).div_(63.75)

    def images(rng):
        shapes = rng.integers(300, 1000, (machine.count(64), 2)).tolist()
        return [torch.randint(256, (*shape, 3), dtype=U8, device=machine.device) for shape in shapes]

    ours = functools.partial(sw.preprocess, mean=0.5, std=0.25, **options)
    rivals = [functools.partial(one_by_one, own) for own in (steps, machine.compiled(steps, True))]
    race(machine, name, [ours, *rivals], images, 50)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default="", help="only the cases whose names hold this")
    parser.add_argument("--trial", action="store_true")
    arguments = parser.parse_args()
    if not (arguments.trial or torch.cuda.is_available()):
        sys.exit("torch finds no CUDA or ROCm device; --trial runs without one")
    machine, text = Trial() if arguments.trial else Gpu(), arguments.text
    where = (
        "A trial on the CPU, whose times mean nothing" if arguments.trial else torch.cuda.get_device_name()
    )
    print(f"{where}; torch {torch.__version__}, Triton {triton.__version__}")
    if cases := [case for case in CASES if text in f"{case.family} {case.name}"]:
        operators(machine, cases)
    for run, table in ((training, STEPS), (photographs, LISTS)):
        if names := [name for name in table if text in name]:
            header("mean ms (longest)", "ours", "torch", "compiled")
            for name in names:
                run(machine, name, *table[name])


if __name__ == "__main__":
    main()
