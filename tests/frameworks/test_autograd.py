import pytest
from operator_calls import CALLS, DIFFERENTIABLE

import stridewise as sw

torch = pytest.importorskip("torch")


def leaf(*shape, dtype=torch.float64):
    torch.manual_seed(0)
    return torch.randn(shape or (2, 3, 6, 8), dtype=dtype, requires_grad=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_two_orders_and_forward_mode_match_finite_differences(name):
    forward = name != "preprocess"
    assert torch.autograd.gradcheck(CALLS[name], leaf(), fast_mode=True, check_forward_ad=forward)
    assert torch.autograd.gradgradcheck(CALLS[name], leaf(), fast_mode=True, check_fwd_over_rev=forward)


def test_the_scale_of_lrn_has_a_gradient():
    assert torch.autograd.gradcheck(
        lambda x: tuple(sw.lrn(x, 3, alpha=1.0, layout="NC", return_scale=True)), leaf(2, 5)
    )


def test_each_image_of_a_list_gets_its_gradient():
    def batch(*images):
        return sw.preprocess(list(images), 3, rescale=1.0, std=[1, 2, 4], channels=3, dtype="float64")

    assert torch.autograd.gradcheck(batch, (leaf(4, 5, 3), leaf(5, 2)), fast_mode=True)


@pytest.mark.parametrize("name", ["resize_argmax", "resize_labels"])
def test_labels_have_no_gradient(name):
    assert not CALLS[name](leaf()).requires_grad


def test_a_cast_is_undone_in_the_gradient():
    x = leaf(2, 3, dtype=torch.bfloat16)
    sw.reorder(x, "HW", "WH", dtype=torch.float32).backward(torch.arange(6.0).view(3, 2))
    assert x.grad.tolist() == [[0, 2, 4], [1, 3, 5]]
    assert not sw.reorder(x, "HW", "WH", dtype="uint8").requires_grad


def test_complex_numbers_have_a_gradient_only_through_transposes():
    z = leaf(2, 3, dtype=torch.complex128)
    assert torch.autograd.gradcheck(sw.transpose, z)
    with pytest.raises(TypeError, match=r"x\.real and x\.imag"):
        sw.patches(z, (1, 2))


@pytest.mark.parametrize("name", ["transpose", "max_pool", "lrn", "resize"])
def test_a_result_can_be_changed_in_place(name):
    x = leaf()
    (expected,) = torch.autograd.grad(CALLS[name](x).relu().sum(), x)
    (found,) = torch.autograd.grad(CALLS[name](x).relu_().sum(), x)
    assert torch.equal(found, expected)


def test_a_change_to_what_the_gradient_needs_is_caught():
    values, indices = sw.argmax_pool(leaf(4), 2)
    sw.contiguous(indices.clone(), out=indices)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        values.sum().backward()


def test_a_saved_tensor_that_comes_back_different_is_refused():
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.half(), lambda tensor: tensor):
        result = CALLS["lrn"](leaf())
    with pytest.raises(ValueError, match=r"torch\.float16.*recorded for float64"):
        result.sum().backward()


def test_a_tangent_may_be_narrower_than_its_tensor():
    from torch.autograd import forward_ad

    tangent = torch.arange(6.0).view(2, 3)
    with forward_ad.dual_level():
        result = sw.transpose(forward_ad.make_dual(leaf(2, 3), tangent))
        assert forward_ad.unpack_dual(result).tangent.tolist() == tangent.T.tolist()


def test_max_pool_saves_one_byte_for_each_result():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.nbytes), lambda _: None):
        result = CALLS["max_pool"](leaf())
    assert saved == [result.numel()]


def test_a_channels_last_input_gets_a_channels_last_gradient():
    x = leaf().contiguous(memory_format=torch.channels_last)
    (found,) = torch.autograd.grad(CALLS["max_pool"](x).sum(), x)
    assert found.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("name", ["max_pool", "lrn", "fold"])
def test_torch_func_gives_a_gradient_for_each_sample(name):
    def loss(x):
        return CALLS[name](x).square().sum()

    samples = leaf(3, 2, 3, 6, 8)
    (expected,) = torch.autograd.grad(sum(map(loss, samples)), samples)
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(samples.detach()), expected)


def test_checkpointing():
    from torch.utils.checkpoint import checkpoint

    x = leaf()
    (expected,) = torch.autograd.grad(CALLS["unpool"](x).sum(), x)
    (found,) = torch.autograd.grad(checkpoint(CALLS["unpool"], x, use_reentrant=False).sum(), x)
    assert torch.equal(found, expected)
