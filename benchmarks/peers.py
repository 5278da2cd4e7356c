"""The imputers that the default is measured against: scikit-learn's, run live, and recorded scores."""

import csv
import time
import warnings
from pathlib import Path
from typing import Any

from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from app.core.arrays import Floats
from benchmarks.datasets import Case

# Past this, the peers that fit a model for each column take hours.
MOST_COLUMNS = 400


def recorded() -> dict[tuple[str, float], dict[str, float]]:
    """Each peer's MSE, by table and hidden share, on the masks of seed 0 (see docs/benchmarks.md)."""
    with Path(__file__).with_suffix(".csv").open() as file:
        return {
            (row.pop("table"), float(row.pop("mask"))): {peer: float(mse) for peer, mse in row.items() if mse}
            for row in csv.DictReader(file)
        }


def knn() -> Any:
    return KNNImputer(weights="distance")


def iterative() -> Any:
    return IterativeImputer(random_state=0)


def forest(truth: Floats) -> Any:
    """On one core or on all, whichever is faster here: on small tables, threads cost more than they give."""

    def trees(jobs: int) -> Any:
        return ExtraTreesRegressor(100, max_features="sqrt", n_jobs=jobs, random_state=0)

    def seconds(jobs: int) -> float:
        start = time.perf_counter()
        trees(jobs).fit(truth[:, 1:], truth[:, 0]).predict(truth[::5, 1:])
        return time.perf_counter() - start

    return IterativeImputer(trees(min((1, -1), key=seconds)), max_iter=5, random_state=0)


def score(imputer: Any, case: Case) -> tuple[float, float]:
    """The MSE, and the seconds that it took."""
    masked = case.masked
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        start = time.perf_counter()
        filled = imputer.fit_transform(masked)
        seconds = time.perf_counter() - start
    return case.mse(filled), seconds
