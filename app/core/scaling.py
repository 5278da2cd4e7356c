"""To standardized units and back, in float64."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Floats, Indices, Mask
from app.core.compiled import kernel
from app.core.errors import InvalidInputError
from app.core.groups import group_starts
from app.core.method import Standardize

# Sums of squares of such values stay finite.
LARGEST_STANDARDIZED = 1e100
_LARGEST = np.finfo(np.float64).max
# Below half the spacing of the largest doubles, so that adding it to one of them overflows nothing.
_HUGE = 1e291


@dataclass(frozen=True)
class Units:
    """A centre and a scale that broadcast over a matrix. A scale of 0 marks a constant."""

    centre: Floats
    scale: Floats

    @np.errstate(over="ignore")
    def standardize(self, matrix: Floats) -> Floats:
        if (shrink := self._shrink) is None:
            standardized = matrix - self.centre
            standardized /= self._divisor
        else:
            standardized = (matrix * shrink - self.centre * shrink) / (self._divisor * shrink)
        if self._varies is not None:
            standardized.clip(-1, 1, out=standardized, where=~self._varies)
            standardized *= self._varies
        return _within(standardized, LARGEST_STANDARDIZED)

    @np.errstate(over="ignore")
    def restore(self, standardized: Floats) -> Floats:
        if (shrink := self._shrink) is None:
            restored = np.multiply(standardized, self.scale, dtype=np.float64)
            restored += self.centre
        else:
            restored = (standardized * (self.scale * shrink) + self.centre * shrink) / shrink
        return _within(restored, _LARGEST)

    @cached_property
    def _shrink(self) -> Floats | None:
        """A half where the centre is so large that a cell's distance from it may overflow."""
        huge = np.abs(self.centre) > _HUGE
        return np.where(huge, 0.5, 1.0) if huge.any() else None

    @cached_property
    def _divisor(self) -> Floats:
        return np.where(self.scale > 0, self.scale, 1.0)

    @cached_property
    def _varies(self) -> Mask | None:
        """None where nothing is constant."""
        return None if self.scale.all() else self.scale > 0


def _within(values: Floats, limit: float) -> Floats:
    return values.clip(-limit, limit, out=values)


@dataclass(frozen=True)
class Scaling:
    mode: Standardize
    mean: Annotated[Floats, Axes("columns")]
    deviation: Annotated[Floats, Axes("columns")]

    def units(self, rows: Floats) -> Units:
        """The units of these rows. Standardized by rows, an empty row has none: its centre is NaN."""
        if self.mode != "rows":
            return self._fixed_units
        mean, deviation = column_moments(rows.T)
        return Units(mean[:, None], deviation[:, None])

    def standardized_deviation(self) -> Floats:
        """(columns,) About how far each column's standardized cells lie from their mean."""
        if self.mode == "none":
            return self.deviation
        return np.asarray((self.deviation > 0) | (self.mode == "rows"), dtype=np.float64)

    @cached_property
    def _fixed_units(self) -> Units:
        return Units(self.mean, self.deviation) if self.mode == "columns" else Units(np.zeros(1), np.ones(1))


def fit_scaling(matrix: Floats, mode: Standardize, groups: Indices) -> Scaling:
    if mode == "none" and np.nanmax(np.abs(matrix)) > LARGEST_STANDARDIZED:
        raise InvalidInputError(
            "values_too_large",
            f'Values beyond {LARGEST_STANDARDIZED:g} overflow as they are. Set `standardize` to "columns".',
        )
    mean, deviation = column_moments(matrix)
    # A category's indicators share one scale, so that it weighs as one column and rare labels do not rule.
    shared = np.hypot.reduceat(deviation, group_starts(groups))
    return Scaling(mode, mean, shared[groups])


def column_moments(matrix: Floats) -> tuple[Floats, Floats]:
    """The mean and the population deviation of each column's known cells, without overflow.

    A constant column gets its value and exactly 0; an empty one gets NaN and 0.
    """
    low, high = column_ranges(matrix)
    varies = high > low
    size = np.where(varies, np.maximum(np.abs(low), np.abs(high)), 1.0)
    # A power of two divides exactly, and this one has a finite inverse.
    size = np.ldexp(0.5, np.frexp(size)[1].clip(-1000, 1022))
    mean, deviation = _shrunk_moments(np.ascontiguousarray(matrix), 1 / size)
    return np.where(varies, (mean * size).clip(low, high), low), np.where(varies, deviation, 0.0) * size


def column_ranges(matrix: Floats) -> tuple[Floats, Floats]:
    """NaN for an empty column."""
    low, high = _ranges(np.ascontiguousarray(matrix))
    return np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan)


@kernel
def _ranges(matrix: Floats) -> tuple[Floats, Floats]:
    """numpy's reductions are slow down a narrow matrix. A gap fails both comparisons."""
    rows, columns = matrix.shape
    low, high = np.full(columns, np.inf), np.full(columns, -np.inf)
    for row in range(rows):
        for column in range(columns):
            value = matrix[row, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
    return low, high


@kernel
def _shrunk_moments(matrix: Floats, shrink: Floats) -> tuple[Floats, Floats]:
    rows, columns = matrix.shape
    count, mean, deviation = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    for row in range(rows):
        for column in range(columns):
            value = matrix[row, column] * shrink[column]
            count[column] += 0.0 if np.isnan(value) else 1.0
            mean[column] += 0.0 if np.isnan(value) else value
    for column in range(columns):
        mean[column] /= count[column]
    for row in range(rows):
        for column in range(columns):
            value = matrix[row, column] * shrink[column] - mean[column]
            deviation[column] += 0.0 if np.isnan(value) else value * value
    for column in range(columns):
        deviation[column] = np.sqrt(deviation[column] / count[column])
    return mean, deviation
