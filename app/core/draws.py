"""Draws for multiple imputation: the fill, plus an error of the fitted relation, plus residual noise.

Both errors come from a factor model of the completed table, so a draw needs no further fit, and a stored
model draws just as a fresh one does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from app.core.arrays import Floats, Indices, Mask
from app.core.factors import Sample, in_deviations
from app.core.groups import group_starts
from app.core.runtime import Runtime
from app.core.uncertainty import Calibration

# With fewer hidden cells than this, a column takes the shape of its noise from the whole table.
OWN_SHAPE_CELLS = 40
# A tuned smoother trades bias against variance, so its error is about twice a regression's in the square.
RELATION_ERROR = 2**0.5
# Apart from the stream of the bare seed, with which the caller may have made the data.
_STREAM = 2


@dataclass(frozen=True)
class Gaps:
    """Rows to draw for. Each array is (rows, columns)."""

    where: Mask
    completed: Floats
    """Standardized."""
    scale: Floats
    """Of each cell's error, standardized."""
    chances: Floats
    """At a category's indicators, the fills in their own units: each label's probability."""
    fingerprint: int
    """A hash of the rows as they were sent."""


def draw_errors(
    sample: Sample,
    calibration: Calibration,
    groups: Indices,
    gaps: Gaps,
    count: int,
    seed: int,
    runtime: Runtime,
) -> Floats:
    """(draws, rows, columns) For a number, what to add to its fill, standardized. For a category, 0 or 1."""
    factors, columns = sample.factors, len(groups)
    shapes = _NoiseShapes(calibration)
    categories = [run for run in np.split(np.arange(columns), group_starts(groups)[1:]) if len(run) > 1]
    # One seed gives every call the same parameters, but other rows get other noise.
    random = np.random.default_rng([seed, _STREAM])
    standard = random.normal(scale=RELATION_ERROR, size=(count, *factors.relation_roots.shape[:2]))
    relations = np.einsum("jkl,djl->dkj", factors.relation_roots, standard)
    freedom = np.maximum(np.minimum(shapes.sizes, sample.known_counts), 3)
    inflation = np.sqrt(freedom / random.chisquare(freedom, (count, 1, columns)))
    random = np.random.default_rng([seed, _STREAM, gaps.fingerprint])

    drawn = np.zeros((count, *gaps.where.shape))
    incomplete = np.flatnonzero(gaps.where.any(axis=1))
    for block in factors.row_blocks(len(incomplete), count):
        rows = incomplete[block]
        reach = factors.reach(gaps.where[rows])
        shared = reach @ random.normal(size=(len(rows), reach.shape[2], count))
        noise = shared.transpose(2, 0, 1) + np.sqrt(factors.own_variance) * random.normal(
            size=(count, len(rows), columns)
        )
        completed = in_deviations(gaps.completed[rows], sample.centre, calibration.deviation)
        drift = factors.terms(completed) @ relations

        errors = shapes.apply(noise / np.sqrt((reach**2).sum(axis=2) + factors.own_variance))
        errors = (errors + drift) * inflation * gaps.scale[rows]
        for run in categories:
            errors[..., run] = _labels(
                gaps.chances[rows][:, run],
                drift[..., run],
                noise[..., run],
                reach[:, run],
                factors.own_variance[run],
            )
        drawn[:, rows] = errors
        runtime.progress(block.stop / len(incomplete))
    return drawn


def _labels(chances: Floats, drift: Floats, noise: Floats, reach: Floats, own_variance: Floats) -> Mask:
    """(draws, rows, labels) Each label comes up with its chance, and in step with the row's other noise.

    The noise between the two likeliest labels gives a uniform number, and they take its two ends.
    """
    rows = np.arange(len(chances))
    chances = np.nan_to_num(chances).clip(0, 1)
    order = np.argsort(-chances, axis=1, kind="stable")
    order = np.hstack([order[:, 1:], order[:, :1]])
    second, first = order[:, 0], order[:, -1]
    variance = ((reach[rows, first] - reach[rows, second]) ** 2).sum(axis=1)
    variance += own_variance[first] + own_variance[second]
    uniform = ndtr((noise[:, rows, first] - noise[:, rows, second]) / np.sqrt(variance))
    chances = np.maximum(chances + drift * np.sqrt(chances * (1 - chances)), 1e-12)
    steps = np.take_along_axis(chances, order[None], axis=2).cumsum(axis=2)
    place = (steps[..., :-1] < uniform[..., None] * steps[..., -1:]).sum(axis=2)
    return np.asarray(order[rows, place][..., None] == np.arange(order.shape[1]))


class _NoiseShapes:
    """The errors at hidden cells, in units of their scale, so that skew and tails carry over to the noise."""

    def __init__(self, calibration: Calibration) -> None:
        scores = calibration.scores if len(calibration.scores) > 1 else np.array([-1.0, 1.0])
        counts = np.bincount(calibration.columns, minlength=len(calibration.deviation))
        self.pooled = np.sort(scores - scores.mean())
        self.own = {}
        for column in np.flatnonzero(counts >= OWN_SHAPE_CELLS):
            own = scores[calibration.columns == column]
            self.own[column] = np.sort(own - own.mean())
        self.sizes = np.where(counts >= OWN_SHAPE_CELLS, counts, len(scores))

    def apply(self, normal: Floats) -> Floats:
        """From standard normal noise, whose last axis is the columns."""
        ranks = ndtr(normal)
        shaped = _quantiles(self.pooled, ranks)
        for column, own in self.own.items():
            shaped[..., column] = _quantiles(own, ranks[..., column])
        return shaped


def _quantiles(ordered: Floats, ranks: Floats) -> Floats:
    return np.asarray(np.interp(ranks * len(ordered) - 0.5, np.arange(len(ordered)), ordered))
