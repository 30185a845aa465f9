"""What only a real device can show."""

import copy

import networks
import pytest
import torch
import torch.nn.functional as F

import stridewise as sw
import stridewise.torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def step(x):
    pooled = sw.max_pool(sw.lrn(x, 5, like="torch"), 3, stride=2, like="torch")
    y = sw.patches(sw.resize(pooled, (40, 50), like="torch"), 3, like="torch")
    return torch.autograd.grad(y, x, y)[0]


@pytest.fixture
def x():
    return torch.randn(8, 32, 64, 64, device="cuda", requires_grad=True)


@pytest.fixture
def soon_tailored(monkeypatch):
    monkeypatch.setattr("stridewise._gpu.planner.PAYBACK_BYTES", 1)
    monkeypatch.setattr("stridewise._gpu.planner._RECURRING_RUNS", 2)


def test_gradients_are_the_same_on_every_run_and_wait_for_nothing(x, soon_tailored):
    first = step(x)  # by general kernels; later calls have tailored ones
    torch.cuda.set_sync_debug_mode("error")
    try:
        later = [step(x) for _ in range(3)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(torch.equal(each, first) for each in later)


def test_work_goes_on_the_current_stream(x):
    expected = [sw.resize(x.detach(), (31, 77), like="torch") for _ in range(2)][-1]
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        got = sw.resize(late.copy_(x.detach()), (31, 77), like="torch")
    torch.cuda.synchronize()
    assert torch.equal(got, expected)


def test_a_graph_replays_a_call(x):
    x, graph = x.detach(), torch.cuda.CUDAGraph()
    sw.resize(x, (90, 33), like="torch")
    with torch.cuda.graph(graph):
        y = sw.resize(x, (90, 33), like="torch")
    x.normal_()
    graph.replay()
    assert torch.equal(y, sw.resize(x, (90, 33), like="torch"))


def test_a_graph_replays_a_list():
    images = [torch.randint(256, (n, 150 - n, 3), dtype=torch.uint8, device="cuda") for n in (40, 70, 99)]
    graph = torch.cuda.CUDAGraph()
    sw.preprocess(images, 32)
    with torch.cuda.graph(graph):
        y = sw.preprocess(images, 32)
    images[1].random_(256)
    sw.preprocess(images[::-1], 24)  # it must not get the buffer that the graph copies
    graph.replay()
    assert torch.equal(y, sw.preprocess(images, 32))


def test_an_accelerated_model_trains_as_torchs_does_on_changing_sizes():
    theirs = networks.UNet((4, 8, 16)).to("cuda", torch.float64)
    ours = stridewise.torch.accelerate(copy.deepcopy(theirs), functional=True)
    for shape in [(40, 52), (47, 33), (61, 45), (38, 50)]:
        x = torch.randn(2, 3, *shape, dtype=torch.float64, device="cuda", requires_grad=True)
        torch.testing.assert_close(*[torch.autograd.grad(own(x).square().sum(), x) for own in (ours, theirs)])


def test_a_result_too_large_for_the_device_is_a_clear_error():
    with pytest.raises(MemoryError, match="cuda"):
        sw.lrn(torch.ones(1, device="cuda").expand(1000, 1000, 1000, 1000), 5, like="miopen")


def test_offsets_past_32_bits(soon_tailored):
    if torch.cuda.mem_get_info()[0] < 2**35:
        pytest.skip("needs 32 GiB on the device")
    x = torch.randint(256, (70_000, 65_536), dtype=torch.uint8, device="cuda")
    corner = x[-64:, -64:]
    for _ in range(3):  # general kernels, then tailored ones
        assert torch.equal(sw.transpose(x)[-64:, -64:], corner.T)
        assert torch.equal(
            sw.max_pool(x, (2, 2))[-32:, -32:], F.max_pool2d(corner[None].float(), 2)[0].byte()
        )
        small = sw.resize(x, (35_000, 32_768), method="nearest", like="torch", layout="HW")
        assert torch.equal(small[-32:, -32:], corner[::2, ::2])
