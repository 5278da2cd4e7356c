"""`hard_impute`: Mazumder, Hastie and Tibshirani (2010). Rank truncation, from the soft result."""

from typing import Literal

from pydantic import Field

from app.core.arrays import Floats
from app.core.lowrank import fitting
from app.core.lowrank.iteration import Completion, Known, Solution, Stop
from app.core.lowrank.model import FactorModel, model_bytes
from app.core.lowrank.svd import singular_value
from app.core.method import Context, Fit, Method
from app.core.runtime import Runtime

# The soft result is only a start.
START_TOLERANCE = 0.1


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
    given = None if used.lambda_ is None else [used.lambda_]
    lambdas = used.lambdas or given or [singular_value(known.mean_filled(), rank.choice)]

    def solve(cells: Known, threshold: float, stop: Stop, runtime: Runtime) -> Solution:
        completion = Completion(cells, runtime)
        rough = Stop(START_TOLERANCE, min(stop.max_iterations, fitting.TUNING.max_iterations))
        completion.soft(threshold * fitting.sample_scale(cells, known), rough)
        return completion.hard(rank.choice, bool(used.regularize), stop)

    start = fitting.choose_given(
        known,
        given or lambdas,
        lambda visible, runtime: lambda threshold: solve(visible, threshold, fitting.TUNING, runtime),
        context,
    )
    tuned = start if start.tried else rank
    runtime = fitting.after_tuning(tuned, context)
    best = solve(known, start.choice, used.stop(), runtime)
    used = used.model_copy(update={"lambdas": lambdas, "lambda_": start.choice})
    return fitting.assemble(
        best,
        known,
        used,
        tuned,
        start.details("lambda") | rank.details("rank"),
        context,
        path=lambda: [
            best if each == start.choice else solve(known, each, used.stop(), runtime) for each in lambdas
        ],
    )


METHOD = Method(
    HardImputeParameters,
    fit,
    FactorModel,
    summary="The best fit of a fixed rank, started from `soft_impute`.",
    when_to_pick="A clear rank with little noise, also with many gaps. It recovers an exact low-rank matrix.",
    model_bytes=model_bytes,
    level_count=lambda parameters: len(parameters.lambdas or [None]),
)
