"""`pyramid`, the default: our extension of the two-directional Laplacian pyramid."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from app.core.arrays import Floats, Indices, Mask, Singles
from app.core.compiled import kernel
from app.core.errors import TooLargeError
from app.core.groups import group_widths
from app.core.holdout import hiding_rounds, own_stream
from app.core.method import Context, Estimate, Fit, HeldOut, Method, Parameters, Report
from app.core.pyramid.basis import RANK
from app.core.pyramid.blend import Blend, HiddenCells, column_means, fit_blend
from app.core.pyramid.linear import MOST_NARROW_COLUMNS, SHRINKAGES, start_linear, tune_linear
from app.core.pyramid.partitions import MOST_TREES, NODES
from app.core.pyramid.probes import Probes, make_probes
from app.core.pyramid.receivers import Receivers, in_parts
from app.core.pyramid.scales import LAST_SCALE, MOST_DONORS, Scales
from app.core.pyramid.training import Training, train
from app.core.runtime import Runtime
from app.core.scaling import Scaling, fit_scaling

DONORS = 32
# Finding each column's most related ones is quadratic in the columns.
MOST_COLUMNS = 100_000
# In standardized units. The kernels square and sum cells in float32.
LARGEST_CELL = 1e9


class PyramidParameters(Parameters):
    name: Literal["pyramid"] = "pyramid"
    max_scale: int | None = Field(
        default=None, ge=0, description=f"The finest scale to try. There are scales 0 to {LAST_SCALE}."
    )
    donors: int | None = Field(
        default=None,
        ge=1,
        le=MOST_DONORS,
        description=f"How many nearest rows inform a row; {DONORS} by default.",
    )


@dataclass(frozen=True)
class PyramidModel:
    scaling: Scaling
    """The pyramid needs centred columns of one size, however the request was standardized."""
    scales: Scales
    blend: Blend

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        receivers = Receivers.new(_to_own_units(rows, self.scaling.mean, self.scaling.deviation))
        incomplete = np.flatnonzero(receivers.asked.any(axis=1))
        if len(incomplete) < len(rows):
            receivers = receivers[incomplete]
        return self.fill_at(rows, incomplete, receivers, runtime, levels)

    def fill_at(
        self, rows: Floats, at: Indices, receivers: Receivers, runtime: Runtime, levels: bool
    ) -> Estimate:
        """`receivers` are `rows[at]`: those with gaps."""
        stop = self.blend.stopping_scale
        weights = self.blend.weights if levels else self.blend.weights[stop : stop + 1]
        layers, spread = rows[None].repeat(len(weights), axis=0), np.zeros(rows.shape)
        shared = self.scales, weights, self.blend.spread_weights
        for run, blended in in_parts(_fill_part, shared, receivers, runtime):
            _place(
                blended,
                at[run],
                receivers.asked[run],
                self.scaling.mean,
                self.scaling.deviation,
                layers,
                spread,
            )
        return Estimate(layers[stop if levels else 0], spread, layers if levels else None)


def _fill_part(shared: tuple[Scales, Floats, Floats], part: Receivers) -> tuple[Floats, Floats]:
    scales, weights, spread_weights = shared
    estimates, signs = scales.estimate(part)
    return weights @ estimates, spread_weights @ signs


@kernel
def _place(
    blended: tuple[Floats, Floats],
    at: Indices,
    asked: Mask,
    mean: Floats,
    deviation: Floats,
    layers: Floats,
    spread: Floats,
) -> None:
    """Write the asked cells' values and spread into the rows `at`, in the units that the rows came in."""
    cell = 0
    for row in range(len(at)):
        for column in range(len(mean)):
            if asked[row, column]:
                for layer in range(len(layers)):
                    layers[layer, at[row], column] = (
                        blended[0][layer, cell] * deviation[column] + mean[column]
                    )
                spread[at[row], column] = blended[1][cell] * deviation[column]
                cell += 1


@kernel
def _to_own_units(rows: Floats, mean: Floats, deviation: Floats) -> Singles:
    own = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        for column in range(len(mean)):
            value = rows[row, column]
            scaled = (value - mean[column]) / deviation[column] if deviation[column] > 0 else 0.0
            own[row, column] = value if np.isnan(value) else min(max(scaled, -LARGEST_CELL), LARGEST_CELL)
    return own


def fit(matrix: Floats, parameters: PyramidParameters, context: Context) -> Fit:
    if matrix.shape[1] > MOST_COLUMNS:
        raise TooLargeError(
            "too_large_for_method",
            f"`pyramid` takes up to {MOST_COLUMNS:,} columns. Transpose the table, or use `soft_impute`.",
        )
    runtime, scaling = context.runtime, fit_scaling(matrix, "columns", context.groups)
    rows = _to_own_units(matrix, scaling.mean, scaling.deviation)
    last_scale = LAST_SCALE if parameters.max_scale is None else min(parameters.max_scale, LAST_SCALE)
    nearest = min(parameters.donors or DONORS, max(len(rows) - 1, 1))
    used = parameters.model_copy(update={"max_scale": last_scale, "donors": nearest})

    random = own_stream(context.seed + 1)
    trials = [
        (np.where(hidden, np.float32(np.nan), rows), make_probes(rows, hidden, context.groups, random))
        for hidden in hiding_rounds(matrix, context.groups, context.seed)
    ]
    if trials:
        training, hidden = _rehearse(trials, nearest, replace(context, runtime=runtime.between(0, 0.4)))
        blend, validated, squares = fit_blend(hidden, last_scale, scaling.deviation[hidden.columns])
        training = training.with_hidden_cells(
            rows, trials[-1][1], blend, replace(context, runtime=runtime.between(0.4, 0.5))
        )
        curve, held_out = _score(hidden, validated, squares, blend, scaling, context.groups)
        report = Report(used, curve, blend.stopping_scale)
    else:
        training = train(rows, start_linear(rows).step(rows, SHRINKAGES[0]), nearest, context)
        blend, held_out, report = column_means(last_scale), None, Report(used)
    del trials

    model = PyramidModel(scaling, training.scales, blend)
    del rows

    def fill(chosen: Indices | slice, runtime: Runtime, levels: bool) -> Estimate:
        given, origins = matrix[chosen], np.arange(len(matrix))[chosen]
        # In the donors' order, so that one row after another reads the same leaves.
        order = np.argsort(training.slots[chosen])
        at = order[np.asarray(np.isnan(given).any(axis=1))[order]]
        own = _to_own_units(given, scaling.mean, scaling.deviation)[at]
        return model.fill_at(given, at, training.receivers(own, np.isnan(own), origins[at]), runtime, levels)

    estimate = fill(slice(None), runtime.between(0.5, 1), isinstance(context.level_rows, slice))
    if isinstance(context.level_rows, np.ndarray):
        estimate = replace(estimate, levels=fill(context.level_rows, runtime.between(1, 1), True).levels)
    return Fit(model, estimate, report, held_out)


def _rehearse(
    trials: list[tuple[Singles, Probes]], nearest: int, context: Context
) -> tuple[Training, HiddenCells]:
    """Train without each round's hidden cells, and estimate them. Returns the last round's training."""
    linears = tune_linear(trials, context.runtime.between(0, 0.1))
    rounds = []
    for done, ((rows, probes), linear) in enumerate(zip(trials, linears, strict=True)):
        runtime = context.runtime.between(0.1, 1).between(done / len(trials), (done + 1) / len(trials))
        training = train(rows, linear, nearest, replace(context, runtime=runtime.between(0, 0.8)))
        receivers = training.receivers(probes.rows, probes.asked, probes.origins)
        parts = [
            part for _, part in in_parts(Scales.estimate, training.scales, receivers, runtime.between(0.8, 1))
        ]
        estimates, signs = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
        origins, columns = probes.places()
        order = np.lexsort((columns, origins))
        supported = np.repeat(~np.isnan(probes.rows).all(axis=1), probes.asked.sum(axis=1))
        fields = estimates, signs, probes.truth, origins, columns, supported
        rounds.append([array[..., order] for array in fields])
    return training, HiddenCells(*(np.concatenate(arrays, axis=-1) for arrays in zip(*rounds, strict=True)))


def _score(
    hidden: HiddenCells, validated: Floats, squares: Floats, blend: Blend, scaling: Scaling, groups: Indices
) -> tuple[tuple[float, ...], HeldOut]:
    """The error curve and the hidden cells' estimates, in the units of the matrix that was given."""
    scale, mean = scaling.deviation[hidden.columns], scaling.mean[hidden.columns]
    cells = (1 / group_widths(groups)[hidden.columns]).sum()
    curve = np.sqrt(squares / cells)
    values = validated * scale + mean
    spread = (blend.spread_weights @ hidden.signs) * scale
    return tuple(curve.tolist()), HeldOut(hidden.rows, hidden.columns, values, spread)


def _model_bytes(rows: int, columns: int, _: PyramidParameters) -> int:
    trees = MOST_TREES * min(NODES, 2 * rows) * 16 if columns <= MOST_NARROW_COLUMNS else 0
    return columns * (8 * (rows + 32) + trees + 8 * RANK + 4096) + 8192


METHOD = Method(
    PyramidParameters,
    fit,
    PyramidModel,
    summary="Our extension of the two-directional Laplacian pyramid: a linear level, kernels of halving "
    "width over rows and columns, and a learned metric for each column, blended on hidden cells.",
    when_to_pick="The default: for any table whose rows are comparable records.",
    model_bytes=_model_bytes,
    level_count=lambda _: LAST_SCALE + 1,
    keeps_sign=True,
    can_draw=True,
)
