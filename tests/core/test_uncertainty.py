"""Intervals cover what they claim, and draws behave as the missing values would."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from app.core import archive
from app.core.errors import InvalidInputError
from app.core.imputation import Problem, impute
from app.core.imputer import Extras, Imputer
from app.core.registry import METHODS
from app.core.runtime import Runtime
from benchmarks import rubin
from benchmarks.datasets import curved_table, hide

CELLS = st.sampled_from([np.nan, np.nan, 0, 1, 2, -3.5, 1e-90, 1e90])


def fill(matrix, name="pyramid", groups=None, parameters=(), **extras):
    method = METHODS[name]
    problem = Problem(matrix, method, method.parameters(**dict(parameters)), groups, Extras(**extras))
    return impute(problem, Runtime())


def covered(intervals, truth, hidden):
    return np.mean(((intervals[0] <= truth) & (truth <= intervals[1]))[hidden])


@pytest.mark.parametrize("name", ["pyramid", "pyramid_classic", "soft_impute"])
def test_intervals_cover_the_gaps_of_a_fit_and_of_new_rows(name):
    case = hide(curved_table(1600, 10) * np.logspace(-2, 4, 10) + 7, 0.2)
    result = fill(case.masked[:1000], name, coverage=0.9)
    np.testing.assert_array_equal(np.isfinite(result.filled.intervals), [case.hidden[:1000]] * 2)
    assert 0.87 < covered(result.filled.intervals, case.truth[:1000], case.hidden[:1000]) < 0.94
    for coverage in (0.5, 0.9):
        new = result.imputer.fill(case.masked[1000:], Extras(coverage=coverage), Runtime())
        assert covered(new.intervals, case.truth[1000:], case.hidden[1000:]) == pytest.approx(
            coverage, abs=0.06
        )


@pytest.mark.parametrize("name", ["pyramid", "pyramid_classic"])
def test_intervals_widen_as_a_row_knows_less(name):
    table = curved_table(700, 10)
    imputer = fill(hide(table[:600], 0.1).masked, name).imputer
    widths = []
    for known in (9, 3, 0):
        rows = np.where(np.arange(10) < known, table[600:], np.nan)
        lower, upper = imputer.fill(rows, Extras(coverage=0.9), Runtime()).intervals[:, :, 9]
        widths.append(np.mean(upper - lower))
    assert widths[0] < widths[1] < widths[2]
    assert widths[2] == pytest.approx(2 * 1.645, rel=0.2)


def test_intervals_cover_related_columns_that_are_always_missing_together():
    random = np.random.default_rng(0)
    truth = random.normal(size=(2000, 2)).repeat(2, axis=1) + 0.2 * random.normal(size=(2000, 4))
    hidden = np.zeros(truth.shape, dtype=bool)
    hidden[:400, :2] = True
    intervals = fill(np.where(hidden, np.nan, truth), coverage=0.9).filled.intervals
    assert 0.85 < covered(intervals, truth, hidden) < 0.95


def test_a_method_that_hid_no_cells_is_calibrated_on_request_or_refuses():
    case = hide(curved_table(500, 10), 0.2)
    fixed = {"name": "svd_impute", "parameters": {"rank": 4}}
    assert (
        0.86
        < covered(fill(case.masked, coverage=0.9, **fixed).filled.intervals, case.truth, case.hidden)
        < 0.95
    )
    with pytest.raises(InvalidInputError, match="fit it again"):
        fill(case.masked, **fixed).imputer.fill(case.masked, Extras(coverage=0.9), Runtime())


def test_a_method_that_cannot_draw_refuses():
    matrix = hide(curved_table(30, 4), 0.2).masked
    with pytest.raises(InvalidInputError, match="Use `pyramid`"):
        fill(matrix, "pyramid_classic", draws=2)
    with pytest.raises(InvalidInputError, match="Use `pyramid`"):
        fill(matrix, "pyramid_classic").imputer.fill(matrix, Extras(draws=2), Runtime())


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2], [2, None], [3, 6], [4, 8]],
        [[4], [None], [8]],
        [[1, None, 5], [2, None, None], [None, None, 5], [None, None, None]],
        [[5, 5]] * 9 + [[5, None]],
        [[1e300, 1], [-1e300, 2], [None, 3], [1e-300, 4]],
    ],
)
def test_tiny_and_degenerate_tables_get_finite_bounds_and_a_warning(rows):
    matrix = np.array(rows, dtype=float)
    filled = fill(matrix, coverage=0.99, draws=3).filled
    gaps = np.isnan(matrix) & ~np.isnan(filled.values)
    assert np.isfinite(filled.intervals[:, gaps]).all()
    assert np.isfinite(filled.draws[:, gaps]).all()
    assert covered(filled.intervals, filled.values, gaps) == 1
    assert "calibration_uncertain" in {notice.code for notice in filled.notices}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    arrays(float, st.tuples(st.integers(1, 12), st.integers(1, 5)), elements=CELLS, fill=st.nothing()),
    st.sampled_from(["columns", "rows", "none"]),
)
def test_any_table_gives_finite_bounds_and_draws_or_a_named_error(matrix, mode):
    try:
        result = fill(matrix, parameters={"standardize": mode}, coverage=0.9, draws=2)
    except InvalidInputError as error:
        refusal = error.code
    else:
        refusal = None
        loaded, _ = archive.unpack(archive.pack(result.imputer, {}), Imputer)
        for filled in (result.filled, loaded.fill(matrix, Extras(coverage=0.9, draws=2), Runtime())):
            has_value = np.isfinite(filled.values)
            np.testing.assert_array_equal(np.isfinite(filled.draws), [has_value] * 2)
            np.testing.assert_array_equal(np.isfinite(filled.intervals), [has_value & np.isnan(matrix)] * 2)
    assert refusal in (None, "no_known_cell", "cannot_calibrate")


def test_pooled_intervals_cover_the_truth():
    coverage, bias, _ = rubin.simulate(
        lambda table, seed: fill(table, draws=rubin.DRAWS, seed=seed).filled.draws, range(120)
    )
    assert (coverage > 0.89).all()
    assert (np.abs(bias) < 0.05).all()


def test_draws_keep_known_cells_and_the_relation_between_the_gaps_of_a_row():
    random, drawn = np.random.default_rng(0), []
    # Several tables, since one table's hidden cells set the size of all its draws.
    for _ in range(4):
        complete = random.normal(size=(6000, 1)) * [1, 1, 0] + 0.4 * random.normal(size=(6000, 3))
        matrix = complete.copy()
        matrix[:300, :2] = np.nan
        draws = fill(matrix, draws=5).filled.draws
        np.testing.assert_array_equal(draws[:, 300:], [complete[300:]] * 5)
        drawn.append(draws[:, :300, :2].reshape(-1, 2))
    np.testing.assert_allclose(np.cov(np.vstack(drawn).T), [[1.16, 1], [1, 1.16]], rtol=0.2)


def test_draws_follow_the_seed_and_differ_between_rows_sent_alone():
    table = curved_table(330, 5)
    imputer = fill(table[:300]).imputer
    rows = np.where(np.arange(5) < 4, table[300:], np.nan)

    def error(row, seed=0):
        filled = imputer.fill(row[None], Extras(draws=1, seed=seed), Runtime())
        return filled.draws[0, 0, 4] - filled.values[0, 4]

    assert error(rows[0]) == error(rows[0]) != error(rows[0], seed=1)
    assert 0.2 < np.mean([error(row) > 0 for row in rows]) < 0.8


def test_categories_are_drawn_with_their_chances_and_in_step_with_numbers():
    random, shares = np.random.default_rng(0), []
    for _ in range(4):
        labels = random.choice(3, 1500, p=[0.6, 0.3, 0.1])
        number = (labels == 0) + 0.3 * random.normal(size=1500)
        matrix = np.column_stack([np.eye(3)[labels], number, random.normal(size=1500)])
        matrix[:300, :4] = np.nan
        filled = fill(matrix, groups=np.array([0, 0, 0, 1, 2]), draws=10, coverage=0.9).filled
        assert np.isnan(filled.intervals[..., :3]).all()
        drawn = filled.draws[:, :300].reshape(-1, 5)
        np.testing.assert_array_equal(np.sort(drawn[:, :3]), [[0, 0, 1]] * len(drawn))
        assert np.corrcoef(drawn[:, 0], drawn[:, 3])[0, 1] > 0.5
        shares.append(drawn[:, :3].mean(axis=0))
    np.testing.assert_allclose(np.mean(shares, axis=0), [0.6, 0.3, 0.1], atol=0.04)
