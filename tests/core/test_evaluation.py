import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.errors import InvalidInputError
from app.core.evaluation import Comparison, evaluate
from app.core.imputer import Extras
from app.core.masking import hide
from app.core.methods import auto
from app.core.registry import METHODS
from app.core.runtime import Runtime, map_in_turn
from tests.core.filling import codes, fill, fit, gap_rmse, low_rank

TRUTH, MATRIX = low_rank(120, 12, 2, noise=0.1, missing=0.1)
MECHANISMS = ["mcar", "mar", "mnar"]


def entrants(*names):
    return tuple(METHODS[name].parameters() for name in names)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(fraction=st.floats(0.001, 0.7), mechanism=st.sampled_from(MECHANISMS), seed=st.integers(0, 999))
def test_an_exact_share_of_the_known_cells_is_hidden(fraction, mechanism, seed):
    hidden = hide(MATRIX, np.arange(12), fraction, mechanism, np.random.default_rng(seed))
    known = ~np.isnan(MATRIX)
    assert hidden.sum() == round(fraction * known.sum())
    assert not (hidden & ~known).any()
    assert (known & ~hidden).any(axis=0).all()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_gaps_depend_on_what_the_mechanism_says(mechanism):
    data = np.random.default_rng(1).normal(size=(4000, 4))
    hidden = hide(data, np.arange(4), 0.2, mechanism, np.random.default_rng(0))
    touched = hidden.any(axis=0)
    depends = np.abs(np.corrcoef(hidden[:, touched].T, data.T)[: touched.sum(), touched.sum() :]) > 0.15
    expected = {"mcar": np.zeros((4, 4)), "mar": np.tile(~touched, (3, 1)), "mnar": np.eye(4)}[mechanism]
    assert np.array_equal(depends, expected)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_category_hides_as_one_cell(mechanism):
    data = np.hstack([TRUTH[:, :4], np.eye(3)[np.arange(120) % 3]])
    groups = np.array([0, 1, 2, 3, 4, 4, 4])
    evaluation = evaluate(Comparison(data, entrants("knn"), groups, mechanism=mechanism), Runtime())
    assert evaluation.hidden_cells == evaluation.hidden[:, :5].sum() == 120
    assert (evaluation.hidden[:, 4:] == evaluation.hidden[:, 4:5]).all()


@pytest.mark.parametrize(
    ("data", "fraction", "mechanism"),
    [
        ([[1.0, 2.0]], 0.5, "mcar"),
        (TRUTH[:2, :2], 0.01, "mcar"),
        (TRUTH[:, :1], 0.2, "mar"),
        ([[np.nan]], 0.2, "mar"),
    ],
)
def test_a_share_that_cannot_be_hidden_is_refused(data, fraction, mechanism):
    with pytest.raises(InvalidInputError, match="`fraction`"):
        evaluate(Comparison(np.array(data), fraction=fraction, mechanism=mechanism), Runtime())


def test_every_method_is_ranked_through_the_map_with_means_as_the_baseline():
    batches = []

    def recording_map(function, shared, items):
        batches.append(len(items))
        return map_in_turn(function, shared, items)

    evaluation = evaluate(Comparison(MATRIX, repeats=2), Runtime(map=recording_map))
    errors = [score.rmse for score in evaluation.results]
    assert batches == [2 * len(METHODS)]
    assert {score.parameters.name for score in evaluation.results} == set(METHODS)
    assert errors == sorted(errors)
    assert [score.baseline for score in evaluation.results] == [False] * (len(METHODS) - 1) + [True]
    assert evaluation.mean_rmse == errors[-1] == pytest.approx(1, abs=0.15)
    assert all(score.rmse_sd > 0 and score.seconds > 0 for score in evaluation.results)


def test_a_score_is_that_of_a_fill_that_never_saw_the_scored_cells():
    evaluation = evaluate(Comparison(MATRIX, entrants("soft_impute"), seed=0), Runtime())
    alone = fit(np.where(evaluation.hidden, np.nan, MATRIX), "soft_impute")
    errors = ((alone.filled.values - MATRIX) / np.nanstd(MATRIX, axis=0))[evaluation.hidden]
    assert evaluation.results[0].rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert evaluation.results[0].parameters == alone.report.parameters


def test_a_method_that_cannot_take_the_size_is_skipped():
    comparison = Comparison(low_rank(50_000, 3, 1)[1], entrants("knn", "svd_impute"))
    evaluation = evaluate(comparison, Runtime(deadline=time.monotonic() + 5))
    assert [score.parameters.name for score in evaluation.results] == ["svd_impute", "simple"]
    assert [skipped.parameters.name for skipped in evaluation.skipped] == ["knn"]
    assert "`pyramid`" in evaluation.skipped[0].reason


def test_a_method_can_be_cancelled_while_it_runs():
    def cancel(share):
        if share == 0:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        evaluate(Comparison(MATRIX, entrants("nuclear")), Runtime(cancel))


def test_the_requests_standardize_overrules_and_sets_the_units():
    comparison = Comparison(100 * MATRIX, entrants("knn"))
    assert evaluate(comparison, Runtime()).mean_rmse < 2
    raw = evaluate(replace(comparison, standardize="none"), Runtime())
    assert raw.mean_rmse > 50
    assert raw.results[0].parameters.standardize == "none"


def test_auto_says_what_it_chose_and_matches_the_best_member():
    truth, data = low_rank(150, 30, 3, noise=0.3)
    result = fit(data, "auto")
    weights = result.report.parameters.weights
    assert sum(weights.values()) == pytest.approx(1)
    assert [chosen["name"] for chosen in result.report.details["chosen"]] == list(weights)
    assert "method_chosen" in codes(result.filled)
    noisy = truth + 0.3 * np.random.default_rng(1).normal(size=truth.shape)
    spread = noisy.std(axis=0)
    best = min(gap_rmse(fill(data, name) / spread, noisy / spread, data) for name in auto.MEMBERS)
    assert gap_rmse(result.filled.values / spread, noisy / spread, data) < 1.03 * best


def test_auto_leaves_out_a_slow_rival(monkeypatch):
    monkeypatch.setattr(auto, "RIVAL_SECONDS", 1.0)
    details = fit(low_rank(24_000, 4, 1, noise=0.3)[1], "auto").report.details
    assert "knn" in details["skipped"]
    assert "knn" not in details["rmse"]


def test_auto_has_the_intervals_of_the_pyramid_when_it_chooses_that():
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, 400)
    data = np.column_stack([x, np.sin(3 * x), np.abs(x)]) + 0.05 * random.normal(size=(400, 3))
    data[random.random(data.shape) < 0.1] = np.nan
    blend, alone = (fit(data, name, extras=Extras(coverage=0.9)) for name in ("auto", "pyramid"))
    assert blend.report.parameters.weights == {"pyramid": 1}
    assert np.allclose(blend.filled.intervals, alone.filled.intervals, equal_nan=True)


def test_given_weights_blend_the_members():
    blend = fill(MATRIX, "auto", weights={"knn": 0.1, "soft_impute": 0.3})
    assert np.allclose(blend, 0.25 * fill(MATRIX, "knn") + 0.75 * fill(MATRIX, "soft_impute"))
