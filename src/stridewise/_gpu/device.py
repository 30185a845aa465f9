"""All that a program asks of torch and Triton: streams, memory, and loaded kernels."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
import triton

from stridewise._gpu import compiler
from stridewise._gpu.compiler import Launcher
from stridewise._gpu.language.kernel import Code
from stridewise._runtime.cache import GPU_KERNELS, SIZES


class Device:
    """A CUDA or ROCm device."""

    interprets = False

    def __init__(self, where: torch.device) -> None:
        self.where, self.index = where, where.index
        self.kernels: dict[str, Launcher] = {}
        # A graph holds bare addresses, and nothing says when it is gone. So these stay for good.
        self.captured: dict[Any, None] = {}
        self.stream: Callable[[], int] = functools.partial(
            triton.runtime.driver.active.get_current_stream, self.index
        )

    def is_current(self) -> bool:
        return torch.cuda.current_device() == self.index

    def is_capturing(self) -> bool:
        return torch.cuda.is_current_stream_capturing()

    def empty(self, size: int) -> torch.Tensor:
        try:
            return torch.empty(size, dtype=torch.uint8, device=self.where)
        except torch.OutOfMemoryError as error:
            raise self.no_memory("a kernel's scratch", error) from None

    def no_memory(self, purpose: str, cause: Exception) -> MemoryError:
        return MemoryError(f"no memory on {self.where} for {purpose}: {cause}")

    def upload(
        self, copies: dict[int, torch.Tensor], stream: int, size: int, parts: Iterable[tuple[int, ...]]
    ) -> torch.Tensor:
        """One transfer of all parts, each an address, a size and a place.

        Each stream gets its own copy, so that none waits for another, and torch knows when it may be reused.
        """
        staging = self.staging(size)
        start = staging.data_ptr()
        for address, length, place in parts:
            ctypes.memmove(start + place, address, length)
        return SIZES.keep(copies, stream, self.send(staging), size)

    def send(self, staging: torch.Tensor) -> torch.Tensor:
        return self.empty(staging.numel()).copy_(staging, True)

    def staging(self, size: int) -> torch.Tensor:
        """A copy from pageable memory may wait for the stream. torch holds pinned memory until it is read."""
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)

    def lend_to_graph(self, copies: dict[int, torch.Tensor]) -> torch.Tensor:
        """Any stream's copy: `torch.cuda.graph` waits for the device before it captures."""
        for copy in list(copies.values()):
            self.captured[copy] = None
            return copy
        raise RuntimeError("this call needs a table on the device; run it once before capturing it")

    def launcher(self, key: str, code: Code, is_captured: bool) -> Launcher:
        launch = self.kernels.get(key) or self._load(key, code)
        if is_captured:
            self.captured[launch] = None
        return launch

    def _load(self, key: str, code: Code) -> Launcher:
        """Triton unloads a kernel that is dropped, which must not happen under a launch or a capture."""
        launch, size = self._compile(code)
        if self.is_capturing():
            return self.kernels.setdefault(key, launch)
        before = [(device, dict(device.kernels)) for device in DEVICES.values()]
        GPU_KERNELS.keep(self.kernels, key, launch, size)
        for device, kernels in before:
            if kernels.keys() - device.kernels.keys():
                device.synchronize()
        return launch

    def _compile(self, code: Code) -> tuple[Launcher, int]:
        return compiler.loaded(code)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.where)


class Interpreter(Device):
    """Triton's interpreter, on CPU tensors."""

    interprets = True

    def __init__(self, where: torch.device) -> None:
        self.where, self.kernels, self.captured, self.stream = where, {}, {}, lambda: 0

    def is_current(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def staging(self, size: int) -> torch.Tensor:
        return self.empty(size)

    def _compile(self, code: Code) -> tuple[Launcher, int]:
        return compiler.interpreted(code)

    def synchronize(self) -> None:
        pass


DEVICES: dict[torch.device, Device] = {}


def device_of(where: torch.device) -> Device:
    if where not in DEVICES:
        if (where.type == "cuda") == compiler.interpreting():
            raise ValueError(
                f"the tensors are on {where}; the GPU kernels take CUDA or ROCm tensors, or with "
                "TRITON_INTERPRET=1 CPU tensors only"
            )
        DEVICES.setdefault(where, (Interpreter if compiler.interpreting() else Device)(where))
    return DEVICES[where]
