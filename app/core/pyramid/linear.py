"""Fitting the linear level: a Gaussian where the table is narrow, a basis of rows where it is wide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.core.arrays import Floats, Indices, Singles
from app.core.pyramid.basis import Basis, fit_basis
from app.core.pyramid.focus import RELATED, SAMPLE_ROWS
from app.core.pyramid.gaussian import LEAST_VARIANCE, Gaussian, Moments
from app.core.pyramid.probes import Probes
from app.core.runtime import Runtime

# A Gaussian costs the cube of a row's gaps.
MOST_NARROW_COLUMNS = 128
SHRINKAGES = (0.6, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003)
# The shrinkage is chosen on about this many cells.
SAMPLE_CELLS = 200_000


@dataclass(frozen=True)
class NarrowFit:
    moments: Moments
    shrinkage: float

    def step(self, rows: Singles, shrinkage: float) -> Self:
        # Among a handful of rows EM is slow, since much of the information is missing, and a step is cheap.
        steps = min(max(1500 // rows.size, 1), 50)
        # With that many steps a warm start gains nothing, and may carry over a wrong sign.
        moments = Moments.start(rows) if steps == 50 else self.moments
        return type(self)(moments.after(steps, rows, shrinkage), shrinkage)

    @cached_property
    def model(self) -> Gaussian:
        return self.moments.gaussian(self.shrinkage)

    def loadings(self, origins: Indices) -> None:
        return None

    @property
    def mean(self) -> Floats:
        return self.moments.mean

    @property
    def cells_per_target(self) -> int:
        return RELATED**2

    def covariances(self, related: Indices) -> Floats:
        return self.moments.shrunk(self.shrinkage)[related[:, :, None], related[:, None, :]]


@dataclass(frozen=True)
class WideFit:
    rows: Singles
    completed: Singles
    noise: Singles
    shrinkage: float
    fitted: tuple[Basis, Singles] | None = None

    def step(self, rows: Singles, shrinkage: float) -> Self:
        gaps = np.isnan(rows)
        start = self.completed if rows.shape == self.completed.shape else self.model.predict(rows)
        basis, loadings = fit_basis(np.where(gaps, start, rows), self.noise, shrinkage)
        predicted = basis.predict(rows, loadings)
        left = np.nansum((predicted - rows) ** 2, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
        noise = np.sqrt(left + max(0.1, left.mean() / 2)).astype(np.float32)
        return type(self)(rows, np.where(gaps, predicted, rows), noise, shrinkage, (basis, loadings))

    @property
    def model(self) -> Basis:
        assert self.fitted is not None
        return self.fitted[0]

    def loadings(self, origins: Indices) -> Singles:
        assert self.fitted is not None
        return self.fitted[1][origins]

    @property
    def mean(self) -> Floats:
        return np.zeros(len(self.noise))

    @property
    def cells_per_target(self) -> int:
        return max(len(self.noise), min(len(self.rows), SAMPLE_ROWS) * RELATED)

    @cached_property
    def _by_column(self) -> tuple[Singles, Singles]:
        every = -(-len(self.rows) // SAMPLE_ROWS)
        known = ~np.isnan(self.rows[::every].T)
        return np.ascontiguousarray(self.completed[::every].T), known.astype(np.float32, order="C")

    def covariances(self, related: Indices) -> Floats:
        """From the rows that know the target, with outlying rows damped."""
        cells, known = self._by_column[0][related], self._by_column[1][related[:, 0]]
        weight = (known + np.float32(1e-3)) / (
            np.einsum("brn,brn->bn", cells[:, 1:], cells[:, 1:]) / RELATED + 0.3
        ) ** 0.5
        weight /= weight.sum(axis=1, keepdims=True)
        covariance: Floats = ((cells * weight[:, None]) @ cells.transpose(0, 2, 1)).astype(np.float64)
        diagonal = np.einsum("bii->bi", covariance)
        diagonal *= 1 + np.minimum(RELATED / (known.sum(axis=1, keepdims=True) + 1), 0.5)
        diagonal += LEAST_VARIANCE
        return covariance


LinearFit = NarrowFit | WideFit


def complete(model: Gaussian | Basis, rows: Singles, loadings: Singles | None) -> tuple[Singles, Singles]:
    return model.complete(rows, loadings) if isinstance(model, Basis) else model.complete(rows)


def start_linear(rows: Singles) -> LinearFit:
    count, columns = rows.shape
    if columns <= MOST_NARROW_COLUMNS and columns <= max(count, RELATED):
        return NarrowFit(Moments.start(rows), SHRINKAGES[0])
    return WideFit(rows, np.nan_to_num(rows), np.ones(columns, np.float32), SHRINKAGES[0])


def tune_linear(trials: Sequence[tuple[Singles, Probes]], runtime: Runtime) -> list[LinearFit]:
    """Fit each trial's rows while the shrinkage falls, and keep the point with the least error on the probes.

    Each fit starts from the last, so the search costs no more than one EM run.
    """
    count, columns = trials[0][0].shape
    every = max(count // max(SAMPLE_CELLS // columns, SAMPLE_ROWS), 1)
    samples = [np.ascontiguousarray(rows[::every]) for rows, _ in trials]
    fits = [start_linear(rows) for rows in samples]
    best, least_error, misses = fits, np.inf, 0
    for done, shrinkage in enumerate(SHRINKAGES, start=1):
        fits = [fit.step(rows, shrinkage) for fit, rows in zip(fits, samples, strict=True)]
        error = sum(_error(fit, probes, every == 1) for fit, (_, probes) in zip(fits, trials, strict=True))
        runtime.progress(done / len(SHRINKAGES))
        if error < least_error:
            best, least_error, misses = fits, error, 0
        elif (misses := misses + 1) == 2:
            break
    return [fit.step(rows, fit.shrinkage) for fit, (rows, _) in zip(best, trials, strict=True)]


def _error(fit: LinearFit, probes: Probes, saw_all_rows: bool) -> float:
    some = slice(None, None, max(len(probes.rows) // 1000, 1))
    loadings = fit.loadings(probes.origins[some]) if saw_all_rows else None
    completed, _ = complete(fit.model, np.ascontiguousarray(probes.rows[some]), loadings)
    errors = (completed - probes.whole[some])[probes.asked[some]]
    # Linear in large errors, so that one outlier does not choose.
    return float(np.hypot(errors, 2, dtype=np.float64).sum())
