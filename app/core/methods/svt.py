"""`svt`: singular value thresholding, as a proximal iteration or as in Cai, Candès and Shen (2010)."""

from typing import Literal

import numpy as np
from pydantic import Field

from app.core.arrays import Floats
from app.core.lowrank import fitting
from app.core.lowrank.iteration import Completion, Known, Momentum, Solution, Stop, balanced_ridge
from app.core.lowrank.model import FactorModel, model_bytes
from app.core.lowrank.svd import Decomposer, largest_singular_value, shrink_by
from app.core.method import Context, Fit, Method
from app.core.runtime import Runtime
from app.core.tuning import Tuned

# Of the largest singular value. As the threshold grows, the dual solution nears that of `nuclear`.
DUAL_SHARES = (0.001, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)


class SvtParameters(fitting.IterativeParameters):
    name: Literal["svt"] = "svt"
    lambda_: fitting.Threshold | None = Field(
        default=None, alias="lambda", description="The threshold on the singular values. By default, tuned."
    )
    algorithm: Literal["proximal", "dual"] = Field(
        default="proximal",
        description="`proximal` is `soft_impute` at one `lambda`. `dual` matches the known cells, to within "
        "`tolerance` times their norm.",
    )

    def refers_to_raw_matrix(self) -> bool:
        return self.lambda_ is not None


def solve_dual(known: Known, threshold: float, stop: Stop, runtime: Runtime) -> Solution:
    """Minimize threshold·‖X‖_* + ½‖X‖² with the known cells fixed, by ascent on their multipliers."""
    # Smaller multipliers give X = 0, so the steps up to them are skipped.
    multipliers = known.zero_filled * (1 + threshold / (largest_singular_value(known.zero_filled) or np.inf))
    decompose, momentum, errors = Decomposer(), Momentum(), []
    for iteration in range(stop.max_iterations):
        factors = decompose(multipliers, shrink_by(threshold))
        residual = known.residual(factors.product())
        errors.append(known.rmse(residual))
        runtime.progress(iteration / (iteration + 100))
        if converged := bool(np.linalg.norm(residual) <= stop.tolerance * known.norm):
            break
        multipliers = momentum(multipliers + residual, residual)
    ridge = balanced_ridge(factors.unshrunk / factors.values, factors, residual)
    return Solution(factors, ridge, tuple(errors), converged)


def _choose_dual(known: Known, context: Context) -> Tuned[float]:
    largest, rough = largest_singular_value(known.zero_filled), Stop(1e-3, 300)
    return fitting.choose(
        known,
        [largest * share for share in DUAL_SHARES],
        lambda visible, runtime: (
            lambda threshold: solve_dual(
                visible, threshold * fitting.sample_scale(visible, known), rough, runtime
            )
        ),
        context,
    )


def fit(matrix: Floats, parameters: SvtParameters, context: Context) -> Fit:
    dual, given = parameters.algorithm == "dual", parameters.lambda_
    iterations = (100 if given is None else 30) * (5 if dual else 1)
    known = fitting.admit(matrix, parameters.name, min(matrix.shape) if dual else None, iterations, context)
    if given is not None:
        tuned = Tuned(given)
    else:
        tuned = _choose_dual(known, context) if dual else fitting.choose_threshold(known, None, context)
    runtime = fitting.after_tuning(tuned, context)
    if dual:
        solution = solve_dual(known, tuned.choice, parameters.stop(), runtime)
    else:
        solution = Completion(known, runtime).soft(tuned.choice, parameters.stop())
    used = parameters.model_copy(update={"lambda_": tuned.choice})
    return fitting.assemble(solution, known, used, tuned, tuned.details("lambda"), context)


METHOD = Method(
    SvtParameters,
    fit,
    FactorModel,
    summary="Singular value thresholding at one penalty.",
    when_to_pick="As `soft_impute`, where one penalty is enough or the Cai-Candès-Shen iteration is wanted.",
    model_bytes=model_bytes,
    level_count=lambda _: 1,
)
