"""The pyramid's compiled parts against plain numpy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.compiled import kernel
from app.core.pyramid.algebra import FAR, invert, pick_least
from app.core.pyramid.basis import fit_basis
from app.core.pyramid.blend import HiddenCells, fit_blend
from app.core.pyramid.donors import Donors, arrange
from app.core.pyramid.gaussian import Moments
from app.core.pyramid.lanes import LANES, padded
from app.core.pyramid.row_levels import smooth_rows
from app.core.pyramid.scales import ESTIMATES, LAST_SCALE, SIGNS
from app.core.runtime import Runtime

seeded = settings(derandomize=True, max_examples=40, deadline=None)


@kernel
def compiled_invert(matrix, size):
    invert(matrix, size)


@kernel
def compiled_pick(distances, wanted, picked):
    return pick_least(distances, len(distances), wanted, picked)


def with_gaps(matrix, random, share=0.3):
    return np.where(random.random(matrix.shape) < share, np.nan, matrix).astype(np.float32)


@seeded
@given(st.integers(1, 100))
def test_inverting_across_several_vectors(size):
    factor = np.random.default_rng(size).normal(size=(size, 2 * size))
    matrix = factor @ factor.T / size + np.eye(size)
    work = padded(matrix)
    compiled_invert(work, size)
    np.testing.assert_allclose(work[:, :size], np.linalg.inv(matrix), atol=1e-5)
    assert not work[:, size:].any()


@seeded
@given(st.integers(1, 600), st.integers(1, 80), st.sampled_from([1, 5, 10**5]))
def test_the_least_distances_are_picked_also_among_ties(count, wanted, distinct):
    distances = (1 + np.random.default_rng(count).integers(distinct, size=count)).astype(np.float32)
    picked = np.zeros(wanted, np.intp)
    found = compiled_pick(padded(distances, FAR).reshape(-1, LANES), wanted, picked)
    assert found == len(set(picked[:found])) == min(wanted, count)
    assert sorted(distances[picked[:found]]) == sorted(distances)[:found]


@pytest.mark.parametrize("columns", [3, 40, 90])
def test_conditioning_equals_the_textbook_formula(columns):
    random = np.random.default_rng(columns)
    factor = random.normal(size=(columns, 2 * columns))
    covariance, mean = factor @ factor.T / columns, random.normal(size=columns)
    rows = with_gaps(random.normal(size=(8, columns)), random, 0.5)
    completed, doubt = Moments(mean, covariance).gaussian(0.0).complete(rows)
    for row, values, deviation in zip(rows, completed, doubt, strict=True):
        gap = np.isnan(row)
        slopes = np.linalg.solve(covariance[~gap][:, ~gap], covariance[~gap][:, gap])
        left = covariance[gap][:, gap] - covariance[gap][:, ~gap] @ slopes
        np.testing.assert_allclose(values[gap], mean[gap] + (row - mean)[~gap] @ slopes, atol=1e-3)
        np.testing.assert_allclose(deviation[gap] ** 2, left.diagonal(), atol=1e-3)
        assert not deviation[~gap].any()


def test_a_training_row_is_left_out_of_a_wide_tables_basis():
    random = np.random.default_rng(0)
    table = random.normal(size=(12, 50)).astype(np.float32)
    rows, noise = with_gaps(table, random), np.ones(50, np.float32)
    basis, loadings = fit_basis(table, noise, 0.3)
    without_it, _ = fit_basis(table[1:], noise, 0.3)
    np.testing.assert_allclose(basis.predict(rows, loadings)[0], without_it.predict(rows[:1])[0], atol=2e-3)


def test_the_pool_holds_the_nearest_row_of_a_large_table():
    random = np.random.default_rng(0)
    table = random.normal(size=(60_000, 4)).astype(np.float32)
    order = arrange(table, Runtime())
    assert sorted(order) == list(range(len(table)))
    donors = Donors.of(table[order], np.zeros_like(table))
    rows = random.normal(size=(200, 4)).astype(np.float32)
    found = smooth_rows(donors.tree, rows, rows, np.full(200, -1), 1, False)[0][0]
    nearest = np.array([table[((table - row) ** 2).sum(axis=1).argmin()] for row in rows])
    assert np.isclose(found, nearest, atol=1e-5).all(axis=1).mean() > 0.97


def test_a_row_is_not_its_own_donor():
    table = np.array([[0.0], [1.0], [5.0]], np.float32)
    donors = Donors.of(table, np.zeros_like(table))
    found = smooth_rows(donors.tree, table, table, np.arange(3), 1, False)[0][0]
    np.testing.assert_allclose(found[:, 0], [1, 0, 1], atol=1e-6)


def test_one_wild_hidden_cell_does_not_turn_the_fills_into_means():
    random = np.random.default_rng(0)
    signal = 0.5 * random.normal(size=5000)
    estimates = (signal + 0.05 * random.normal(size=(len(ESTIMATES), 5000))).astype(np.float32)
    truth = signal + 0.8 * random.normal(size=5000)
    estimates[:, 0], truth[0] = 150, 0
    cells = np.arange(5000)
    hidden = HiddenCells(estimates, np.ones((SIGNS, 5000), np.float32), truth, cells, cells % 8, cells >= 0)
    blend = fit_blend(hidden, LAST_SCALE, np.ones(5000))[0]
    assert blend.weights[blend.stopping_scale].sum() > 0.25  # Column means have no weight at all.
