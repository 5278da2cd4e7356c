"""`optspace`: Keshavan, Montanari and Oh (2010). Trim, start from the spectrum, descend on both subspaces."""

from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from app.core.arrays import Floats
from app.core.budget import require_time
from app.core.lowrank import fitting
from app.core.lowrank.guard import fit_guarded
from app.core.lowrank.iteration import LEAST_STEP, Completion, Known, Solution, Stop
from app.core.lowrank.model import FactorModel, model_bytes, regress
from app.core.lowrank.svd import Decomposer, Factors, above_rounding, keep_first
from app.core.method import Context, Fit, Method
from app.core.runtime import Runtime

# An error this many times that of a rough projection marks a local minimum.
LODGED = 1.2


class OptSpaceParameters(fitting.FixedRankParameters):
    name: Literal["optspace"] = "optspace"
    tolerance: float = Field(
        default=1e-5,
        ge=0,
        description="Stop when a step lowers the error on known cells by less than this share.",
    )


def spectral_start(known: Known, rank: int) -> Factors:
    """Rows and columns with twice their share of known cells would rule the spectrum, so they are trimmed."""
    present = ~known.gaps
    rows, columns = present.shape
    # Around the means: gaps that count as 0 would turn an offset into noise.
    deviations = known.residual(known.means) * (present.size / known.count)
    deviations[present.sum(axis=1) > 2 * known.count / rows] = 0
    deviations[:, present.sum(axis=0) > 2 * known.count / columns] = 0
    start = Decomposer()(deviations + known.means, keep_first(rank))
    return start if len(start.values) == rank else Decomposer()(known.mean_filled(), keep_first(rank))


def _refit_left(matrix: Floats, right: Floats, ridge: Floats, runtime: Runtime) -> Factors:
    left, values, rotation = np.linalg.svd(regress(matrix, right, ridge, runtime), full_matrices=False)
    kept = above_rounding(values)
    return Factors(left[:, kept], values[kept], right @ rotation[kept].T, values[kept])


def descend(known: Known, start: Solution, parameters: OptSpaceParameters, runtime: Runtime) -> Solution:
    """Each step solves for one subspace exactly, then for the other, so there is no line search."""
    stop, regularize = parameters.stop(), bool(parameters.regularize)
    factors, centre = start.factors, start.centre
    error = known.rmse(known.residual(factors.product() + centre))
    exact = LEAST_STEP * known.rmse(known.zero_filled)
    errors: list[float] = []
    converged = False
    while not converged and len(errors) < stop.max_iterations:
        share = len(errors) / (len(errors) + 10)
        refit = factors
        deviations = known.matrix - centre
        for matrix in (deviations.T, deviations):
            ridge = known.ridge(refit.values, error) * (regularize * len(matrix) / max(matrix.shape))
            # Bounded, so that a weak factor outlives the first steps, whose error overstates the noise.
            refit = _refit_left(matrix, refit.left, ridge / (1 + ridge), runtime.between(share, share))
        estimate, refit_centre = refit.product(), centre
        if parameters.fits_intercepts():
            refit_centre = np.nanmean(known.matrix - estimate, axis=0)
        refit_error = known.rmse(known.residual(estimate + refit_centre))
        gain = error - refit_error if errors else np.inf
        converged = gain <= stop.tolerance * error or refit_error <= exact
        if gain >= 0:
            factors, centre, error = refit, refit_centre, refit_error
            errors.append(error)
    return Solution(factors, known.ridge(factors.values, error), tuple(errors), converged, centre)


def fit(matrix: Floats, parameters: OptSpaceParameters, context: Context) -> Fit:
    known, tuned, used = fitting.settle_rank(matrix, parameters, context)
    rank, (rows, columns) = tuned.choice, matrix.shape
    step_seconds = matrix.size * (2e-8 + 2e-10 * rank**2) + (rows + columns) * (5e-7 + 1e-10 * rank**3)
    require_time(10 * step_seconds, parameters.name, matrix.shape, context.runtime)
    runtime = fitting.after_tuning(tuned, context)
    solution = descend(
        known, Solution(spectral_start(known, rank), np.zeros(rank)), used, runtime.between(0, 0.6)
    )
    # With few known cells, the descent can lodge in a poor local minimum that projections avoid.
    rough = Stop(fitting.TUNING.tolerance, min(fitting.TUNING.max_iterations, used.max_iterations))
    completion = Completion(known, runtime.between(0.6, 0.7), used.fits_intercepts())
    rival = completion.hard(rank, bool(used.regularize), rough)
    if solution.errors[-1] > LODGED * rival.errors[-1]:
        solution = descend(known, rival, used, runtime.between(0.7, 1))
    details = {"errors": list(solution.errors), **tuned.details("rank")}
    return fitting.assemble(solution, known, used, tuned, details, context)


METHOD = Method(
    OptSpaceParameters,
    partial(fit_guarded, fit),
    FactorModel,
    summary="A spectral start, then descent on the row and column subspaces.",
    when_to_pick="A small rank where most of the cells are missing.",
    model_bytes=model_bytes,
    level_count=lambda _: 1,
)
