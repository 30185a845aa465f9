"""Models, stored arrays and random calls for the tests of `map_tiles`."""

import numpy as np
from reference import tiles as reference

import stridewise as sw


def identity(tiles):
    return tiles


def uneven_model(factor, dtype):
    """Its answer for an element depends on the tile, so that each tile's weight shows."""

    def model(tiles):
        sums = tiles.sum(tuple(range(1, tiles.ndim)), keepdims=True)
        answers = np.concatenate([tiles * 9, tiles[:, :1] + 50 * sums], axis=1)
        for axis in range(2, tiles.ndim):
            answers = answers.repeat(factor, axis)
        return answers.astype(dtype)

    return model


class Stored:
    """A chunked array that counts how often each chunk is read and written."""

    def __init__(self, x, chunks):
        self.x, self.shape, self.dtype, self.chunks = x, x.shape, x.dtype, chunks
        self.touched, self.most = np.zeros([-(-n // c) for n, c in zip(x.shape, chunks)], int), 0

    def _touch(self, box):
        self.touched[tuple(slice(p.start // c, -(-p.stop // c)) for p, c in zip(box, self.chunks))] += 1
        self.most = max(self.most, self.x[box].size)

    def __getitem__(self, box):
        self._touch(box)
        return self.x[box].copy()

    def __setitem__(self, box, values):
        self._touch(box)
        self.x[box] = values


def check_against_the_loop(seed, place=None, longest=40):
    """One call with random options. `place` turns an array into `x`; else it is in memory or stored."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    rank, factor, dtype = pick(1, 2, 2, 3), pick(1, 1, 2), pick("float32", "float32", "float16", "int32")
    sizes = [*rng.integers(1, 7, rank - 1).tolist(), int(rng.integers(1, longest))]
    lengths = [int(rng.integers(1, 4 * size)) for size in sizes]
    overlaps = [int(rng.integers(0, size // 2 + 1)) for size in sizes]
    margins = [pick(0, 0, 1, 5) for _ in sizes]
    weights = pick("gaussian", "hann", None, 0.1 + rng.random(sizes))
    mask = pick(None, *[rng.random(rng.integers(1, 12, rank)) < 0.4**rank] * 2)
    inner = uneven_model(factor, dtype)

    def model(tiles):
        shifted = tiles[:, :, *map(slice, sizes)] - tiles[:, :, *[slice(2 * m, None) for m in margins]] / 2
        return inner(shifted)

    x, spatial = (rng.integers(-8, 8, (2, 2, *lengths)) / 8), "ZYX"[-rank:]
    expected = [
        reference.map_tiles(model, item, sizes, overlaps, weights, factor, margins, mask, 7) for item in x
    ]
    layout, to = pick("NC" + spatial, f"N{spatial}C", f"C{spatial}N"), pick("C" + spatial, spatial + "C")

    def turned(array, old, new):
        return np.ascontiguousarray(
            np.einsum(f"{old}->{new}", np.asarray(array.cpu() if hasattr(array, "cpu") else array))
        )

    x = turned(x, "NC" + spatial, layout)
    chunks = tuple(1 if letter == "N" else int(rng.integers(1, 9)) for letter in layout)
    got = sw.map_tiles(
        lambda tiles: turned(model(turned(tiles, "N" + to, "NC" + spatial)), "NC" + spatial, "N" + to),
        place(x) if place else pick(x, stored := Stored(x, chunks)),
        [size + 2 * margin for size, margin in zip(sizes, margins)],
        **dict(overlap=overlaps, margin=margins, weights=weights, mask=mask, fill=7, layout=layout, to=to),
        **dict(batch=pick(1, 3, 7), finish=pick(None, identity)),
    )
    got, expected = turned(got, layout, "NC" + spatial), np.array(expected)
    assert got.dtype == expected.dtype and (place or stored.touched.max() <= 1)
    tolerance = {"float32": 1e-6, "float16": 1e-3, "int32": 0}[dtype]
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * max(abs(expected).max(), 100))
