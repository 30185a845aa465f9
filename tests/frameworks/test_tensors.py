"""Operators on torch tensors, outside autograd."""

import ctypes
import pickle

import numpy as np
import pytest
from operator_calls import CALLS

import stridewise as sw
from stridewise import _jit as jit
from stridewise._jit.system import pause
from stridewise._runtime.pool import OPENMP_PARALLEL
from stridewise._runtime.program import Program
from stridewise._runtime.workers import pool_address

torch = pytest.importorskip("torch")


def image(*shape):
    return torch.randn(shape or (2, 3, 6, 8), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", CALLS)
def test_a_tensor_gets_the_bits_that_an_ndarray_gets(name):
    x = image().double()
    result = CALLS[name](x)
    assert type(result) is torch.Tensor
    assert result.is_contiguous()
    np.testing.assert_array_equal(result.numpy(), CALLS[name](x.numpy()), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "uint16", "bfloat16", "float8_e4m3fn", "complex64"])
def test_every_dtype_moves(dtype):
    x = image(3, 5).abs().to(getattr(torch, dtype))
    result = sw.transpose(x)
    assert result.dtype == x.dtype
    assert torch.equal(result.view(torch.uint8), x.T.contiguous().view(torch.uint8))


def test_bfloat16_is_the_same_in_numpy():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = image().bfloat16()
    expected = sw.avg_pool(x.float().numpy().astype(ml_dtypes.bfloat16), 2, layout="NCHW")
    assert expected.dtype == ml_dtypes.bfloat16
    np.testing.assert_array_equal(sw.avg_pool(x, 2, layout="NCHW").float(), expected.astype("float32"))


def test_views_are_read_as_torch_reads_them():
    z = torch.complex(image(4, 6), image(6, 4).T)
    zeros = torch._efficientzerotensor((4, 6))
    for view in (z.conj(), z.conj().imag, z.real[1:, ::2], z[0].expand(5, 6), zeros, z[:0], z[0, 0]):
        assert torch.equal(sw.contiguous(view), view)


@pytest.mark.parametrize("name", ["max_pool", "resize", "lrn"])
def test_channels_last_is_kept_even_by_a_crop(name):
    x = image(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)[:, :, 1:-1]
    result = CALLS[name](x)
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(result, CALLS[name](x.contiguous()))
    assert CALLS["patches"](x).is_contiguous()


def test_input_and_result_can_still_be_resized():
    x = image(2, 3)
    for tensor in (sw.transpose(x), x):
        assert not tensor._is_view()
        assert tensor.resize_(1000).shape == (1000,)


def test_a_result_large_enough_for_huge_pages():
    x = image(2900, 2900)
    assert torch.equal(sw.transpose(x), x.T)


def test_a_plan_takes_tensors():
    x = image()
    plan = sw.plan(sw.max_pool, x, 2, layout="NCHW")
    expected = torch.nn.functional.max_pool2d(x, 2)
    assert torch.equal(plan(x), expected)
    assert torch.equal(pickle.loads(pickle.dumps(plan))(x), expected)
    with pytest.raises(ValueError, match=r"shape \(1, 3, 6, 8\).*shape \(2, 3, 6, 8\)"):
        plan(x[:1])


def test_out_is_written_in_place_and_its_version_moves():
    x, room = image(3, 4), torch.zeros(4, 6)
    out = room[:, ::2]
    assert sw.transpose(x, out=out) is out
    assert torch.equal(out, x.T)
    assert not room[:, 1::2].any()
    assert room._version > 0


def test_out_may_overlap_the_input_or_be_negated():
    x = image(20, 20)
    expected = x.T.clone()
    assert torch.equal(sw.transpose(x, out=x), expected)
    negated = torch.zeros(20, 20, dtype=torch.complex64).conj().imag
    assert torch.equal(sw.contiguous(x, out=negated), x)


def test_out_may_be_a_pair():
    out = torch.empty(2), torch.empty(2, dtype=torch.uint8)
    values, indices = sw.argmax_pool(torch.tensor([1.0, 5, 4, 3]), 2, out=out)
    assert (values.tolist(), indices.tolist()) == ([5, 4], [1, 0])
    assert values is out[0]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: np.zeros((3, 2), "float32"), TypeError, "out is a ndarray"),
        (lambda: torch.zeros(2, 3), ValueError, r"out has shape \(2, 3\)"),
        (lambda: torch.zeros(3, 2).double(), TypeError, "out has dtype float64"),
        (lambda: torch.zeros(2).expand(3, 2), ValueError, "overlaps itself"),
        (lambda: torch.zeros(3, 2, requires_grad=True), ValueError, "needs a gradient"),
        (lambda: torch.inference_mode()(torch.zeros)(3, 2), ValueError, "inference mode"),
    ],
)
def test_a_bad_out_is_refused(make, error, message):
    out = make()
    with pytest.raises(error, match=message):
        sw.transpose(torch.ones(2, 3), out=out)
    assert not out.any()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda x: x.to_sparse(), "to_dense"),
        (lambda x: x.to_sparse_csr(), "to_dense"),
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.quint8), "quantized"),
        (lambda x: x.to("meta"), "device meta"),
        (lambda x: torch.nested.nested_tensor([x, x]), "nested"),
        (lambda x: torch.masked.masked_tensor(x, x > 0), "MaskedTensor"),
    ],
)
def test_a_tensor_that_no_kernel_can_read_is_refused(convert, message):
    with pytest.raises(TypeError, match=message):
        sw.transpose(convert(image(2, 3)))


def test_other_mistakes_are_named():
    with pytest.raises(TypeError, match="indices is a ndarray"):
        sw.unpool(torch.ones(2), np.zeros(2, "uint8"), (4,), 2)
    with pytest.raises(ValueError, match="out of range"):
        sw.unpool(torch.ones(2), torch.tensor([0, 9]), (4,), 2)
    with pytest.raises(MemoryError, match="no memory on cpu"):
        sw.contiguous(torch.ones(1).expand(2**58))
    freed = torch.ones(3)
    freed.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed"):
        sw.contiguous(freed)


def test_a_subclass_comes_back():
    class Photo(torch.Tensor):
        pass

    x = image(2, 3)
    result = sw.transpose(x.as_subclass(Photo))
    assert type(result) is Photo
    assert torch.equal(result, x.T)
    assert type(sw.transpose(torch.nn.Parameter(x))) is torch.Tensor


def test_inference_mode_and_a_default_device():
    x = image(2, 3).requires_grad_()
    with torch.inference_mode(), torch.device("meta"):
        result = sw.transpose(x)
        sw.transpose(x, out=result)
    assert result.is_inference()
    assert torch.equal(result, x.T)


def test_a_repeated_call_still_looks_at_its_tensor():
    z = torch.complex(image(4, 6), image(6, 4).T)
    for _ in range(3):
        assert torch.equal(sw.contiguous(z.imag), z.imag)
    assert torch.equal(sw.contiguous(z.conj().imag), -z.imag)
    assert sw.contiguous(z.requires_grad_().imag).requires_grad
    with pytest.raises(TypeError, match="device meta"):
        sw.contiguous(z.detach().to("meta").imag)


@pytest.fixture
def restored_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@jit.kernel
def note_threads(tasks, seen, scratch):
    """Each thread has scratch of its own. A task waits a moment, so that all threads get some."""
    for task in tasks:
        (seen + 8 * task).store(scratch.address)
        for _ in jit.loop(3000):
            pause()


@pytest.mark.parametrize("shares_openmp", [True, False])
@pytest.mark.parametrize(("theirs", "ours"), [(1, 3), (3, 1), (3, 2), (2, 3)])
def test_both_thread_counts_are_respected(theirs, ours, shares_openmp, restored_threads, monkeypatch):
    x, teams, plain_run = image(1100, 1000), [], Program.run
    monkeypatch.setattr(Program, "run", lambda *args, team: teams.append(team) or plain_run(*args, team=team))
    torch.set_num_threads(theirs)
    seen = np.zeros(600, "i8")
    program = Program([note_threads(jit.Work(len(seen), 100 << 20), seen, jit.Scratch(8))])
    with sw.threads(ours):
        assert torch.equal(sw.transpose(x), x.T)
        parallel = ctypes.c_int64.from_address(pool_address + OPENMP_PARALLEL)
        joined, parallel.value = parallel.value, parallel.value * shares_openmp
        program.run(team=teams[0])
        parallel.value = joined
    assert teams[0] == theirs
    assert 1 <= len(set(seen)) <= min(theirs, ours)


def test_scratch_and_failures_belong_to_each_thread(restored_threads):
    x = image(4, 16, 120, 130)
    torch.set_num_threads(3)
    with sw.threads(3):
        np.testing.assert_array_equal(CALLS["resize"](x), CALLS["resize"](x.numpy()))
        values, indices = sw.argmax_pool(x, 2, layout="NCHW")
        indices[-1, -1, -1, -1] = 9
        with pytest.raises(ValueError, match="out of range"):
            sw.unpool(values, indices, x.shape, 2, layout="NCHW")


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[-1:], lambda x: x[::2, ::3]])
@pytest.mark.parametrize("left", [0, 16, 4 * 29 * 40])
def test_a_tensor_whose_storage_shrank_is_refused(view, left):
    x = view(torch.ones(31, 40))
    whole = x.clone()
    for _ in range(3):
        sw.contiguous(x)
    x.untyped_storage().resize_(left)
    for call in (
        lambda: sw.contiguous(x),
        lambda: sw.contiguous(whole, out=x),
        lambda: sw.contiguous(x, out=whole),
    ):
        try:
            call()
        except ValueError as error:
            assert "freed or shrunk" in str(error)
        else:  # pytest would print the tensor
            pytest.fail("it was read", pytrace=False)


@pytest.mark.parametrize("is_tensor", [False, True])
def test_flushing_subnormals_changes_no_bit(is_tensor, restored_threads):
    x = np.full((16, 256, 256), 1e-40, "f4")
    expected = sw.resize(x, 128, axes=(1, 2)).tobytes()
    torch.set_num_threads(2)
    torch.set_flush_denormal(True)
    try:
        for count in (1, 2, 3):
            with sw.threads(count):
                got = sw.resize(torch.from_numpy(x) if is_tensor else x, 128, axes=(1, 2))
            assert np.asarray(got).tobytes() == expected
        assert (torch.from_numpy(x[0, 0, :1]) * 1.5).view(
            torch.int32
        ).item() == 0  # the caller keeps its mode
    finally:
        torch.set_flush_denormal(False)
