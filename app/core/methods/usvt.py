"""`usvt`: Chatterjee (2015), in the form that uses the noise's variance. One decomposition, no iteration."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from app.core.arrays import Floats
from app.core.lowrank import fitting
from app.core.lowrank.iteration import Known, Solution
from app.core.lowrank.model import FactorModel, model_bytes
from app.core.lowrank.svd import Decomposer, Factors
from app.core.method import Context, Estimate, Fit, Method, Parameters
from app.core.runtime import Runtime
from app.core.tuning import Tuned

ETAS = (0.99, 0.6, 0.3, 0.1, 0.01)
MOST_SWELL = 1.05


class UsvtParameters(Parameters):
    name: Literal["usvt"] = "usvt"
    eta: float | None = Field(
        default=None, gt=0, lt=1, description="The threshold is 2 + `eta` noise levels. By default, tuned."
    )


@dataclass(frozen=True)
class UsvtModel:
    factors: FactorModel
    low: float
    high: float

    def clip(self, estimate: Estimate) -> Estimate:
        levels = None if estimate.levels is None else estimate.levels.clip(self.low, self.high)
        return Estimate(estimate.values.clip(self.low, self.high), levels=levels)

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        return self.clip(self.factors.fill(rows, runtime, levels))


def _centre(known: Known) -> Floats:
    """One centre for the whole matrix, as in the paper, unless the columns' offsets would swell the noise."""
    overall = np.full_like(known.means, known.zero_filled.sum() / known.count)
    swell = known.rmse(known.residual(overall)) > MOST_SWELL * known.deviation()
    return known.means if swell else overall


class Thresholding:
    """The paper scales to [-1, 1] only to bound the variance. Here it is estimated, so no scale is needed."""

    def __init__(self, known: Known, runtime: Runtime) -> None:
        self._known = known
        self._centre = _centre(known)
        deviations = known.residual(self._centre)
        self._spectrum = Decomposer(exact=True)(deviations, lambda values: values)
        runtime.progress(0.5)
        short, long = sorted(known.matrix.shape)
        middle = self._spectrum.values[short // 2 :][:1].sum()
        # The median of the Marchenko-Pastur law is close to 1 - ratio / 3.
        from_spectrum = middle / np.sqrt(1 - short / long / 3)
        # The gaps alone cause this much, and so unevenly that the median can miss it.
        from_gaps = np.linalg.norm(deviations) * np.sqrt(known.gaps.mean() / short)
        self.noise_level = float(max(from_spectrum, from_gaps))

    def __call__(self, eta: float) -> Solution:
        known, spectrum = self._known, self._spectrum
        rank = np.count_nonzero(spectrum.values > (2 + eta) * self.noise_level)
        values = spectrum.values[:rank]
        share = known.count / known.matrix.size
        factors = Factors(spectrum.left[:, :rank], values / share, spectrum.right[:, :rank], values)
        rmse = known.rmse(known.residual(factors.product() + self._centre))
        return Solution(factors, known.ridge(factors.values, rmse), centre=self._centre)


def fit(matrix: Floats, parameters: UsvtParameters, context: Context) -> Fit:
    known = fitting.admit(matrix, parameters.name, min(matrix.shape), 4, context)
    if parameters.eta is None:
        tuned = fitting.choose(known, ETAS, Thresholding, context, patience=len(ETAS), favoured=0)
    else:
        tuned = Tuned(parameters.eta)
    solve = Thresholding(known, fitting.after_tuning(tuned, context))
    details = {"threshold": (2 + tuned.choice) * solve.noise_level, **tuned.details("eta")}
    used = parameters.model_copy(update={"eta": tuned.choice})
    unclipped = fitting.assemble(solve(tuned.choice), known, used, tuned, details, context)
    assert isinstance(unclipped.model, FactorModel)
    model = UsvtModel(unclipped.model, float(np.nanmin(matrix)), float(np.nanmax(matrix)))
    held_out = tuned.held_out and replace(
        tuned.held_out, values=tuned.held_out.values.clip(model.low, model.high)
    )
    return Fit(model, model.clip(unclipped.estimate), unclipped.report, held_out)


METHOD = Method(
    UsvtParameters,
    fit,
    UsvtModel,
    summary="Keeps the singular values that stand above the noise, in one step.",
    when_to_pick="A quick, rough fill of a matrix that is large in both directions.",
    model_bytes=model_bytes,
    level_count=lambda _: 1,
)
