"""Devices that run nothing, to time and to count what the host does. CPU tensors stand for their own."""

import collections
import contextlib
from unittest import mock

import torch

import stridewise as sw
from stridewise._gpu import device, planner

CPU = torch.device("cpu")
BYTE, BYTE_OF_HOST = torch.zeros(2, 1, dtype=torch.uint8)


class IdleDevice(device.Interpreter):
    interprets = False

    def send(self, staging):
        """The host only queues a transfer, whatever its size."""
        BYTE.copy_(BYTE_OF_HOST, True)
        return self.empty(staging.numel())

    def _compile(self, code):
        return lambda *arguments: None, 0


class CountingDevice(device.Interpreter):
    interprets = False

    def __init__(self, where):
        super().__init__(where)
        self.counts, self.launches = collections.Counter(), []
        self.current_stream, self.capturing = 0, False
        self.stream = lambda: self.current_stream

    def is_capturing(self):
        return self.capturing

    def empty(self, size):
        self.counts["allocations"] += 1
        return super().empty(size)

    def staging(self, size):
        return super().empty(size)

    def send(self, staging):
        self.counts["transfers"] += 1
        return super().send(staging)

    def synchronize(self):
        self.counts["waits"] += 1

    def _compile(self, code):
        def launch(programs, stream, *arguments):
            assert len(arguments) == len(code.types) and all(type(each) is int for each in arguments)
            assert all(abs(each) < 2**31 for each, own in zip(arguments, code.types) if own == "i32")
            self.counts["launches"] += 1
            self.launches.append((code, stream, arguments))

        self.counts["compiles"] += 1
        return launch, 0

    def spent_on(self, call):
        self.counts.clear()
        self.launches.clear()
        call()
        return dict(self.counts)


@contextlib.contextmanager
def mock_device(kind=CountingDevice):
    """Tensors go to it for as long as this lasts. The recipes and planners that know it go with it."""
    operators = [each._definition for each in vars(sw).values() if hasattr(each, "_definition")]
    caches = [planner._planners, *(cache for own in operators for cache in (own.recipes, own.shortcuts))]
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch("stridewise._dispatch.torch.job._ALWAYS_TRITON", True))
        for cache in caches:
            stack.enter_context(mock.patch.dict(cache, clear=True))
        stack.enter_context(mock.patch.dict(device.DEVICES, {CPU: kind(CPU)}, clear=True))
        yield device.DEVICES[CPU]
