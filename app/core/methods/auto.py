"""`auto`: a blend of methods of different kinds, weighted on hidden known cells."""

import time
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.optimize import nnls

from app.core.arrays import Floats
from app.core.errors import TooLargeError
from app.core.holdout import hiding_rounds
from app.core.method import Context, Estimate, Fit, HeldOut, Method, Model, Parameters, Report
from app.core.methods import hard_impute, knn, pyramid, soft_impute
from app.core.notices import Notice
from app.core.runtime import Runtime
from app.core.tuning import clearly_better, hold_out

Member = Literal["pyramid", "soft_impute", "hard_impute", "knn"]
MEMBERS: dict[Member, Method[Any]] = {
    "pyramid": pyramid.METHOD,
    "soft_impute": soft_impute.METHOD,
    "hard_impute": hard_impute.METHOD,
    "knn": knn.METHOD,
}
"""The other methods solve the same problems as these, or rougher ones."""

# A rival of `pyramid` that expects to need longer is left out.
RIVAL_SECONDS = 30.0
LEAST_WEIGHT = 0.02


class AutoParameters(Parameters):
    name: Literal["auto"] = "auto"
    weights: dict[Member, Annotated[float, Field(gt=0, le=1)]] | None = Field(
        default=None,
        min_length=1,
        description="Each method's relative share of the fill. By default, fitted on hidden cells.",
    )


@dataclass(frozen=True)
class AutoModel:
    weights: tuple[float, ...]
    members: tuple[Model, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.members) == len(self.weights) or min(self.weights) <= 0:
            raise ValueError("each member of a blend needs one positive weight")

    def blend(self, estimates: list[Estimate]) -> Estimate:
        """Only `pyramid` knows which cells are hard, and that holds for a blend with it too."""
        spread = next((estimate.spread for estimate in estimates if estimate.spread is not None), None)
        return Estimate(np.average([estimate.values for estimate in estimates], 0, self.weights), spread)

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        steps = _steps(runtime, len(self.members))
        return self.blend([member.fill(rows, step) for member, step in zip(self.members, steps, strict=True)])


def _steps(runtime: Runtime, count: int) -> list[Runtime]:
    return [runtime.between(step / count, (step + 1) / count) for step in range(count)]


def _fit_member(name: Member, matrix: Floats, parameters: AutoParameters, context: Context) -> Fit:
    method = MEMBERS[name]
    return method.fit(matrix, method.parameters(standardize=parameters.scaling_mode()), context)


def _audition(
    matrix: Floats, parameters: AutoParameters, context: Context
) -> tuple[dict[Member, Fit], dict[Member, str]]:
    """Fit each member, with its estimates of the same hidden cells; and say why the others were left out."""
    rounds = hiding_rounds(matrix, context.groups, context.seed)
    cells = np.concatenate([np.empty((2, 0)), *(np.nonzero(hidden) for hidden in rounds)], axis=1)
    fits: dict[Member, Fit] = {}
    skipped: dict[Member, str] = {}
    for name, runtime in zip(MEMBERS, _steps(context.runtime, len(MEMBERS)), strict=True):
        if fits:
            now = time.monotonic()
            runtime = replace(runtime, deadline=now + min(RIVAL_SECONDS, (runtime.deadline - now) / 4))
        try:
            first, second = (replace(context, runtime=half) for half in _steps(runtime, 2))
            result = _fit_member(name, matrix, parameters, first)
            held_out = result.held_out
            if held_out is None or not np.array_equal([held_out.rows, held_out.columns], cells):
                second = replace(second, runtime=replace(second.runtime, deadline=context.runtime.deadline))
                held_out = hold_out(MEMBERS[name].fit, matrix, result.report.parameters, second)
        except TooLargeError as refusal:
            if not fits:
                raise
            skipped[name] = refusal.detail
            continue
        fits[name] = replace(result, held_out=held_out)
    return fits, skipped


def choose_weights(errors: Floats) -> Floats:
    """From (cells, members) errors: the best convex blend, if it clearly beats the first member alone."""
    count = errors.shape[1]
    scaled = errors / (np.linalg.norm(errors, axis=0).min() or np.abs(errors).max() or 1.0)
    # Minimizing |Ew|² + (Σw - 1)² over w ≥ 0 gives a multiple of the best weights that sum to 1.
    weights: Floats = nnls(np.vstack([scaled, np.ones(count)]), np.append(np.zeros(len(errors)), 1.0))[0]
    weights[weights < LEAST_WEIGHT * weights.sum()] = 0
    weights /= weights.sum()
    return weights if clearly_better(errors @ weights, errors[:, 0]) else np.eye(count)[0]


def fit(matrix: Floats, parameters: AutoParameters, context: Context) -> Fit:
    context = replace(context, level_rows=None)
    weights, held_out = parameters.weights, None
    details: dict[str, Any] = {}
    if weights is not None:
        steps = zip(weights, _steps(context.runtime, len(weights)), strict=True)
        fits = {
            name: _fit_member(name, matrix, parameters, replace(context, runtime=step))
            for name, step in steps
        }
    else:
        fits, details["skipped"] = _audition(matrix, parameters, context)
        weights = {"pyramid": 1.0}
        if scored := [each.held_out for each in fits.values() if each.held_out is not None]:
            truth = matrix[scored[0].rows, scored[0].columns]
            errors = np.column_stack([each.values - truth for each in scored])
            shares = choose_weights(errors)
            weights = {name: float(share) for name, share in zip(fits, shares, strict=True) if share > 0}
            spread = scored[0].spread if "pyramid" in weights else None
            held_out = HeldOut(scored[0].rows, scored[0].columns, truth + errors @ shares, spread)
            details["rmse"] = dict(zip(fits, np.sqrt(np.mean(errors**2, axis=0)).tolist(), strict=True))
    chosen = [fits[name] for name in weights]
    model = AutoModel(tuple(weights.values()), tuple(each.model for each in chosen))
    details["chosen"] = [each.report.parameters.model_dump(mode="json") for each in chosen]
    parts = ", ".join(f"{weight / sum(model.weights):.0%} `{name}`" for name, weight in weights.items())
    iterated = [each.report.converged for each in chosen if each.report.converged is not None]
    report = Report(
        parameters.model_copy(update={"weights": weights}),
        converged=all(iterated) if iterated else None,
        details=details,
        notices=(Notice("method_chosen", f"The fill is {parts}."),),
    )
    return Fit(model, model.blend([each.estimate for each in chosen]), report, held_out)


METHOD = Method(
    AutoParameters,
    fit,
    AutoModel,
    summary="Fits `pyramid`, two low-rank methods and `knn`, and blends those that help on hidden cells.",
    when_to_pick="When the kind of data is unknown, and accuracy is worth several times the default's time.",
    model_bytes=lambda rows, columns, parameters: sum(
        MEMBERS[name].model_bytes(rows, columns, MEMBERS[name].parameters())
        for name in parameters.weights or MEMBERS
    ),
)
