"""Boxes, sizes and flips beside tensors, Dask arrays and JAX arrays."""

import numpy as np
import pytest
from arrays import assert_same_bits, random_array

import stridewise as sw

torch = pytest.importorskip("torch")

STACK = random_array((3, 12, 15, 3), "uint8")
BOXES, FLIPS = np.array([[1, 2, 9, 7], [0, 0, 12, 15], [4, 3, 2, 11]]), np.array([True, False, True])
CALLS = [
    dict(size=(5, 4), boxes=BOXES, flip=FLIPS, pad=6, fill=7),
    dict(size=np.array([[3, 4], [5, 2], [4, 4]]), pad="largest"),
    dict(longest=5, flip=True, crop=6),
]
DOUBLES = dict(rescale=2.0, std=[1, 2, 4], channels=3, reverse_channels=True, dtype="float64", like="torch")


@pytest.mark.parametrize("options", CALLS)
def test_tensors_and_arrays_mix(options):
    expected, where = sw.preprocess(STACK, return_placement=True, **options)
    tensors = {name: torch.tensor(v) if isinstance(v, np.ndarray) else v for name, v in options.items()}
    assert_same_bits(sw.preprocess(STACK, **tensors), expected)
    planes = torch.from_numpy(STACK).permute(0, 3, 1, 2).contiguous()
    for images, given in [(planes, options), (list(planes), tensors)]:
        got, placement = sw.preprocess(images, layout="CHW", return_placement=True, **given)
        for ours, theirs in zip((got, *placement), (expected, *where)):
            assert_same_bits(ours.numpy(), theirs)
    for images in (list(STACK), torch.from_numpy(STACK)):
        out = torch.zeros(expected.shape)
        assert sw.preprocess(images, out=out, **options) is out and out._version == 1
        assert_same_bits(out.numpy(), expected)


def test_every_tensor_of_a_list_is_checked():
    x, freed = torch.rand(4, 4, 3), torch.rand(4, 4, 3)
    freed.untyped_storage().resize_(100)
    assert torch.equal(*(sw.preprocess([x, y], rescale=1) for y in (-x, torch._neg_view(x))))
    for other, message in [
        (freed, "storage"),
        (x.to_sparse(), "dense"),
        (x.to("meta"), "meta"),
        (x.numpy(), "tensor"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            sw.preprocess([x, other], rescale=1)


def test_a_tensor_as_out_is_checked_and_may_overlap():
    with pytest.raises(TypeError, match="dtype"):
        sw.preprocess(STACK, 4, out=torch.zeros(3, 3, 4, 4).double())
    with pytest.raises(ValueError, match="gradient"):
        sw.preprocess(STACK, 4, out=torch.zeros(3, 3, 4, 4, requires_grad=True))
    x = torch.tensor(STACK)
    sw.preprocess(list(x)[::-1], to="HWC", dtype="uint8", out=x)
    assert_same_bits(x.numpy(), STACK[::-1])


@pytest.mark.parametrize("options", CALLS)
def test_gradients_reach_the_images(options):
    stack = torch.rand(3, 12, 15, 3, dtype=torch.float64, requires_grad=True)
    grey = stack[1, ..., 0].detach().clone().requires_grad_()
    for run, inputs in [(lambda x: x, [stack]), (lambda x, y: [x[0], y, x[2]], [stack, grey])]:
        assert torch.autograd.gradcheck(
            lambda *xs, run=run: sw.preprocess(run(*xs), **options, **DOUBLES), inputs, fast_mode=True
        )


def test_the_boxes_of_one_image_add_their_gradients_to_any_order():
    def run(x):
        return sw.preprocess(x, 4, boxes=BOXES, flip=FLIPS, layout="CHW", **DOUBLES) ** 2

    x = torch.rand(3, 12, 15, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(run, x, fast_mode=True) and torch.autograd.gradgradcheck(
        run, x, fast_mode=True
    )
    with pytest.raises(ValueError, match=r"boxes\[1\]"):
        run(x[:, 1:])


def test_a_compiled_graph_takes_boxes_as_an_input():
    def run(x, boxes, flips):
        return sw.preprocess(x, 4, boxes=boxes, flip=flips, **DOUBLES).square()

    compiled, x = torch.compile(run, backend="aot_eager", fullgraph=True), torch.rand(3, 12, 15, 3).double()
    compiled(x.requires_grad_(), torch.tensor(BOXES), torch.tensor(FLIPS))
    given = x, torch.tensor(BOXES).flip(0), ~torch.tensor(FLIPS)
    with torch.compiler.set_stance("fail_on_recompile"):
        got, expected = compiled(*given), run(*given)
    assert torch.equal(got, expected)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (got, expected)))


def test_what_hangs_on_values_runs_outside_the_graph():
    def run(x):
        batch, where = sw.preprocess(x, return_placement=True, **CALLS[1])
        return batch + 1, where.scale

    x = torch.tensor(STACK)
    assert all(map(torch.equal, torch.compile(run, backend="eager")(x), run(x)))


@pytest.mark.parametrize("options", CALLS)
def test_dask(options):
    da = pytest.importorskip("dask.array")
    lazy, where = sw.preprocess(da.from_array(STACK, (2, 5, 5, 3)), return_placement=True, **options)
    assert lazy.chunks[0] == (2, 1) and where.region.shape == (3, 4)
    assert_same_bits(lazy.compute(), sw.preprocess(STACK, **options))


def test_dask_cuts_a_clip_takes_lazy_boxes_and_checks_others_at_once():
    da = pytest.importorskip("dask.array")
    clip, options = da.from_array(STACK, (1, -1, -1, -1)), dict(layout="THWC", to="CTHW")
    lazy = sw.preprocess(clip, 4, boxes=da.from_array(BOXES, 2), **options)
    assert lazy.chunks[2] == (1, 1, 1)
    assert_same_bits(lazy.compute(), sw.preprocess(STACK, 4, boxes=BOXES, **options))
    with pytest.raises(ValueError, match=r"boxes\[1\]"):
        sw.preprocess(clip, 4, boxes=BOXES + 1)


def test_jax_traces_boxes_and_has_the_gradient():
    jax = pytest.importorskip("jax")

    def run(x, boxes):
        return (sw.preprocess(x, 4, boxes=boxes, flip=FLIPS, rescale=1.0, like="torch") ** 2).sum()

    x = torch.tensor(STACK / 255, dtype=torch.float32, requires_grad=True)
    run(x, BOXES).backward()
    np.testing.assert_allclose(jax.jit(jax.grad(run))(x.detach().numpy(), BOXES), x.grad, rtol=1e-5)
