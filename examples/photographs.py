"""What the two preprocessing examples share: their photographs, and their report."""

import sys
import timeit

from PIL import Image


def photographs():
    """The files named on the command line, or else four photographs that come with scikit-image."""
    if sys.argv[1:]:
        return {path: Image.open(path).convert("RGB") for path in sys.argv[1:]}
    from skimage import data

    return {
        name: Image.fromarray(getattr(data, name)()) for name in ("astronaut", "chelsea", "coffee", "rocket")
    }


def report(names, theirs, ours, predict):
    """Compare two functions that each return the batch."""
    expected, found = theirs(), ours()
    difference = (found - expected).abs().max().item()
    for name, before, after in zip(names, predict(expected), predict(found)):
        print(f"{name}: {before} | {after}")
        assert before == after
    slow, fast = (min(timeit.repeat(call, number=1, repeat=30)) * 1e3 for call in (theirs, ours))
    print(f"largest difference {difference:.1e}; {slow:.2f} ms -> {fast:.2f} ms, {slow / fast:.1f}x")
    assert difference <= 1e-6
