"""Runs the tables of docs/peers.md: our call in every row, and theirs for the peers in MODULES."""

import re
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw

PAGE = (Path(__file__).parents[2] / "docs" / "peers.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
MODULES = {
    "NumPy": {"np": "numpy"},
    "Pillow": {"Image": "PIL.Image"},
    "OpenCV": {"cv2": "cv2"},
    "SciPy": {"ndimage": "scipy.ndimage"},
    "torch": {"torch": "torch", "F": "torch.nn.functional"},
    "JAX": {"jax": "jax"},
}


@pytest.mark.parametrize("peer", SECTIONS)
def test_each_row(peer, rng):
    nchw, image = rng.standard_normal((2, 4, 8, 10), np.float32), rng.integers(0, 256, (9, 12, 3), np.uint8)
    scope = {
        "np": np,
        "sw": sw,
        "image": image,
        "nchw": nchw,
        "nhwc": nchw.transpose(0, 2, 3, 1),
        "volume": nchw[0],
    }
    scope |= {name: pytest.importorskip(module) for name, module in MODULES.get(peer, {}).items()}
    if peer == "Pillow":
        scope["photo"] = scope["Image"].fromarray(image)
    if peer == "torch":
        scope["t"] = scope["torch"].from_numpy(nchw)
    rows = re.findall(r"^\| (.+) \| `(sw\..+)` \|$", SECTIONS[peer], re.MULTILINE)
    assert rows
    for theirs, ours in rows:
        found = np.asarray(eval(ours, scope))
        assert found.size
        if peer in MODULES:
            np.testing.assert_allclose(
                found, np.asarray(eval(theirs.strip("`"), scope)), atol=1e-5, err_msg=ours
            )
