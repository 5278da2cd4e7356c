"""`knn`: Troyanskaya et al. (2001). The nearest rows that know the column, weighted by 1 / distance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.core.arrays import Axes, Floats, Indices, Mask, Singles
from app.core.budget import require_time
from app.core.holdout import MOST_CELLS
from app.core.method import Context, Estimate, Fit, Method, Parameters, Report
from app.core.runtime import Runtime, blocks
from app.core.tuning import Tuned, tune

DISTANCES_AT_ONCE = 1 << 19
NEIGHBOURS_AT_ONCE = 1 << 16
LEAST_RECEIVERS = 64
# Squared distances this close are tied, so that rounding and the order of the rows decide nothing.
TIE = 1 + 1e-5
# Of the columns' variance. An equal row outweighs all others, and still has a finite weight.
LEAST_SQUARED_DISTANCE = 1e-12
CANDIDATE_STAGES = ((1, 2, 3, 4, 5, 6, 8, 11, 15), (20, 28, 40, 60), (100, 160, 250))
"""One search serves a whole stage, and most tables need only the first."""


class KnnParameters(Parameters):
    name: Literal["knn"] = "knn"
    k: int | None = Field(
        default=None,
        ge=1,
        description="How many donors fill a gap; those tied with the last count too. By default, tuned.",
    )


@dataclass(frozen=True)
class KnnModel:
    donors: Annotated[Floats, Axes("rows columns", gaps=True)]
    """Less `centre`, since distances come from inner products."""
    centre: Annotated[Floats, Axes("columns")]
    counts_as: Annotated[Singles, Axes("columns")]
    """A column's part in the number that two rows share: none for a constant, 1 for a whole category."""
    least: float
    k: int

    def __post_init__(self) -> None:
        if self.k < 1 or self.least <= 0 or not len(self.donors):
            raise ValueError("it needs a donor, and a positive k and least distance")

    @cached_property
    def _terms(self) -> tuple[Floats, Singles]:
        known, values = self._split(self.donors)
        return np.hstack([known, values**2, -2 * values]), known * self.counts_as

    @cached_property
    def known_share(self) -> float:
        return max(int(np.count_nonzero(~np.isnan(self.donors))), 1) / self.donors.size

    def _split(self, centred: Floats) -> tuple[Mask, Floats]:
        known = ~np.isnan(centred) & (self.counts_as > 0)
        return known, np.where(known, centred, 0.0)

    def squared_distances(self, rows: Floats) -> Floats:
        """(rows, donors) The mean square over the columns that a pair shares, or infinity if none."""
        known, values = self._split(rows - self.centre)
        terms, donor_counts = self._terms
        squares: Floats = np.hstack([values**2, known, values]) @ terms.T
        np.maximum(squares, self.least, out=squares)
        with np.errstate(divide="ignore"):
            squares /= known.astype(np.float32) @ donor_counts.T
        return squares

    def estimate(self, rows: Floats, wanted: Mask, ks: Sequence[int], runtime: Runtime) -> Floats:
        """(ks, wanted cells in row order) NaN where no donor shares a column with the row."""
        receivers = np.flatnonzero(wanted.any(axis=1))
        size = max(
            DISTANCES_AT_ONCE // len(self.donors),
            min(LEAST_RECEIVERS, 16 * DISTANCES_AT_ONCE // len(self.donors)),
        )
        groups = [receivers[block] for block in blocks(len(receivers), size)]
        parts = [np.empty((len(ks), 0))]
        for part in runtime.map_nearby(_estimate_block, (self, rows, wanted, ks), groups):
            runtime.progress(len(parts) / len(groups))
            parts.append(part)
        return np.hstack(parts)

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        gaps, values = np.isnan(rows), rows.copy()
        values[gaps] = self.estimate(rows, gaps, [self.k], runtime)[0]
        unsupported = np.isnan(values)
        return Estimate(np.where(unsupported, self.centre, values))


def _estimate_block(shared: tuple[KnnModel, Floats, Mask, Sequence[int]], receivers: Indices) -> Floats:
    """Look at each row's nearest few, and further only for the cells that those do not settle."""
    model, rows, wanted, ks = shared
    distances = model.squared_distances(rows[receivers])
    row, column = np.nonzero(wanted[receivers])
    estimates, pending = np.empty((len(ks), len(row))), np.arange(len(row))
    reach = _first_reach(max(ks), model.known_share)
    while len(pending):
        reach, settled = min(reach, len(model.donors)), np.empty(len(pending), dtype=bool)
        for block in blocks(len(pending), NEIGHBOURS_AT_ONCE // reach):
            cells = pending[block]
            estimates[:, cells], settled[block] = _average(
                model.donors, distances, row[cells], column[cells], ks, reach
            )
        pending, reach = pending[~settled], 4 * reach
    return estimates + model.centre[column]


def _first_reach(k: int, known_share: float) -> int:
    return int((k + 2 * (k * (1 - known_share)) ** 0.5) / known_share) + 3


def _average(
    donors: Floats, distances: Floats, row: Indices, column: Indices, ks: Sequence[int], reach: int
) -> tuple[Floats, Mask]:
    """Each cell's estimates from its row's `reach` nearest rows, and whether those were enough."""
    receivers, row = np.unique(row, return_inverse=True)
    distances = distances[receivers]
    nearest = np.argpartition(distances, reach - 1, axis=1)[:, :reach]
    nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)
    distances = np.take_along_axis(distances, nearest, 1)
    ends_a_tie = np.diff(np.log(np.minimum(distances, 1e300)), append=np.inf) > np.log(TIE)
    last_tied = np.minimum.accumulate(np.where(ends_a_tie, np.arange(reach), reach)[:, ::-1], axis=1)[:, ::-1]

    # From here (reach, cells), so that the running sums add whole rows.
    values = donors.take((nearest.T * donors.shape[1]).take(row, axis=1) + column)
    missing = np.isnan(values)
    weights = (distances.T**-0.5).take(row, axis=1)
    values[missing] = weights[missing] = 0
    values *= weights
    found = np.cumsum(~missing, axis=0, dtype=np.int32)
    kth = np.stack([np.count_nonzero(found[:-1] < k, axis=0) for k in ks])
    last = last_tied[row, kth]
    with np.errstate(invalid="ignore"):
        means = np.take_along_axis(values.cumsum(axis=0), last, 0) / np.take_along_axis(
            weights.cumsum(axis=0), last, 0
        )
    saw_all = np.isinf(distances[row, -1]) | (reach == len(donors))
    return means, saw_all | (last.max(axis=0) < reach - 1)


def _store(matrix: Floats, groups: Indices, k: int) -> KnnModel:
    centre = np.nanmean(matrix, axis=0)
    varies = np.fmax.reduce(matrix, axis=0) > np.fmin.reduce(matrix, axis=0)
    counts_as = (varies / np.maximum(np.bincount(groups, weights=varies), 1)[groups]).astype(np.float32)
    donors = matrix - centre
    variance = float(np.nanmean(donors**2))
    return KnnModel(donors, centre, counts_as, LEAST_SQUARED_DISTANCE * variance or 1.0, k)


def _choose_k(matrix: Floats, context: Context) -> Tuned[int]:
    def path(masked: Floats, hidden: Mask, ks: Sequence[int], runtime: Runtime) -> Iterator[Floats]:
        model = _store(masked, context.groups, 1)
        means = model.centre[np.nonzero(hidden)[1]]
        for stage in CANDIDATE_STAGES:
            if some := [k for k in stage if k in ks]:
                estimates = model.estimate(masked, hidden, some, runtime)
                yield from np.where(np.isnan(estimates), means, estimates)

    candidates = [k for stage in CANDIDATE_STAGES for k in stage if k <= max(len(matrix) - 1, 1)]
    return tune(matrix, candidates, path, context, favoured=0)


def _seconds(matrix: Floats, k: int | None) -> float:
    gaps = np.isnan(matrix)
    receivers = np.count_nonzero(gaps.any(axis=1)) + (min(len(matrix), MOST_CELLS) if k is None else 0)
    reach = min(_first_reach(k or 10, 1 - gaps.mean()), len(matrix))
    return float(receivers * len(matrix) * (6e-9 + 2e-10 * matrix.shape[1]) + 3e-8 * gaps.sum() * reach)


def fit(matrix: Floats, parameters: KnnParameters, context: Context) -> Fit:
    runtime = context.runtime
    k = parameters.k and min(parameters.k, max(len(matrix) - 1, 1))
    require_time(_seconds(matrix, k), parameters.name, matrix.shape, runtime)
    tuned = Tuned(k) if k else _choose_k(matrix, replace(context, runtime=runtime.between(0, 0.4)))
    model = _store(matrix, context.groups, tuned.choice)
    report = Report(parameters.model_copy(update={"k": tuned.choice}), details=tuned.details("k"))
    return Fit(model, model.fill(matrix, runtime.between(0 if k else 0.4, 1)), report, tuned.held_out)


METHOD = Method(
    KnnParameters,
    fit,
    KnnModel,
    summary="The weighted mean of the nearest rows that know the column.",
    when_to_pick="Fills that must stay within the known values, or be traced to similar rows.",
    model_bytes=lambda rows, columns, _: 8 * columns * (rows + 2),
)
