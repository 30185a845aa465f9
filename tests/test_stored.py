"""Pickles that a release wrote must open in every later one. Add to `stored/`; never rewrite it."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw


def stored(name):
    return pickle.loads(Path(__file__).with_name("stored").joinpath(name).read_bytes())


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
