"""Against the outputs of R's `filling` 0.2.0, and against nuclear-norm optima from a separate solver."""

import json

import numpy as np
import pytest

from app.core.imputer import Extras
from tests.core.filling import fill, fit, gap_rmse

TIGHT = {"tolerance": 1e-10, "max_iterations": 50_000}


class Reference:
    def __init__(self, path):
        content = json.loads(path.read_text())
        self.matrix, self.truth = (np.array(content[key], dtype=float) for key in ("input", "truth"))
        self.gaps = np.isnan(self.matrix)
        self.cases = {case["id"]: case for case in content["cases"] + content["independent_cases"]}

    def distance(self, ours, case):
        return np.abs(ours - np.array(self.cases[case]["output"]))[..., self.gaps].max()

    def parameter(self, case, name):
        return self.cases[case]["params"][name]


@pytest.fixture(params=["exact_rank3_40x30", "noisy_rank5_60x20", "wide_noisy_15x40"])
def reference(request, shared_data):
    return Reference(shared_data / "reference" / f"{request.param}.json")


@pytest.mark.parametrize(("case", "statistic"), [("simple_default", "mean"), ("simple_median", "median")])
def test_simple(reference, case, statistic):
    assert (
        reference.distance(fill(reference.matrix, "simple", statistic=statistic, standardize="none"), case)
        < 1e-8
    )


def test_the_soft_path(reference):
    lambdas = reference.parameter("soft_tight", "lambdas")
    result = fit(reference.matrix, "soft_impute", lambdas=lambdas, extras=Extras(levels=True), **TIGHT)
    assert result.report.converged
    assert reference.distance(result.filled.levels, "soft_tight") < 1e-5


def test_svt(reference):
    ours = fill(reference.matrix, "svt", **{"lambda": reference.parameter("svt_tight", "lambda")}, **TIGHT)
    assert reference.distance(ours, "svt_tight") < 1e-5


def test_hard_impute(reference):
    lambdas, rank = (reference.parameter("hard_rank_tight", name) for name in ("lambdas", "rk"))
    ours = fill(reference.matrix, "hard_impute", lambdas=lambdas, rank=rank, **TIGHT)
    assert reference.distance(ours, "hard_rank_tight") < 1e-5


def test_svd_impute(reference):
    ours = fill(reference.matrix, "svd_impute", k=reference.parameter("svd_rank_tight", "k"), **TIGHT)
    assert reference.distance(ours, "svd_rank_tight") < 1e-5


def test_optspace_recovers_the_exact_matrix(shared_data):
    reference = Reference(shared_data / "reference" / "exact_rank3_40x30.json")
    ours = fill(reference.matrix, "optspace", rank=3, max_iterations=3000, tolerance=1e-10)
    assert np.abs(ours - reference.truth).max() < 1e-5


@pytest.mark.parametrize("case", ["nuclear_default_certified", "nuclear_tol0.1_certified"])
def test_nuclear_is_feasible_and_optimal(reference, case):
    tolerance, optimum = reference.parameter(case, "tolerance"), reference.cases[case]["nuclear_norm"]
    result = fit(
        reference.matrix, "nuclear", tolerance=tolerance, standardize="none", extras=Extras(levels=True)
    )
    whole, details = result.filled.levels[0], result.report.details
    assert np.nanmax(np.abs(whole - reference.matrix)) <= tolerance + 1e-12
    assert np.allclose(whole[reference.gaps], result.filled.values[reference.gaps])
    assert np.linalg.norm(whole, "nuc") == pytest.approx(optimum, rel=1e-4)
    assert details["nuclear_norm"] == pytest.approx(np.linalg.norm(whole, "nuc"))
    assert details["lower_bound"] <= optimum * (1 + 1e-7)
    assert details["status"] == "optimal"


@pytest.mark.parametrize(
    "name",
    ["simple", "knn", "svd_impute", "soft_impute", "hard_impute", "svt", "usvt", "optspace", "nuclear"],
)
def test_the_defaults_are_as_good_as_those_of_r(reference, name):
    prefix = name.removesuffix("_impute")
    # Where R refuses its own default, the bar is column means.
    means = reference.cases["simple_default"]["rmse_missing"]
    best = np.min(reference.cases[f"{prefix}_default"].get("rmse_missing", means))
    ours = gap_rmse(fill(reference.matrix, name, standardize="none"), reference.truth, reference.matrix)
    assert ours <= max(1.1 * best, 0.01)
    assert name != "usvt" or ours < means
