"""`pyramid`, the default. So far it has its linear level: a Gaussian fitted by EM."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.core.arrays import Axes, Floats
from app.core.holdout import hiding_rounds
from app.core.method import Context, Estimate, Fit, HeldOut, Method, Parameters, Report
from app.core.runtime import Runtime


class PyramidParameters(Parameters):
    name: Literal["pyramid"] = "pyramid"
    max_scale: int | None = Field(default=None, ge=0, description="The finest scale to try.")
    donors: int | None = Field(default=None, ge=1, le=1024, description="How many near rows inform a row.")


@dataclass(frozen=True)
class PyramidModel:
    mean: Annotated[Floats, Axes("columns")]
    precision: Annotated[Floats, Axes("columns columns")]

    def condition(self, rows: Floats) -> tuple[Floats, Floats]:
        gaps = np.isnan(rows)
        both = gaps[:, :, None] & gaps[:, None, :]
        covariance = np.linalg.inv(np.where(both, self.precision, np.eye(len(self.mean)))) * both
        centred = np.where(gaps, 0.0, rows - self.mean)
        return self.mean + centred - np.einsum("ijk,ik->ij", covariance, centred @ self.precision), covariance

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        values, covariance = self.condition(rows)
        return Estimate(values, np.sqrt(np.einsum("ijj->ij", covariance)), values[None] if levels else None)


def _gaussian(matrix: Floats) -> PyramidModel:
    identity = np.eye(matrix.shape[1])
    model = PyramidModel(np.nanmean(matrix, axis=0), identity)
    for _ in range(8):
        completed, covariance = model.condition(matrix)
        centred = completed - completed.mean(axis=0)
        scatter = (centred.T @ centred + covariance.sum(axis=0)) / len(matrix)
        model = PyramidModel(completed.mean(axis=0), np.linalg.inv(scatter + 0.01 * identity))
    return model


def fit(matrix: Floats, parameters: PyramidParameters, context: Context) -> Fit:
    parts = []
    for hidden in hiding_rounds(matrix, context.groups, context.seed):
        masked = np.where(hidden, np.nan, matrix)
        estimate = _gaussian(masked).fill(masked, context.runtime)
        assert estimate.spread is not None
        parts.append((*np.nonzero(hidden), estimate.values[hidden], estimate.spread[hidden]))
        context.runtime.progress(0.5)
    held_out = HeldOut(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    errors = held_out.values - matrix[held_out.rows, held_out.columns] if held_out else np.zeros(1)
    model = _gaussian(matrix)
    report = Report(parameters, (float(np.sqrt(np.mean(errors**2))),), stopping_scale=0)
    return Fit(model, model.fill(matrix, context.runtime, context.levels), report, held_out)


METHOD = Method(
    PyramidParameters,
    fit,
    PyramidModel,
    summary="Our extension of the two-directional Laplacian pyramid.",
    when_to_pick="The default: for any table whose rows are comparable records.",
    model_bytes=lambda rows, columns, _: 8 * columns * (columns + 1),
    level_count=lambda _: 10,
    keeps_sign=True,
    can_draw=True,
)
