"""A fitted method: it fills new rows, and brings any estimate back to the caller's units."""

import zlib
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from app.core.arrays import Axes, Floats, Indices, Mask
from app.core.draws import Gaps, draw_errors
from app.core.errors import InvalidInputError, invalid_field
from app.core.evidence import Evidence
from app.core.factors import Sample
from app.core.groups import are_numbers
from app.core.method import Estimate, Model
from app.core.notices import Notice, positions
from app.core.runtime import Runtime
from app.core.scaling import Scaling, Units
from app.core.uncertainty import Calibration


@dataclass(frozen=True)
class Extras:
    """What a caller wants besides the fill."""

    levels: bool = False
    coverage: float | None = None
    """Intervals with this coverage."""
    draws: int = 0
    seed: int = 0
    level_rows: Indices | None = None
    """In a fit, the only rows that get `levels`."""

    @property
    def rows_with_levels(self) -> Indices | slice:
        return slice(None) if self.level_rows is None else self.level_rows


@dataclass(frozen=True)
class Filled:
    """In the caller's units and columns. NaN stays only where a notice says why."""

    values: Floats
    notices: tuple[Notice, ...]
    """Their `columns` are groups: columns of the table, not of the matrix."""
    levels: Floats | None = None
    """(scales, rows, columns)"""
    intervals: Floats | None = None
    """(2, rows, columns) The lower and the upper bounds, NaN at known cells and at categories."""
    draws: Floats | None = None
    """(draws, rows, columns) A drawn category has exactly one indicator at 1."""


@dataclass(frozen=True)
class Batch:
    """The rows being filled, in the columns that the method sees."""

    standardized: Floats
    units: Units
    gaps: Mask


@dataclass(frozen=True)
class Imputer:
    """A fitted method, with all that it needs to fill new rows."""

    groups: Annotated[Indices, Axes("all_columns", below="all_columns")]
    used: Annotated[Indices, Axes("columns", below="all_columns")]
    """The columns that had a known cell."""
    scaling: Scaling
    evidence: Evidence
    reads_the_row: bool
    model: Model
    calibration: Calibration | None
    """None where no known cell was hidden."""
    sample: Sample | None
    """None where the method cannot draw."""

    def __post_init__(self) -> None:
        if not len(self.used) or (np.diff(self.used) < 1).any() or (np.diff(self.groups) < 0).any():
            raise ValueError("the model has no columns, or they are out of order")

    def fill(self, rows: Floats, extras: Extras, runtime: Runtime) -> Filled:
        if extras.draws and self.sample is None:
            raise cannot_draw()
        used = take_columns(rows, self.used)
        units = self.scaling.units(used)
        standardized, notices = units.standardize(used), []
        if (far := self.evidence.far_cells(standardized)) is not None:
            standardized = self.evidence.reined_in(standardized, far)
            message = "These cells lie far outside the training data, so their rows' fills are less sure."
            columns = tuple(np.unique(self.groups[self.used[far.any(axis=0)]]).tolist())
            notices.append(Notice("outside_training_data", message, positions(far.any(axis=1)), columns))
        batch = Batch(standardized, units, np.isnan(used))
        filling, drawing = split_progress(runtime, extras)
        estimate = self.model.fill(batch.standardized, filling, extras.levels)
        return self.finish(rows, batch, estimate, notices, extras, drawing)

    def finish(
        self,
        rows: Floats,
        batch: Batch,
        estimate: Estimate,
        notices: list[Notice],
        extras: Extras,
        runtime: Runtime,
    ) -> Filled:
        """Back to the caller's units, with the fallbacks applied and the known cells as they came."""
        fills = batch.units.restore(estimate.values)
        by_rows = self.scaling.mode == "rows"
        unsupported = self.evidence.unsupported(batch.gaps) if self.reads_the_row and not by_rows else None
        if estimate.unsupported is not None and estimate.unsupported.any() and not by_rows:
            unsupported = estimate.unsupported if unsupported is None else unsupported | estimate.unsupported
        if unsupported is not None:
            np.copyto(fills, self.scaling.mean, where=unsupported)
            message = "Nothing known in these rows bears on their gaps, which got the column mean."
            notices.append(Notice("no_evidence", message, rows=positions(unsupported.any(axis=1))))
        if by_rows and (empty_rows := positions(batch.gaps.all(axis=1))):
            message = "Standardized by rows, a row with no known cell has no unit, so it stays empty."
            notices.append(Notice("empty_row", message, rows=empty_rows))
        if len(self.used) < len(self.groups):
            empty = np.setdiff1d(self.groups, self.groups[self.used])
            message = "These columns had no known cell to learn from, so their gaps stay empty."
            notices.append(Notice("empty_column", message, columns=tuple(empty.tolist())))

        intervals = draws = None
        if extras.coverage is not None or extras.draws:
            if self.calibration is None:
                raise _cannot_calibrate()
            notices += self.calibration.notices(extras.coverage)
            scale = self.calibration.scale(batch.gaps, estimate.spread, unsupported)
            if self.sample is not None:
                self.sample.widen(scale, batch.gaps, self.calibration.deviation, runtime.between(0, 0.3))
            around, groups = Units(fills, batch.units.scale), self.groups[self.used]
            if extras.coverage is not None:
                reach = self.calibration.reach(extras.coverage) * scale
                reach[~(batch.gaps & are_numbers(groups))] = np.nan
                intervals = self._widen(around.restore(np.stack([-reach, reach])))
            if extras.draws and self.sample is not None:
                completed = np.where(batch.gaps, estimate.values, batch.standardized)
                gaps = Gaps(batch.gaps, completed, scale, fills, zlib.crc32(np.nan_to_num(rows).tobytes()))
                errors = draw_errors(
                    self.sample,
                    self.calibration,
                    groups,
                    gaps,
                    extras.draws,
                    extras.seed,
                    runtime.between(0.3, 1),
                )
                draws = self._complete(np.where(are_numbers(groups), around.restore(errors), errors), rows)
        levels = None
        if estimate.levels is not None:
            chosen = extras.rows_with_levels
            levels = self.scaling.units(take_columns(rows[chosen], self.used)).restore(estimate.levels)
            if unsupported is not None:
                np.copyto(levels, self.scaling.mean, where=unsupported[chosen])
            levels = self._widen(levels)
        return Filled(self._complete(fills, rows), tuple(notices), levels, intervals, draws)

    def _complete(self, fills: Floats, rows: Floats) -> Floats:
        values = self._widen(fills)
        np.copyto(values, rows, where=rows == rows)  # Only a gap differs from itself.
        return values

    def _widen(self, values: Floats) -> Floats:
        if len(self.used) == len(self.groups):
            return values
        wide = np.full((*values.shape[:-1], len(self.groups)), np.nan)
        wide[..., self.used] = values
        return wide


def cannot_draw() -> InvalidInputError:
    detail = "This method cannot give honest `draws`, since it does not model its errors. Use `pyramid`."
    return invalid_field("draws", detail, "cannot_draw")


def _cannot_calibrate() -> InvalidInputError:
    return InvalidInputError(
        "cannot_calibrate",
        "Intervals and draws rest on known cells that were hidden from the fit, and none were. Send more "
        'known cells or, for a stored model, fit it again with `include: ["intervals"]`.',
    )


def split_progress(runtime: Runtime, extras: Extras) -> tuple[Runtime, Runtime]:
    if not extras.draws and extras.coverage is None:
        return runtime, runtime
    return runtime.between(0, 0.7), runtime.between(0.7, 1)


def take_columns(matrix: Any, columns: Indices) -> Any:
    return matrix if len(columns) == matrix.shape[1] else matrix.take(columns, axis=1)
