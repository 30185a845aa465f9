import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from reference import resize as reference

from stridewise._geometry import tables
from stridewise._geometry.sampling import Filter, Place, Sampling
from stridewise._geometry.taps import whole_taps

SHAPES = {"nearest": "nearest", "linear": "linear", "cubic": "cubic", "lanczos": "lanczos3"}
lengths = st.integers(1, 60)


def sampling(length, size, shape, **options):
    place = Place(0.5, length, size, 0.0, 0.5, length / size)
    return Sampling(length, size, place, Filter(shape, **{"weights": "float64", **options}))


def dense(taps):
    table = taps.table()
    starts, weights = table.starts, table.weights
    assert weights.flags.c_contiguous
    assert (np.diff(starts) >= 0).all()
    assert starts[0] >= 0
    assert starts[-1] + table.width <= taps.inputs
    matrix = np.zeros((taps.outputs, taps.inputs))
    np.put_along_axis(matrix, starts[:, None] + np.arange(table.width), weights, 1)
    return matrix


@pytest.mark.parametrize("method", SHAPES)
@given(length=lengths, size=lengths, antialias=st.booleans(), edge=st.sampled_from(["drop", "edge"]))
@example(length=5, size=15, antialias=False, edge="drop")
def test_tables_hold_the_exact_weights_and_zeros(method, length, size, antialias, edge):
    taps = whole_taps(sampling(length, size, SHAPES[method], antialias=antialias, edge=edge))
    expected = reference.matrix(length, size, method, antialias, edge=edge)
    np.testing.assert_allclose(dense(taps), expected, atol=1e-12)
    assert ((dense(taps) != 0) == (expected != 0)).all()
    assert (dense(taps.transpose()) == dense(taps).T).all()


def test_tables_are_no_wider_than_their_weights():
    assert whole_taps(sampling(30, 10, "linear")).table().width == 1
    assert whole_taps(sampling(30, 10, "area")).table().width == 3
    assert whole_taps(sampling(10, 20, "cubic")).table().width == 4


def test_a_few_long_rows():
    weights = dense(whole_taps(sampling(30_000, 2, "linear", antialias=True)))
    np.testing.assert_allclose(weights, reference.matrix(30_000, 2), atol=1e-15)


def test_nearest_in_integers_where_float64_would_round():
    length, size = 2**31 - 1, 1001
    whole = sampling(length, size, "nearest")
    starts = tables.build_table(whole._replace(place=whole.place._replace(form="whole"))).starts
    assert starts.tolist() == [(2 * o + 1) * length // (2 * size) for o in range(size)]


@pytest.mark.parametrize("shape", ["lanczos3", "hamming"])
@given(length=st.integers(1, 2000), size=st.integers(1, 2000))
def test_fixed_point_weights_are_those_of_the_c_librarys_sines(shape, length, size):
    exact, fixed = (
        sampling(length, size, shape, antialias=True, **k) for k in ({}, {"weights": "fixed", "bits": 22})
    )
    scaled = dense(whole_taps(exact)) * 2**22
    assert (dense(whole_taps(fixed)) == np.trunc(scaled + np.copysign(0.5, scaled))).all()


def test_a_weight_next_to_a_half_is_left_to_the_c_library():
    pair = sampling(2, 1, "lanczos3", antialias=True, weights="fixed", bits=0)
    for step in np.linspace(1, 3, 100).tolist():  # quick sines leave some of these a little under a half
        table = tables.build_table(pair._replace(place=pair.place._replace(step=step)))
        assert table.weights.tolist() == [[1, 1]]


@given(length=lengths, size=lengths, outputs=st.integers(0, 130), groups=st.integers(1, 3))
def test_advance_is_the_most_that_starts_move(length, size, outputs, groups):
    table = whole_taps(sampling(length, size, "linear", antialias=True)).table()
    starts = np.concatenate([table.starts + group * length for group in range(groups)])
    apart = min(outputs, len(starts) - 1)
    assert table.advance(outputs, groups, length) == (starts[apart:] - starts[: len(starts) - apart]).max()


@given(length=lengths, size=lengths, transposed=st.booleans(), data=st.data())
def test_a_part_is_a_slice_of_the_whole(length, size, transposed, data):
    taps = whole_taps(sampling(length, size, "cubic", antialias=True))
    taps = taps.transpose() if transposed else taps
    matrix = dense(taps)
    for _ in range(2):
        start = data.draw(st.integers(0, taps.outputs - 1))
        rows = slice(start, data.draw(st.integers(start + 1, taps.outputs)))
        assert (dense(taps.crop(start, rows.stop - start)) == matrix[rows]).all()
        taps, columns = taps.restrict(rows)
        assert np.count_nonzero(matrix[rows]) == np.count_nonzero(matrix[rows, columns])
        matrix = matrix[rows, columns]
        assert (dense(taps) == matrix).all()


@given(length=lengths, size=lengths, data=st.data())
def test_a_crop_has_the_transposed_weights_as_its_gradient(length, size, data):
    first = data.draw(st.integers(0, size - 1))
    whole = whole_taps(sampling(length, size, "cubic", antialias=True))
    crop = whole.crop(first, data.draw(st.integers(1, size - first)))
    assert (dense(crop.transpose()) == dense(crop).T).all()
    assert crop.transpose().transpose() == crop
