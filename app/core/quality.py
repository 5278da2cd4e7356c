"""The error of a fit, from known cells that it did not see."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Floats, Indices
from app.core.method import HeldOut
from app.core.notices import Notice
from app.core.scaling import Units

FEW_CELLS = 100
# The relative standard error of the RMSE past which it may well be 15% off.
LOOSE_ESTIMATE = 0.075
# An RMSE within this share of the column means' is no gain.
NO_GAIN = 0.98


@dataclass(frozen=True)
class ColumnQuality:
    """A number has RMSEs in its own units; a category has error rates, against its commonest label."""

    group: int
    hidden_cells: int
    rmse: float | None = None
    mean_rmse: float | None = None
    error_rate: float | None = None
    mode_error_rate: float | None = None


@dataclass(frozen=True)
class Quality:
    rmse: float
    """Over all columns, in standardized units."""
    mean_rmse: float
    hidden_cells: int
    uncertain: bool
    columns: tuple[ColumnQuality, ...]
    """Those that had a cell hidden."""

    def notices(self) -> list[Notice]:
        notices = []
        if self.mean_rmse > 0 and self.rmse > NO_GAIN * self.mean_rmse:
            message = "On hidden known cells the fill was no better than column means."
            notices.append(Notice("no_better_than_mean", message))
        if self.uncertain:
            message = (
                "`quality` is rough: few cells could be hidden, or a few of them hold most of the error."
            )
            notices.append(Notice("quality_uncertain", message))
        return notices


def measure_quality(
    standardized: Floats, held_out: HeldOut, units: Units, groups: Indices, table_columns: Indices
) -> Quality:
    """`table_columns` gives each group's place in the table, which may also hold empty columns."""
    at = held_out.rows, held_out.columns
    truth = standardized[at]
    known = ~np.isnan(standardized)
    count, total = known.sum(axis=0)[at[1]], standardized.sum(axis=0, where=known)[at[1]]
    estimates = np.stack([held_out.values, (total - truth) / np.maximum(count - 1, 1)])
    cell_units = Units(*(np.broadcast_to(part, known.shape)[at] for part in (units.centre, units.scale)))
    cells = cell_units.restore(np.vstack([truth, estimates]))

    group = groups[held_out.columns]
    order = np.argsort((group * len(known) + held_out.rows) * len(groups) + held_out.columns)
    present, starts, lengths = np.unique(group[order], return_index=True, return_counts=True)
    cells = cells[:, order]
    # Halved, and summed by hypot, so that values near the largest double do not overflow.
    errors = np.abs(cells[1:] / 2 - cells[0] / 2) / np.sqrt(np.repeat(lengths, lengths))
    rmses = 2 * np.hypot.reduceat(errors, starts, axis=1).clip(max=np.finfo(np.float64).max / 2)
    parts = table_columns[present], np.bincount(groups)[present], starts, lengths, *rmses
    columns = tuple(
        ColumnQuality(place, length, rmse, mean_rmse)
        if width == 1
        else _category_quality(place, cells[:, start : start + length].reshape(3, -1, width))
        for place, width, start, length, rmse, mean_rmse in zip(
            *(part.tolist() for part in parts), strict=True
        )
    )

    hidden_cells = sum(column.hidden_cells for column in columns)
    squared = (estimates - truth) ** 2
    totals = squared.sum(axis=1)
    looseness = (squared[0] / totals[0]).std() * np.sqrt(len(truth)) / 2 if totals[0] > 0 else 0.0
    rmse, mean_rmse = np.sqrt(totals / hidden_cells).tolist()
    uncertain = bool(hidden_cells < FEW_CELLS or looseness > LOOSE_ESTIMATE)
    return Quality(rmse, mean_rmse, hidden_cells, uncertain, columns)


def _category_quality(place: int, indicators: Floats) -> ColumnQuality:
    """`indicators` is (3, hidden cells, labels): the truth, the estimate and the baseline."""
    labels = indicators.argmax(axis=2)
    wrong, mode_wrong = (labels[1:] != labels[0]).mean(axis=1).tolist()
    return ColumnQuality(place, labels.shape[1], error_rate=wrong, mode_error_rate=mode_wrong)
