"""The steps that all methods share, from a matrix in the caller's units to its fill."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from app.core.arrays import Axes, Floats, Indices, Mask
from app.core.errors import InvalidInputError
from app.core.evidence import Evidence, find_evidence
from app.core.method import Context, Estimate, Method, Model, Parameters, Report
from app.core.notices import Notice
from app.core.quality import Quality, measure_quality
from app.core.runtime import Runtime
from app.core.scaling import Scaling, Units, fit_scaling


@dataclass(frozen=True)
class Extras:
    """What a caller wants besides the fill."""

    levels: bool = False
    coverage: float | None = None
    """Intervals with this coverage."""
    draws: int = 0
    seed: int = 0


@dataclass(frozen=True)
class Filled:
    """In the caller's units and columns. NaN stays only where a notice says why."""

    values: Floats
    notices: tuple[Notice, ...]
    """Their `columns` are groups: columns of the table, not of the matrix."""
    levels: Floats | None = None
    """(scales, rows, columns)"""
    intervals: Floats | None = None
    """(2, rows, columns) The lower and the upper bounds, NaN at known cells."""
    draws: Floats | None = None
    """(draws, rows, columns) A drawn category has exactly one indicator at 1."""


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

    def fill(self, rows: Floats, extras: Extras, runtime: Runtime) -> Filled:
        used = _take(rows, self.used)
        units = self.scaling.units(used)
        standardized = units.standardize(used)
        filled = self.finish(rows, units, self.model.fill(standardized, runtime, extras.levels))
        outside = self.evidence.outside(standardized)
        if not outside.any():
            return filled
        message = "These rows lie far outside the training data, so their fills are extrapolations."
        notice = Notice("outside_training_data", message, rows=_where(outside))
        return replace(filled, notices=(*filled.notices, notice))

    def finish(self, rows: Floats, units: Units, estimate: Estimate) -> Filled:
        """Back to the caller's units, with the fallbacks applied and the known cells as they came."""
        gaps = np.isnan(rows)
        fills = units.restore(estimate.values)
        notices = []
        if self.reads_the_row and self.scaling.mode != "rows":
            unsupported = self.evidence.unsupported(_take(gaps, self.used))
            if unsupported.any():
                np.copyto(fills, self.scaling.mean, where=unsupported)
                message = "Nothing known in these rows bears on their gaps, which got the column mean."
                notices.append(Notice("no_evidence", message, rows=_where(unsupported.any(axis=1))))
        if self.scaling.mode == "rows" and (empty_rows := np.isnan(units.centre[:, 0])).any():
            message = "Standardized by rows, a row with no known cell has no unit, so it stays empty."
            notices.append(Notice("empty_row", message, rows=_where(empty_rows)))
        if len(self.used) < len(self.groups):
            empty = np.setdiff1d(self.groups, self.groups[self.used])
            message = "These columns had no known cell to learn from, so their gaps stay empty."
            notices.append(Notice("empty_column", message, columns=tuple(empty.tolist())))
        values = self._widen(fills)
        np.copyto(values, rows, where=~gaps)
        levels = None if estimate.levels is None else self._widen(units.restore(estimate.levels))
        return Filled(values, tuple(notices), levels)

    def _widen(self, values: Floats) -> Floats:
        if len(self.used) == len(self.groups):
            return values
        wide = np.full((*values.shape[:-1], len(self.groups)), np.nan)
        wide[..., self.used] = values
        return wide


@dataclass(frozen=True)
class Imputation:
    imputer: Imputer
    filled: Filled
    """Its notices include the report's and the quality's."""
    report: Report
    quality: Quality | None


@dataclass(frozen=True)
class Problem:
    """A matrix to fill, and how."""

    matrix: Floats
    """(rows, columns) float64 in C order, with NaN for gaps and no infinity."""
    method: Method[Any]
    parameters: Parameters
    groups: Indices | None = None
    """As `Context.groups`. None where every column is a number."""
    extras: Extras = field(default_factory=Extras)


def impute(problem: Problem, runtime: Runtime) -> Imputation:
    matrix, method, extras = problem.matrix, problem.method, problem.extras
    groups = np.arange(matrix.shape[1]) if problem.groups is None else problem.groups
    used = np.flatnonzero(~np.isnan(matrix).all(axis=0))
    if len(used) == 0:
        raise InvalidInputError("no_known_cell", "Every cell is missing. Send at least one known value.")
    present_groups, used_groups = np.unique(groups[used], return_inverse=True)
    mode = problem.parameters.scaling_mode()
    known_columns = _take(matrix, used)
    scaling = fit_scaling(known_columns, mode, used_groups)
    units = scaling.units(known_columns)
    standardized = units.standardize(known_columns)

    fit = method.fit(
        standardized, problem.parameters, Context(used_groups, extras.seed, extras.levels, runtime)
    )

    imputer = Imputer(groups, used, scaling, find_evidence(standardized), method.reads_the_row, fit.model)
    filled = imputer.finish(matrix, units, fit.estimate)
    notices = [*filled.notices, *fit.report.notices]
    if fit.report.converged is False:
        message = "The iteration stopped before it converged. Raise `max_iterations` or `tolerance`."
        notices.append(Notice("not_converged", message))
    quality = None
    if fit.held_out is not None:
        quality = measure_quality(standardized, fit.held_out, units, used_groups)
        renumbered = (replace(column, group=int(present_groups[column.group])) for column in quality.columns)
        quality = replace(quality, columns=tuple(renumbered))
        notices += quality.notices()
    report = replace(fit.report, parameters=fit.report.parameters.model_copy(update={"standardize": mode}))
    return Imputation(imputer, replace(filled, notices=tuple(notices)), report, quality)


def _take(matrix: Any, columns: Indices) -> Any:
    return matrix if len(columns) == matrix.shape[1] else matrix.take(columns, axis=1)


def _where(flags: Mask | np.bool_) -> tuple[int, ...]:
    return tuple(np.flatnonzero(flags).tolist())
