"""What every row of the table of methods promises."""

import json
import time

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from app.core.archive import pack, unpack
from app.core.errors import InvalidInputError, TooLargeError
from app.core.imputer import Extras, Imputer
from app.core.registry import METHODS
from app.core.runtime import Runtime
from tests.core.filling import codes, extend, fill, fit, gap_rmse, low_rank

_ = np.nan
TRUTH, MATRIX = low_rank(80, 12, 2, noise=0.1)
NEW_ROWS = MATRIX[:15] + 0.05
SPREAD = np.nanstd(MATRIX, axis=0)


def methods(*but):
    return pytest.mark.parametrize("name", [name for name in METHODS if name not in but])


def having(parameter):
    return [name for name, method in METHODS.items() if parameter in method.parameters.model_fields]


@pytest.fixture(scope="module", params=METHODS)
def fitted(request):
    return fit(
        MATRIX,
        request.param,
        extras=Extras(levels=bool(METHODS[request.param].level_count(METHODS[request.param].parameters()))),
    )


def assert_same_fill(first, second, spread=SPREAD):
    assert np.abs((first - second) / spread).max() <= 1e-3


def test_it_is_described(fitted):
    method = METHODS[fitted.report.parameters.name]
    assert method.summary
    assert method.when_to_pick
    assert isinstance(fitted.imputer.model, method.model)
    assert all(field.description for name, field in method.parameters.model_fields.items() if name != "name")


def test_the_report_is_strict_json(fitted):
    report = fitted.report
    plain = [dict(report.details), list(report.error_curve), report.converged, report.stopping_scale]
    assert json.loads(json.dumps(plain, allow_nan=False))[1:] == plain[1:]
    assert report.converged is not False


def test_it_beats_column_means_and_says_by_how_much(fitted):
    error = gap_rmse(fitted.filled.values / SPREAD, TRUTH / SPREAD, MATRIX)
    assert error < (1.1 if fitted.report.parameters.name == "simple" else 0.75)
    assert error / 2 < fitted.quality.rmse < 2 * error + 0.15


def test_the_reported_parameters_give_the_same_fill(fitted):
    parameters = json.loads(fitted.report.parameters.model_dump_json())
    again = fit(MATRIX, parameters.pop("name"), **parameters)
    assert np.allclose(again.filled.values, fitted.filled.values, rtol=0, atol=1e-6)
    assert again.report.parameters == fitted.report.parameters


def test_the_same_request_gives_the_same_bits(fitted):
    name = fitted.report.parameters.name
    assert np.array_equal(fill(MATRIX, name), fill(MATRIX, name))


def test_levels_and_the_model_stay_within_their_bounds(fitted):
    method = METHODS[fitted.report.parameters.name]
    if bound := method.level_count(method.parameters()):
        assert 1 <= len(fitted.filled.levels) <= bound
        assert fitted.filled.levels.shape[1:] == MATRIX.shape
        assert np.isfinite(fitted.filled.levels).all()
        assert extend(fitted.imputer, NEW_ROWS, levels=True).levels.shape[1:] == NEW_ROWS.shape
    header = 20_000
    assert (
        len(pack(fitted.imputer.model, {})) <= method.model_bytes(*MATRIX.shape, method.parameters()) + header
    )


@pytest.mark.parametrize("standardize", ["columns", "rows"])
@pytest.mark.parametrize(
    "name", [name for name, each in METHODS.items() if each.level_count(each.parameters())]
)
def test_the_levels_of_chosen_rows_are_those_of_the_whole_fit(name, standardize):
    chosen = np.array([70, 3, 3, 41])
    whole, part = (
        fit(MATRIX, name, standardize=standardize, extras=Extras(levels=True, level_rows=rows)).filled
        for rows in (None, chosen)
    )
    assert_same_fill(part.levels, whole.levels[:, chosen])
    assert_same_fill(part.values, whole.values)


def test_a_reloaded_model_gives_identical_fills(fitted):
    blob = pack(fitted.imputer, {})
    reloaded, _metadata = unpack(blob, Imputer)
    assert np.array_equal(extend(reloaded, NEW_ROWS).values, extend(fitted.imputer, NEW_ROWS).values)
    with pytest.raises(InvalidInputError, match="cut short"):
        unpack(blob[:-9], Imputer)


def test_a_new_row_is_filled_alone_as_in_a_batch(fitted):
    alone = np.vstack([extend(fitted.imputer, [row]).values for row in NEW_ROWS])
    assert_same_fill(alone, extend(fitted.imputer, NEW_ROWS).values)


def test_one_wild_cell_is_named_and_weighs_no_more_for_being_wilder(fitted):
    rows = np.tile(TRUTH[0], (2, 1))
    rows[:, 0], rows[:, 1] = [1e3, 1e12], _
    filled = extend(fitted.imputer, rows)
    assert filled.values[0, 1] == pytest.approx(filled.values[1, 1])
    assert list(filled.values[:, 0]) == [1e3, 1e12]
    assert [notice.columns for notice in filled.notices if notice.code == "outside_training_data"] == [(0,)]


def test_new_rows_are_filled_about_as_well_as_training_rows(fitted):
    name = fitted.report.parameters.name
    filled = extend(fit(MATRIX[:55], name).imputer, MATRIX[55:]).values
    own = gap_rmse(fitted.filled.values, TRUTH, MATRIX)
    assert gap_rmse(filled, TRUTH[55:], MATRIX[55:]) < 1.6 * own + 0.05


def test_new_rows_may_be_empty_or_complete(fitted):
    assert np.allclose(extend(fitted.imputer, [[_] * 12]).values, np.nanmean(MATRIX, axis=0))
    assert np.array_equal(extend(fitted.imputer, TRUTH[:2]).values, TRUTH[:2])


@methods()
def test_progress_is_reported_and_cancels(name):
    shares = []
    fit(MATRIX, name, runtime=Runtime(shares.append))
    assert shares
    assert 0 <= min(shares) <= max(shares) <= 1 + 1e-9

    def cancel(_share):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        fit(MATRIX, name, runtime=Runtime(cancel))


@methods()
def test_an_empty_column_stays(name):
    result = fit([[1, _, 10], [2, _, _], [3, _, 30]], name)
    assert np.isnan(result.filled.values).tolist() == [[False, True, False]] * 3
    assert "empty_column" in codes(result.filled)
    row = extend(result.imputer, [[2, 5, _]]).values[0]
    assert row[1] == 5
    assert 10 <= row[2] <= 30


@methods()
@pytest.mark.parametrize("standardize", ["columns", "none"])
@pytest.mark.parametrize(
    ("data", "cell", "mean"),
    [
        ([[4], [_], [8]], (1, 0), 6),
        ([[1, 10], [2, 20], [_, _], [6, 60]], (2, 1), 30),
        ([[1, 100, _], [2, 200, _], [_, _, 7], [_, _, 9]], (0, 2), 8),
        ([[1, 100, _], [2, 200, _], [_, _, 7], [_, _, 9]], (3, 1), 150),
    ],
)
def test_without_evidence_the_fill_is_the_mean(name, standardize, data, cell, mean):
    filled = fit(data, name, standardize=standardize).filled
    assert filled.values[cell] == pytest.approx(mean)
    assert ("no_evidence" in codes(filled)) == METHODS[name].reads_the_row


@methods()
def test_a_constant_column_beside_a_line(name):
    data = np.array([[x, 2 * x, 5] for x in range(1, 21)], dtype=float)
    data[9, 1] = data[[2, 9, 15], 2] = _
    filled = fill(data, name)
    assert (filled[:, 2] == 5).all()
    assert filled[9, 1] == pytest.approx(20, abs=1.1 if name == "simple" else 1)


@methods()
@pytest.mark.parametrize("standardize", ["columns", "none"])
def test_equal_rows_and_zeros_give_the_shared_value(name, standardize):
    for row in [3, 7, 11], [0, 0, 0]:
        data = np.tile(np.array(row, dtype=float), (10, 1))
        data[4, 1] = _
        result = fit(data, name, standardize=standardize)
        assert result.filled.values[4, 1] == pytest.approx(row[1], rel=1e-6)
        assert result.report.converged is not False


@pytest.mark.parametrize(
    ("name", "parameter"), [(name, parameter) for parameter in ("k", "rank") for name in having(parameter)]
)
def test_a_k_or_rank_above_the_size_is_reported_as_used(name, parameter):
    result = fit(MATRIX[:9], name, **{parameter: 500})
    assert 1 <= getattr(result.report.parameters, parameter) <= 9
    assert np.isfinite(result.filled.values).all()


@methods()
@pytest.mark.parametrize("data", [[[7.0]], [[1.0, 2.0, 3.0]], TRUTH[:20, :4]], ids=["cell", "row", "table"])
def test_a_table_without_gaps_is_unchanged_and_still_fitted(name, data):
    result = fit(data, name)
    assert np.array_equal(result.filled.values, data)
    assert np.isfinite(extend(result.imputer, [[_, *data[0][1:]]]).values).all()


# Averages of rows and a single threshold cannot promise a line through three points.
@methods("simple", "usvt", "pyramid_classic")
def test_the_first_try(name):
    assert fill([[1, 2], [2, _], [3, 6], [4, 8]], name)[1, 1] == pytest.approx(4, abs=0.5)


@methods()
def test_known_cells_come_back_bit_for_bit(name):
    data = np.array([[0.1, 1e300, 1], [1.2345678901234567e-7, _, 2], [_, -1e300, 3], [-0.0, 5, _]])
    filled, known = fill(data, name), ~np.isnan(data)
    assert filled[known].tobytes() == data[known].tobytes()
    assert np.isfinite(filled).all()


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1, 1.7e9)])
def test_units_do_not_change_the_answer(fitted, factor, offset):
    changed = MATRIX.copy()
    changed[:, 3] = changed[:, 3] * factor + offset
    filled = fill(changed, fitted.report.parameters.name)
    filled[:, 3] = (filled[:, 3] - offset) / factor
    assert_same_fill(filled, fitted.filled.values)


@methods()
@pytest.mark.parametrize("seed", range(3))
def test_no_structure_is_invented(name, seed):
    random = np.random.default_rng(seed)
    truth = random.normal(size=(300, 8))
    data = np.where(random.random(truth.shape) < 0.2, _, truth)
    filled = fit(data, name).filled
    assert "no_better_than_mean" in codes(filled)
    # The published algorithm averages noise too, and it is kept as published.
    if name != "pyramid_classic":
        assert gap_rmse(filled.values, truth, data) <= 1.03 * gap_rmse(np.nanmean(data, axis=0), truth, data)


@pytest.mark.parametrize("name", having("max_iterations"))
def test_an_iteration_that_is_cut_short_says_so(name):
    result = fit(low_rank(100, 20, 3)[1], name, max_iterations=1)
    assert result.report.converged is False
    assert len(result.report.error_curve) == result.report.details["iterations"] == 1
    assert "not_converged" in codes(result.filled)


@methods("simple")
def test_far_rows_in_a_batch_change_nothing(name):
    imputer = fit(np.arange(1, 101)[:, None] * [1, 2, 3], name).imputer
    alone = extend(imputer, [[40.5, _, 121.5]])
    among = extend(imputer, [[1e6, _, 3e6], [40.5, _, 121.5], [_, 2.1e6, 3.2e6]])
    assert alone.values[0, 1] == pytest.approx(81, abs=1)
    assert among.values[1, 1] == pytest.approx(alone.values[0, 1], abs=0.01)
    assert "outside_training_data" not in codes(alone)
    assert {notice.code: notice.rows for notice in among.notices}["outside_training_data"] == (0, 2)


@methods("simple")
def test_a_category_is_filled_from_the_other_columns(name):
    random = np.random.default_rng(0)
    label = random.integers(3, size=150)
    data = np.hstack([np.eye(3)[label] @ random.normal(size=(3, 12)), np.eye(3)[label]])
    data[:, :12] += 0.1 * random.normal(size=(150, 12))
    data[:20, 12:] = _
    result = fit(data, name, groups=np.array([*range(12), 12, 12, 12]))
    assert np.array_equal(result.filled.values[:20, 12:].argmax(axis=1), label[:20])


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if not method.can_draw])
def test_a_method_that_cannot_draw_refuses(name):
    with pytest.raises(InvalidInputError, match="draw"):
        fit(MATRIX, name, extras=Extras(draws=2))


@methods("pyramid", "simple", "auto")
def test_a_size_that_cannot_finish_is_refused_with_the_estimate_and_a_remedy(name):
    shape = (60_000, 10) if name in ("knn", "pyramid_classic") else (1600, 1600)
    data = low_rank(*shape, 2)[1]
    with pytest.raises(TooLargeError, match=r"\d (s|seconds|minutes|hours)\b.*`pyramid`"):
        fit(data, name, runtime=Runtime(deadline=time.monotonic() + 1))


CELLS = st.one_of(
    st.just(_),
    st.integers(-3, 3).map(float),
    st.floats(-1e6, 1e6),
    st.floats(allow_nan=False, allow_infinity=False),
)


@methods()
@settings(max_examples=25, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(
    data=arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=CELLS, fill=st.nothing()),
    standardize=st.sampled_from(["columns", "rows", "none"]),
)
def test_any_matrix_is_filled_or_refused_for_a_named_cause(name, data, standardize):
    gaps = np.isnan(data)
    if gaps.all() or (standardize == "none" and np.nanmax(np.abs(data)) > 1e100):
        with pytest.raises(InvalidInputError):
            fit(data, name, standardize=standardize)
        return
    result = fit(data, name, standardize=standardize)
    hopeless = gaps.all(axis=0) | (gaps.all(axis=1, keepdims=True) & (standardize == "rows"))
    reloaded, _metadata = unpack(pack(result.imputer, {}), Imputer)
    for filled in result.filled.values, extend(reloaded, data).values:
        assert filled[~gaps].tobytes() == data[~gaps].tobytes()
        assert np.array_equal(~np.isfinite(filled), hopeless)
    json.dumps([dict(result.report.details), result.report.error_curve], allow_nan=False)
