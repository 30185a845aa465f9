"""Routes through OpenCV, torch and NumPy that can be quicker than the obvious call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from cases import Case
from numpy.lib.stride_tricks import sliding_window_view

from rivals import Entries, Entry, empty_result


def _opencv_loop(
    way: str, call: Callable[..., Any], sources: Iterable[Any], targets: Iterable[Any], y: np.ndarray
) -> Entry:
    pairs = list(zip(sources, targets, strict=True))

    def run() -> None:
        for source, target in pairs:
            call(source, target)

    return Entry(f"opencv/{way}", run, y.view)


def transpose(case: Case, threads: int) -> Entries:
    """Moving the channels of images to the front, or to the back."""
    (x,), axes = case.arrays, case.args[0]
    to_front, to_back = axes in ((2, 0, 1), (0, 3, 1, 2)), axes in ((1, 2, 0), (0, 2, 3, 1))
    if not (to_front or to_back):
        return
    y = empty_result(case)
    sources, targets = (each.reshape(-1, *each.shape[-3:]) for each in (x, y))
    channels = x.shape[-1 if to_front else -3]
    if channels <= 4 and to_front:
        yield _opencv_loop("split", cv2.split, sources, map(list, targets), y)
    if channels <= 4 and to_back:
        yield _opencv_loop("merge", cv2.merge, map(list, sources), targets, y)
    matrix = (-1, channels) if to_front else (channels, -1)
    sources, targets = sources.reshape(len(sources), *matrix), targets.reshape(len(targets), *matrix[::-1])
    yield _opencv_loop("matrices", cv2.transpose, sources, targets, y)


def resample(case: Case, threads: int) -> Entries:
    """A call for each plane, or each block of channels."""
    if case.op == "resize" and case.options["layout"] in ("nchw", "nChw8c", "nChw16c"):
        (x,), y, size = case.arrays, empty_result(case), case.args[0][::-1]
        flag = {"linear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST_EXACT}[case.options["method"]]
        planes = (each.reshape(-1, *each.shape[2:]) for each in (x, y))
        yield _opencv_loop(
            "planes", lambda source, target: cv2.resize(source, size, target, 0, 0, flag), *planes, y
        )


def pool(case: Case, threads: int) -> Entries:
    """torch's channels-first argmax is slower than going through channels last."""
    if (case.op, case.options.get("layout")) == ("argmax_pool", "nchw"):
        t, window = (
            torch.from_numpy(*case.arrays),
            (*case.args, case.options["stride"], case.options["padding"]),
        )

        def run() -> list[torch.Tensor]:
            pooled = F.max_pool2d_with_indices(t.to(memory_format=torch.channels_last), *window)
            return [part.contiguous() for part in pooled]

        yield Entry("torch/nhwc", run, run)


def unfold(case: Case, threads: int) -> Entries:
    """A copy of a strided view."""
    if case.op != "patches":
        return
    (x,), (k,), stride, padding = case.arrays, case.args, case.options["stride"], case.options["padding"]
    y, order = empty_result(case), (0, 1, 4, 5, 2, 3)
    t, u = torch.from_numpy(x), torch.from_numpy(empty_result(case))

    def with_numpy() -> None:
        padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2) if padding else x
        windows = sliding_window_view(padded, (k, k), axis=(2, 3))[:, :, ::stride, ::stride].transpose(order)
        y.reshape(windows.shape)[...] = windows

    def with_torch() -> None:
        padded = F.pad(t, [padding] * 4) if padding else t
        windows = padded.unfold(2, k, stride).unfold(3, k, stride).permute(order)
        u.view_as(windows).copy_(windows)

    yield from (Entry("numpy/view", with_numpy, y.view), Entry("torch/view", with_torch, u.numpy))
