"""Least squares at too high a rank can match the known cells and send the gaps anywhere."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.core.arrays import Floats
from app.core.lowrank.fitting import FixedRank
from app.core.method import Context, Fit
from app.core.notices import Notice

# A fill is wild when it lies outside the range of all known cells by this share of that range.
WILD = 0.25


def fit_guarded(
    fit: Callable[[Floats, FixedRank, Context], Fit], matrix: Floats, parameters: FixedRank, context: Context
) -> Fit:
    """Fit a given rank as published and, where that goes wild and the caller left it open, regularized."""
    plain = fit(matrix, parameters, context)
    if parameters.rank is None or parameters.regularize is not None:
        return plain
    low, high = np.fmin.reduce(matrix, axis=None), np.fmax.reduce(matrix, axis=None)
    values, margin = plain.estimate.values, WILD * (high - low)
    if high == low or (low - margin <= values.min() and values.max() <= high + margin):
        return plain
    tame = fit(matrix, parameters.model_copy(update={"regularize": True}), context)
    message = (
        "At this rank the plain fit put fills far outside the known values, so it was regularized. "
        "Lower `rank`, or set `regularize` to false to get the plain fit."
    )
    return replace(
        tame, report=replace(tame.report, notices=(*tame.report.notices, Notice("regularized", message)))
    )
