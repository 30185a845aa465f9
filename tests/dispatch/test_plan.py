import copy
import pickle

import numpy as np
import pytest
from arrays import FORMS, assert_same_bits, laid_out, random_array

import stridewise as sw

X = random_array((6, 10))


def warm(plan, *arrays, **out):
    """After two calls the launcher, not Python, checks the arrays."""
    for _ in range(3):
        plan(*arrays, **out)
    return plan


def test_one_plan_takes_any_strides_in_turn():
    plan = sw.plan(sw.transpose, sw.Spec(X.shape, "float32"))
    assert plan.output == sw.Spec((10, 6), "float32")
    for form in FORMS * 2:
        x, out = laid_out(X, form), laid_out(np.zeros((10, 6), "f4"), form, 1)
        for _ in range(3):
            assert_same_bits(plan(x), X.T)
        out[...] = 0
        assert warm(plan, x, out=out)(x, out=out) is out
        assert_same_bits(out, X.T)


def test_planning_compiles():
    x = np.zeros((33, 47), "V11")[:, ::2]
    plan = sw.plan(sw.transpose, x)
    before = sw.cache_info()
    plan(x)
    assert sw.cache_info() == before


@pytest.mark.parametrize("other", [X[:5], X.astype("i4"), X.astype(">f4"), X[None], X.reshape(10, 6)])
def test_another_shape_or_dtype_is_named(other):
    with pytest.raises(ValueError, match=r"x has shape .* plan is for shape \(6, 10\) and dtype float32"):
        warm(sw.plan(sw.transpose, X), X)(other)


def test_the_number_of_arrays_is_checked():
    plan = warm(sw.plan(sw.transpose, X), X)
    for arrays in ((), (X, np.zeros((10, 6), "f4"))):
        with pytest.raises(TypeError, match=r"takes \(x\)"):
            plan(*arrays)


def test_arrays_by_name_and_in_a_list():
    dy, y, scale = random_array(X.shape, seed=1), random_array(X.shape, seed=2), abs(X) + 1
    plan = warm(sw.plan(sw.lrn_backward, dy, X, 3, y=y, scale=scale, layout="WC"), dy, X, y, scale)
    expected = sw.lrn_backward(dy, X, 3, y=y, scale=scale, layout="WC")
    assert_same_bits(plan(dy, X, scale=scale, y=y), expected)
    with pytest.raises(TypeError, match="and like="):
        plan(dy, X, y, scale, like="torch")
    images = [random_array((side, 9, 3), "u1") for side in (7, 12)]
    assert_same_bits(sw.plan(sw.preprocess, images, 4)(images), sw.preprocess(images, 4))


def test_reshape_pickle_and_copy_keep_the_options():
    axes = [1, 0, 2]
    plan = sw.plan(sw.transpose, sw.Spec((2, 3, 4), "u1"), axes)
    axes.reverse()
    x = random_array((5, 6, 7))
    for same in (plan, pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan)):
        assert same.output.shape == (3, 2, 4)
        assert_same_bits(same.reshape(x)(x), x.transpose(1, 0, 2))
    with pytest.raises(AttributeError):
        plan.output = None


def test_explain():
    text = sw.plan(sw.transpose, sw.Spec((500, 300), "f4")).explain()
    for words in ("float32[500, 300] -> float32[300, 500]", "vectors of", "matrices", "height=16", "scratch"):
        assert words in text


def test_plan_refuses_what_it_cannot_plan():
    with pytest.raises(TypeError, match="must be an operator"):
        sw.plan(np.transpose, X)
    with pytest.raises(TypeError, match="each call"):
        sw.plan(sw.transpose, X, out=X)
    with pytest.raises(TypeError, match="holds no data"):
        sw.transpose(sw.Spec((2, 3), "f4"))
    with pytest.raises(ValueError, match="one stride for each axis"):
        sw.Spec((2, 3), "f4", (4,))
    with pytest.raises(MemoryError, match="limit"):
        sw.plan(sw.transpose, sw.Spec((2**40, 2**40), "f4"))
    with pytest.raises(ValueError, match="strides"):
        sw.Spec((2**30, 2**30), "f4", (2**60, 2**60))


def test_arrays_by_keyword_and_bad_signatures():
    assert_same_bits(sw.transpose(axes=(1, 0), x=X), X.T)
    with pytest.raises(TypeError, match="'x'"):
        sw.transpose()
    with pytest.raises(TypeError, match="colour"):
        sw.transpose(X, colour=3)
    with pytest.raises(TypeError, match="axes is"):
        sw.transpose(X, lambda: 0)


def test_other_array_likes(tmp_path):
    assert sw.transpose([[1, 2], [3, 4]]).tolist() == [[1, 3], [2, 4]]
    np.save(tmp_path / "x.npy", X)
    result = sw.transpose(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert type(result) is np.ndarray
    assert result.flags.c_contiguous
    out = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", X.dtype, (10, 6))
    assert sw.transpose(X, out=out) is out
    assert (out == X.T).all()
    with pytest.raises(TypeError, match="masked"):
        sw.transpose(np.ma.masked_array(X))
