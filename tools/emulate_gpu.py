"""A pytest plugin that compiles the GPU kernels for sm_90 and runs their PTX on CPU tensors.

docs/gpu.md gives the command.
"""

import os

import ptx_machine
from triton.backends.compiler import GPUTarget

os.environ["STRIDEWISE_BACKEND"] = "triton"


def span(view, address):
    last = sum((length - 1) * stride for length, stride in zip(view.shape, view.strides))
    return address, address + (last + 1) * view.dtype.itemsize if view.size else address


def pytest_configure():
    from stridewise._gpu import compiler, job, program

    def launcher(kernel, device):
        compiled = compiler.compile_kernel(kernel, GPUTarget("cuda", 90, 32))

        def launch(*arguments, stream):
            spans = [span(view, address) for view, address in zip(kernel.views, arguments) if view.size]
            ptx_machine.launch(
                compiled.asm["ptx"], kernel.programs, compiled.metadata.shared, arguments, spans
            )

        return launch

    # Programs take CPU tensors as they do in the interpreter, but their kernels are a device's.
    program.launcher = launcher
    compiler.interpreting = program.interpreting = lambda: True
    program.Job = lambda operands, **options: job.Job(operands, **options | {"interpreted": False})
