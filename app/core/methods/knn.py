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
from app.core.methods.knn_search import weighted_means
from app.core.runtime import Runtime, blocks
from app.core.tuning import Tuned, clearly_better, tune

DISTANCES_AT_ONCE = 1 << 21
RECEIVERS_AT_ONCE = 256
# Both are shares of a column's variance. With the least, an equal row outweighs all others.
LEAST_PADDING = 1e-12
PADDING = 0.3
CANDIDATE_STAGES = ((1, 2, 3, 4, 5, 6, 8, 11, 15), (20, 28, 40, 60), (100, 160, 250))
"""One search serves a whole stage, and most tables need only the first."""


class KnnParameters(Parameters):
    name: Literal["knn"] = "knn"
    k: int | None = Field(
        default=None,
        ge=1,
        description="How many donors fill a gap; those tied with the last count too. By default, tuned.",
    )
    regularize: bool | None = Field(
        default=None,
        description="Add a part of a column, of typical difference, to each distance, so that rows that "
        "agree on few shared columns are not taken for equal. By default, only where `k` is not given.",
    )


@dataclass(frozen=True)
class KnnModel:
    donors: Annotated[Floats, Axes("rows columns", gaps=True)]
    """Less `centre`, since distances come from inner products."""
    centre: Annotated[Floats, Axes("columns")]
    counts_as: Annotated[Singles, Axes("columns")]
    """A column's part in the number that two rows share: none for a constant, 1 for a whole category."""
    padding: float
    """Added to each pair's sum of squares."""
    k: int

    def __post_init__(self) -> None:
        if self.k < 1 or self.padding <= 0 or not len(self.donors):
            raise ValueError("it needs a donor, and a positive k and padding")

    @cached_property
    def _terms(self) -> tuple[Floats, Singles]:
        known, values = self._split(self.donors)
        return np.hstack([known, values**2, -2 * values]), known * self.counts_as

    @cached_property
    def writable_donors(self) -> Floats:
        """A loaded model's arrays may be read-only, for which the kernel would be compiled again."""
        return np.require(self.donors, requirements=["C", "W"])

    def _split(self, centred: Floats) -> tuple[Mask, Floats]:
        known = ~np.isnan(centred) & (self.counts_as > 0)
        return known, np.where(known, centred, 0.0)

    def compare(self, rows: Floats) -> tuple[Floats, Singles]:
        """(rows, donors) each: the sum of squares over the columns that a pair shares, and their number."""
        known, values = self._split(rows - self.centre)
        terms, donor_counts = self._terms
        return np.hstack([values**2, known, values]) @ terms.T, known.astype(np.float32) @ donor_counts.T

    def estimate(self, rows: Floats, wanted: Mask, ks: Sequence[int], runtime: Runtime) -> Floats:
        """(wanted cells in row order, ks) NaN where no donor shares a column with the row."""
        receivers = np.flatnonzero(wanted.any(axis=1))
        size = min(RECEIVERS_AT_ONCE, DISTANCES_AT_ONCE // len(self.donors))
        groups = [receivers[block] for block in blocks(len(receivers), size)]
        parts = [np.empty((0, len(ks)))]
        for part in runtime.map_nearby(_estimate_block, (self, rows, wanted, np.array(ks)), groups):
            runtime.progress(len(parts) / len(groups))
            parts.append(part)
        return np.vstack(parts)

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        gaps, values = np.isnan(rows), rows.copy()
        k = min(self.k, len(self.donors))
        require_time(_seconds(gaps, len(self.donors), k), "knn", rows.shape, runtime)
        values[gaps] = self.estimate(rows, gaps, [k], runtime)[:, 0]
        unsupported = np.isnan(values)
        return Estimate(np.where(unsupported, self.centre, values), unsupported=unsupported)


def _estimate_block(shared: tuple[KnnModel, Floats, Mask, Indices], receivers: Indices) -> Floats:
    model, rows, wanted, ks = shared
    wanted = wanted[receivers]
    columns = np.nonzero(wanted)[1]
    estimates = np.empty((len(columns), len(ks)))
    squares, counts = model.compare(rows[receivers])
    weighted_means(squares, counts, model.padding, model.writable_donors, wanted, ks, estimates)
    return estimates + model.centre[columns, None]


def _store(matrix: Floats, groups: Indices, k: int, regularize: bool) -> KnnModel:
    centre = np.nanmean(matrix, axis=0)
    varies = np.fmax.reduce(matrix, axis=0) > np.fmin.reduce(matrix, axis=0)
    counts_as = (varies / np.maximum(np.bincount(groups, weights=varies), 1)[groups]).astype(np.float32)
    donors = matrix - centre
    variance = float(np.nanmean(donors**2))
    padding = (PADDING if regularize else LEAST_PADDING) * variance
    return KnnModel(donors, centre, counts_as, padding or 1.0, k)


def _choose_k(matrix: Floats, regularize: bool, context: Context) -> Tuned[int]:
    def path(masked: Floats, hidden: Mask, ks: Sequence[int], runtime: Runtime) -> Iterator[Floats]:
        model = _store(masked, context.groups, 1, regularize)
        means = model.centre[np.nonzero(hidden)[1]]
        for stage in CANDIDATE_STAGES:
            if some := [k for k in stage if k in ks]:
                estimates = model.estimate(masked, hidden, some, runtime).T
                yield from np.where(np.isnan(estimates), means, estimates)

    candidates = [k for stage in CANDIDATE_STAGES for k in stage if k <= max(len(matrix) - 1, 1)]
    tuned = tune(matrix, candidates, path, context, favoured=0)
    if (cells := tuned.held_out) and candidates[-1] > CANDIDATE_STAGES[0][-1]:
        truth = matrix[cells.rows, cells.columns]
        if not clearly_better(cells.values - truth, np.nanmean(matrix, axis=0)[cells.columns] - truth):
            # The neighbours say nothing, and the most of them come closest to the column mean.
            return tune(matrix, candidates[-1:], path, context, favoured=0)
    return tuned


def _seconds(gaps: Mask, donors: int, k: int | None) -> float:
    """For one core to fill these gaps and, without a k, to tune it first."""
    receivers = np.count_nonzero(gaps.any(axis=1)) + (min(donors, MOST_CELLS) if k is None else 0)
    count = int(np.count_nonzero(gaps))
    ranked = min((k or 20) * gaps.size / max(gaps.size - count, 1), donors)
    return float(receivers * donors * (3e-9 + 2e-10 * gaps.shape[1]) + 1e-8 * count * ranked)


def fit(matrix: Floats, parameters: KnnParameters, context: Context) -> Fit:
    runtime = context.runtime
    k = parameters.k and min(parameters.k, max(len(matrix) - 1, 1))
    regularize = k is None if parameters.regularize is None else parameters.regularize
    require_time(_seconds(np.isnan(matrix), len(matrix), k), parameters.name, matrix.shape, runtime)
    tuned = (
        Tuned(k) if k else _choose_k(matrix, regularize, replace(context, runtime=runtime.between(0, 0.4)))
    )
    model = _store(matrix, context.groups, tuned.choice, regularize)
    report = Report(
        parameters.model_copy(update={"k": tuned.choice, "regularize": regularize}),
        details=tuned.details("k"),
    )
    return Fit(model, model.fill(matrix, runtime.between(0 if k else 0.4, 1)), report, tuned.held_out)


METHOD = Method(
    KnnParameters,
    fit,
    KnnModel,
    summary="The weighted mean of the nearest rows that know the column.",
    when_to_pick="Fills that must stay within the known values, or be traced to similar rows.",
    model_bytes=lambda rows, columns, _: 8 * columns * (rows + 2),
)
