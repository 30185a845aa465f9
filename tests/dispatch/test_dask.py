"""Every operator on Dask arrays, against the bits of the whole array."""

import pickle
import threading

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from stridewise._dispatch.dask import reads as dask_reads  # noqa: E402
from stridewise._dispatch.dask import tasks as dask_tasks  # noqa: E402

IMAGE = random_array((2, 3, 13, 17))
BYTES = random_array((23, 19, 3), "uint8")
VOLUME = random_array((11, 12, 13), "uint16")
BLOCKED = random_array((2, 2, 7, 9, 4))
LABELS = BYTES[..., 0] % 3
MATRIX = np.array([[0.9, 0.3, -1], [-0.2, 1.1, 2]])
POINTS = np.random.default_rng(0).uniform(-2, 15, (5, 6, 2))
POOL = dict(stride=2, padding=1, layout="NCHW")


def call(op, *args, **options):
    return lambda: (getattr(sw, op), args, options)


def backward(op, forward, *args, **options):
    """`op` on what `forward` gives for IMAGE."""

    def case():
        results = getattr(sw, forward)(IMAGE, *args, **options)
        results = tuple(results) if isinstance(results, tuple) else (results,)
        kept = () if op.startswith(("adaptive", "resize")) else args
        return getattr(sw, op), (*results, IMAGE.shape, *kept), options

    return case


def folded(reduce="sum", weights=None, **options):
    def case():
        patches = sw.patches(IMAGE, (3, 4), **options)
        patches = random_array(patches.shape)
        return sw.fold, (patches, IMAGE.shape, (3, 4)), dict(options, reduce=reduce, weights=weights)

    return case


CASES = {
    "transpose": call("transpose", IMAGE, (2, 0, 3, 1)),
    "transpose records": call("transpose", random_array((7, 9), "u1,f4")),
    "contiguous": call("contiguous", IMAGE[..., ::-1]),
    "contiguous scalar": call("contiguous", np.array(3.0)),
    "reorder cast": call("reorder", IMAGE, "NCHW", "NHWC", dtype="float16"),
    "reorder to blocks": call("reorder", IMAGE, "NHWC", "nChw4c"),
    "reorder from blocks": call("reorder", BLOCKED, "nChw4c", "NHWC", channels=7),
    "reorder between blocks": call("reorder", BLOCKED, "nChw4c", "nChw3c", channels=7),
    "space_to_depth": call("space_to_depth", IMAGE[..., :12, :16], (3, 2), layout="NCHW"),
    "pixel_unshuffle": call("space_to_depth", IMAGE[..., :12, :16], 2, like="torch"),
    "depth_to_space": call("depth_to_space", IMAGE[..., :16], 2, layout="NHWC"),
    "pixel_shuffle": call("depth_to_space", random_array((2, 8, 5, 6)), 2, like="torch"),
    "patches": call("patches", IMAGE, 3, stride=2, padding="same", layout="NCHW"),
    "patches of padding": call("patches", IMAGE, 2, padding=7, fill=5, inflate=2, layout="NCHW"),
    "patches reflect": call("patches", IMAGE, 3, padding=15, stride=4, edge="reflect", layout="NCHW"),
    "patches wrap": call("patches", IMAGE, 3, padding=2, dilation=2, edge="wrap", layout="NCHW"),
    **{f"patches {peer}": call("patches", IMAGE, 2, like=peer) for peer in ("torch", "tensorflow", "eigen")},
    "fold": folded(stride=2, padding=1, layout="NCHW"),
    "fold gaps": folded("mean", stride=6, layout="NCHW"),
    "fold mean": folded("mean", "gaussian", padding=2, edge="symmetric", layout="NCHW"),
    "fold torch": folded(stride=2, like="torch"),
    "max_pool": call("max_pool", IMAGE, 3, ceil_mode=True, **POOL),
    "max_pool wide": call("max_pool", VOLUME, (2, 9, 5), stride=1, dilation=(3, 1, 2)),
    "max_pool blocked": call("max_pool", BLOCKED, 2, layout="nChw4c", channels=6),
    **{
        f"argmax_pool {i}": call("argmax_pool", IMAGE, 3, index=i, **POOL)
        for i in ("window", "plane", "flat")
    },
    "argmax_pool xnnpack": call("argmax_pool", IMAGE, 2, padding="same", like="xnnpack"),
    "avg_pool": call("avg_pool", IMAGE, 3, **POOL),
    "avg_pool counted": call("avg_pool", IMAGE, 4, count_padding=True, ceil_mode=True, **POOL),
    **{f"unpool {i}": backward("unpool", "argmax_pool", 3, index=i, **POOL) for i in ("window", "plane")},
    **{
        f"max_pool_backward {i}": backward("max_pool_backward", "argmax_pool", 3, index=i, **POOL)
        for i in ("window", "plane", "flat")
    },
    "avg_pool_backward": backward("avg_pool_backward", "avg_pool", 3, ceil_mode=True, **POOL),
    **{
        f"adaptive_{kind}_pool": call(f"adaptive_{kind}_pool", IMAGE, (5, 20), layout="NCHW")
        for kind in ("max", "argmax", "avg")
    },
    "adaptive max backward": backward("adaptive_max_pool_backward", "adaptive_argmax_pool", 5, layout="NCHW"),
    "adaptive avg backward": backward("adaptive_avg_pool_backward", "adaptive_avg_pool", 5, layout="NCHW"),
    "lrn": call("lrn", IMAGE, 4, alpha=1.0, return_scale=True, layout="NHWC"),
    "lrn within": call("lrn", IMAGE, 3, alpha=1.0, mode="within", layout="NCHW"),
    "lrn blocked": call("lrn", BLOCKED, 5, alpha=1.0, layout="nChw4c", channels=7),
    "lrn_backward": call("lrn_backward", IMAGE[::-1], IMAGE, 4, alpha=1.0, layout="NHWC"),
    "lrn_backward given": call(
        "lrn_backward", IMAGE[::-1], IMAGE, 4, y=-IMAGE, scale=1 + IMAGE**2, layout="NHWC"
    ),
    "resize volume": call("resize", VOLUME, (5, 17, 6)),
    "resize to one": call("resize", VOLUME, (1, 12, 2), method="area"),
    "resize nearest": call("resize", VOLUME, scale=(0.3, 2.5, 1), method="nearest"),
    "resize box": call("resize", IMAGE, 9, box=((2.5, 7), (9, 16.2)), method="lanczos", layout="NCHW"),
    "resize filled": call("resize", IMAGE, 31, edge="constant", fill=7, layout="NCHW"),
    "resize blocked": call("resize", BLOCKED, (10, 4), layout="nChw4c", channels=5),
    "resize big-endian": call("resize", VOLUME.astype(">u2"), (5, 17, 6)),
    "resize label": call("resize", LABELS, (9, 30), method="label"),
    "resize pillow": call("resize", BYTES, (9, 31), method="cubic", like="pillow"),
    "resize opencv": call("resize", BYTES, (30, 11), like="opencv"),
    "resize opencv cubic": call("resize", BYTES, (30, 11), method="cubic", like="opencv"),
    "resize torch": call("resize", IMAGE, (20, 7), method="bicubic", like="torch"),
    "resize_backward": backward("resize_backward", "resize", (20, 7), method="cubic", layout="NCHW"),
    "resize_backward sparse": backward("resize_backward", "resize", 3, method="nearest", layout="NCHW"),
    "resize_argmax": call("resize_argmax", IMAGE, (20, 9), layout="NCHW"),
    "warp": call("warp", IMAGE, MATRIX, (9, 20), layout="NCHW"),
    "remap": call("remap", IMAGE, POINTS, layout="NCHW"),
    "warp_backward": call("warp_backward", IMAGE[::-1], IMAGE, MATRIX, layout="NCHW"),
    "remap_backward": call("remap_backward", IMAGE[..., :5, :6], IMAGE, POINTS, layout="NCHW"),
    "preprocess": call("preprocess", random_array((5, 20, 24, 3), "uint8"), shortest=10, crop=8, patch=4),
}


def uneven(x, rng):
    """`x` in chunks of any lengths, each with memory of its own."""
    cuts = [np.sort(rng.integers(0, n + 1, rng.integers(0, 4))) for n in x.shape]
    chunks = tuple(tuple(np.diff([0, *row, n]).tolist()) for row, n in zip(cuts, x.shape))
    return da.from_array(x, chunks).map_blocks(np.copy, dtype=x.dtype)


def check(op, args, options, lazy):
    def convert(value):
        return lazy(value) if isinstance(value, np.ndarray) else value

    expected = op(*args, **options)
    got = op(*map(convert, args), **{name: convert(value) for name, value in options.items()})
    assert not isinstance(expected, tuple) or type(got) is type(expected)
    got, expected = (value if isinstance(value, tuple) else (value,) for value in (got, expected))
    for lazy_result, result, whole in zip(got, dask.compute(*got, scheduler="sync"), expected, strict=True):
        assert (lazy_result.shape, lazy_result.dtype) == (whole.shape, whole.dtype)
        assert_same_bits(np.asarray(result, whole.dtype), whole)


@pytest.mark.parametrize("name", CASES)
def test_any_chunks_give_the_bits_of_the_whole(name, rng):
    op, args, options = CASES[name]()
    check(op, args, options, lambda x: uneven(x, rng))
    check(op, args, options, lambda x: da.from_array(x, [5 if n > 5 else n for n in x.shape]))


@pytest.mark.parametrize("name", ["resize", "argmax_pool", "lrn_backward", "patches"])
def test_a_chunk_is_read_in_place_and_only_its_shell_is_joined(name, monkeypatch):
    monkeypatch.setattr(dask_tasks, "CORE_BYTES", 0)
    x, joined = random_array((1, 2, 96, 120)), []
    args, options = {
        "resize": ((x, (48, 150)), dict(method="cubic", layout="NCHW")),
        "argmax_pool": ((x, 3), dict(index="flat", **POOL)),
        "lrn_backward": ((x, -x, 3), dict(mode="within", layout="NCHW")),
        "patches": ((x, 3), dict(padding=1, layout="NCHW")),
    }[name]
    read = dask_tasks.Pieces.read

    def spy(pieces, box):
        block = read(pieces, box)
        joined.append(block.size * block.flags.owndata)
        return block

    monkeypatch.setattr(dask_tasks.Pieces, "read", spy)
    check(getattr(sw, name), args, options, lambda x: da.from_array(x, (1, 2, 32, 40)).map_blocks(np.copy))
    assert 0 < max(joined) < 2 * 32 * 40 / 2


def test_every_operator_has_a_case():
    operators = {name for name in sw.__all__ if hasattr(getattr(sw, name), "_definition")}
    assert operators == {case()[0].__name__ for case in CASES.values()}


def test_chunks_smaller_than_the_window():
    check(sw.max_pool, (VOLUME[0], (7, 6)), dict(stride=1, padding=2), lambda x: da.from_array(x, 1))
    check(sw.resize, (VOLUME[0], (2, 29)), dict(method="lanczos"), lambda x: da.from_array(x, 1))


def test_a_seam_that_others_get_wrong():
    x = da.from_array(np.arange(6.0), ((4, 2),))
    assert sw.resize(x, 3, antialias=False).compute().tolist() == [0.5, 2.5, 4.5]


class Counted:
    """An array that notes each read."""

    def __init__(self, x):
        self.x, self.shape, self.dtype, self.ndim, self.reads = x, x.shape, x.dtype, x.ndim, []

    def __getitem__(self, box):
        if self.x[box].size:
            self.reads.append(tuple(part.start for part in box))
        return self.x[box].copy()

    def lazy(self, chunks):
        return da.from_array(self, chunks, name=False, meta=np.empty((), self.dtype))


def test_a_chunk_reads_only_what_it_needs():
    source = Counted(random_array((80, 80)))
    result = sw.resize(source.lazy(16), scale=(0.5, 0.5))
    assert result.chunks == ((8,) * 5,) * 2 and not source.reads
    result.blocks[0, 0].compute()
    assert sorted(source.reads) == [(0, 0), (0, 16), (16, 0), (16, 16)]
    source.reads.clear()
    result.compute()
    assert len(source.reads) == 25


@pytest.mark.parametrize(("held", "readings"), [(2**30, 1), (0, 2)])
@pytest.mark.parametrize("scale", [0.5, 0.37, 1.5])
def test_rims_stand_in_for_neighbours(monkeypatch, held, readings, scale):
    monkeypatch.setattr(dask_reads, "RIM_BYTES", 0)
    monkeypatch.setattr(dask_reads, "HELD_BYTES", held)
    monkeypatch.setattr(dask_tasks, "CORE_BYTES", 0)
    source = Counted(random_array((96, 70, 100), "uint16"))
    result = sw.resize(source.lazy(32), scale=scale, layout="ZYX")
    assert any(name.startswith("rim") for name in result.dask.layers)
    assert_same_bits(result.compute(), sw.resize(source.x, scale=scale, layout="ZYX"))
    assert max(map(source.reads.count, source.reads)) == readings


def test_kernels_start_no_threads(monkeypatch):
    seen, runner_for = set(), dask_tasks.runner_for

    def spy(problem):
        seen.add((threading.current_thread() is threading.main_thread(), sw.get_num_threads()))
        return runner_for(problem)

    monkeypatch.setattr(dask_tasks, "runner_for", spy)
    sw.transpose(da.ones((8, 8), chunks=4)).compute()
    assert seen == {(False, 1)}


def test_indices_stay_global_past_32_bits():
    x = da.zeros((2**17, 2**17), chunks=((2**17 - 4, 4),) * 2, dtype="uint8")
    indices = sw.argmax_pool(x, (2, 2), index="flat").indices
    assert indices.blocks[-1, -1].compute()[-1, -1] == (2**17 - 2) * (2**17 + 1)


def test_result_chunks_are_equal_and_bounded():
    x = da.zeros((1000, 1000), chunks=100, dtype="uint8")
    assert sw.resize(x, (333, 1000)).chunks == ((33,) * 10 + (3,), (100,) * 10)
    assert sw.resize(x, (50, 50), box=((0, 50), (0, 50))).numblocks == (1, 1)
    with dask.config.set({"array.chunk-size": 40_000}):
        assert np.prod(sw.resize(x, (8000, 8000)).chunksize) <= 50_000
        assert np.prod(sw.patches(x[None, None], 3, like="torch").chunksize) <= 50_000
        check(sw.resize, (VOLUME, (40, 50, 60)), {}, da.from_array)
    with pytest.raises(MemoryError, match="chunks, and the limit is"):
        sw.resize(da.zeros((4, 4, 4), dtype="uint8"), (10**6,) * 3, method="nearest")


def test_names_follow_the_call():
    x = da.ones((8, 8), chunks=4)
    names = [sw.resize(*args).name for args in ((x, (4, 4)), (x, (4, 4)), (x, (4, 5)), (x + 1, (4, 4)))]
    assert names[0] == names[1] and len(set(names)) == 3


def test_numpy_arrays_mix_with_dask_arrays():
    values, indices = sw.argmax_pool(IMAGE, 3, **POOL)
    expected = sw.max_pool_backward(values, indices, IMAGE.shape, 3, **POOL)
    got = sw.max_pool_backward(values, da.from_array(indices, 4), IMAGE.shape, 3, **POOL)
    assert_same_bits(got.compute(), expected)


def test_plans_and_recipes_take_dask_arrays():
    x = da.from_array(VOLUME, 5)
    plan = sw.plan(sw.resize, x, (5, 17, 6))
    assert_same_bits(pickle.loads(pickle.dumps(plan(x))).compute(), plan(VOLUME))
    assert_same_bits(sw.respace(x, np.eye(4), 1.7)[0].compute(), sw.respace(VOLUME, np.eye(4), 1.7)[0])
    images = [BYTES, BYTES[:15]]
    lazy = [da.from_array(image, 7) for image in images]
    assert_same_bits(sw.preprocess(lazy, 8).compute(), sw.preprocess(images, 8))


def test_an_empty_batch_gives_an_empty_result():
    result = sw.resize(da.zeros((0, 6, 6), chunks=3, dtype="uint8"), 4, layout="NHW")
    assert (result.compute().shape, result.dtype) == ((0, 4, 4), "uint8")


def test_refusals():
    x = da.ones((6, 6), chunks=3)
    with pytest.raises(TypeError, match="out is given with a Dask array"):
        sw.transpose(x, out=np.empty((6, 6)))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        sw.transpose(x[x[:, 0] > 0])
    with pytest.raises(TypeError, match="masked"):
        sw.transpose(da.ma.masked_equal(x, 1))
    for lying in (lambda chunk: chunk[:2], lambda chunk: chunk.astype("uint8")):
        with pytest.raises(ValueError, match="its Dask array declares"):
            sw.transpose(x.map_blocks(lying, dtype=x.dtype)).compute()
