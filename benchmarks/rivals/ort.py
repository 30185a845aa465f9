"""ONNX Runtime: a graph of one node, bound to the NumPy arrays that it reads and writes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from cases import Case
from onnx import helper, numpy_helper

from rivals import Entries, Entry, empty_result


def _node(case: Case, threads: int, kind: str, *constants: Any, **attributes: Any) -> Entry:
    """`constants` are the node's inputs after the first; None leaves one out."""
    (x,), y = case.arrays, empty_result(case)
    given = {f"input{at}": np.int64(value) for at, value in enumerate(constants) if value is not None}
    inputs = ["x", *(f"input{at}" * (value is not None) for at, value in enumerate(constants))]
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(kind, inputs, ["y"], **attributes)],
        kind,
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_tensor_value_info("y", element, y.shape)],
        [numpy_helper.from_array(value, name) for name, value in given.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(y))
    return Entry("onnxruntime", partial(session.run_with_iobinding, binding), y.view)


def _window(case: Case) -> dict[str, list[int]]:
    return dict(strides=[case.options["stride"]] * 2, pads=[case.options["padding"]] * 4)


def transpose(case: Case, threads: int) -> Entries:
    if case.op == "transpose" and case.expected.dtype.kind != "V":
        yield _node(case, threads, "Transpose", perm=case.args[0])


def unfold(case: Case, threads: int) -> Entries:
    if case.op == "fold":
        shape, k = case.args
        yield _node(case, threads, "Col2Im", shape[2:], (k, k), **_window(case))


def pool(case: Case, threads: int) -> Entries:
    kind = {"max_pool": "MaxPool", "avg_pool": "AveragePool"}.get(case.op)
    if kind and case.options["layout"] == "nchw":
        yield _node(case, threads, kind, kernel_shape=case.args * 2, **_window(case))


def resample(case: Case, threads: int) -> Entries:
    if case.op == "resize" and case.options["layout"].startswith("nc"):
        modes = dict(mode=case.options["method"], nearest_mode="round_prefer_ceil")
        yield _node(case, threads, "Resize", None, None, case.expected.shape, **modes)
