"""Operators for `onnx.reference.ReferenceEvaluator(model, new_ops=OPS)`."""

try:
    from onnx.reference.op_run import OpRun as _OpRun
except ModuleNotFoundError as error:
    error.msg = f"{error.msg}; stridewise.onnx needs it: pip install 'stridewise[onnx]'"
    raise

from stridewise.onnx import _operators, _resize, _warps

OPS: list[type[_OpRun]] = [
    _resize.Resize,
    _operators.MaxPool,
    _operators.AveragePool,
    _operators.GlobalMaxPool,
    _operators.GlobalAveragePool,
    _operators.MaxUnpool,
    _operators.LRN,
    _operators.Transpose,
    _operators.Col2Im,
    _operators.SpaceToDepth,
    _operators.DepthToSpace,
    _warps.GridSample,
    _warps.AffineGrid,
]

__all__ = ["OPS"]
