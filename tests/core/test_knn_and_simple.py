import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.impute import KNNImputer

from app.core.imputer import Extras
from tests.core.filling import codes, extend, fill, fit, gap_rmse, low_rank

_ = np.nan


def test_knn_equals_scikit_learn_where_nothing_is_tied():
    _truth, data = low_rank(600, 9, 3, noise=0.3, missing=0.3)
    peer = KNNImputer(n_neighbors=7, weights="distance")
    ours = fill(data, "knn", k=7, standardize="none")
    # One cell has two donors at nearly the same distance, and we count both.
    assert np.count_nonzero(np.abs(ours - peer.fit_transform(data)) > 1e-4) <= 1


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0]])
def test_tied_donors_all_count(order):
    data = np.array([[1, 10], [3, 30], [2, _]])[order]
    assert fill(data, "knn", k=1)[order.index(2), 1] == pytest.approx(20)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    data=arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=12),
        elements=st.sampled_from([_, 0, 1, 2, 5]),
        fill=st.nothing(),
    ),
    k=st.integers(1, 5),
)
def test_knn_ignores_the_order_of_rows_and_stays_within_the_known_values(data, k):
    data = np.vstack([data, np.ones(data.shape[1])])
    filled = fill(data, "knn", k=k, regularize=True)
    assert np.allclose(filled, fill(data[::-1], "knn", k=k, regularize=True)[::-1])
    assert (filled >= np.nanmin(data, axis=0) - 1e-9).all()
    assert (filled <= np.nanmax(data, axis=0) + 1e-9).all()


def test_an_equal_row_gives_its_value():
    data = [[1, 2, 7], [1, 2, 7], [1, 2, _], [1.5, 2, 100], [9, 9, 9]]
    assert fill(data, "knn", k=4)[2, 2] == pytest.approx(7, abs=0.01)


def test_a_gap_with_no_donor_is_reported():
    # The columns are linked through the middle one, yet no row knows both the first and the last.
    result = fit([[1, 5, _], [2, 6, _], [_, 5, 10], [_, 7, 30], [3, _, _]], "knn", k=1)
    assert result.filled.values[4, 2] == pytest.approx(20)
    assert {notice.code: notice.rows for notice in result.filled.notices}["no_evidence"] == (4,)
    assert "no_evidence" in codes(extend(result.imputer, [[1, _, _]]))


def test_by_default_agreeing_on_a_nearly_constant_column_makes_no_twin():
    truth, data = low_rank(400, 4, 1, noise=0.2, missing=0.5)
    flag = (np.arange(400) < 3).astype(float)[:, None]
    truth, data = np.hstack([truth, flag]), np.hstack([data, flag])
    errors = [gap_rmse(fill(data, "knn", **options), truth, data) for options in ({}, {"regularize": False})]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize(("statistic", "expected"), [("mean", 4), ("median", 2.5), ("mode", 1)])
def test_statistics(statistic, expected):
    result = fit([[1], [3], [1], [_], [3], [2], [14]], "simple", statistic=statistic)
    assert result.filled.values[3, 0] == pytest.approx(expected)
    assert extend(result.imputer, [[_]]).values[0, 0] == pytest.approx(expected)


def test_draws_come_from_the_columns_own_values_and_follow_the_seed():
    data = np.full((300, 3), _)
    data[0, 0], data[:3, 1], data[:, 2] = 7, [1, 2, 4], np.arange(300)
    result = fit(data, "simple", statistic="random")
    new = extend(result.imputer, data[3:]).values
    for filled in result.filled.values, new:
        assert set(filled[:, 0]) == {7}
        assert set(filled[:, 1].round(9)) == {1, 2, 4}
    assert np.array_equal(extend(result.imputer, data[50:60]).values, new[47:57])
    assert not np.array_equal(
        fill(data, "simple", statistic="random", extras=Extras(seed=1)), result.filled.values
    )


def test_draws_do_not_mirror_gaps_that_were_made_with_the_same_seed():
    truth = np.arange(1000.0)[:, None]
    gaps = np.random.default_rng(0).random(truth.shape) < 0.2
    assert fill(np.where(gaps, _, truth), "simple", statistic="random")[gaps].mean() == pytest.approx(
        500, abs=60
    )


@pytest.mark.parametrize("statistic", ["median", "mode", "random"])
def test_a_category_gets_a_real_label(statistic):
    data = np.vstack([np.eye(3)[[2, 2, 2, 0, 0, 1, 1]], np.full((30, 3), _)])
    filled = fill(data, "simple", statistic=statistic, groups=np.zeros(3, dtype=int))[7:]
    if statistic == "random":
        assert np.allclose(np.sort(filled), [0, 0, 1])
    else:
        assert (filled.argmax(axis=1) == 2).all()
