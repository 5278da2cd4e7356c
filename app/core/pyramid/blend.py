"""Weighing the estimates on hidden cells, stopping at the best scale, and sizing each fill's error."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.optimize import nnls

from app.core.arrays import Axes, Floats, Indices, Mask, Singles
from app.core.pyramid.scales import ESTIMATES, PRIOR_WEIGHT, SCALE_OF, SIGNS

FOLDS = 5
# The prior weights count as this many hidden cells.
PRIOR_CELLS = 30
# Errors past this many times the typical one count linearly.
HUBER = 6
# The fills are the column means until they explain the hidden cells by this many standard errors.
SIGNIFICANCE = 1.5


@dataclass(frozen=True)
class Blend:
    weights: Annotated[Floats, Axes(f"scales {len(ESTIMATES)}")]
    """Each row blends the estimates up to its scale."""
    stopping_scale: int
    spread_weights: Annotated[Floats, Axes(str(SIGNS))]

    def __post_init__(self) -> None:
        if not 0 <= self.stopping_scale < len(self.weights) <= SCALE_OF[-1] + 1:
            raise ValueError("the stopping scale is out of range")


@dataclass(frozen=True)
class HiddenCells:
    """Each array has the hidden cells along its last axis."""

    estimates: Singles
    signs: Singles
    truth: Floats
    rows: Indices
    columns: Indices
    supported: Mask
    """False where the probe had no known cell left. Such a gap gets the column mean whatever the blend."""


def column_means(last_scale: int) -> Blend:
    """For a table with no cell to spare."""
    return Blend(np.zeros((last_scale + 1, len(ESTIMATES))), 0, np.eye(SIGNS)[-1])


def fit_blend(hidden: HiddenCells, last_scale: int, units: Floats) -> tuple[Blend, Floats, Floats]:
    """The blend, its cross-validated estimates, and each scale's sum of squared errors, in `units`."""
    estimates = hidden.estimates.astype(np.float64) * hidden.supported
    truth = hidden.truth * hidden.supported
    errors = np.abs(estimates - truth)
    best = errors[np.log1p(errors**2).sum(axis=1).argmin()]
    trust = np.minimum(1, HUBER * np.sqrt(np.mean(best**2)) / (best + 1e-12) + 1e-9)
    ridge = PRIOR_CELLS * np.mean(trust * best**2) + 1e-9 * np.mean(estimates**2) * len(truth) + 1e-12

    # By rows, since the errors within a row go together.
    rows = np.unique(hidden.rows, return_inverse=True)[1]
    fold = rows % FOLDS
    inside = (fold == np.arange(FOLDS)[:, None]) * trust
    weighted = inside[:, None, :] * estimates
    gram, moment = weighted @ estimates.T, weighted @ truth
    weights = _solve(gram.sum(axis=0), moment.sum(axis=0), ridge, last_scale)
    validated = np.empty((last_scale + 1, len(truth)))
    for k in np.unique(fold):
        others = _solve(gram.sum(axis=0) - gram[k], moment.sum(axis=0) - moment[k], ridge, last_scale)
        validated[:, fold == k] = others @ estimates[:, fold == k]

    kept = _significant_share(validated, truth, trust, rows)[:, None]
    weights *= kept
    # From scale to scale, cross-validation is noisier than the gain that it measures, and would stop early.
    # So the scales are compared on the fitted blends, and it only sets the height of the curve.
    squares = (((weights @ estimates - hidden.truth) * units) ** 2).sum(axis=1)
    stopping_scale = int(squares.argmin())
    held_out = (validated * kept)[stopping_scale]
    squares = squares - squares.min() + (((held_out - hidden.truth) * units) ** 2).sum()
    spread_weights = _fit_spread(hidden.signs.astype(np.float64), held_out - hidden.truth)
    return Blend(weights, stopping_scale, spread_weights), held_out, squares


def _solve(gram: Floats, moment: Floats, ridge: float, last_scale: int) -> Floats:
    """Non-negative least squares for each scale, with a ridge towards the prior weights."""
    # Estimates are in the order of their scales, so the leading part of one factor serves each scale.
    lower = np.linalg.cholesky(gram + ridge * np.eye(len(gram)))
    from_cells, from_prior = np.linalg.solve(lower, np.array([moment, ridge * PRIOR_WEIGHT]).T).T
    weights = np.zeros((last_scale + 1, len(gram)))
    for scale, k in enumerate(np.searchsorted(SCALE_OF, np.arange(last_scale + 1), side="right")):
        target = from_cells[:k] + from_prior[:k] / PRIOR_WEIGHT[:k].sum()
        weights[scale, :k] = nnls(lower.T[:k, :k], target, maxiter=1000)[0]
    return weights


def _significant_share(validated: Floats, truth: Floats, trust: Floats, rows: Indices) -> Floats:
    """For each scale, from 0 where its estimates may be chance to 1 where they clearly follow the truth."""
    # One wild cell must not veto what thousands of others show.
    validated, truth = validated.clip(-3, 3), truth.clip(-3, 3)
    power = validated**2 @ trust + 1e-30
    slope = validated @ (trust * truth) / power
    left = truth - slope[:, None] * validated
    # The slope's variance: with independent cells, or with each row as one witness, whichever is more.
    by_cell = left**2 @ trust / max(len(truth) - 1, 1) / power
    by_row = np.array([(np.bincount(rows, pull) ** 2).sum() for pull in validated * left * trust]) / power**2
    evidence = np.maximum(slope, 0) ** 2 / (np.maximum(by_cell, by_row) + 1e-30)
    return np.asarray(np.maximum(1 - SIGNIFICANCE**2 / (evidence + 1e-30), 0))


def _fit_spread(signs: Floats, errors: Floats) -> Floats:
    """Non-negative weights of the signs that best give the scale of Laplace errors."""
    size = np.abs(errors) + 1e-6
    weights = size.mean() / (len(signs) * signs.mean(axis=1) + 1e-9)
    for _ in range(20):
        inverse = 1 / (weights @ signs)
        weights *= (signs @ (size * inverse**2)) / (signs @ inverse + 1e-30)
    weights[-1] += 0.01 * size.mean()
    # From a mean absolute error to a deviation.
    return np.asarray(weights * np.sqrt(2))
