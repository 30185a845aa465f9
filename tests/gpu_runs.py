"""Runs a problem through the GPU kernels: on the device if there is one, else in Triton's interpreter."""

import dataclasses
import os

import ml_dtypes
import numpy as np
import torch
from gpu_cases import RANDOM, with_gradient
from preprocess_cases import random_call
from triton.runtime.interpreter import interpreter_builder

import stridewise as sw
from stridewise._dispatch.numpy import runner_for
from stridewise._gpu.device import device_of
from stridewise._gpu.job import make_job
from stridewise._gpu.program import Program

DEVICE = torch.device("cpu") if os.environ.get("STRIDEWISE_BACKEND") == "triton" else torch.device("cuda", 0)
FORMS = ("dense", "permuted", "gapped", "shifted")
MARGIN, POISON = 64, 0xA5  # bytes around each array, and what they and its gaps hold

# The interpreter spends most of its time on checks for overflow, whose answers it then ignores.
interpreter_builder.options = dataclasses.replace(interpreter_builder.options, sanitize_overflow=False)


class Placed:
    """An array within a larger block of poisoned bytes, in one of FORMS."""

    def __init__(self, shape, dtype, form, seed):
        order = (
            np.random.default_rng(seed).permutation(len(shape)) if form == "permuted" else range(len(shape))
        )
        strides, step = [0] * len(shape), 1
        for axis in reversed(order):
            strides[axis] = step
            step *= shape[axis] + (form == "gapped")
        self.shape, self.dtype, self.strides = shape, dtype, tuple(strides)
        self.start = MARGIN + dtype.itemsize * (form == "shifted")
        self.bytes = np.full(self.start + step * dtype.itemsize + MARGIN, POISON, np.uint8)

    @property
    def array(self):
        strides = [stride * self.dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, self.bytes, self.start, strides)


def run(problem, inputs, tailored, form="dense"):
    """The outputs, once it is seen that no other byte has changed."""
    specs = (*problem.inputs, *problem.outputs)
    placed = [Placed(spec.shape, spec.dtype, form, seed) for seed, spec in enumerate(specs)]
    for place, array in zip(placed, inputs):
        place.array[...] = array
    blocks = [torch.from_numpy(place.bytes).to(DEVICE, copy=True) for place in placed]
    addresses = [block.data_ptr() + place.start for block, place in zip(blocks, placed)]
    device, aligned = device_of(DEVICE), [tailored and address % 16 == 0 for address in addresses]
    options = dict(tailored=tailored, interpreted=device.interprets)
    program = Program.of(make_job(problem, [place.strides for place in placed], aligned, **options))
    with np.errstate(all="ignore"):
        program.run(device, addresses, blocks[0])
    outputs = []
    for slot, (place, block) in enumerate(zip(placed, blocks)):
        before, place.bytes = place.bytes, block.cpu().numpy()
        if slot >= len(inputs):
            outputs.append(place.array.copy())
            place.array.view(f"V{place.dtype.itemsize}")[...] = bytes([POISON]) * place.dtype.itemsize
        assert np.array_equal(place.bytes, before), f"stray writes around array {slot}"
    return outputs


def is_float(dtype):
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def is_exact(problem):
    if problem.family == "stages":
        return all(is_exact(stage.problem) for stage in problem.stages)
    name = type(getattr(problem, "inner", problem)).__name__
    if name == "Warp":
        return problem.rule.method in ("nearest", "label") and problem.gives[0][0] == "y"
    if name == "Resize":
        arithmetic = getattr(problem, "inner", problem).arithmetic
        return arithmetic.kind != "float" or not arithmetic.fused
    moves = name not in (
        "Clamp",
        "Fold",
        "FoldGradient",
        "AvgPool",
        "AvgPoolBackward",
        "Lrn",
        "LrnBackward",
        "Preprocess",
    )
    return (moves and not getattr(problem, "adds", False)) or not is_float(problem.outputs[0].dtype)


def assert_same(got, expected):
    """Bit for bit, but any NaN stands for any other."""
    if is_float(got.dtype):
        got, expected = got.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_array_equal(np.signbit(got)[got == got], np.signbit(expected)[got == got])
    elif got.dtype.kind == "c":
        got, expected = (np.frombuffer(each.tobytes(), np.uint8) for each in (got, expected))
    np.testing.assert_array_equal(got, expected)


def assert_within_rounding(got, expected):
    """One rounding to the dtype, and a few dozen in the sums."""
    if got.dtype.kind == "c":
        return assert_within_rounding(*(np.stack([z.real, z.imag]) for z in (got, expected)))
    if not is_float(got.dtype):
        assert np.abs(got.astype(float) - expected).max() <= 1 and np.mean(got != expected) < 0.02
        return
    summing = 16 * np.finfo("f8" if got.itemsize == 8 else "f4").eps
    rounding = float(ml_dtypes.finfo(got.dtype).eps)
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(got, expected, rtol=rounding, atol=summing * largest)


def check(problem, inputs, form):
    """A tailored kernel agrees with the CPU, and a general one on other strides gives its very bits."""
    expected = runner_for(problem)(*inputs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    tailored, general = run(problem, inputs, True), run(problem, inputs, False, form)
    for got, same, wanted in zip(tailored, general, expected, strict=True):
        (assert_same if is_exact(problem) else assert_within_rounding)(got, wanted)
        assert_same(same, got)
    return tailored


def check_random(seed):
    """A random problem and its gradient, on any strides."""
    rng = np.random.default_rng(seed)
    for problem, inputs in with_gradient(*RANDOM[seed % len(RANDOM)](rng)):
        dense = check(problem, inputs, rng.choice(FORMS))
        for got, expected in zip(run(problem, inputs, True, rng.choice(FORMS[1:])), dense):
            assert_same(got, expected)


def on_device(array):
    return torch.tensor(array.copy(order="K"), device=DEVICE)


def check_list(rng, dtype, longest_side=12, **how):
    """`preprocess` of a list with random boxes, sizes, flips and padding."""
    images, options = random_call(rng, dtype, longest_side=longest_side, count=2)
    images = [x % 3 for x in images] if how.get("method") == "label" else images
    options |= how | {"dtype": dtype, "rescale": 1 if is_float(np.dtype(dtype)) else None}
    got, expected = sw.preprocess([*map(on_device, images)], **options), sw.preprocess(images, **options)
    (assert_within_rounding if is_float(expected.dtype) else assert_same)(got.cpu().numpy(), expected)
