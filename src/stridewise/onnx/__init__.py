"""Operators that make ONNX's reference evaluator run stridewise's kernels.

`OPS` is a list with a class for each ONNX operator. Pass it as
`onnx.reference.ReferenceEvaluator(model, new_ops=OPS)`. A MaxPool node then calls `max_pool` with the
node's attributes, and nodes of other types run as before.
"""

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
