"""Whole networks before and after `accelerate(model, functional=True)`.

python benchmarks/whole_models.py [NAME ...] [--train] [--batch N] [--seconds S]
"""

import argparse
import itertools
import statistics
import time

import networks
import torch

import stridewise as sw
from stridewise.torch import accelerate, restore

NETWORKS = {  # each with the side of its images
    "resnet18": (networks.resnet18, 224),
    "unet": (networks.UNet, 256),
    "lraspp": (networks.LRASPP, 520),
}
FORMATS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}


def step(model, x):
    start = time.perf_counter()
    y = model(x)
    if model.training:
        y.square().mean().backward()
    return time.perf_counter() - start


def compare(model, x, seconds):
    """One model takes both forms in turn, so that the two share their weights' memory."""
    forms = {"torch": restore, "ours": lambda model: accelerate(model, functional=True)}
    times, deadline = {name: [] for name in forms}, time.perf_counter() + seconds
    while len(times["ours"]) < 8 or time.perf_counter() < deadline:
        for name in ("torch", "ours", "ours", "torch"):
            times[name].append(step(forms[name](model), x))
    before, after = times["torch"][2:], times["ours"][2:]
    lead = statistics.median(a / b for a, b in zip(before, after))
    shown = "  ".join(f"{name} {statistics.median(taken) * 1e3:6.1f} ms" for name, taken in times.items())
    return f"{shown}  lead {lead:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NETWORKS))
    parser.add_argument("--train", action="store_true", help="with the backward pass")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=4, help="for each line")
    given = parser.parse_args()
    torch.set_num_threads(sw.get_num_threads())
    torch.set_grad_enabled(given.train)
    for name, (label, form) in itertools.product(given.names or NETWORKS, FORMATS.items()):
        make, side = NETWORKS[name]
        model = make().train(given.train).to(memory_format=form)
        x = torch.randn(given.batch, 3, side, side).contiguous(memory_format=form)
        print(f"{name:9} {label:14} {compare(model, x, given.seconds)}", flush=True)


if __name__ == "__main__":
    main()
