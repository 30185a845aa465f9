"""`stridewise.torch` beside `torch.nn.functional`."""

import copy
import inspect
import pickle

import pytest

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn import functional as theirs  # noqa: E402

from stridewise import torch as ours  # noqa: E402
from stridewise.torch._modules import SUBCLASSES  # noqa: E402

LINE, IMAGE, VOLUME = (2, 3, 11), (2, 4, 9, 12), (2, 3, 5, 6, 7)
CASES = [
    ("unfold", IMAGE, [(2, 3), (2, 1), (0, 1), 2], {}),
    ("unfold", IMAGE[1:], [3], {}),
    ("fold", (2, 12, 20), [(5, 6), 2], {}),
    ("fold", (12, 9), [5, 2], {"dilation": 2, "padding": 1, "stride": 2}),
    ("max_pool1d", LINE, [(3,)], {"stride": [], "padding": 1}),
    ("max_pool1d", LINE[1:], [2, 1], {"return_indices": True, "dilation": 2}),
    ("max_pool2d", IMAGE, [3, 2, 1], {"ceil_mode": True}),
    ("max_pool2d", IMAGE[1:], [(2, 3)], {"return_indices": True}),
    ("max_pool3d", VOLUME, [2], {}),
    ("max_pool3d", VOLUME, [2], {"return_indices": True}),
    ("avg_pool1d", LINE[1:], [3, 2, 1, True, False], {}),
    ("avg_pool2d", IMAGE, [3, 2, 1, True], {}),
    ("avg_pool2d", IMAGE, [[2]], {"divisor_override": 3}),
    ("avg_pool3d", VOLUME[1:], [(1, 2, 3)], {"padding": (0, 1, 1)}),
    ("adaptive_avg_pool1d", LINE, [4], {}),
    ("adaptive_avg_pool2d", IMAGE, [(None, 5)], {}),
    ("adaptive_avg_pool2d", IMAGE[1:], [1], {}),
    ("adaptive_avg_pool3d", VOLUME, [(2, None, 9)], {}),
    ("adaptive_max_pool1d", LINE[1:], [4, True], {}),
    ("adaptive_max_pool2d", IMAGE, [(4, None)], {}),
    ("adaptive_max_pool3d", VOLUME, [3], {"return_indices": True}),
    ("interpolate", LINE, [7], {}),
    ("interpolate", LINE, [], {"scale_factor": 1.7, "mode": "linear"}),
    ("interpolate", IMAGE, [], {"scale_factor": (2, 0.7), "mode": "nearest-exact"}),
    ("interpolate", IMAGE, [], {"scale_factor": 1.7, "mode": "bilinear", "recompute_scale_factor": True}),
    ("interpolate", IMAGE, [], {"scale_factor": 1.7, "mode": "bilinear", "align_corners": True}),
    ("interpolate", IMAGE, [(4, 5)], {"mode": "bilinear", "antialias": True}),
    ("interpolate", IMAGE, [(13, 5)], {"mode": "bicubic", "align_corners": False}),
    ("interpolate", IMAGE, [(4, 15)], {"mode": "lanczos", "antialias": True}),
    ("interpolate", IMAGE, [], {"scale_factor": 0.6, "mode": "area"}),
    ("interpolate", VOLUME, [4], {"mode": "trilinear"}),
    ("interpolate", VOLUME, [4], {"mode": "area"}),
    ("local_response_norm", LINE, [2], {"alpha": 1.0}),
    ("local_response_norm", IMAGE, [3, 0.5, 0.6, 2.0], {}),
    ("local_response_norm", (1, 3, 2, 2, 2, 2), [3], {"alpha": 1.0}),
    ("pixel_shuffle", IMAGE, [2], {}),
    ("pixel_shuffle", (2, 1, 9, 2, 3), [3], {}),
    ("pixel_unshuffle", IMAGE, [3], {}),
    ("pixel_unshuffle", IMAGE[1:], [3], {}),
]
each_case = pytest.mark.parametrize(("name", "shape", "args", "options"), CASES)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def first(result):
    return result[0] if isinstance(result, tuple) else result


def assert_same(found, expected, inputs):
    torch.testing.assert_close(found, expected)
    assert type(found) is type(expected)
    dy = torch.randn_like(first(expected))
    torch.testing.assert_close(*(torch.autograd.grad(first(y), inputs, dy) for y in (found, expected)))


@each_case
def test_values_and_gradients_are_torchs(name, shape, args, options):
    x = torch.randn(shape, requires_grad=True)
    assert_same(*(getattr(module, name)(x, *args, **options) for module in (ours, theirs)), x)


@pytest.mark.parametrize(("name", "args", "options"), [(c[0], *c[2:]) for c in CASES if c[1] == IMAGE])
def test_the_memory_format_is_torchs(name, args, options):
    x = torch.randn(IMAGE).contiguous(memory_format=torch.channels_last)
    found = getattr(ours, name)(x, *args, **options)
    torch.testing.assert_close(found, getattr(theirs, name)(x.contiguous(), *args, **options))
    assert found.dim() != 4 or found.is_contiguous(memory_format=torch.channels_last)


@each_case
@pytest.mark.parametrize("last", [False, True])
def test_a_repeated_call_gives_what_the_first_did(name, shape, args, options, last):
    call, x = getattr(ours, name), torch.randn(shape)
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if last else x
    expected = first(call(x.detach().requires_grad_(), *args, **options)).detach()
    for other in (x + 1, x + 2, x + 3, x.double(), x.flip(-1), x):
        got = first(call(other, *args, **options))
    assert torch.equal(got, expected) and got.stride() == expected.stride()


def test_a_repeated_call_skips_the_operator_but_no_check(monkeypatch):
    def shrunk(x):
        x.untyped_storage().resize_(8)
        return x

    x = torch.randn(VOLUME)
    for _ in range(4):
        expected, half = ours.avg_pool3d(x, 2), ours.avg_pool3d(x.bfloat16(), 2)
    assert torch.equal(ours.avg_pool3d(torch._neg_view(x), 2), -expected)
    assert ours.avg_pool3d(x.clone().requires_grad_(), 2).requires_grad
    assert torch.equal(torch.func.jvp(lambda x: ours.avg_pool3d(x, 2), (x,), (x,))[1], expected)
    with torch.autocast("cpu"):
        assert (half.dtype, ours.avg_pool3d(x.bfloat16(), 2).dtype) == (torch.bfloat16, torch.float32)
    with pytest.raises(ValueError, match="shrunk"):
        ours.avg_pool3d(shrunk(x.clone()), 2)
    with pytest.raises(TypeError, match="whole number"):
        ours.avg_pool3d(x, 2.0)
    monkeypatch.setattr("stridewise.torch._pooling.avg_pool", None)
    assert torch.equal(ours.avg_pool3d(x, 2), expected)


@each_case
def test_autocast_gives_torchs_dtypes(name, shape, args, options):
    x = (
        torch.randn(shape).bfloat16()[:0]
        if len(shape) == 4 and "3d" not in name
        else torch.randn(shape).bfloat16()
    )
    with torch.autocast("cpu"):
        found = first(getattr(ours, name)(x, *args, **options))
        if options.get("antialias"):  # torch has no such kernel for halves
            assert found.dtype == x.dtype
        else:
            expected = getattr(theirs, name)(torch.ones(shape, dtype=x.dtype), *args, **options)
            assert found.dtype == first(expected).dtype


@pytest.mark.parametrize("shape", [LINE, IMAGE, VOLUME])
@pytest.mark.parametrize("sized", [False, True])
@pytest.mark.parametrize("batched", [False, True])
def test_unpooling_is_torchs(shape, sized, batched):
    count = len(shape) - 2
    x = torch.randn(shape if batched else shape[1:])
    values, indices = getattr(theirs, f"max_pool{count}d")(x, 2, return_indices=True)
    if not sized:
        # The image is cut, so its indices no longer fit; any place in the plane will do.
        indices = torch.arange(values.numel()).view(values.shape) % values.shape[-count:].numel()
    size = x.shape[-count:] if sized else None
    values.requires_grad_()
    results = (
        getattr(m, f"max_unpool{count}d")(values, indices, 2, output_size=size) for m in (ours, theirs)
    )
    assert_same(*results, values)


def test_complex_numbers_unfold_and_fold():
    x = torch.randn(IMAGE, dtype=torch.complex64, requires_grad=True)
    assert_same(*(module.fold(module.unfold(x, 2), IMAGE[2:], 2) for module in (ours, theirs)), x)


def test_integer_averages_are_cut_toward_zero_as_torchs_are():
    x = torch.randint(-100, 100, IMAGE)
    torch.testing.assert_close(ours.avg_pool2d(x, 3, 2, 1), theirs.avg_pool2d(x, 3, 2, 1))


@pytest.mark.parametrize("name", [name for name in ours.__all__ if hasattr(theirs, name)])
def test_the_signature_is_torchs(name):
    def listed(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    function = getattr(theirs, f"{name}_with_indices", getattr(theirs, name))
    if inspect.isbuiltin(function):  # its signature is the first line of its docstring
        parameters = ", ".join(
            n if d is inspect.Parameter.empty else f"{n}={d}" for n, d in listed(getattr(ours, name))
        )
        assert f"{name}({parameters})" in function.__doc__
    else:
        assert listed(getattr(ours, name)) == listed(function)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ours.max_pool1d(x, 2), "needs 3 axes, or 2"),
        (lambda x: ours.interpolate(x), "exactly one"),
        (lambda x: ours.interpolate(x, 3, mode="linear"), "must be one of"),
        (lambda x: ours.interpolate(x, 3, align_corners=True), "must be None"),
        (lambda x: ours.interpolate(x, 3, antialias=True), "antialias"),
        (lambda x: ours.interpolate(x, 3, mode="lanczos"), "needs antialias"),
        (lambda x: ours.interpolate(x, 3, recompute_scale_factor=True), "needs a scale_factor"),
        (lambda x: ours.interpolate(x, scale_factor=float("inf"), mode="area"), "scale_factor is inf"),
        (lambda x: ours.fold(x[0], 5, 2), "must divide"),
        (lambda x: ours.max_unpool2d(x, x.long(), 2, output_size=(30, 24)), "less than a stride"),
        (lambda x: ours.local_response_norm(x[0, 0], 3), "needs a batch"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.zeros(IMAGE))


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.LocalResponseNorm(3, alpha=1.0))
        self.pool, self.unpool = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)
        self.rest = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.PixelShuffle(2),
            nn.Upsample(scale_factor=1.5, mode="bicubic"),
            nn.UpsamplingBilinear2d(size=(12, 12)),
            nn.UpsamplingNearest2d(scale_factor=2),
            nn.PixelUnshuffle(2),
            nn.AvgPool2d(2, divisor_override=3),
            nn.Unfold(2),
            nn.Fold(6, 2),
            nn.AdaptiveMaxPool2d(4),
            nn.AdaptiveAvgPool3d((None, 3, 3)),
            nn.Flatten(2),
            nn.AvgPool1d(2),
        )

    def forward(self, x):
        values, indices = self.pool(self.down(x))
        return self.rest(self.unpool(values, indices, output_size=x.size()))


def test_an_accelerated_model_trains_saves_and_traces_as_before():
    plain, x = Everything().double(), torch.randn(IMAGE, dtype=torch.float64, requires_grad=True)
    model = copy.deepcopy(plain)
    assert ours.accelerate(ours.accelerate(model)) is model
    left = {type(m) for m in model.modules() if not type(m).__module__.startswith("stridewise")}
    assert left == {Everything, nn.Sequential, nn.Conv2d, nn.ReLU, nn.Flatten}
    assert repr(model) == repr(plain)
    plain.load_state_dict(model.state_dict())
    copies = (
        pickle.loads(pickle.dumps(model.rest)),
        copy.deepcopy(model.rest),
        torch.fx.symbolic_trace(model.rest),
    )
    for rest in copies:
        model.rest = rest
        assert_same(model(x), plain(x), x)
    for each in (model, plain):
        each(x).square().sum().backward()
    torch.testing.assert_close(model.down[0].weight.grad, plain.down[0].weight.grad)


def test_every_module_scripts_and_takes_meta_tensors():
    for theirs_, ours_ in SUBCLASSES.items():
        name = theirs_.__name__
        rank = int(name[-2]) + 2 if name.endswith("d") and name[-2].isdigit() else 4 - (name == "Fold")
        args = {"Fold": (4, 2, 1, 0, 2)}.get(name, (2,))
        inputs = [torch.randn((4,) * rank)]
        inputs += [torch.arange(4**rank).view((4,) * rank) % 4 ** (rank - 2)] * ("Unpool" in name)
        expected, module = theirs_(*args)(*inputs), ours_(*args)
        torch.testing.assert_close(module(*inputs), expected)
        if "Unpool" not in name:  # torch's own do not script
            assert torch.equal(torch.jit.script(module)(*inputs), expected)
        assert module(*(x.to("meta") for x in inputs)).shape == expected.shape


def test_an_accelerated_model_compiles_once():
    torch.compiler.reset()
    model = ours.accelerate(Everything())
    traced = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape, stance in ((IMAGE, "default"), ((3, 4, 14, 11), "fail_on_recompile")):
        x = torch.randn(shape, requires_grad=True)
        with torch.compiler.set_stance(stance):
            assert_same(traced(x), model(x), x)


def test_accelerate_keeps_hooks_and_leaves_subclasses_alone():
    class Mine(nn.MaxPool2d):
        pass

    pool, seen = nn.MaxPool2d(2), []
    pool.register_forward_hook(lambda *_: seen.append(1))
    model = ours.accelerate(nn.Sequential(pool, Mine(2)))
    model(torch.zeros(IMAGE))
    assert (model[0] is pool, isinstance(pool, nn.MaxPool2d), type(model[1]), seen) == (True, True, Mine, [1])
    with pytest.raises(TypeError, match="model is a dict"):
        ours.accelerate({})


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: ours.fold(x[0], (6, 6), None), "kernel_size"),
        (lambda x: ours.interpolate(x, scale_factor="2", mode="area"), "scale_factor"),
        (lambda x: ours.interpolate(x, 4, mode=["area"]), "mode"),
        (lambda x: ours.max_unpool2d(x, x.long(), None), "kernel_size"),
    ],
)
def test_an_argument_that_is_no_number_is_named(call, name):
    with pytest.raises((TypeError, ValueError), match=f"{name} is"):
        call(torch.zeros(1, 1, 4, 4))
