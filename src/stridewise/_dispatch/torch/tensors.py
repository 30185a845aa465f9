"""Which tensors a kernel can take, and how a result is allocated."""

from __future__ import annotations

import ctypes
import functools
import mmap
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape, Spec, dense_strides, nbytes

_NUMPY_HAS = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
)
NUMPY_DTYPES = {getattr(torch, name): np.dtype(name) for name in _NUMPY_HAS.split()}

# glibc maps fresh memory for every result this large. A smaller one is recycled, and huge pages slow that.
HUGE_PAGE_BYTES = 32 << 20


def numpy_dtype(name: str, dtype: torch.dtype) -> DType:
    if dtype not in NUMPY_DTYPES:
        label = str(dtype).removeprefix("torch.")
        if label.startswith(("qint", "quint")):
            raise TypeError(f"{name} is quantized ({dtype}); pass {name}.dequantize() or {name}.int_repr()")
        if not label.startswith(("bfloat", "float8")):
            raise TypeError(f"{name} has dtype {dtype}, which NumPy cannot describe; view it as an integer")
        try:
            import ml_dtypes
        except ImportError:
            raise TypeError(f"{label} needs the package ml_dtypes: pip install ml_dtypes") from None
        NUMPY_DTYPES[dtype] = np.dtype(getattr(ml_dtypes, label))
    return NUMPY_DTYPES[dtype]


@functools.cache
def torch_dtype(dtype: DType) -> torch.dtype:
    found = getattr(torch, dtype.name, None)
    if not isinstance(found, torch.dtype) or not dtype.isnative:
        raise TypeError(f"dtype is {dtype}, which no tensor can have; give one such as 'float32'")
    return found


def require_dense(name: str, tensor: Any, beside: Tensor) -> None:
    """Refuse all but a strided tensor on the device of `beside`, which must have kernels."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} is a {type(tensor).__name__}; beside a tensor it must be a tensor too")
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor; pass each of {name}.unbind() in a call of its own")
    if tensor.layout is not torch.strided:
        raise TypeError(f"{name} has layout {tensor.layout}; it must be dense: pass {name}.to_dense()")
    if not (tensor.is_cpu or tensor.is_cuda):
        raise TypeError(f"{name} is on device {tensor.device}, which has no kernels; move it to cpu or cuda")
    if tensor is not beside and isinstance(beside, Tensor) and tensor.device != beside.device:
        raise ValueError(
            f"{name} is on device {tensor.device}; it must be on {beside.device}, like the input"
        )


def is_wrapper(tensor: Tensor) -> bool:
    """Whether the tensor's class defines its values, so that its memory cannot be trusted."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def readable(tensor: Tensor) -> Tensor:
    """A tensor whose memory holds the values. torch negates, conjugates and zeroes some tensors lazily."""
    if tensor.is_neg() or tensor.is_conj() or (not tensor.data_ptr() and tensor._is_zerotensor()):
        if not tensor._is_zerotensor():
            require_memory("a tensor", tensor)
        return tensor.clone()
    require_memory("a tensor", tensor)
    return tensor


def require_memory(name: str, tensor: Tensor) -> None:
    """A storage can be shrunk or freed under its tensors, as sharded training does."""
    size = tensor.nbytes
    if size and not tensor.is_contiguous():
        size = _span(tensor.shape, tensor.stride()) * tensor.itemsize
    if size and size + tensor.storage_offset() * tensor.itemsize > tensor.untyped_storage().nbytes():
        raise ValueError(
            f"{name} of shape {tuple(tensor.shape)} reaches past its storage, which was freed or shrunk to "
            f"{tensor.untyped_storage().nbytes()} bytes"
        )


@functools.lru_cache(64)
def _span(shape: Shape, strides: Shape) -> int:
    return 1 + sum(map(operator.mul, shape, strides)) - sum(strides)


def to_array(name: str, tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    tensor, dtype = readable(tensor.detach()).cpu(), numpy_dtype(name, tensor.dtype)
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(dtype)
    return tensor.numpy(force=True)


def byte_strides(tensor: Tensor) -> Shape:
    size = tensor.element_size()
    return tuple([stride * size for stride in tensor.stride()])


def is_channels_last(tensor: Tensor) -> bool:
    """As torch judges it: by the order of the strides, so that a crop counts too."""
    strides = tensor.stride()
    if len(strides) not in (4, 5) or strides[1] > strides[-1] or strides[1] == 0:
        return False
    shape, reach = tensor.shape, strides[1]
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        if strides[axis] < reach or shape[axis] == 0 or (axis == 0 and reach == strides[1]):
            return False
        reach = strides[axis] * shape[axis]
    return True


def result_strides(shape: Sequence[int], channels_last: bool) -> Shape:
    """In elements."""
    if not channels_last or len(shape) not in (4, 5):
        return dense_strides(tuple(shape), 1)
    batch, *spatial, channel = dense_strides((shape[0], *shape[2:], shape[1]), 1)
    return (batch, channel, *spatial)


def ask_for_huge_pages(tensors: Sequence[Tensor]) -> None:
    """As NumPy does. Faulting in fresh memory a small page at a time takes longer than a kernel's work."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        for tensor in tensors:
            skipped = -tensor.data_ptr() % mmap.PAGESIZE
            _madvise()(tensor.data_ptr() + skipped, tensor.nbytes - skipped, mmap.MADV_HUGEPAGE)


@functools.cache
def _madvise() -> Any:
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return signature(("madvise", ctypes.CDLL(None)))


def no_memory(results: Sequence[Spec], device: torch.device) -> MemoryError:
    shape, dtype, _ = results[0]
    size = sum(map(nbytes, results)) / 2**30
    return MemoryError(f"no memory on {device} for a {dtype} result of shape {shape}: {size:.3g} GiB")
