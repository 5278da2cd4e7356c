"""To standardized units and back, in float64."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Floats, Indices
from app.core.errors import InvalidInputError
from app.core.method import Standardize

# Sums of squares of such values stay finite.
LARGEST_STANDARDIZED = 1e100
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class Units:
    """A centre and a scale that broadcast over a matrix. A scale of 0 marks a constant."""

    centre: Floats
    scale: Floats

    def standardize(self, matrix: Floats) -> Floats:
        with np.errstate(over="ignore"):
            standardized = matrix - self.centre
            standardized /= np.where(self.scale > 0, self.scale, 1.0)
        standardized *= self.scale > 0
        return standardized.clip(-LARGEST_STANDARDIZED, LARGEST_STANDARDIZED, out=standardized)

    def restore(self, standardized: Floats) -> Floats:
        with np.errstate(over="ignore"):
            restored = standardized * self.scale
            restored += self.centre
        return restored.clip(-_LARGEST, _LARGEST, out=restored)


@dataclass(frozen=True)
class Scaling:
    mode: Standardize
    mean: Annotated[Floats, Axes("columns")]
    deviation: Annotated[Floats, Axes("columns")]

    def units(self, rows: Floats) -> Units:
        """The units of these rows. Standardized by rows, an empty row has none: its centre is NaN."""
        if self.mode == "columns":
            return Units(self.mean, self.deviation)
        if self.mode == "none":
            return Units(np.zeros(1), np.ones(1))
        mean, deviation = column_moments(rows.T)
        return Units(mean[:, None], deviation[:, None])


def fit_scaling(matrix: Floats, mode: Standardize, groups: Indices) -> Scaling:
    if mode == "none" and np.nanmax(np.abs(matrix)) > LARGEST_STANDARDIZED:
        raise InvalidInputError(
            "values_too_large",
            f'Values beyond {LARGEST_STANDARDIZED:g} overflow as they are. Set `standardize` to "columns".',
        )
    mean, deviation = column_moments(matrix)
    # A category's indicators share one scale, so that it weighs as one column and rare labels do not rule.
    shared = np.hypot.reduceat(deviation, np.flatnonzero(np.diff(groups, prepend=-1)))
    return Scaling(mode, mean, shared[groups])


def column_moments(matrix: Floats) -> tuple[Floats, Floats]:
    """The mean and the population deviation of each column's known cells, without overflow.

    A constant column gets its value and exactly 0; an empty one gets NaN and 0.
    """
    gaps = np.isnan(matrix)
    count = np.maximum(len(matrix) - gaps.sum(axis=0), 1)
    low, high = np.fmin.reduce(matrix, axis=0), np.fmax.reduce(matrix, axis=0)
    varies = high > low
    size = np.where(varies, np.maximum(np.abs(low), np.abs(high)), 1.0)
    shrunk = np.where(gaps | ~varies, 0.0, matrix)
    shrunk /= size
    mean = shrunk.sum(axis=0) / count
    shrunk -= mean
    shrunk *= ~gaps
    deviation = np.sqrt(np.einsum("ij,ij->j", shrunk, shrunk) / count)
    return np.where(varies, mean * size, low), deviation * size
