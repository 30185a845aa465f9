"""Our own resize of bytes is within one level of the exact result, whatever the image."""

import numpy as np
import pytest
from arrays import assert_same_bits
from resize_model import problem_of, run_resize

import stridewise as sw
from stridewise._conventions.shorts import gain_of

METHODS = ["linear", "cubic", "lanczos", "area", "box", "hamming"]


def draw(rng):
    rank = rng.choice([1, 2, 2, 2, 3])
    sizes = [int(2 ** rng.uniform(0, 5)) for _ in range(rank)]
    lengths = [max(int(size * 2 ** rng.uniform(-2, rng.choice([1, 3, 9]))), 1) for size in sizes]
    options = {
        "method": [str(rng.choice([*METHODS, "nearest"])) for _ in sizes],
        "coords": str(rng.choice(["half_pixel", "half_pixel", "align_corners", "half_pixel_symmetric"])),
        "edge": str(rng.choice(["drop", "drop", "edge"])),
        "cubic_a": float(rng.choice([-0.5, -0.5, -1, 0])),
        "antialias": bool(rng.random() < 0.9),
    }
    if rng.random() < 0.6:
        options["method"] = str(rng.choice(METHODS))
    if rng.random() < 0.2:
        options["box"] = [(rng.uniform(0, 0.4) * length, length) for length in lengths]
    elif rng.random() < 0.3:  # the last output lies as far out as it may
        options["factors"] = [(size - 0.5) / length for size, length in zip(sizes, lengths)]
    return np.broadcast_to(np.uint8(0), lengths), sizes, options


def worst_error(problem):
    """Over all images, before the last rounding: from the tables themselves."""
    error, swing = 0.0, 127.5
    for at, (_, taps) in enumerate(problem.passes):
        table, exact = taps.table(), taps.with_weights("float64", False).table()
        assert np.abs(table.weights).max() < 2**15
        off = np.zeros((table.outputs, taps.inputs))
        for each, scale in ((table, 2.0**-table.bits), (exact, -1)):
            off[np.arange(each.outputs)[:, None], each.starts[:, None] + np.arange(each.width)] += (
                each.weights * scale
            )
        gain = np.abs(table.weights).sum(1).max() * 2.0**-table.bits
        assert gain < gain_of(taps.sampling.filter, "half_pixel") + table.width * 2.0**-table.bits
        error = error * gain + (np.abs(off).sum(1) * swing + np.abs(off.sum(1)) * 127.5).max()
        error += 2.0 ** -(problem.arithmetic.fraction + 1) * (at < len(problem.passes) - 1)
        swing *= gain
        assert 127.5 + swing + error < 512
    return error


def test_no_image_can_err_by_a_level(rng):
    fractions = set()
    for _ in range(400):
        x, size, options = draw(rng)
        problem = problem_of(sw.resize, x, size, **options)
        if problem.family == "resize" and problem.arithmetic.kind == "shorts":
            fractions.add(problem.arithmetic.fraction)
            assert worst_error(problem) < 0.5, (x.shape, size, options)
    assert fractions == {3, 6}


@pytest.mark.parametrize(
    ("shape", "size", "method", "kind"),
    [
        ((150, 170), (61, 70), "lanczos", "shorts"),
        ((20, 30), (61, 70), "cubic", "shorts"),
        ((900, 800), (9, 8), "linear", "shorts"),
        ((12, 20, 90), (7, 30, 70), "cubic", "shorts"),
        ((12, 20, 90), (7, 30, 70), "lanczos", "float"),
        ((3, 20000), (2, 7), "linear", "float"),
    ],
)
def test_black_and_white_noise(shape, size, method, kind, rng):
    x = rng.choice(np.uint8([0, 255]), shape)
    problem, got = problem_of(sw.resize, x, size, method=method), sw.resize(x, size, method=method)
    assert problem.arithmetic.kind == kind
    assert_same_bits(got, run_resize(problem, x))  # the model fuses nothing, so any machine gives these
    exact = run_resize(problem_of(sw.resize, x, size, method=method, dtype="f8"), x)
    assert np.abs(got - exact.clip(0, 255)).max() < 1


@pytest.mark.parametrize("method", METHODS)
def test_a_flat_image_stays_flat(method):
    for level in (1, 254, 255):
        x = np.full((300, 41), level, np.uint8)
        assert (run_resize(problem_of(sw.resize, x, (7, 100), method=method), x) == level).all()


def test_halves_go_to_even_so_that_a_pyramid_keeps_its_mean(rng):
    x = rng.integers(0, 256, (40, 140), np.uint8)
    means = x.reshape(20, 2, 70, 2).mean((1, 3))
    assert_same_bits(sw.resize(x, (20, 70), method="area"), np.rint(means).astype(np.uint8))


@pytest.mark.parametrize("size", [(20, 31), (9, 50)])
def test_preprocess_agrees_where_an_axis_keeps_its_length(size, rng):
    x = rng.integers(0, 256, (20, 50, 3), np.uint8)
    got = sw.preprocess(x, size, method="cubic", like=None, rescale=1, to="HWC")
    assert (got == sw.resize(x, size, method="cubic", layout="HWC")).all()
