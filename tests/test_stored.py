"""Files that a release wrote must open in every later one. Add to `stored/`; never rewrite it."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw

STORED = Path(__file__).with_name("stored")


def stored(name):
    return pickle.loads((STORED / name).read_bytes())


def test_plans_specs_and_results():
    plan, spec, pooled, normalized, match = stored("0.1-numpy.pickle")
    x = np.arange(24, dtype="f4").reshape(4, 6)
    assert (plan(x) == sw.resize(x, (2, 3), method="cubic", like="pillow")).all()
    assert spec == sw.Spec((4, 6), "f4", (24, 4))
    assert (pooled.values.tolist(), pooled.indices.tolist()) == ([3.0], [1])
    assert [part.tolist() for part in normalized] == [[1.0], [2.0]]
    assert (match.options, match.max_error) == ({"size": 2}, 0.0)


def test_an_accelerated_model():
    torch = pytest.importorskip("torch")
    model = stored("0.1-model.pickle")
    assert model(torch.arange(4.0).reshape(1, 1, 2, 2)).tolist() == [[[[3, 3], [3, 3]]]]
    assert all(type(layer).__module__.startswith("stridewise") for layer in model)


def test_an_accelerated_model_that_fx_traced():
    torch = pytest.importorskip("torch")
    assert stored("0.1-fx.pickle")(torch.arange(4.0).reshape(1, 1, 2, 2)).tolist() == [[[[3, 3], [3, 3]]]]


def test_an_exported_graph_runs_on_other_sizes_and_has_its_gradient():
    torch = pytest.importorskip("torch")
    import stridewise.torch  # noqa: F401

    def eager(x):
        y = sw.resize(x, (x.shape[2] + 2, 6), method="cubic", like="torch")
        y = sw.lrn(sw.max_pool(y, 2, layout="NCHW"), 2, alpha=1.0, layout="NCHW")
        return sw.preprocess(y, 2, layout="CHW", rescale=2.0, mean=0.5, dtype="float64")

    graph = torch.export.load(STORED / "0.1-export.pt2").module()
    x = torch.rand(4, 3, 9, 5, requires_grad=True)
    got, expected = graph(x), eager(x)
    assert torch.equal(got, expected)
    assert torch.equal(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (got, expected)))


def test_plans_whose_options_are_now_refused():
    unused_none, none, unpool, too_large, tensor_mean = stored("0.1-options.pickle")
    x = np.arange(24, dtype="f4").reshape(4, 6)
    for plan in (unused_none, unused_none.reshape(x), pickle.loads(pickle.dumps(unused_none))):
        assert (plan(x) == sw.resize(x, (2, 3))).all()
    np.testing.assert_array_equal(none(x), sw.resize(x, (8, 12), edge="constant", fill=np.nan))
    assert unpool(np.float32([1, 2]), np.int64([4, 0])).tolist() == [2, 0, 0, 0, 1]
    assert too_large(x.astype("u1"))[0].tolist() == [255] * 12
    images = [np.zeros((4, 6, 3), "u1"), np.zeros((5, 5, 3), "u1")]
    assert tensor_mean(images)[:, :, 0, 0].tolist() == [[-0.5, -0.25, 0]] * 2


def test_functions_pickled_by_their_old_modules():
    for name in ("preprocess", "respace", "map_tiles", "identify"):
        assert pickle.loads(f"cstridewise._recipes.{name}\n{name}\n.".encode()) is getattr(sw, name)
