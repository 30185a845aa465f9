"""Qwen2-VL's tokens, whose order `preprocess` lacks. From resized bytes, so that floats are written once."""

from __future__ import annotations

from typing import Any

from stridewise._jit import (
    Operand,
    Pointer,
    Tasks,
    Value,
    Work,
    cover,
    f32,
    fitting_lanes,
    fma,
    kernel,
    loop,
    target,
    u8,
)
from stridewise._runtime.program import Program
from stridewise.transformers._images import Array


@kernel
def _tokens(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    colours: Pointer,
    shape: Any,
    merge: Value,
    *,
    side: int,
    frames: int,
) -> None:
    """A task is a token. The `merge` by `merge` that the model joins lie together."""
    (channels, height, width), lanes = shape, fitting_lanes(side, target().lanes(f32))
    for token in tasks:
        group, member = divmod(token, merge * merge)
        row, column = (
            a * merge + b for a, b in zip(divmod(group, width // side // merge), divmod(member, merge))
        )
        for channel in loop(channels):
            gain, bias = colours.item(f32, 2 * channel), colours.item(f32, 2 * channel + 1)
            source = x + (channel * height + row * side) * width + column * side
            result = y + 4 * (token * channels + channel) * frames * side * side
            for line in loop(side):
                (result + 4 * line * frames * side).will_write(4 * frames * side)
                for at in cover(side, lanes):
                    values = fma((source + line * width + at).load(u8, lanes).to(f32), gain, bias)
                    for frame in range(frames):
                        (result + 4 * ((frame * side + line) * side + at)).store(values)


def write_tokens(x: Array, y: Array, colours: Array, side: int, merge: int, frames: int) -> None:
    """From dense uint8 planes, each repeated `frames` times. `colours` has each one's gain and bias."""
    work = Work(len(y), x.nbytes + y.nbytes)
    step = _tokens(
        work, Operand.of(0, x), Operand.of(1, y), colours, x.shape, merge, side=side, frames=frames
    )
    Program([step]).run(x, y)
