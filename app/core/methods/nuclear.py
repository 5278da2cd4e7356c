"""`nuclear`: Candès and Recht (2009). The least nuclear norm with every known cell within a tolerance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from app.core.arrays import Floats, Mask
from app.core.lowrank import fitting
from app.core.lowrank.iteration import Known, Solution, Stop, balanced_ridge
from app.core.lowrank.model import FactorModel, model_bytes
from app.core.lowrank.svd import Decomposer, shrink_by, singular_values
from app.core.method import Context, Estimate, Fit, Method, Parameters
from app.core.runtime import Runtime
from app.core.tuning import Tuned

GAP = 5e-5
TUNING = Stop(tolerance=3e-3, max_iterations=150)
# Of the known cells' deviation from their column means.
TOLERANCE_SHARES = (1.0, 0.3, 0.1, 0.001)
CHECK_EVERY = 10
RELAXATION = 1.7
# A threshold that keeps changing would void the guarantee of convergence.
BALANCED_ITERATIONS = 300


class NuclearParameters(Parameters):
    name: Literal["nuclear"] = "nuclear"
    tolerance: fitting.Threshold | None = Field(
        default=None,
        description="How far the estimate may lie from each known cell, in standardized units. "
        "By default, tuned.",
    )
    max_iterations: fitting.MaxIterations = 3000


@dataclass(frozen=True)
class Certificate:
    """A matrix that meets the constraints, its nuclear norm, and a bound that no such matrix can beat."""

    feasible: Floats
    norm: float
    lower_bound: float


def solve(known: Known, tolerance: float, stop: Stop, runtime: Runtime) -> tuple[Solution, Certificate]:
    """Douglas-Rachford splitting between the norm and the constraints, until the duality gap closes."""
    low = np.where(known.gaps, -np.inf, known.matrix - tolerance)
    high = np.where(known.gaps, np.inf, known.matrix + tolerance)
    state = np.clip(known.means * known.gaps, low, high)
    threshold = 0.5 * float(np.median(singular_values(state))) + 3e-4 * known.norm
    decompose, errors = Decomposer(exact=True), []
    for iteration in range(1, stop.max_iterations + 1):
        factors = decompose(state, shrink_by(threshold))
        estimate = factors.product()
        reflected = 2 * estimate - state
        feasible = np.clip(reflected, low, high)
        residual = known.residual(estimate)
        errors.append(known.rmse(residual))
        runtime.progress(iteration / (iteration + 100))
        step = feasible - estimate
        if iteration % CHECK_EVERY == 0 or iteration == stop.max_iterations:
            multipliers = feasible - reflected
            certificate = _certify(known, tolerance, np.clip(estimate, low, high), multipliers)
            if converged := certificate.norm - certificate.lower_bound <= stop.tolerance * certificate.norm:
                break
            if iteration <= BALANCED_ITERATIONS:
                change = _rebalance(step, multipliers != 0)
                state, threshold = estimate + change * (state - estimate), change * threshold
                continue
        state += RELAXATION * step
    ridge = balanced_ridge(1 / factors.values, factors, residual)
    return Solution(factors, ridge, tuple(errors), converged), certificate


def _rebalance(step: Floats, binding: Mask) -> float:
    """The factor on the threshold that evens out the step's two parts: a large one moves the free cells."""
    bound, free = float(np.linalg.norm(step[binding])), float(np.linalg.norm(step[~binding]))
    return float(np.clip(np.sqrt(1.5 * free / bound), 1 / 3, 3)) if bound and free else 1.0


def _certify(known: Known, tolerance: float, feasible: Floats, multipliers: Floats) -> Certificate:
    """Any multipliers that are 0 at the gaps give a bound, once scaled to a spectral norm of 1."""
    worth = float(np.vdot(multipliers, known.zero_filled) - tolerance * np.abs(multipliers).sum())
    bound = max(worth, 0.0) / (float(singular_values(multipliers)[0]) or 1.0)
    return Certificate(feasible, float(singular_values(feasible).sum()), bound)


def _choose_tolerance(known: Known, context: Context) -> Tuned[float]:
    def solver(visible: Known, runtime: Runtime) -> Callable[[float], Solution]:
        return lambda tolerance: solve(visible, tolerance, TUNING, runtime)[0]

    deviation = known.deviation()
    # The first lets the matrix be 0, which stands for column means.
    candidates = [float(np.abs(known.zero_filled).max()), *(deviation * share for share in TOLERANCE_SHARES)]
    return fitting.choose(known, candidates, solver, context, patience=len(candidates))


def fit(matrix: Floats, parameters: NuclearParameters, context: Context) -> Fit:
    given = parameters.tolerance
    known = fitting.admit(matrix, parameters.name, min(matrix.shape), 600 if given is None else 300, context)
    tuned = _choose_tolerance(known, context) if given is None else Tuned(given)
    stop = Stop(GAP, parameters.max_iterations)
    solution, certificate = solve(known, tuned.choice, stop, fitting.after_tuning(tuned, context))
    details = {
        "nuclear_norm": certificate.norm,
        "lower_bound": certificate.lower_bound,
        "status": "optimal" if solution.converged else "iteration_limit",
        **tuned.details("tolerance"),
    }
    used = parameters.model_copy(update={"tolerance": tuned.choice})
    result = fitting.assemble(solution, known, used, tuned, details, context)
    levels = None if context.level_rows is None else certificate.feasible[None, context.level_rows]
    return replace(result, estimate=Estimate(result.estimate.values, levels=levels))


METHOD = Method(
    NuclearParameters,
    fit,
    FactorModel,
    summary="The matrix of least nuclear norm that matches the known cells, with a proof of optimality.",
    when_to_pick="Known cells that are exact, or whose error has a hard bound, in a matrix of modest size.",
    model_bytes=model_bytes,
    level_count=lambda _: 1,
)
