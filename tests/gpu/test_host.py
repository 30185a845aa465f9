"""What a call costs the host and what it leaves behind, counted on a mock device."""

import ctypes
import gc
import tracemalloc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import triton
from gpu_mock import mock_device
from triton.backends.compiler import GPUTarget

import stridewise as sw
from stridewise._geometry.spec import spec
from stridewise._gpu import compiler, planner
from stridewise._gpu.language.indices import reciprocal
from stridewise._runtime.cache import GPU_KERNELS, GPU_PROGRAMS, RECIPES, SIZES

TORCH = {"like": "torch"}


@pytest.fixture
def device():
    with mock_device() as made:
        yield made


def maps(*shape):
    return torch.empty(2, 8, *shape, requires_grad=True)


def photo(height, width):
    return torch.empty(3 * height, 3 * width, 3, dtype=torch.uint8)


def both_ways(y, *inputs):
    if y.requires_grad:
        torch.autograd.grad(y, inputs, y.detach())


SIZED = {
    "pillow": lambda h, w: (sw.resize, [photo(h, w)], ((64, 64),), {"like": "pillow"}),
    "opencv": lambda h, w: (sw.resize, [photo(h, w)], ((32, 16),), {"like": "opencv"}),
    "fitted bits": lambda h, w: (sw.resize, [photo(h, w)], ((64, 64),), {"layout": "HWC", **TORCH}),
    "linear": lambda h, w: (sw.resize, [maps(h, w)], ((2 * h - 1, 2 * w + 1),), TORCH),
    "spline": lambda h, w: (
        sw.resize,
        [maps(h, w)[0, 0]],
        ((200, 300),),
        {"method": "spline", "like": "skimage"},
    ),
    "max": lambda h, w: (sw.max_pool, [maps(h, w)], (3,), {"stride": 2, "ceil_mode": True, **TORCH}),
    "avg": lambda h, w: (sw.avg_pool, [maps(h, w)], (3,), {"stride": 2, "padding": 1, **TORCH}),
    "bins": lambda h, w: (sw.adaptive_max_pool, [maps(h, w)], (32,), TORCH),
    "global": lambda h, w: (sw.adaptive_avg_pool, [maps(h, w)], (1,), TORCH),
    "unfold": lambda h, w: (sw.patches, [maps(h, w)], (2,), {"padding": 1, **TORCH}),
    "transpose": lambda h, w: (sw.transpose, [maps(h, w)], ((0, 2, 3, 1),), {}),
    "lrn": lambda h, w: (sw.lrn, [maps(h, w)], (3,), TORCH),
    "warp": lambda h, w: (sw.warp, [maps(h, w), torch.empty(2, 2, 3, requires_grad=True)], (), TORCH),
    "stack": lambda h, w: (sw.preprocess, [photo(h, w)], (), {"longest": 64, "pad": 64}),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_new_size_is_replayed_with_the_launches_and_tables_of_planning(name, device, monkeypatch):
    def contents(schedule, words):
        tables = [ctypes.string_at(*words[at : at + 2]) for at in schedule.tables]
        return (
            schedule.steps,
            schedule.results,
            tables,
            [word for at, word in enumerate(words) if at not in schedule.tables],
        )

    def new(self, key):
        recordings = self._tape._recordings
        program, is_first = plain_new(self, key), not self._tape.code
        if not is_first and recordings == self._tape._recordings:
            planned = self._general(*key)
            assert contents(program._schedule, program._words) == contents(*planned)
            replayed.append(program._schedule in self._tape._values)
        return program

    plain_new, replayed = planner.Planner._new, []
    monkeypatch.setattr(planner.Planner, "_new", new)
    for h, w in [(70, 75), (71, 83), (80, 72), (87, 87), (72, 80), (96, 79), (77, 90), (85, 74)]:
        operator, arrays, args, options = SIZED[name](h, w)
        both_ways(operator(*arrays, *args, **options), *arrays)
    assert len(replayed) >= 4 and all(replayed)


def test_two_hundred_sizes_compile_nothing_after_the_first_few(device, rng):
    """As in detection. The tensors are large enough to be tailored for, and never touched."""

    def step(x):
        stem = sw.max_pool(sw.lrn(x, 5, **TORCH), 3, stride=2, padding=1, **TORCH)
        top = sw.avg_pool(stem, 2, ceil_mode=True, **TORCH)
        merged = sw.resize(top, stem.shape[2:], method="nearest", **TORCH)
        both_ways(sw.adaptive_avg_pool(sw.resize(merged, x.shape[2:], **TORCH), 1, **TORCH), x)

    compiles = []
    for shape in rng.integers(200, 340, (100, 2)).tolist():
        x = maps(*shape)
        assert x.nbytes >= planner.LEAST_TAILORED_BYTES
        compiles += [device.spent_on(lambda: step(x)).get("compiles", 0) for _ in range(2)]  # noqa: B023
    assert compiles[0] and not any(compiles[10:])


def is_tailored(device):
    """Whether the last launch took no numbers."""
    return all(own.startswith("*") for own in device.launches[-1][0].types)


def test_a_size_is_tailored_for_once_it_has_paid(device, monkeypatch):
    large, small = maps(200, 200).detach(), maps(20, 20).detach()
    monkeypatch.setattr(planner, "PAYBACK_BYTES", 40 * 2 * large.nbytes)
    monkeypatch.setattr(SIZES, "limit", 2 << 20)  # so that the other sizes would push it out
    tailored = []
    for turn in range(45):
        sw.lrn(maps(9, 5 + turn).detach(), 3, **TORCH)
        sw.lrn(large, 3, **TORCH)
        tailored.append(is_tailored(device))
    assert tailored.index(True) in range(39, 45) and tailored[-1]
    monkeypatch.setattr(planner, "PAYBACK_BYTES", 1)
    sw.lrn(small, 3, **TORCH)
    assert not is_tailored(device)


def test_a_plan_is_tailored_at_once_with_its_gradient_and_for_plain_calls(device):
    x = maps(30, 40)
    for run in (sw.plan(sw.max_pool, x, 2, **TORCH), lambda x: sw.max_pool(x, 2, **TORCH)):
        y = run(x)
        assert is_tailored(device)
        both_ways(y, x)
        assert is_tailored(device) and device.counts["compiles"] == 2


def test_a_tailored_kernel_takes_no_address_that_is_less_aligned_than_its_own(device):
    memory = torch.empty(8 * 64 + 1)
    run = sw.plan(sw.transpose, memory[1:].view(8, 64))
    for x in (memory[:-1], memory[1:], memory[:-1]):
        run(x.view(8, 64))
        code, _, arguments = device.launches[-1]
        assert code.aligned == tuple(place for place, at in enumerate(arguments) if not at % 16)


@pytest.mark.parametrize(
    ("name", "launches", "scratch", "tables"),
    [("max", 1, 0, 0), ("lrn", 1, 0, 0), ("linear", 1, 0, 1), ("pillow", 2, 1, 1), ("stack", 3, 1, 1)],
)
def test_launches_allocations_and_transfers(name, launches, scratch, tables, device):
    """Beside the result. A new size's tables take one allocation and one transfer, and then stay."""

    def spent(*sides):
        operator, arrays, args, options = SIZED[name](*sides)
        with torch.no_grad():
            counts = device.spent_on(lambda: operator(*arrays, *args, **options))
        return [counts.get(what, 0) for what in ("compiles", "launches", "allocations", "transfers", "waits")]

    spent(70, 80)
    assert spent(71, 82) == [0, launches, scratch + tables, tables, 0]
    assert spent(71, 82) == [0, launches, scratch, 0, 0]


@pytest.mark.parametrize(("like", "kernels"), [("pillow", 2), ("opencv", 1)])
def test_a_list_of_any_sizes_takes_one_transfer_and_two_launches_at_most(like, kernels, device, rng):
    def spent():
        images = [photo(*shape) for shape in rng.integers(20, 200, (64, 2))]
        data = dict(boxes=rng.integers(1, 30, (64, 4)), flip=rng.random(64) < 0.5)
        return device.spent_on(lambda: sw.preprocess(images, 16, mean=0.5, like=like, **data))

    assert spent()["compiles"] == kernels
    assert all(spent() == {"transfers": 1, "launches": kernels, "allocations": kernels} for _ in range(5))


def test_a_graph_keeps_the_kernels_of_a_list_and_the_buffer_that_it_copies(device):
    device.current_stream, device.capturing = 7, True
    sw.preprocess([photo(9, 8), photo(7, 9)], 16)
    buffer, *kernels = device.captured
    assert isinstance(buffer, torch.Tensor) and kernels == [*device.kernels.values()]


def test_autograd_checks_no_indices(device):
    x = maps(10, 12)
    assert device.spent_on(lambda: both_ways(sw.max_pool(x, 2, **TORCH), x)) == {"compiles": 2, "launches": 2}


def test_a_call_like_one_before_is_still_checked(device):
    x, matrix, freed = maps(10, 12).detach(), torch.empty(2, 2, 3), torch.empty(2, 2, 3)
    freed.untyped_storage().resize_(8)
    sw.warp(x, matrix, **TORCH)
    assert sw.warp(x, matrix.clone().requires_grad_(), **TORCH).requires_grad
    for wrong, message in [
        (freed, "storage"),
        (matrix.to("meta"), "meta"),
        (matrix.to_sparse(), "dense"),
        (torch.empty(3, 2, 3), "matrix"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            sw.warp(x, wrong, **TORCH)


def test_each_stream_gets_the_launches_and_its_own_tables(device):
    x, tables = maps(10, 12).detach(), set()
    for height in (8, 9):  # so that a tape builds the tables
        sw.resize(maps(height, 12).detach(), (15, 17), **TORCH)
    for device.current_stream, transfers in [(0, 1), (7, 1), (0, 0), (7, 0)]:
        assert device.spent_on(lambda: sw.resize(x, (15, 17), **TORCH)).get("transfers", 0) == transfers
        ((_, stream, arguments),) = device.launches
        assert stream == device.current_stream
        tables.add(arguments[0])
    assert len(tables) == 2 and len({ctypes.string_at(address, 4 * 15) for address in tables}) == 1


def test_a_capture_needs_its_tables_and_tailors_nothing(device):
    x = maps(10, 12).detach()
    device.current_stream, device.capturing = 7, True
    with pytest.raises(RuntimeError, match="run it once before capturing"):
        sw.resize(x, (15, 17), **TORCH)
    device.current_stream, device.capturing = 0, False
    sw.resize(x, (15, 17), **TORCH)
    device.current_stream, device.capturing = 7, True
    assert device.spent_on(lambda: sw.plan(sw.resize, x, (15, 17), **TORCH)(x)) == {"launches": 1}


def forget_everything(monkeypatch):
    for budget in (SIZES, GPU_PROGRAMS, GPU_KERNELS):
        monkeypatch.setattr(budget, "limit", 33 << 10)
        budget.keep({}, None, None)
    gc.collect()


def test_what_a_graph_captured_outlives_the_caches(device, monkeypatch):
    """With Triton's own CompiledKernel, which unloads itself when it is dropped, over a mock driver."""
    loaded, launched, tables = [], [], []
    utils = SimpleNamespace(
        get_device_properties=lambda _: {"max_shared_mem": 2**16},
        load_binary=lambda name, *_: loaded.append(name) or (name, name, 0, 0, 1024),
        unload_module=loaded.remove,
    )
    driver = SimpleNamespace(
        utils=utils,
        get_current_device=lambda: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        launcher_cls=lambda *_: lambda *arguments: launched.append(arguments[3:5]),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(device, "_compile", compiler.loaded)
    upload = device.upload
    device.upload = lambda *args: tables.append(weakref.ref(copy := upload(*args))) or copy
    x = torch.empty(9)
    calls = lambda: sw.resize(x, 20, method="nearest"), lambda: sw.max_pool(x, 2), lambda: sw.resize(x, 21)
    for call in calls:
        call()
    device.current_stream, device.capturing = 7, True
    calls[0](), calls[1]()
    device.capturing = False
    assert launched[3:] == [(7, "nearest"), (7, "max_pool")]
    forget_everything(monkeypatch)
    assert [table() is not None for table in tables] == [True, False]
    if hasattr(triton.compiler.CompiledKernel, "__del__"):  # older versions never unload
        assert loaded == ["nearest", "max_pool"]
    device.captured.clear()


def test_the_device_finishes_its_work_before_a_kernel_is_dropped(device, monkeypatch):
    forget_everything(monkeypatch)
    assert "waits" not in device.spent_on(lambda: sw.max_pool(torch.empty(9), 2))
    assert device.spent_on(lambda: sw.avg_pool(torch.empty(9), 2))["waits"] == len(device.kernels) == 1


def test_the_caches_are_bounded_by_bytes(device, monkeypatch):
    assert sum(budget.limit for budget in (RECIPES, SIZES, GPU_PROGRAMS, GPU_KERNELS)) <= 256 << 20
    monkeypatch.setattr(SIZES, "limit", 3 << 20)
    monkeypatch.setattr(GPU_PROGRAMS, "limit", 2 << 20)
    x, copies, upload = torch.empty(30_000), [], device.upload
    device.upload = lambda *args: copies.append(weakref.ref(copy := upload(*args))) or copy
    sw.plan(sw.resize, x, 9999)(x)
    tracemalloc.start()
    for length in range(22_050, 22_066):
        sw.resize(x[:length], scale=0.73)
        sw.plan(sw.resize, x[:length], scale=0.74)(x[:length])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held + sum(copy().nbytes for copy in copies if copy() is not None) < 6 << 20


def test_offsets_take_64_bits_at_the_size_that_needs_them(device):
    """The tensors have no memory, so the planner is called directly."""

    def describe(key):
        problem = sw.max_pool.__wrapped__(spec(key[:2], np.dtype("f4")), (2, 2)).problem
        shape = problem.outputs[0].shape
        return problem, [(key[:2], key[2:])], [(shape, (shape[1], 1))]

    own = planner.Planner(describe, device.where, lambda size: None)
    for side, is_wide in [(100, False), (200, False), (40_000, False), (47_000, True), (300, False)]:
        own.run((side, side), [torch.empty(side, side, device="meta")])
        assert (".to(tl.int64)" in device.launches[-1][0].source) == is_wide


def test_a_reciprocal_divides_exactly(rng):
    powers = [2**bits + step for bits in range(1, 31) for step in (-1, 0, 1)]
    for divisor in [*powers, 2**31 - 2, *rng.integers(1, 2**31, 50).tolist(), *range(1, 50)]:
        excess, shift = reciprocal(divisor)
        assert 0 <= excess < 2**31
        last = (2**31 - 1) // divisor * divisor
        for n in (0, divisor - 1, divisor, last - 1, last, 2**31 - 1):
            assert n * (2**31 + excess) >> 31 + shift == n // divisor
