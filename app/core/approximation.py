"""Learning a function on scattered points with a pyramid, and extending it: the paper's sections 2 and 3."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.core.arrays import Floats
from app.core.classic.kernels import Kernel
from app.core.classic.parameters import PyramidClassicParameters
from app.core.classic.pyramid import ROUNDING, build_pyramid, make_kernel, refuse_endless
from app.core.errors import InvalidInputError, Place, invalid_field
from app.core.method import Report
from app.core.runtime import Runtime
from app.core.scaling import fit_scaling

# At this share of the distance between neighbours, a kernel sees one point alone.
_FINEST_SHARE = 1 / 16
_MOST_SCALES = 40


@dataclass(frozen=True)
class Approximation:
    values: Floats
    """(points, outputs) The fitted function."""
    new_values: Floats | None
    report: Report


def approximate(
    points: Floats,
    values: Floats,
    new_points: Floats | None,
    parameters: PyramidClassicParameters,
    runtime: Runtime,
) -> Approximation:
    """Parameters that were not given get defaults that suit a function, and not those for filling."""
    defaults: dict[str, Any] = {"directions": 1, "distance": "rescaled" if np.isnan(points).any() else "sum"}
    given = parameters.model_fields_set
    defaults = {name: value for name, value in defaults.items() if name not in given}
    parameters = parameters.model_copy(update={**defaults, "standardize": parameters.scaling_mode()})
    _check(points, values, new_points, parameters)
    scales = parameters.max_scale + 1 if "max_scale" in given else _MOST_SCALES
    refuse_endless(
        (len(points), max(points.shape[1], values.shape[1])), parameters.directions, scales, runtime
    )

    point_scaling, value_scaling = (
        fit_scaling(matrix, parameters.scaling_mode(), np.arange(matrix.shape[1]))
        for matrix in (points, values)
    )
    units = value_scaling.units(values)
    standardized = point_scaling.units(points).standardize(points)
    left = make_kernel(standardized, parameters.distance, runtime, leave_one_out=parameters.leave_one_out)
    share = 1.0 if new_points is None else 0.8
    pyramid = build_pyramid(
        left, units.standardize(values), _span_all_scales(left, parameters), runtime.between(0, share)
    )
    new_values = None
    if new_points is not None:
        standardized = point_scaling.units(new_points).standardize(new_points)
        new_values = units.restore(pyramid.model.fill(standardized, runtime.between(share, 1)).values)
    return Approximation(units.restore(pyramid.estimate.values), new_values, pyramid.report)


def _span_all_scales(left: Kernel, parameters: PyramidClassicParameters) -> PyramidClassicParameters:
    """From the spread of the points down to their spacing.

    MaxMin starts near the spacing, which among dense points is already finer than a noisy function bears.
    """
    given, unit = parameters.model_fields_set, left.distances.unit
    if parameters.sigma_rows is None and "c_rows" in given:
        return parameters
    update: dict[str, Any] = {"sigma_rows": parameters.sigma_rows or parameters.c_rows * unit}
    apart = left.nearest[left.nearest > ROUNDING * unit]
    if "max_scale" not in given and len(apart) and parameters.mu_rows > 1:
        span = math.log(update["sigma_rows"]) - math.log(np.median(apart)) - math.log(_FINEST_SHARE)
        update["max_scale"] = min(max(math.ceil(span / math.log(parameters.mu_rows)), 1), _MOST_SCALES - 1)
    return parameters.model_copy(update=update)


def _check(
    points: Floats, values: Floats, new_points: Floats | None, parameters: PyramidClassicParameters
) -> None:
    if len(values) != len(points):
        detail = f"`data` has {len(points)} points and `values` has {len(values)} rows. Send a row for each."
        raise invalid_field("values", detail, "shape_mismatch")
    if parameters.directions == 2 and values.shape != points.shape:
        detail = (
            f"Two directions need `values` as wide as `data` ({points.shape[1]}), and not {values.shape[1]}. "
            "Set `directions` to 1."
        )
        raise invalid_field("values", detail, "shape_mismatch")
    if new_points is not None and new_points.shape[1] != points.shape[1]:
        detail = f"`new_data` has {new_points.shape[1]} columns, and `data` has {points.shape[1]}."
        raise invalid_field("new_data", detail, "shape_mismatch")
    if parameters.standardize == "rows":
        detail = 'A new point has no values to take units from. Set `standardize` to "columns" or "none".'
        raise invalid_field("standardize", detail, "invalid_standardize")
    for field, matrix in (("data", points), ("values", values)):
        empty = np.flatnonzero(np.isnan(matrix).all(axis=0)).tolist()
        if empty or not matrix.size:
            places = [Place("This column has no known cell.", column=at, field=field) for at in empty]
            raise InvalidInputError("no_known_cell", f"Each column of `{field}` needs a known cell.", places)
