"""`hard_impute`: Mazumder, Hastie and Tibshirani (2010). Rank truncation, from the soft result."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from pydantic import Field

from app.core.arrays import Floats
from app.core.lowrank import fitting
from app.core.lowrank.guard import fit_guarded
from app.core.lowrank.iteration import Completion, Known, Solution, Stop
from app.core.lowrank.model import FactorModel, model_bytes
from app.core.method import Context, Fit, Method
from app.core.runtime import Runtime

# The soft result is only a start.
START_TOLERANCE = 0.3
START_ITERATIONS = 100


class HardImputeParameters(fitting.FixedRankParameters):
    name: Literal["hard_impute"] = "hard_impute"
    lambdas: fitting.Thresholds | None = Field(
        default=None,
        description="The penalties of the soft results to start from, one for each of the `levels`. "
        "By default, the largest singular value that the rank leaves out.",
    )
    lambda_: fitting.Threshold | None = Field(
        default=None, alias="lambda", description="The start of the fill. By default, the best of `lambdas`."
    )

    def refers_to_raw_matrix(self) -> bool:
        return self.rank is not None or self.lambdas is not None or self.lambda_ is not None


def fit(matrix: Floats, parameters: HardImputeParameters, context: Context) -> Fit:
    known, rank, used = fitting.settle_rank(matrix, parameters, context)
    given = used.lambdas if used.lambda_ is None else [used.lambda_]

    def solve(cells: Known, threshold: float | None, stop: Stop, runtime: Runtime) -> tuple[float, Solution]:
        completion = Completion(cells, runtime, used.fits_intercepts())
        left_out = completion.singular_value(rank.choice)
        threshold = left_out if threshold is None else threshold * fitting.sample_scale(cells, known)
        completion.soft(threshold, Stop(START_TOLERANCE, min(stop.max_iterations, START_ITERATIONS)))
        return threshold, completion.hard(rank.choice, bool(used.regularize), stop)

    def solver(visible: Known, runtime: Runtime) -> Callable[[float], Solution]:
        return lambda threshold: solve(visible, threshold, fitting.TUNING, runtime)[1]

    start = fitting.choose_given(known, given, solver, context) if given else None
    tuned = start if start and start.tried else rank
    runtime = fitting.after_tuning(tuned, context)
    chosen, best = solve(known, start.choice if start else None, used.stop(), runtime)
    lambdas = used.lambdas or [chosen]

    def path() -> list[Solution]:
        return [best if each == chosen else solve(known, each, used.stop(), runtime)[1] for each in lambdas]

    details = tuned.details("lambda") | rank.details("rank")
    reported = used.model_copy(update={"lambdas": lambdas, "lambda_": chosen})
    return fitting.assemble(best, known, reported, tuned, details, context, path)


METHOD = Method(
    HardImputeParameters,
    partial(fit_guarded, fit),
    FactorModel,
    summary="The best fit of a fixed rank, started from `soft_impute`.",
    when_to_pick="A clear rank with little noise, also with many gaps. It recovers an exact low-rank matrix.",
    model_bytes=model_bytes,
    level_count=lambda parameters: len(parameters.lambdas or [None]),
)
