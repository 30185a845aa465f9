"""`accelerate` and `restore` on whole models, and the places where torch's own operators take over."""

import copy
import functools
import io
import pickle
import threading

import pytest

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.nn.functional import avg_pool2d as renamed  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from stridewise import torch as ours  # noqa: E402
from stridewise.torch import accelerate, restore  # noqa: E402

SHAPE = (2, 4, 8, 12)
WORDS = ("pool", "upsample", "im2col", "col2im", "shuffle", "grid_sampler", "affine_grid")


def torchs_calls(call, *inputs):
    """Which of the operators that we replace torch ran itself."""
    with torch.profiler.profile() as profile:
        call(*inputs)
    return {event.name for event in profile.events() if any(word in event.name for word in WORDS)}


def helper(x):
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")


def warped(x):
    theta = torch.tensor([[[0.9, 0.1, 0.05], [-0.1, 1.1, 0]]]).expand(len(x), 2, 3)
    return F.grid_sample(x, F.affine_grid(theta, x.shape, False), align_corners=False)


class Helper:
    def apply(self, x):
        return helper(x)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Derived(nn.MaxPool2d):
    def forward(self, x):
        return -super().forward(-x)


class Decorated(nn.Module):
    @torch.enable_grad()
    def forward(self, x):
        return self.shrink(x)

    @staticmethod
    def shrink(x):
        return nn.functional.adaptive_avg_pool2d(x, (3, 2))


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.MaxPool2d(2), nn.LocalResponseNorm(3))
        self.up, self.shuffle, self.pool = nn.Upsample(scale_factor=2.0), nn.PixelShuffle(2), nn.AvgPool2d(2)

    def forward(self, x):
        y = self.pool(self.shuffle(self.up(F.max_pool2d(self.down(x), 3, 1, 1))))
        return F.interpolate(y, size=[x.shape[2] + 1, x.shape[3]], mode="bilinear")


class OneLineChanged(nn.Module):
    def forward(self, x):
        y, indices = ours.max_pool2d(ours.relu(x), 2, return_indices=True)
        return ours.interpolate(ours.avg_pool2d(y + indices, 2), scale_factor=1.5, mode="bilinear")


MODELS = {
    "helper": lambda: Calls(helper),
    "renamed": lambda: Calls(lambda x: renamed(x, 2)),
    "partial": lambda: Calls(functools.partial(F.pixel_shuffle, upscale_factor=2)),
    "object": lambda: Calls(Helper().apply),
    "by name": lambda: Calls(lambda x, name="adaptive_max_pool2d": getattr(F, name)(x, 3)),
    "torch's own name": lambda: Calls(lambda x: torch.max_pool2d(x, [2, 2])),
    "indices": lambda: Calls(lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)),
    "with_indices": lambda: Calls(lambda x: sum(F.adaptive_max_pool2d_with_indices(x, 2))),
    "fold": lambda: Calls(lambda x: F.fold(F.unfold(input=x, kernel_size=2), SHAPE[2:], 2)),
    "warp": lambda: Calls(warped),
    "subclass": lambda: Derived(2),
    "decorated": Decorated,
    "nested": lambda: nn.Sequential(nn.ReLU(), Calls(nn.Sequential(Segmenter(), Calls(helper)))),
    "fx": lambda: torch.fx.symbolic_trace(Calls(helper)),
}


def assert_same(model, plain, shape=SHAPE):
    x = torch.randn(shape, requires_grad=True)
    results = model(x), plain(x)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().mean(), x) for y in results))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_other_names_are_torchs():
    assert (ours.relu, ours.conv2d) == (F.relu, F.conv2d)
    with pytest.raises(AttributeError, match="has the attribute 'rleu'"):
        ours.rleu  # noqa: B018


@pytest.mark.parametrize("name", MODELS)
def test_functional_calls_are_taken_until_the_model_is_restored(name):
    plain, x = MODELS[name](), torch.randn(SHAPE)
    model = copy.deepcopy(plain)
    kinds, text = list(map(type, model.modules())), repr(model)
    assert torchs_calls(accelerate(model), x)
    assert accelerate(accelerate(model, functional=True), functional=True) is model
    assert not torchs_calls(model, x) and torchs_calls(plain, x) and repr(model) == text
    assert_same(model, plain)
    assert restore(model) is model and list(map(type, model.modules())) == kinds
    assert torchs_calls(model, x) == torchs_calls(plain, x)


def test_copies_and_pickles_stay_accelerated():
    model, x = accelerate(Segmenter(), functional=True), torch.randn(SHAPE)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert not torchs_calls(other, x) and torch.equal(other(x), model(x))
    assert b"stridewise" not in pickle.dumps(restore(model))


def test_nothing_leaks_to_other_threads_or_past_an_error():
    x, names = torch.randn(SHAPE, requires_grad=True), []

    def interrupted(x):
        thread = threading.Thread(target=lambda: names.append(helper(x).grad_fn.name()))
        thread.start(), thread.join()
        names.append(helper(x).grad_fn.name())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        accelerate(Calls(interrupted), functional=True)(x)
    assert names[0] == helper(x).grad_fn.name() != names[1]


def test_other_modules_run_outside_the_mode():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(
                [Calls(lambda x: seen.append(torch.overrides.has_torch_function((x,))))]
            )
            self.layers[0].inner = nn.ReLU()

        def forward(self, x):
            self.layers[0](x)
            return helper(x)

    seen = []
    assert not torchs_calls(accelerate(Net(), functional=True), torch.randn(SHAPE)) and seen == [False]
    assert type(accelerate(Calls(F.relu), functional=True)) is Calls


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("inner", [lambda x: F.max_pool2d(x, 2).sin(), Segmenter()])
def test_checkpoints_are_computed_again_alike(inner, reentrant):
    plain = Calls(lambda x: helper(checkpoint(model.inner, x, use_reentrant=reentrant)))
    model = copy.deepcopy(plain)
    model.inner = copy.deepcopy(inner)
    x, y = (torch.randn(SHAPE, generator=torch.Generator().manual_seed(1), requires_grad=True) for _ in "xy")
    plain(x).sum().backward()
    accelerate(model, functional=True)(y).sum().backward()
    torch.testing.assert_close(y.grad, x.grad)


def test_a_functional_model_compiles_whole():
    torch.compiler.reset()
    plain, graphs = Segmenter(), []
    model = accelerate(copy.deepcopy(plain), functional=True)

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    assert_same(torch.compile(model, backend=backend, fullgraph=True), plain)
    assert len(graphs) == 1 and "interpolate" not in graphs[0] and "max_pool2d" not in graphs[0]


def each_kind():
    plain = Segmenter().eval()
    yield accelerate(copy.deepcopy(plain)), plain
    yield accelerate(copy.deepcopy(plain), functional=True), plain
    yield OneLineChanged().eval(), OneLineChanged()


def test_a_scripted_model_has_torchs_operators_and_leaves_ours_in_the_model():
    for model, plain in each_kind():
        before, file = torchs_calls(model, torch.randn(SHAPE)), io.BytesIO()
        scripted = torch.jit.script(model)
        torch.jit.save(scripted, file)
        assert "stridewise::" not in str(scripted.inlined_graph)
        assert_same(torch.jit.load(io.BytesIO(file.getvalue())), plain, (1, 4, 16, 8))
        assert torchs_calls(model, torch.randn(SHAPE)) == before


@pytest.mark.parametrize("dynamo", [False, True])
def test_export_to_onnx(dynamo, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    for model, plain in list(each_kind())[dynamo:]:
        x = torch.randn(SHAPE)
        torch.onnx.export(
            model, (x,), tmp_path / "model.onnx", input_names=["x"], dynamo=dynamo, verbose=False
        )
        (got,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x.numpy()})
        torch.testing.assert_close(torch.from_numpy(got), plain(x))


def test_meta_tensors():
    for model, plain in each_kind():
        got = model.to("meta")(torch.empty(SHAPE, device="meta"))
        assert got.is_meta and got.shape == plain(torch.ones(SHAPE)).shape


def test_fx_records_the_functions():
    assert_same(torch.fx.symbolic_trace(OneLineChanged()), OneLineChanged())
