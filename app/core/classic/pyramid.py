"""Algorithm 1 of the paper, for any function on the rows of a matrix, and its extension to new rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from app.core.arrays import Axes, Floats, Indices
from app.core.budget import require_time
from app.core.classic.distances import Distances
from app.core.classic.kernels import KEPT_PAIRS, Kernel, Signal, row_blocks, smooth_new_rows
from app.core.classic.parameters import FINEST_SCALE, Distance, PyramidClassicParameters
from app.core.method import Estimate, Report
from app.core.notices import Notice
from app.core.runtime import Runtime

# Below this share of the typical distance, a distance is rounding error.
ROUNDING = 1e-12


@dataclass(frozen=True)
class ClassicModel:
    points: Annotated[Floats, Axes("donors columns", gaps=True)]
    residuals: Annotated[Floats, Axes("scales donors columns")]
    """Up to the stopping scale. The right kernel has acted on them, so new rows need only the left one."""
    widths: Annotated[Floats, Axes("scales")]
    distance: Distance

    def __post_init__(self) -> None:
        if not self.residuals.size or len(self.widths) > FINEST_SCALE + 1:
            raise ValueError("the pyramid has no rows, or a wrong number of scales")

    @cached_property
    def _prepared(self) -> tuple[Distances, list[tuple[Signal, float]]]:
        scales = zip(map(Signal.of, self.residuals), self.widths.tolist(), strict=True)
        return Distances(self.points, self.distance), list(scales)

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        """Equations 7 and 8."""
        scales, donors, outputs = self.residuals.shape
        require_time(
            _seconds(len(rows) * donors, rows.shape[1], 1, scales), "pyramid_classic", rows.shape, runtime
        )
        parts = row_blocks(len(rows), donors)
        estimates = np.empty((scales if levels else 1, len(rows), outputs))
        smoothed = runtime.map_nearby(smooth_new_rows, self._prepared, [rows[part] for part in parts])
        for part, steps in zip(parts, smoothed, strict=True):
            estimates[:, part] = steps.cumsum(axis=0)[-len(estimates) :]
            runtime.progress(part.stop / len(rows))
        return Estimate(estimates[-1], levels=estimates if levels else None)


@dataclass(frozen=True)
class Pyramid:
    model: ClassicModel
    estimate: Estimate
    report: Report


def build_pyramid(
    left: Kernel,
    values: Floats,
    parameters: PyramidClassicParameters,
    runtime: Runtime,
    level_rows: Indices | slice | None = None,
) -> Pyramid:
    """Approximate `values`, which has a row for each of the kernel's points, and may have gaps."""
    notices: list[Notice] = []
    widths = {"sigma_rows": parameters.sigma_rows or _max_min(left, parameters.c_rows, notices)}
    right = None
    if parameters.directions == 2:
        right = make_kernel(left.points.T, parameters.distance, runtime, leave_one_out=False)
        widths["sigma_columns"] = parameters.sigma_columns or _max_min(right, parameters.c_columns, notices)
    scales = np.arange(parameters.max_scale + 1.0)
    left_widths = widths["sigma_rows"] / parameters.mu_rows**scales

    known = ~np.isnan(values)
    estimate = best = np.zeros(values.shape)
    residuals, estimates, curve = [], [], []
    for scale, width in enumerate(left_widths.tolist()):
        step = runtime.between(scale / len(scales), (scale + 1) / len(scales))
        residual = values - estimate
        residual[~known] = residual[known].mean()
        if right is not None:
            right_width = widths["sigma_columns"] / parameters.mu_columns**scale
            residual = right.smooth(residual.T, right_width, step.between(0, 0)).T
        estimate = estimate + left.smooth(residual, width, step)
        residuals.append(residual)
        curve.append(float(np.sqrt(np.mean((values - estimate)[known] ** 2))))
        if level_rows is not None:
            estimates.append(estimate[level_rows])
        if np.argmin(curve) == scale:
            best = estimate
        if parameters.tolerance is not None and curve[-1] < parameters.tolerance:
            break

    stop = int(np.argmin(curve))
    model = ClassicModel(
        left.points, np.array(residuals[: stop + 1], order="C"), left_widths[: stop + 1], parameters.distance
    )
    report = Report(parameters.model_copy(update=widths), tuple(curve), stop, notices=tuple(notices[:1]))
    return Pyramid(model, Estimate(best, levels=np.array(estimates) if estimates else None), report)


def make_kernel(points: Floats, distance: Distance, runtime: Runtime, *, leave_one_out: bool) -> Kernel:
    points = np.ascontiguousarray(points)
    return Kernel(points, Distances(points, distance), leave_one_out, runtime)


def refuse_endless(shape: tuple[int, ...], directions: int, scales: int, runtime: Runtime) -> None:
    """The work is quadratic in the rows and, with two directions, in the columns."""
    sides = [shape, shape[::-1]][:directions]
    seconds = sum(
        _seconds(count**2, width, 2 + scales * max(1 - KEPT_PAIRS / count**2, 0), scales)
        for count, width in sides
    )
    require_time(seconds, "pyramid_classic", shape, runtime)


def _seconds(pairs: int, width: int, distance_passes: float, scales: int) -> float:
    """A rough cost on one core."""
    return pairs * (distance_passes * (8 + 0.25 * width) + scales * (2 + 0.04 * width)) * 1e-9


def _max_min(kernel: Kernel, factor: float, notices: list[Notice]) -> float:
    largest = float(kernel.nearest.max())
    if largest <= ROUNDING * kernel.distances.unit:
        largest = kernel.distances.unit
        if len(kernel.points) > 1:
            message = "The MaxMin rule gave a width of 0, so the mean squared distance stands in for it."
            notices.append(Notice("zero_width", message))
    return max(factor * largest, 1e-300)
