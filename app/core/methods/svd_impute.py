"""`svd_impute`: Troyanskaya et al. (2001).

At its fixed point each row is the regression of its known cells on the leading right singular vectors.
Truncating the filled matrix reaches the same point without solving a system for each row.
"""

from functools import partial
from typing import Literal

from pydantic import AliasChoices, Field

from app.core.arrays import Floats
from app.core.lowrank import fitting
from app.core.lowrank.guard import fit_guarded
from app.core.lowrank.iteration import Completion
from app.core.lowrank.model import FactorModel, model_bytes
from app.core.method import Context, Fit, Method


class SvdImputeParameters(fitting.FixedRankParameters):
    name: Literal["svd_impute"] = "svd_impute"
    rank: fitting.Rank = Field(default=None, validation_alias=AliasChoices("rank", "k"))


def fit(matrix: Floats, parameters: SvdImputeParameters, context: Context) -> Fit:
    known, tuned, used = fitting.settle_rank(matrix, parameters, context)
    completion = Completion(known, fitting.after_tuning(tuned, context), used.fits_intercepts())
    solution = completion.hard(tuned.choice, bool(used.regularize), used.stop())
    return fitting.assemble(solution, known, used, tuned, tuned.details("rank"), context)


METHOD = Method(
    SvdImputeParameters,
    partial(fit_guarded, fit),
    FactorModel,
    summary="Regresses each row on the leading right singular vectors, and repeats.",
    when_to_pick="A few strong factors and few gaps, as in gene expression.",
    model_bytes=model_bytes,
    level_count=lambda _: 1,
)
