"""`simple`: one rule for each column."""

import hashlib
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.core.arrays import Axes, Floats, Indices
from app.core.groups import are_numbers
from app.core.holdout import own_stream
from app.core.method import Context, Estimate, Fit, Method, Parameters, Report
from app.core.runtime import Runtime, blocks
from app.core.tuning import hold_out

BLOCK_CELLS = 1 << 20


class SimpleParameters(Parameters):
    name: Literal["simple"] = "simple"
    statistic: Literal["mean", "median", "mode", "random"] = Field(
        default="mean",
        description="`mode` is the least of the commonest values, and `random` draws from the known values. "
        "A category gets its commonest label, or a draw.",
    )


@dataclass(frozen=True)
class SimpleModel:
    pool: Annotated[Floats, Axes("rows columns", gaps=True)]
    """What a fill is drawn from: one row of statistics, or each column's known values and then its gaps."""
    groups: Annotated[Indices, Axes("columns", below="columns")]
    seed: int

    def __post_init__(self) -> None:
        if not len(self.pool) or np.isnan(self.pool[0]).any():
            raise ValueError("a column has no value")

    def pick(self, shares: Floats) -> Floats:
        """The values at these (rows, columns) shares, from 0 to 1, of the way down each column's pool."""
        counts = np.count_nonzero(~np.isnan(self.pool), axis=0)
        return np.take_along_axis(self.pool, (shares[:, self.groups] * counts).astype(np.intp), axis=0)

    def fill(self, rows: Floats, runtime: Runtime, levels: bool = False) -> Estimate:
        """Each row seeds its own draws, so that they do not depend on the batch."""
        if len(self.pool) == 1:
            return Estimate(np.tile(self.pool, (len(rows), 1)))
        shares, salt = np.empty(rows.shape), str(self.seed).encode()
        for block in blocks(len(rows), BLOCK_CELLS // rows.shape[1]):
            keys = np.nan_to_num(rows[block], nan=np.inf)
            bits = b"".join(hashlib.shake_128(salt + key.tobytes()).digest(4 * len(key)) for key in keys)
            shares[block] = np.frombuffer(bits, "<u4").reshape(keys.shape) / 2**32
            runtime.progress(block.stop / len(rows))
        return Estimate(self.pick(shares))


def _mode(column: Floats) -> float:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return float(values[counts.argmax()])


def _fit_unscored(matrix: Floats, parameters: SimpleParameters, context: Context) -> Fit:
    context.runtime.progress(0)
    if parameters.statistic == "random":
        known_first = np.argsort(np.isnan(matrix), axis=0, kind="stable")
        pool = SimpleModel(np.take_along_axis(matrix, known_first, axis=0), context.groups, context.seed)
        # Not `fill`: equal rows of one table should get draws of their own.
        values = pool.pick(own_stream(context.seed).random(matrix.shape))
        return Fit(pool, Estimate(values), Report(parameters))
    centres = np.nanmean(matrix, axis=0)
    # The largest mean among a category's indicators marks its commonest label.
    numbers = are_numbers(context.groups)
    if parameters.statistic == "median":
        centres[numbers] = np.nanmedian(matrix[:, numbers], axis=0)
    elif parameters.statistic == "mode":
        centres[numbers] = [_mode(column) for column in matrix.T[numbers]]
    model = SimpleModel(centres[None], context.groups, context.seed)
    return Fit(model, model.fill(matrix, context.runtime), Report(parameters))


def fit(matrix: Floats, parameters: SimpleParameters, context: Context) -> Fit:
    held_out = hold_out(_fit_unscored, matrix, parameters, context)
    finishing = replace(context, runtime=context.runtime.between(1, 1))
    return replace(_fit_unscored(matrix, parameters, finishing), held_out=held_out)


METHOD = Method(
    SimpleParameters,
    fit,
    SimpleModel,
    summary="The column's mean, median or mode, or a draw from its known values.",
    when_to_pick="As a baseline, or where the columns say nothing of each other.",
    model_bytes=lambda rows, columns, parameters: (
        8 * columns * (rows + 1 if parameters.statistic == "random" else 1)
    ),
    reads_the_row=False,
)
