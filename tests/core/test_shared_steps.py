"""Scaling, evidence and quality, each against a plain way to get the same answer."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse.csgraph import connected_components

from app.core.errors import InvalidInputError, Place, Remedy
from app.core.evidence import find_evidence
from app.core.method import HeldOut
from app.core.quality import measure_quality
from app.core.scaling import column_moments, fit_scaling

SHAPES = st.tuples(st.integers(1, 8), st.integers(1, 6))
seeded = settings(max_examples=100, derandomize=True, deadline=None)


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e300, 0), (1e-300, 0), (1, 1.7e9)])
def test_moments_hold_at_any_magnitude(factor, offset):
    matrix = np.random.default_rng(0).normal(size=(50, 3))
    matrix[::4, 1] = np.nan
    mean, deviation = column_moments(matrix * factor + offset)
    np.testing.assert_allclose((mean - offset) / factor, np.nanmean(matrix, axis=0), atol=1e-5)
    np.testing.assert_allclose(deviation / factor, np.nanstd(matrix, axis=0), rtol=1e-6)


def test_cells_further_apart_than_the_largest_double_keep_their_places():
    matrix = np.array([[-1.7e308], [1.7e308], [1.7e308]])
    units = fit_scaling(matrix, "columns", np.arange(1)).units(matrix)
    np.testing.assert_allclose(units.standardize(matrix)[:, 0], np.array([-2, 1, 1]) / np.sqrt(2))
    np.testing.assert_allclose(units.restore(units.standardize(matrix)), matrix)


def test_a_constant_column_keeps_its_exact_value():
    mean, deviation = column_moments(np.array([[0.1, np.nan]] * 7))
    np.testing.assert_array_equal([mean, deviation], [[0.1, np.nan], [0, 0]])


@seeded
@given(
    arrays(np.float64, SHAPES, elements=st.floats(allow_infinity=False)), st.sampled_from(["columns", "rows"])
)
def test_any_doubles_standardize_and_restore_to_finite_values(matrix, mode):
    matrix[0] = np.nan_to_num(matrix[0])
    units = fit_scaling(matrix, mode, np.arange(matrix.shape[1])).units(matrix)
    standardized = units.standardize(matrix)
    known = ~np.isnan(matrix)
    assert (np.abs(standardized[known]) < 10).all()
    np.testing.assert_array_equal(np.isfinite(units.restore(standardized)), known)


@seeded
@given(arrays(np.bool_, SHAPES))
def test_a_gap_is_unsupported_when_no_chain_of_rows_links_it_to_its_row(gaps):
    gaps = gaps[:, ~gaps.all(axis=0)]
    island = connected_components((~gaps).T @ ~gaps)[1]
    expected = ~(~gaps @ (island[:, None] == island))
    found = find_evidence(np.where(gaps, np.nan, 1.0), gaps).unsupported(gaps)
    np.testing.assert_array_equal(np.zeros_like(gaps) if found is None else found, expected)


def test_quality_gives_a_number_its_rmse_and_a_category_its_error_rate():
    matrix = np.array([[10.0, 1, 0], [20, 1, 0], [30, 1, 0], [60, 0, 1]])
    groups = np.array([0, 1, 1])
    units = fit_scaling(matrix, "columns", groups).units(matrix)
    guesses = units.standardize(np.array([[13.0, 0.9, 0.1], [16, 0, 0], [0, 0, 0], [0, 0.2, 0.8]]))
    rows, columns = np.array([3, 0, 1, 0, 3, 0]), np.array([2, 0, 0, 1, 1, 2])
    held_out = HeldOut(rows, columns, guesses[rows, columns])
    quality = measure_quality(units.standardize(matrix), held_out, units, groups, np.array([4, 7]))
    number, category = quality.columns
    assert (number.group, number.hidden_cells, number.rmse) == (4, 2, pytest.approx(np.sqrt(12.5)))
    assert number.mean_rmse == pytest.approx(np.sqrt(((110 / 3 - 10) ** 2 + (100 / 3 - 20) ** 2) / 2))
    assert (category.group, category.error_rate, category.mode_error_rate) == (7, 0, 0.5)
    assert (quality.hidden_cells, quality.uncertain) == (4, True)


def test_an_error_crosses_from_a_worker_whole():
    error = InvalidInputError("code", "detail", [Place("here", row=1)] * 50, [Remedy("Keep", {"a": []})])
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.code, str(copy), len(copy.places), copy.remedies) == ("code", "detail", 20, error.remedies)
