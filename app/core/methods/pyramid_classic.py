"""`pyramid_classic`: Algorithm 1 of Rabin and Fishelov (2019)."""

from dataclasses import replace

from app.core.arrays import Floats, Mask
from app.core.classic.parameters import PyramidClassicParameters
from app.core.classic.pyramid import ClassicModel, build_pyramid, make_kernel, refuse_endless
from app.core.holdout import hiding_rounds, own_stream
from app.core.method import Context, Fit, Method
from app.core.tuning import hold_out

__all__ = ["METHOD", "PyramidClassicParameters"]

# The share of the work in the fit itself. The rest is the run on hidden cells.
_FIT_SHARE = 0.65
_ENOUGH_CELLS = 1000


def fit(matrix: Floats, parameters: PyramidClassicParameters, context: Context) -> Fit:
    runtime = context.runtime
    scales = round((parameters.max_scale + 1) / _FIT_SHARE)
    refuse_endless(matrix.shape, parameters.directions, scales, runtime)
    fitted = _fit_unscored(matrix, parameters, replace(context, runtime=runtime.between(0, _FIT_SHARE)))

    # The error curve flatters, since a known cell helps to choose its own neighbours. Hidden cells do not.
    report = fitted.report
    same_scales = parameters.model_copy(
        update={**dict(report.parameters), "max_scale": report.stopping_scale}
    )
    rounds = [_thinned(hidden, context) for hidden in hiding_rounds(matrix, context.groups, context.seed)]
    scoring = replace(context, runtime=runtime.between(_FIT_SHARE, 1))
    return replace(fitted, held_out=hold_out(_fit_unscored, matrix, same_scales, scoring, rounds))


def _thinned(hidden: Mask, context: Context) -> Mask:
    """Each further gap blurs the distances and makes the score too harsh, and here nothing needs tuning."""
    share = max(_ENOUGH_CELLS / hidden.sum(), 1 / 3)
    chance = own_stream(context.seed).random((len(hidden), context.groups[-1] + 1))
    return hidden & (chance < share)[:, context.groups]


def _fit_unscored(matrix: Floats, parameters: PyramidClassicParameters, context: Context) -> Fit:
    left = make_kernel(matrix, parameters.distance, context.runtime, leave_one_out=parameters.leave_one_out)
    pyramid = build_pyramid(left, matrix, parameters, context.runtime, context.level_rows)
    return Fit(pyramid.model, pyramid.estimate, pyramid.report)


METHOD = Method(
    PyramidClassicParameters,
    fit,
    ClassicModel,
    summary="The two-directional Laplacian pyramid of Rabin and Fishelov (2019), as published.",
    when_to_pick="To reproduce the paper, or for a smooth surface. Its time is quadratic in the rows.",
    model_bytes=lambda rows, columns, parameters: 8 * rows * columns * (parameters.max_scale + 2),
    level_count=lambda parameters: parameters.max_scale + 1,
)
