"""`soft_impute`: Mazumder, Hastie and Tibshirani (2010), along a path of thresholds."""

from typing import Literal

from pydantic import Field

from app.core.arrays import Floats
from app.core.lowrank import fitting
from app.core.lowrank.iteration import Completion, Solution
from app.core.lowrank.model import FactorModel, model_bytes
from app.core.method import Context, Fit, Method
from app.core.tuning import Tuned


class SoftImputeParameters(fitting.IterativeParameters):
    name: Literal["soft_impute"] = "soft_impute"
    lambdas: fitting.Thresholds | None = Field(
        default=None,
        description="The penalties to choose from, one for each of the `levels`. By default, a path down "
        "from the largest singular value.",
    )
    lambda_: fitting.Threshold | None = Field(
        default=None,
        alias="lambda",
        description="The penalty of the fill. By default, the best of `lambdas`.",
    )

    def refers_to_raw_matrix(self) -> bool:
        return self.lambdas is not None or self.lambda_ is not None


def fit(matrix: Floats, parameters: SoftImputeParameters, context: Context) -> Fit:
    given = parameters.lambda_
    known = fitting.admit(matrix, parameters.name, None, 100 if given is None else 30, context)
    tuned = fitting.choose_threshold(known, parameters.lambdas, context) if given is None else Tuned(given)
    lambdas = parameters.lambdas or list(tuned.tried) or [tuned.choice]
    runtime = fitting.after_tuning(tuned, context)

    def solve(threshold: float) -> Solution:
        return Completion(known, runtime).soft(threshold, parameters.stop())

    best = solve(tuned.choice)
    used = parameters.model_copy(update={"lambdas": lambdas, "lambda_": tuned.choice})
    return fitting.assemble(
        best,
        known,
        used,
        tuned,
        tuned.details("lambda"),
        context,
        path=lambda: [best if threshold == tuned.choice else solve(threshold) for threshold in lambdas],
    )


METHOD = Method(
    SoftImputeParameters,
    fit,
    FactorModel,
    summary="Least squares on the known cells with a penalty on the nuclear norm.",
    when_to_pick="A noisy matrix whose singular values fall off gradually, such as an image or ratings.",
    model_bytes=model_bytes,
    level_count=lambda parameters: len(parameters.lambdas or fitting.THRESHOLD_SHARES),
)
