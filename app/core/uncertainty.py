"""How large each fill's error is likely to be, calibrated on hidden known cells, and intervals from that."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.special import stdtrit

from app.core.arrays import Axes, Floats, Indices, Mask
from app.core.holdout import SHARE
from app.core.method import HeldOut
from app.core.notices import Notice
from app.core.quality import FEW_CELLS

# A column's own hidden cells weigh against this many from the whole table.
PRIOR_CELLS = 10
# No cell's spread counts as less than this share of the usual one, since nothing is known exactly.
LEAST_SPREAD = 0.05
STEEPEST_TREND = 4.0
_TINY = 1e-100
# A normal variable's standard deviation over its mean absolute value.
_NORMAL_RATIO = math.sqrt(math.pi / 2)


@dataclass(frozen=True)
class Calibration:
    """The errors at hidden numbers, in standardized units. All else is worked out when it is first needed."""

    deviation: Annotated[Floats, Axes("columns")]
    columns: Annotated[Indices, Axes("hidden", below="columns")]
    errors: Annotated[Floats, Axes("hidden")]
    """The truth less the estimate."""
    spread: Annotated[Floats, Axes("hidden")] | None
    """The method's own guess at their size."""
    known_share: Annotated[Floats, Axes("hidden")]
    """How much of each cell's row the method saw."""

    @cached_property
    def _least_spread(self) -> Floats:
        deviation = np.maximum(self.deviation, _TINY)
        usual = 0.0
        if self.spread is not None and len(self.spread):
            usual = float(np.mean(self.spread / deviation[self.columns]))
        return np.maximum(LEAST_SPREAD * usual * deviation, _TINY)

    @cached_property
    def _trend(self) -> tuple[float, float]:
        """The usual known share of a row, and how fast the error's logarithm falls as that share rises."""
        if len(self.errors) < FEW_CELLS:
            return 1.0, 0.0
        sizes = np.abs(self.errors) / np.maximum(self.deviation, _TINY)[self.columns]
        sizes = np.minimum(sizes, np.quantile(sizes, 0.98))
        usual = float(self.known_share.mean())
        offsets = self.known_share - usual
        slope = -(offsets @ sizes) / max((offsets @ offsets) * sizes.mean(), _TINY)
        return usual, float(np.clip(slope, 0, STEEPEST_TREND))

    def _guess(self, columns: Indices, spread: Floats | None, known_share: Floats) -> Floats:
        """The method's own spread or, where it has none, one from how much of the row is known."""
        if spread is not None:
            return np.maximum(spread, self._least_spread[columns])
        usual, slope = self._trend
        growth: Floats = np.exp(slope * (usual - known_share.clip(0, 1)))
        return np.maximum(self.deviation, _TINY)[columns] * growth

    @cached_property
    def _fitted(self) -> tuple[Floats, Floats]:
        """The factor from each column's spread to its error, and each hidden cell's error over its scale."""
        ratios = self.errors / self._guess(self.columns, self.spread, self.known_share)
        sizes = _NORMAL_RATIO * np.abs(ratios)
        usual = max(float(sizes.mean()), _TINY) if len(sizes) else 1.0
        totals = np.bincount(self.columns, sizes, len(self.deviation)) + PRIOR_CELLS * usual
        counts = np.bincount(self.columns, minlength=len(self.deviation)) + PRIOR_CELLS
        # A cell is scored by a factor that it had no part in, as a real gap will be.
        others = (totals[self.columns] - sizes) / (counts[self.columns] - 1)
        return totals / counts, ratios / others

    @property
    def scores(self) -> Floats:
        """(hidden,) Errors in units of `scale`."""
        return self._fitted[1]

    def scale(self, gaps: Mask, spread: Floats | None, unsupported: Mask | None = None) -> Floats:
        """(rows, columns) About the standard deviation of each cell's error."""
        spread = None if self.spread is None else spread
        known_share = (~gaps).mean(axis=1, keepdims=True)
        scale = self._fitted[0] * self._guess(np.arange(gaps.shape[1]), spread, known_share)
        if spread is None:
            # In rows far emptier than the hidden cells' rows, the error nears the column's deviation.
            thinness = np.maximum(1 - known_share / max(self._trend[0], _TINY), 0)
            scale += thinness**2 * (self.deviation - scale)
        return scale if unsupported is None else np.where(unsupported, self.deviation, scale)

    def reach(self, coverage: float) -> Floats:
        """(columns,) The multiple of `scale` that holds this share of the errors (conformal prediction).

        Errors differ in shape from column to column, so one with enough hidden cells goes by its own.
        """
        sizes, starts, counts = self._sizes_by_column
        ranks = np.ceil(counts * coverage).astype(np.intp)
        own = counts >= _enough_cells(coverage)
        reach = np.full(len(counts), self._pooled_reach(coverage))
        reach[own] = sizes[(starts + ranks - 1)[own]]
        return reach

    @cached_property
    def _sizes_by_column(self) -> tuple[Floats, Indices, Indices]:
        sizes, counts = np.abs(self.scores), np.bincount(self.columns, minlength=len(self.deviation))
        return sizes[np.lexsort((sizes, self.columns))], counts.cumsum() - counts, counts

    def _pooled_reach(self, coverage: float) -> float:
        sizes = self._sorted_sizes
        count = len(sizes)
        rank = math.ceil((count + 1) * coverage)
        if rank <= count:
            return float(sizes[rank - 1])
        # Too few cells to show that quantile: go on from the largest, along Student's t.
        wanted, seen = stdtrit(max(count, 1), [(1 + coverage) / 2, 1 - 0.5 / (max(count, 1) + 1)])
        return float(sizes[-1] * wanted / seen if count else wanted)

    @cached_property
    def _sorted_sizes(self) -> Floats:
        return np.sort(np.abs(self.scores))

    def notices(self, coverage: float | None) -> list[Notice]:
        if len(self.errors) >= _enough_cells(coverage or 0):
            return []
        message = f"Only {len(self.errors)} numbers could be hidden, so intervals and draws are rough."
        return [Notice("calibration_uncertain", message)]


def _enough_cells(coverage: float) -> float:
    return max(FEW_CELLS, 2 / (1 - coverage))


def calibrate(standardized: Floats, held_out: HeldOut, deviation: Floats, numbers: Mask) -> Calibration:
    """`numbers` marks the columns that are no category's indicator. Constants tell nothing of errors."""
    use = (numbers & (deviation > 0))[held_out.columns]
    rows, columns = held_out.rows[use], held_out.columns[use].astype(np.intp)
    errors = standardized[rows, columns] - held_out.values[use]
    spread = None if held_out.spread is None else held_out.spread[use].astype(np.float64)
    distinct, places = np.unique(rows, return_inverse=True)
    known = (~np.isnan(standardized[distinct])).sum(axis=1)[places]
    hidden = np.bincount(held_out.rows)[rows]
    # A small table hides its cells in several rounds, so not all of a row's were hidden at once.
    together = np.minimum(hidden, 1 + np.ceil(2 * SHARE * known))
    return Calibration(deviation, columns, errors, spread, (known - together) / standardized.shape[1])
