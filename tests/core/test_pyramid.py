"""What the default can do beyond the contract of every method."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.core.errors import TooLargeError
from app.core.imputation import Problem, impute
from app.core.imputer import Extras
from app.core.methods.pyramid import METHOD, MOST_COLUMNS, PyramidParameters
from app.core.runtime import Runtime

_ = np.nan


def fit(matrix, runtime=None, levels=False, **parameters):
    problem = Problem(np.array(matrix, float), METHOD, PyramidParameters(**parameters), extras=Extras(levels))
    return impute(problem, runtime or Runtime())


def rmse(truth, hidden, **parameters):
    """The true error and the reported one, in standardized units."""
    result = fit(np.where(hidden, np.nan, truth), **parameters)
    errors = (result.filled.values - truth) / truth.std(axis=0)
    return np.sqrt(np.mean(errors[hidden] ** 2)), result.quality.rmse


def curved(rows, columns, bend=1):
    random = np.random.default_rng(0)
    table = np.sin(bend * random.normal(size=(rows, 2)) @ random.normal(size=(2, columns)))
    return table + 0.05 * random.normal(size=table.shape), random.random(table.shape) < 0.2


@pytest.mark.parametrize(
    ("matrix", "fills"),
    [
        ([[1, 2], [2, 4], [3, 6], [4, _]], [8]),
        ([[1, 2.1, _], [2, _, 6.2], [3, 6.1, 9.1], [4, 7.9, 11.8]], [3.2, 4.1]),
        ([[1, 2, 3], [2, 4, _], [3, _, 9], [4, 8, 12], [_, 10, 15]], [6, 6, 5]),
    ],
)
def test_tiny_tables_follow_their_line(matrix, fills):
    assert fit(matrix).filled.values[np.isnan(matrix)] == pytest.approx(fills, abs=0.5)


def test_the_fill_is_the_level_at_the_least_of_the_curve():
    truth, hidden = curved(400, 6)
    result = fit(np.where(hidden, np.nan, truth), levels=True)
    curve, stop = result.report.error_curve, result.report.stopping_scale
    assert len(curve) == len(result.filled.levels) == 11
    assert stop == np.argmin(curve)
    assert curve[stop] == pytest.approx(result.quality.rmse, rel=1e-4)
    np.testing.assert_allclose(result.filled.levels[stop][hidden], result.filled.values[hidden])


@pytest.mark.parametrize("donors", [None, 5, 100])
def test_the_kernels_add_to_the_linear_level(donors):
    truth, hidden = curved(1500, 8, bend=2)
    assert rmse(truth, hidden, donors=donors)[0] < 0.7 * rmse(truth, hidden, max_scale=0)[0]


def test_a_code_among_noise_is_matched_exactly():
    random = np.random.default_rng(0)
    code = random.integers(40, size=800)
    truth = np.column_stack([random.normal(size=40)[code], code, random.normal(size=(800, 6))])
    hidden = (random.random(truth.shape) < 0.2) & (np.arange(8) == 0)
    assert rmse(truth, hidden)[0] < 0.2


def test_a_u_shape_is_found_among_many_unrelated_columns():
    random = np.random.default_rng(0)
    truth = random.uniform(-1, 1, size=(800, 60))
    truth[:, 0] = truth[:, 37] ** 2
    hidden = (random.random(truth.shape) < 0.2) & (np.arange(60) == 0)
    assert rmse(truth, hidden)[0] < 0.3


@pytest.mark.parametrize("shape", [(5000, 8), (40, 300), (300, 200)])
def test_tall_and_wide_tables_are_filled_and_know_their_error(shape):
    true, reported = rmse(*curved(*shape))
    assert true < 0.45
    assert reported == pytest.approx(true, rel=0.2)


def test_the_error_is_honest_where_twin_columns_go_missing_together():
    random = np.random.default_rng(0)
    factor, twin = random.normal(size=(2, 1500, 1))
    truth = np.hstack([factor + twin, factor + twin, factor]) + 0.05 * random.normal(size=(1500, 3))
    hidden = (random.random((1500, 1)) < 0.2) & [True, True, False]
    true, reported = rmse(truth, hidden)
    assert reported == pytest.approx(true, rel=0.15)


def test_threads_give_the_same_bits():
    truth, hidden = curved(3000, 10)
    matrix = np.where(hidden, np.nan, truth)
    with ThreadPoolExecutor(3) as pool:

        def on_threads(function, shared, items):
            return pool.map(lambda item: function(shared, item), items)

        threaded = fit(matrix, Runtime(map=on_threads, map_nearby=on_threads))
    np.testing.assert_array_equal(threaded.filled.values, fit(matrix).filled.values)


def test_too_many_columns_are_refused():
    with pytest.raises(TooLargeError, match="Transpose"):
        fit(np.ones((1, MOST_COLUMNS + 1)))
