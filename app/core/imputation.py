"""The steps of a fit that all methods share, from a matrix in the caller's units to its fill."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.core.arrays import Floats, Indices
from app.core.errors import InvalidInputError
from app.core.evidence import find_evidence
from app.core.factors import sample_rows
from app.core.groups import are_numbers
from app.core.imputer import Batch, Extras, Filled, Imputer, cannot_draw, split_progress, take_columns
from app.core.method import Context, Method, Parameters, Report
from app.core.notices import Notice
from app.core.quality import Quality, measure_quality
from app.core.runtime import Runtime
from app.core.scaling import fit_scaling
from app.core.tuning import hold_out
from app.core.uncertainty import calibrate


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
    if extras.draws and not method.can_draw:
        raise cannot_draw()
    groups = np.arange(matrix.shape[1]) if problem.groups is None else problem.groups
    gaps = np.isnan(matrix)
    used = np.flatnonzero(~gaps.all(axis=0))
    if len(used) == 0:
        raise InvalidInputError("no_known_cell", "Every cell is missing. Send at least one known value.")
    present_groups, used_groups = np.unique(groups[used], return_inverse=True)
    mode = problem.parameters.scaling_mode()
    known_columns = take_columns(matrix, used)
    scaling = fit_scaling(known_columns, mode, used_groups)
    units = scaling.units(known_columns)
    standardized = units.standardize(known_columns)
    batch = Batch(standardized, units, take_columns(gaps, used))

    fitting, drawing = split_progress(runtime, extras)
    context = Context(used_groups, extras.seed, extras.rows_with_levels if extras.levels else None, fitting)
    fit = method.fit(standardized, problem.parameters, context)
    report, held_out = fit.report, fit.held_out
    if held_out is None and extras.coverage is not None:
        held_out = hold_out(method.fit, standardized, report.parameters, replace(context, runtime=drawing))
        drawing = drawing.between(1, 1)

    notices = list(report.notices)
    if report.converged is False:
        message = "The iteration stopped before it converged. Raise `max_iterations` or `tolerance`."
        notices.append(Notice("not_converged", message))
    deviation = scaling.standardized_deviation()
    quality = calibration = None
    if held_out is not None:
        calibration = calibrate(standardized, held_out, deviation, are_numbers(used_groups))
        quality = measure_quality(standardized, held_out, units, used_groups, present_groups)
        notices += quality.notices()
    sample = (
        sample_rows(standardized, fit.estimate.values, deviation, extras.seed) if method.can_draw else None
    )
    evidence = find_evidence(standardized, batch.gaps)
    imputer = Imputer(groups, used, scaling, evidence, method.reads_the_row, fit.model, calibration, sample)
    filled = imputer.finish(matrix, batch, fit.estimate, notices, extras, drawing)
    report = replace(report, parameters=report.parameters.model_copy(update={"standardize": mode}))
    return Imputation(imputer, filled, report, quality)
