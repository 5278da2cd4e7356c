import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.imputer import Extras
from app.core.lowrank import fitting
from app.core.lowrank.model import FactorModel
from app.core.lowrank.svd import Decomposer, shrink_by
from tests.core.filling import codes, extend, fill, fit, gap_rmse, low_rank

FIXED_RANK = ["svd_impute", "hard_impute", "optspace"]
SHAPES = st.tuples(st.integers(2, 90), st.integers(2, 90))
seeded = settings(max_examples=20, derandomize=True, deadline=None, database=None)


def shrunk(matrix, threshold):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return (left * np.maximum(values - threshold, 0)) @ right


@seeded
@given(shape=SHAPES, rank=st.integers(1, 30), share=st.floats(0.01, 1.2))
def test_repeated_steps_reach_the_full_svd(shape, rank, share):
    matrix = low_rank(*shape, rank, noise=0.1, missing=0)[1]
    threshold, decompose = share * np.linalg.norm(matrix, 2), Decomposer()
    for _ in range(80):
        factors = decompose(matrix, shrink_by(threshold))
    assert np.allclose(factors.product(), shrunk(matrix, threshold), atol=1e-6)


@seeded
@given(shape=SHAPES, threshold=st.floats(0.3, 3), seed=st.integers(0, 99))
def test_the_soft_result_is_optimal_and_its_rows_fold_back_in(shape, threshold, seed):
    data = low_rank(*shape, 3, noise=0.3, seed=seed)[1] + 3
    data[0], data[:, 0] = 2.0, 2.0
    result = fit(data, "svt", tolerance=1e-9, extras=Extras(levels=True), **{"lambda": threshold})
    assert np.allclose(result.filled.levels[0], shrunk(result.filled.values, threshold), atol=1e-6)
    assert np.allclose(extend(result.imputer, data).values, result.filled.values, atol=1e-5)


@pytest.mark.parametrize("name", [*FIXED_RANK, "auto"])
@pytest.mark.parametrize(
    ("shape", "rank", "missing"),
    [
        ((40, 30), 1, 0.3),
        ((100, 20), 3, 0.2),
        ((25, 150), 2, 0.3),
        ((120, 120), 4, 0.7),
        ((150, 100), 19, 0.2),
    ],
)
def test_an_exact_matrix_is_recovered_with_no_parameter(name, shape, rank, missing):
    truth, data = low_rank(*shape, rank, missing=missing)
    assert gap_rmse(fill(data, name), truth, data) < 1e-3


@pytest.mark.parametrize("name", FIXED_RANK)
@pytest.mark.parametrize("seed", range(6))
def test_a_small_exact_matrix_is_recovered_from_half_its_cells(name, seed):
    truth, data = low_rank(40, 30, 3, missing=0.5, seed=seed)
    assert gap_rmse(fill(data, name), truth, data) < 1e-3


@pytest.mark.parametrize("name", FIXED_RANK)
@pytest.mark.parametrize("standardize", ["none", "columns"])
def test_the_rank_is_found_and_reported(name, standardize):
    report = fit(low_rank(200, 40, 4, noise=0.3)[1], name, standardize=standardize).report
    assert report.parameters.rank == report.details["rank"] == 4
    assert len(report.details["tuning"]["values"]) == len(report.details["tuning"]["rmse"]) > 4


@pytest.mark.parametrize("name", FIXED_RANK)
def test_complete_rows_and_rows_with_fewer_cells_than_the_rank(name):
    truth, data = low_rank(60, 20, 4, noise=0.05)
    data[0], data[1, 2:] = truth[0], np.nan
    filled = fill(data, name, rank=4)
    assert gap_rmse(filled[2:], truth[2:], data[2:]) < 0.1
    assert np.abs(filled[1]).max() < 3 * np.abs(truth).max()


@pytest.mark.parametrize("name", FIXED_RANK)
def test_too_high_a_rank_gives_no_wild_fill_unless_asked(name):
    truth, data = low_rank(60, 20, 2, noise=0.5, missing=0.4)
    plain, guarded = (
        fit(data, name, rank=6, max_iterations=200, **options) for options in ({"regularize": False}, {})
    )
    assert gap_rmse(plain.filled.values, truth, data) > 2
    assert gap_rmse(guarded.filled.values, truth, data) < 0.7
    assert guarded.report.parameters.regularize
    assert "regularized" in codes(guarded.filled)


@pytest.mark.parametrize("name", ["soft_impute", "hard_impute"])
def test_several_lambdas_give_the_path_in_their_order_and_the_best_fill(name):
    truth, data = low_rank(60, 30, 3, noise=0.2)
    result = fit(data, name, lambdas=[25, 1, 12], extras=Extras(levels=True))
    used, levels = result.report.parameters, result.filled.levels
    errors = [gap_rmse(level, truth, data) for level in levels]
    assert (used.standardize, used.lambdas, len(levels)) == ("none", [25, 1, 12], 3)
    assert gap_rmse(result.filled.values, truth, data) == errors[used.lambdas.index(used.lambda_)]
    assert errors[used.lambdas.index(used.lambda_)] < 1.01 * min(errors)
    assert name == "hard_impute" or errors[1] < errors[2] < errors[0]


def test_a_threshold_that_keeps_nothing_gives_the_means_and_says_so():
    data = low_rank(20, 6, 2)[1] + 50
    filled = fit(data, "svt", **{"lambda": 1e6}).filled
    assert np.allclose(filled.values, np.where(np.isnan(data), np.nanmean(data, axis=0), data))
    assert "no_factor_kept" in codes(filled)


@pytest.mark.parametrize("given", [{}, {"lambda": 300}])
def test_the_dual_iteration_matches_the_known_cells(given):
    truth, data = low_rank(60, 50, 2, missing=0.4)
    result = fit(data, "svt", algorithm="dual", standardize="none", tolerance=1e-5, **given)
    assert result.report.converged
    assert result.report.error_curve[-1] < 1e-4
    assert gap_rmse(result.filled.values, truth, data) < 0.01
    assert gap_rmse(extend(result.imputer, data).values, truth, data) < 0.02


@pytest.mark.parametrize("given", [{}, {"rank": 1}, {"rank": 5}, {"rank": 8}])
def test_optspace_never_goes_uphill(given):
    report = fit(low_rank(100, 80, 5, noise=0.3, missing=0.5)[1] + 6, "optspace", **given).report
    assert report.details["errors"] == list(report.error_curve) == sorted(report.error_curve, reverse=True)
    assert report.error_curve[-1] < report.error_curve[0]


@pytest.mark.parametrize("name", FIXED_RANK)
@pytest.mark.parametrize("columns", [12, 60])
def test_a_column_of_unix_times_as_sent_does_not_drown_the_other_factors(name, columns):
    truth, data = low_rank(200, columns, 2, noise=0.05)
    times = np.full((200, 1), 1.7e9)
    assert gap_rmse(fill(np.hstack([data, times]), name, rank=3)[:, :-1], truth, data) < 0.1


def test_a_model_whose_factors_could_overflow_is_refused():
    with pytest.raises(ValueError, match="singular vectors"):
        FactorModel(np.full((3, 2), 1e200), np.zeros(2), np.zeros(3))


def test_usvt_follows_eta_and_clips_on_both_sides():
    random = np.random.default_rng(0)
    signs = np.sign(random.normal(size=(100, 1)) * random.normal(size=100))
    data = np.where(random.random(signs.shape) < 0.3, np.nan, signs)
    loose, strict = (fit(data, "usvt", eta=eta, standardize="none") for eta in (0.01, 0.99))
    assert strict.report.details["threshold"] / loose.report.details["threshold"] == pytest.approx(
        2.99 / 2.01
    )
    assert (strict.filled.values.min(), strict.filled.values.max()) == (-1, 1)
    assert gap_rmse(strict.filled.values, signs, data) < 0.15


@pytest.mark.parametrize("name", ["soft_impute", "hard_impute"])
def test_a_tall_table_is_tuned_on_a_sample_at_no_loss(name, monkeypatch):
    truth, data = low_rank(4000, 12, 2, noise=0.8)
    whole = fit(data, name)
    monkeypatch.setattr(fitting, "TUNING_ROWS", 500)
    sampled = fit(data, name)
    assert gap_rmse(sampled.filled.values, truth, data) < 1.05 * gap_rmse(whole.filled.values, truth, data)
    assert sampled.quality.rmse == pytest.approx(whole.quality.rmse, rel=0.15)
