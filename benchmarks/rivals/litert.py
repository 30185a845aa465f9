"""Today's XNNPACK, which LiteRT runs by default. The copies into and out of its tensors are not timed."""

from __future__ import annotations

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from cases import Case

from rivals import Entries, Entry


def _table(kind: str, **fields: Any) -> Any:
    return getattr(schema, f"{kind}T")(**fields)


def _tensor(dtype: np.dtype, shape: tuple[int, ...], buffer: int = 0) -> Any:
    # XNNPACK takes bytes only if they are quantized.
    scale = _table("QuantizationParameters", scale=[1.0], zeroPoint=[0]) if dtype == np.uint8 else None
    element = getattr(schema.TensorType, dtype.name.upper())
    return _table("Tensor", shape=shape, type=element, buffer=buffer, quantization=scale)


def _operator(
    case: Case,
    threads: int,
    name: str,
    x: np.ndarray,
    shape: tuple[int, ...],
    constant: Any = (),
    options: Any = None,
) -> Entry:
    """Tensor 0 is `x`, tensor 1 the result of that `shape`, and tensor 2 any second input."""
    constant, code = np.array(constant, np.int32), getattr(schema.BuiltinOperator, name)
    tensors = [_tensor(x.dtype, x.shape), _tensor(x.dtype, shape), _tensor(constant.dtype, constant.shape, 1)]
    operator = _table("Operator", inputs=[0, 2] if constant.size else [0], outputs=[1])
    if options:
        operator.builtinOptions = options
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
    model = _table(
        "Model",
        version=3,
        operatorCodes=[_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[_table("SubGraph", tensors=tensors, inputs=[0], outputs=[1], operators=[operator])],
        buffers=[_table("Buffer"), _table("Buffer", data=constant.view(np.uint8))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()), num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    wanted = case.expected
    return Entry(
        "litert",
        interpreter.invoke,
        lambda: np.ndarray(wanted.shape, wanted.dtype, interpreter.get_tensor(1)),
    )


def transpose(case: Case, threads: int) -> Entries:
    """An element of a size that it lacks moves as a short last axis."""
    if case.op == "transpose":
        (x,), (axes,) = case.arrays, case.args
        unit = np.dtype("u1" if x.itemsize % 2 else f"f{min(x.itemsize, 4)}")
        if unit.itemsize < x.itemsize:
            x, axes = x[..., None], (*axes, x.ndim)
        x = x.view(unit)
        yield _operator(case, threads, "TRANSPOSE", x, x.transpose(axes).shape, axes)


def pool(case: Case, threads: int) -> Entries:
    name = {"max_pool": "MAX_POOL_2D", "avg_pool": "AVERAGE_POOL_2D"}.get(case.op)
    if not name or case.options["layout"] != "nhwc":
        return
    (x,), (k,), stride, pads = case.arrays, case.args, case.options["stride"], case.options["padding"] > 0
    is_even = all((length - 1) % stride == 0 for length in x.shape[1:3])
    if is_even or not pads:  # SAME, its only padding, must put as much on each side
        padding = schema.Padding.SAME if pads else schema.Padding.VALID
        options = _table(
            "Pool2DOptions", padding=padding, strideH=stride, strideW=stride, filterHeight=k, filterWidth=k
        )
        yield _operator(case, threads, name, x, case.expected.shape, options=options)


def resample(case: Case, threads: int) -> Entries:
    """Each block of channels is an image."""
    if (case.op, case.options["method"]) == ("resize", "linear") and case.options["layout"] in (
        "nhwc",
        "nChw8c",
        "nChw16c",
    ):
        (x,), (size,) = case.arrays, case.args
        images, options = x.reshape(-1, *x.shape[-3:]), _table("ResizeBilinearOptions", halfPixelCenters=True)
        yield _operator(
            case, threads, "RESIZE_BILINEAR", images, (len(images), *size, x.shape[-1]), size, options
        )
