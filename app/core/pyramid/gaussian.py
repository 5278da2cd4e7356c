"""A Gaussian over the columns, fitted by EM. It is the linear level, and the column direction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from app.core.arrays import Axes, Floats, Mask, Singles
from app.core.compiled import kernel
from app.core.pyramid.algebra import dot, invert_part, whole_vectors
from app.core.pyramid.lanes import padded

# Keeps a constant column, or one that is explained exactly, from making the covariance singular.
LEAST_VARIANCE = 1e-5


@dataclass(frozen=True)
class Gaussian:
    mean: Annotated[Singles, Axes("columns")]
    precision: Annotated[Singles, Axes("columns columns")]

    @cached_property
    def _padded_precision(self) -> Singles:
        return padded(self.precision)

    def condition(self, layers: Singles, gaps: Mask) -> tuple[Singles, Singles, Floats]:
        """Complete (layers, rows, columns), where all layers have the same gaps.

        Also returns each gap's conditional deviation, and the sum of the rows' conditional covariances.
        """
        return _condition(layers, gaps, self.mean, self._padded_precision)

    def complete(self, rows: Singles) -> tuple[Singles, Singles]:
        """The rows with their conditional means, and their doubt: a deviation at gaps, 0 at known cells."""
        completed, doubt, _ = self.condition(rows[None], np.isnan(rows))
        return completed[0], doubt


@dataclass(frozen=True)
class Moments:
    """The state of EM: the mean and the covariance of the completed rows."""

    mean: Floats
    covariance: Floats

    @classmethod
    def start(cls, rows: Singles) -> Self:
        """From each pair's correlation over the rows that know both, for about centred rows."""
        known = (~np.isnan(rows)).astype(np.float64)
        zeroed = np.nan_to_num(rows).astype(np.float64)
        pairs = np.maximum(known.T @ known, 1)
        means = zeroed.T @ known / pairs
        variances = np.maximum((zeroed**2).T @ known / pairs - means**2, 0)
        correlation = (zeroed.T @ zeroed / pairs - means * means.T) / np.sqrt(variances * variances.T + 1e-12)
        correlation *= pairs / (pairs + 1)
        np.fill_diagonal(correlation, 1)
        # Taken from different rows, the correlations need not fit together.
        sizes, directions = np.linalg.eigh(correlation)
        deviation = np.sqrt(np.where(known.any(axis=0), variances.diagonal(), 1))
        factor = deviation[:, None] * directions * np.sqrt(np.maximum(sizes, 0))
        return cls(means.diagonal().copy(), factor @ factor.T)

    def shrunk(self, shrinkage: float) -> Floats:
        return _shrunk(self.covariance, shrinkage)

    def gaussian(self, shrinkage: float) -> Gaussian:
        precision = np.linalg.inv(self.shrunk(shrinkage))
        return Gaussian(self.mean.astype(np.float32), precision.astype(np.float32))

    def after(self, steps: int, rows: Singles, shrinkage: float) -> Self:
        return type(self)(*_iterate(self.mean, self.covariance, rows, np.isnan(rows), shrinkage, steps))


@kernel
def _shrunk(covariance: Floats, shrinkage: float) -> Floats:
    shrunk = (1 - shrinkage) * covariance
    for column in range(len(shrunk)):
        shrunk[column, column] = covariance[column, column] + LEAST_VARIANCE
    return shrunk


@kernel
def _moments(completed: Singles, unseen_scatter: Floats) -> tuple[Floats, Floats]:
    rows, columns = completed.shape
    mean, centred = np.zeros(columns), np.empty((rows, columns))
    for row in range(rows):
        for column in range(columns):
            mean[column] += completed[row, column] / rows
    for row in range(rows):
        for column in range(columns):
            centred[row, column] = completed[row, column] - mean[column]
    return mean, (centred.T @ centred + unseen_scatter) / rows


@kernel
def _iterate(
    mean: Floats, covariance: Floats, rows: Singles, gaps: Mask, shrinkage: float, steps: int
) -> tuple[Floats, Floats]:
    columns = len(mean)
    precision = np.zeros((columns, whole_vectors(columns)), np.float32)
    for _step in range(steps):
        inverse = np.linalg.inv(_shrunk(covariance, shrinkage))
        for a in range(columns):
            for b in range(columns):
                precision[a, b] = inverse[a, b]
        completed, _, scatter = _condition(
            rows.reshape(1, -1, columns), gaps, mean.astype(np.float32), precision
        )
        mean, covariance = _moments(completed[0], scatter)
    return mean, covariance


@kernel
def _condition(
    layers: Singles, gaps: Mask, mean: Singles, precision: Singles
) -> tuple[Singles, Singles, Floats]:
    rows, columns = gaps.shape
    completed = layers.copy()
    doubt = np.zeros((rows, columns), np.float32)
    scatter = np.zeros((columns, columns))
    missing = np.empty(columns, np.intp)
    covariance = np.empty((columns, whole_vectors(columns)), np.float32)
    work = np.zeros((2, whole_vectors(columns)), np.float32)
    for row in range(rows):
        count = 0
        for column in range(columns):
            missing[count] = column
            count += gaps[row, column]
        invert_part(precision, missing, count, 0.0, covariance)
        for a in range(count):
            doubt[row, missing[a]] = np.sqrt(max(covariance[a, a], 1e-8))
            for b in range(count):
                scatter[missing[a], missing[b]] += covariance[a, b]
        for layer in range(len(layers)):
            for column in range(columns):
                work[0, column] = layers[layer, row, column] - mean[column]
            for a in range(count):
                work[0, missing[a]] = 0
            for a in range(count):
                work[1, a] = dot(precision, missing[a], work, 0, columns)
            for a in range(count):
                completed[layer, row, missing[a]] = mean[missing[a]] - dot(covariance, a, work, 1, count)
    return completed, doubt, scatter
