"""A simulation of multiple imputation, pooled by Rubin's rules.

x is standard normal and y = 0.6 x + 0.8 e. The larger x is, the likelier y is to be missing.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.special import expit

from app.core.arrays import Floats

ROWS = 200
DRAWS = 20
TRUTH = {"mean of y": 0.0, "slope": 0.6}


def incomplete_table(seed: int) -> Floats:
    random = np.random.default_rng(seed)
    x, noise = random.normal(size=(2, ROWS))
    return np.column_stack([x, np.where(random.random(ROWS) < expit(x - 0.5), np.nan, 0.6 * x + 0.8 * noise)])


def pool(tables: Floats) -> tuple[Floats, Floats]:
    """From (draws, rows, 2), the estimates of `TRUTH` and the half-widths of their 95% intervals."""
    x, y = np.moveaxis(tables - tables.mean(axis=1, keepdims=True), 2, 0)
    slopes = (x * y).sum(axis=1) / (x**2).sum(axis=1)
    noise = ((y - slopes[:, None] * x) ** 2).sum(axis=1) / (ROWS - 2)
    estimates = np.array([tables[..., 1].mean(axis=1), slopes])
    within = np.array([y.var(axis=1, ddof=1) / ROWS, noise / (x**2).sum(axis=1)]).mean(axis=1)
    count, freedom = len(tables), ROWS - 2.0
    total = within
    if count > 1:
        total = within + (1 + 1 / count) * estimates.var(axis=1, ddof=1)
        # The degrees of freedom of Barnard and Rubin.
        lost = 1 - within / total
        freedom = 1 / (lost**2 / (count - 1) + (freedom + 3) / ((freedom + 1) * freedom * (1 - lost)))
    return estimates.mean(axis=1), stats.t.ppf(0.975, freedom) * np.sqrt(total)


def simulate(complete: Callable[[Floats, int], Floats], seeds: range) -> tuple[Floats, Floats, Floats]:
    """The coverage, bias and mean width for each of `TRUTH`. `complete` takes a table and a seed."""
    estimates, reaches = np.stack([pool(complete(incomplete_table(seed), seed)) for seed in seeds], axis=1)
    errors = estimates - list(TRUTH.values())
    return (np.abs(errors) <= reaches).mean(axis=0), errors.mean(axis=0), 2 * reaches.mean(axis=0)
