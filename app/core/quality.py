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


def measure_quality(standardized: Floats, held_out: HeldOut, units: Units, groups: Indices) -> Quality:
    at = held_out.rows, held_out.columns
    truth = standardized[at]
    count = (~np.isnan(standardized)).sum(axis=0)[held_out.columns]
    mean_of_others = (np.nansum(standardized, axis=0)[held_out.columns] - truth) / np.maximum(count - 1, 1)
    cell_units = Units(
        *(np.broadcast_to(part, standardized.shape)[at] for part in (units.centre, units.scale))
    )
    group = groups[held_out.columns]
    order = np.lexsort((held_out.columns, held_out.rows, group))
    present, starts = np.unique(group[order], return_index=True)
    restored = np.stack([cell_units.restore(part) for part in (truth, held_out.values, mean_of_others)])
    widths = np.bincount(groups)
    columns = tuple(
        _column_quality(int(index), int(widths[index]), cells)
        for index, cells in zip(present, np.split(restored[:, order], starts[1:], axis=1), strict=True)
    )
    hidden_cells = sum(column.hidden_cells for column in columns)
    squared = (held_out.values - truth) ** 2
    total = float(squared.sum())
    looseness = float((squared / total).std() * np.sqrt(len(squared)) / 2) if total > 0 else 0.0
    return Quality(
        rmse=float(np.sqrt(total / hidden_cells)),
        mean_rmse=float(np.sqrt(((mean_of_others - truth) ** 2).sum() / hidden_cells)),
        hidden_cells=hidden_cells,
        uncertain=hidden_cells < FEW_CELLS or looseness > LOOSE_ESTIMATE,
        columns=columns,
    )


def _column_quality(group: int, width: int, cells: Floats) -> ColumnQuality:
    """`cells` is (3, hidden cells x width): the truth, the estimate and the baseline."""
    count = cells.shape[1] // width
    if width > 1:
        labels = cells.reshape(3, count, width).argmax(axis=2)
        wrong, mode_wrong = (labels[1:] != labels[0]).mean(axis=1).tolist()
        return ColumnQuality(group, count, error_rate=wrong, mode_error_rate=mode_wrong)
    # Halved, and summed by hypot, so that values near the largest double do not overflow.
    errors = (cells[1:] / 2 - cells[0] / 2) / np.sqrt(count)
    rmse, mean_rmse = (2 * half for half in np.hypot.reduce(errors, axis=1, initial=0.0).tolist())
    return ColumnQuality(group, count, rmse=rmse, mean_rmse=mean_rmse)
