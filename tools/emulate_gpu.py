"""A pytest plugin that compiles the GPU kernels for sm_90 and runs their PTX on CPU tensors.

docs/gpu.md gives the command.
"""

import collections
import os

import ptx_machine
from triton.backends.compiler import GPUTarget

os.environ["STRIDEWISE_BACKEND"] = "triton"


def extent(view):
    last = sum((length - 1) * stride for length, stride in zip(view.shape, view.strides))
    return int((last + 1) * view.dtype.itemsize) if view.size else 0


def pytest_configure():
    import torch

    from stridewise._gpu import compiler, device
    from stridewise._gpu.language.kernel import Code, Kernel
    from stridewise._gpu.preprocess import lists
    from stridewise._jit.operands import byte_extent
    from stridewise._workflows.preprocess.arrays import reaches_of

    listed, run_list = [], lists.run  # the kernels of a list find their arrays in a table

    def run(batch, images, records, y, strides, where):
        itemsize, starts = batch.resizer.dtype.itemsize, images[:, 5]
        listed[:] = zip(starts.tolist(), (starts + reaches_of(images).sum(1) + itemsize).tolist())
        listed.append((y, y + byte_extent(batch.shape, strides, batch.colours.dtype.itemsize)[1]))
        run_list(batch, images, records, y, strides, where)
        listed.clear()

    class Emulator(device.Interpreter):
        interprets = False

        def empty(self, size):
            memory = super().empty(size)
            if listed:
                listed.append((memory.data_ptr(), memory.data_ptr() + size))
            return memory

        def _compile(self, code):
            compiled = compiler.compile_code(code, GPUTarget("cuda", 90, 32))

            def launch(programs, stream, *arguments):
                spans = [(start, start + size) for start, size in zip(arguments, code.extents) if size]
                ptx_machine.launch(
                    compiled.asm["ptx"], programs, compiled.metadata.shared, arguments, spans + listed
                )

            return launch, 0

    # The machine refuses any access outside a pointer's own array.
    bounded, plain = collections.namedtuple("Bounded", [*Code._fields, "extents"]), Kernel.code
    Kernel.code = lambda kernel: bounded(*plain(kernel), [*map(extent, kernel.views)])
    lists.run = run
    device.DEVICES[torch.device("cpu")] = Emulator(torch.device("cpu"))
