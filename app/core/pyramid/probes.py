"""Training rows with a known cell hidden, on which the pyramid is tuned and scored."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Floats, Indices, Mask, Singles

# A probe loses this share of its row's known cells, and at least one.
PROBE_SHARE = 0.04


@dataclass(frozen=True)
class Probes:
    """Hidden cells, each in a copy of its row in which the other hidden cells are known again.

    A row with all its hidden cells missing would be emptier than the rows that are filled in the end. The
    error would then be overstated, and the blend tuned to the wrong task.
    """

    rows: Singles
    origins: Indices
    """The training row that each one copies."""
    asked: Mask
    """(probes, columns)"""
    truth: Floats
    """The asked cells, in the order of `asked`."""

    def places(self) -> tuple[Indices, Indices]:
        """The row and the column of each asked cell in the training matrix."""
        probe, columns = np.nonzero(self.asked)
        return self.origins[probe], columns


def make_probes(matrix: Singles, hidden: Mask, groups: Indices) -> Probes:
    rows, columns = np.nonzero(hidden)
    new_row = np.diff(rows, prepend=-1) > 0
    first_of_row = np.flatnonzero(new_row)[np.cumsum(new_row) - 1]
    # A category's indicators count as one cell.
    cell = np.cumsum(new_row | (np.diff(groups[columns], prepend=-1) != 0))
    place = cell - cell[first_of_row]
    per_probe = max(round(PROBE_SHARE * (groups[-1] + 1) * (1 - np.isnan(matrix[:4096]).mean())), 1)
    copies = -(-(np.maximum.reduceat(place, np.flatnonzero(new_row)) + 1) // per_probe)
    nth_row = np.cumsum(new_row) - 1
    # Dealt in turn, so that neighbouring columns, which are often related, go to different probes.
    probe = (np.cumsum(copies) - copies)[nth_row] + place % copies[nth_row]
    origins = np.repeat(rows[new_row], copies)
    asked = np.zeros((len(origins), matrix.shape[1]), dtype=bool)
    asked[probe, columns] = True
    whole = matrix[origins]
    return Probes(np.where(asked, np.float32(np.nan), whole), origins, asked, whole[asked].astype(np.float64))
