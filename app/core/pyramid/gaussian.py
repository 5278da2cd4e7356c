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
        """From rows that are about centred."""
        gaps = np.isnan(rows)
        zeroed = np.where(gaps, np.float32(0), rows)
        missing = gaps.sum(axis=0)
        variance = np.einsum("ij,ij->j", zeroed, zeroed) / np.maximum(len(rows) - missing, 1)
        return cls._of(zeroed, np.diag(missing * np.where(missing < len(rows), variance, 1.0)))

    @classmethod
    def _of(cls, completed: Singles, unseen_scatter: Floats) -> Self:
        mean = np.ones(len(completed)) @ completed / len(completed)
        centred = completed - mean
        return cls(mean, (centred.T @ centred + unseen_scatter) / len(completed))

    def shrunk(self, shrinkage: float) -> Floats:
        covariance = (1 - shrinkage) * self.covariance
        np.fill_diagonal(covariance, self.covariance.diagonal() + LEAST_VARIANCE)
        return covariance

    def gaussian(self, shrinkage: float) -> Gaussian:
        return Gaussian(
            self.mean.astype(np.float32), np.linalg.inv(self.shrunk(shrinkage)).astype(np.float32)
        )

    def step(self, rows: Singles, shrinkage: float) -> Self:
        completed, _, unseen_scatter = self.gaussian(shrinkage).condition(rows[None], np.isnan(rows))
        return self._of(completed[0], unseen_scatter)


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
