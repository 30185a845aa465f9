"""`stridewise.onnx.OPS` beside ONNX's conformance cases and ONNX Runtime."""

import itertools
import warnings

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
from onnx.backend.test.loader import load_model_tests  # noqa: E402
from onnx.reference import ReferenceEvaluator  # noqa: E402

from stridewise.onnx import OPS  # noqa: E402

NAMES = {op.__name__ for op in OPS}
WRONG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        every = load_model_tests(kind="node")
    return {case.name: case for case in every if {node.op_type for node in case.model.graph.node} <= NAMES}


def feeds(model, inputs):
    return dict(zip([given.name for given in model.graph.input], inputs))


def ours(model, inputs):
    return ReferenceEvaluator(model, new_ops=OPS).run(None, feeds(model, inputs))


def runtime(model, inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds(model, inputs))


def model_of(name, inputs, outputs=1, opset=22, **attributes):
    """`inputs` holds None for one that is left out."""
    helper, names = onnx.helper, ["" if x is None else f"x{place}" for place, x in enumerate(inputs)]
    given = [
        helper.make_tensor_value_info(label, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for label, x in zip(names, inputs)
        if label
    ]
    results = [helper.make_empty_tensor_value_info(f"y{place}") for place in range(outputs)]
    node = helper.make_node(name, names, [result.name for result in results], **attributes)
    graph = helper.make_graph([node], name, given, results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return model, [x for x in inputs if x is not None]


def assert_as_runtime(name, inputs, **options):
    model = model_of(name, inputs, **options)
    for found, expected in zip(ours(*model), runtime(*model), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5, strict=True)


@pytest.mark.parametrize("name", sorted(NAMES))
def test_the_conformance_cases_pass(name, cases):
    chosen = [c for c in cases.values() if c.model.graph.node[0].op_type == name and c.name != WRONG]
    assert chosen
    for case in chosen:
        for inputs, outputs in case.data_sets:
            for found, expected in zip(ours(case.model, inputs), outputs, strict=True):
                np.testing.assert_allclose(
                    found, expected, case.rtol, case.atol, err_msg=case.name, strict=True
                )


def test_the_one_wrong_case_counts_padding_that_is_not_there(cases):
    """`count_include_pad` says whether pad pixels count, and the case has no `pads`.

    So it must expect what its twin without that attribute would give. It divides the windows that `ceil_mode`
    lets hang over the end by all 5 taps instead of the 4 that exist. ONNX Runtime divides by 4, as we do.
    """
    case = cases[WRONG]
    ((inputs, (expected,)),) = case.data_sets
    assert "pads" not in [attribute.name for attribute in case.model.graph.node[0].attribute]
    (found,) = ours(case.model, inputs)
    twin = cases[WRONG.replace("pad_is_1", "pad_is_0")].model
    for model in (case.model, twin):
        np.testing.assert_allclose(found, runtime(model, inputs)[0], atol=1e-6)
    share = np.array([1] * 8 + [4 / 5])
    np.testing.assert_allclose(found * share * share[:, None] * share[:, None, None], expected, atol=1e-6)


@pytest.fixture
def x(rng):
    return rng.standard_normal((2, 4, 7, 10), np.float32)


COORDS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
MODES = (
    {"mode": "nearest", "nearest_mode": "ceil"},
    {"mode": "linear"},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
)


@pytest.mark.parametrize(("coords", "mode"), list(itertools.product(COORDS, MODES)))
def test_resize_is_onnx_runtimes(x, coords, mode):
    options = {"coordinate_transformation_mode": coords, **mode}
    assert_as_runtime("Resize", [x, None, np.float32([1, 1, 1.6, 0.7])], **options)
    for policy in ("stretch", "not_larger", "not_smaller"):
        sizes = np.int64([6, 12])
        assert_as_runtime(
            "Resize", [x, None, None, sizes], axes=[3, 2], keep_aspect_ratio_policy=policy, **options
        )


@pytest.mark.parametrize("roi", [[0.1, -0.2, 0.9, 0.7], [0.9, 0.1, 0.2, 1.3]])
@pytest.mark.parametrize("sizes", [[5, 4], [8, 9], [1, 3]])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_region_may_stick_out_or_run_backwards(x, roi, sizes, mode):
    options = {
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 9.0,
        "mode": mode,
    }
    whole = np.float32([0, 0, *roi[:2], 1, 1, *roi[2:]])
    assert_as_runtime("Resize", [x, whole, None, np.int64([2, 4, *sizes])], **options)


def test_a_region_is_cut_from_an_axis_that_keeps_its_length():
    """As the specification's formula says. ONNX Runtime ignores the region there."""
    inputs = [np.float32([0, 10, 20]), np.float32([0.5, 1]), None, np.int64([3])]
    model = model_of("Resize", inputs, mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    assert ours(*model)[0].tolist() == [10, 15, 20]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_opset_10(x, mode):
    assert_as_runtime("Resize", [x, np.float32([1, 1, 1.6, 0.7])], opset=10, mode=mode)


def test_resize_of_the_channels_or_of_nothing(x):
    for scales in ([1, 2, 1, 1], [1, 1, 1, 1], [1, 1, 1.01, 1], [1, 1, 0.1, 1]):
        assert_as_runtime("Resize", [x, None, np.float32(scales)])


WINDOWS = (
    {"strides": [2, 3], "pads": [1, 0, 2, 1], "ceil_mode": 1},
    {"dilations": [2, 1]},
    {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
    {"strides": [3, 2], "auto_pad": "VALID", "ceil_mode": 1},
)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("flag", [0, 1])
def test_pooling_is_onnx_runtimes(x, window, flag):
    assert_as_runtime("MaxPool", [x], outputs=2, kernel_shape=[3, 2], storage_order=flag, **window)
    assert_as_runtime("AveragePool", [x], kernel_shape=[3, 2], count_include_pad=flag, **window)


def test_unpooling_into_a_given_shape_is_onnx_runtimes(x):
    window = {"kernel_shape": [2, 3], "strides": [2, 3]}
    values, indices = runtime(*model_of("MaxPool", [x], outputs=2, **window))
    assert_as_runtime("MaxUnpool", [values, indices, np.int64(x.shape)], **window)


def test_strings_are_moved():
    words = np.array([["a", "b"], ["c", "d"]], object)
    assert ours(*model_of("Transpose", [words]))[0].tolist() == [["a", "c"], ["b", "d"]]
    assert ours(*model_of("Resize", [words, None, np.float32([0.5, 2])]))[0].tolist() == [[*"aabb"]]


def test_bad_attributes_are_named(x):
    with pytest.raises(ValueError, match=r"pads is \[1, 1\]"):
        ours(*model_of("MaxPool", [x], kernel_shape=[2, 2], pads=[1, 1]))
    with pytest.raises(ValueError, match="scales is"):
        ours(*model_of("Resize", [x, None, np.float32([1, 1, np.nan, 1])]))
