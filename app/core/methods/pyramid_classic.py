"""`pyramid_classic`: Algorithm 1 of Rabin and Fishelov (2019)."""

import numpy as np

from app.core.arrays import Floats, Mask
from app.core.classic.parameters import PyramidClassicParameters
from app.core.classic.pyramid import ClassicModel, Pyramid, build_pyramid, make_kernel, refuse_endless
from app.core.holdout import hiding_rounds, own_stream
from app.core.method import Context, Fit, HeldOut, Method
from app.core.runtime import Runtime

__all__ = ["METHOD", "PyramidClassicParameters"]

# The share of the work in the fit itself. The rest is the run on hidden cells.
_FIT_SHARE = 0.65
_ENOUGH_CELLS = 1000


def fit(matrix: Floats, parameters: PyramidClassicParameters, context: Context) -> Fit:
    runtime = context.runtime
    scales = round((parameters.max_scale + 1) / _FIT_SHARE)
    refuse_endless(matrix.shape, parameters.directions, scales, runtime)
    pyramid = _run(matrix, parameters, runtime.between(0, _FIT_SHARE), context.levels)

    # The error curve flatters, since a known cell helps to choose its own neighbours. Hidden cells do not.
    report = pyramid.report
    same_scales = parameters.model_copy(
        update={**dict(report.parameters), "max_scale": report.stopping_scale}
    )
    rounds = [_thinned(hidden, context) for hidden in hiding_rounds(matrix, context.groups, context.seed)]
    shares = np.linspace(_FIT_SHARE, 1, len(rounds) + 1).tolist()
    parts = []
    for hidden, start, end in zip(rounds, shares, shares[1:], strict=False):
        estimate = _run(np.where(hidden, np.nan, matrix), same_scales, runtime.between(start, end)).estimate
        parts.append((*np.nonzero(hidden), estimate.values[hidden]))
    held_out = HeldOut(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    return Fit(pyramid.model, pyramid.estimate, report, held_out)


def _thinned(hidden: Mask, context: Context) -> Mask:
    """Each further gap blurs the distances and makes the score too harsh, and here nothing needs tuning."""
    share = max(_ENOUGH_CELLS / hidden.sum(), 1 / 3)
    chance = own_stream(context.seed).random((len(hidden), context.groups[-1] + 1))
    return hidden & (chance < share)[:, context.groups]


def _run(
    matrix: Floats, parameters: PyramidClassicParameters, runtime: Runtime, levels: bool = False
) -> Pyramid:
    left = make_kernel(matrix, parameters.distance, runtime, leave_one_out=parameters.leave_one_out)
    return build_pyramid(left, matrix, parameters, runtime, levels)


METHOD = Method(
    PyramidClassicParameters,
    fit,
    ClassicModel,
    summary="The two-directional Laplacian pyramid of Rabin and Fishelov (2019), as published.",
    when_to_pick="To reproduce the paper, or for a smooth surface. Its time is quadratic in the rows.",
    model_bytes=lambda rows, columns, parameters: 8 * rows * columns * (parameters.max_scale + 2),
    level_count=lambda parameters: parameters.max_scale + 1,
)
