"""Training rows with a known cell hidden, on which the pyramid is tuned and scored."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Floats, Indices, Mask, Singles
from app.core.groups import group_starts

# A probe loses this share of its row's known cells, and at least one.
PROBE_SHARE = 0.04
# With more columns a probe asks for so many cells that their companions would empty it.
MOST_COMPANIONS = 128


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
    whole: Singles
    """The rows before their asked cells were hidden."""

    @property
    def truth(self) -> Floats:
        return self.whole[self.asked].astype(np.float64)

    def places(self) -> tuple[Indices, Indices]:
        """The row and the column of each asked cell in the training matrix."""
        probe, columns = np.nonzero(self.asked)
        return self.origins[probe], columns


def make_probes(matrix: Singles, hidden: Mask, groups: Indices, random: np.random.Generator) -> Probes:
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
    lost = asked | _companions(matrix, asked, groups, random)
    return Probes(np.where(lost, np.float32(np.nan), whole), origins, asked, whole)


def _companions(matrix: Singles, asked: Mask, groups: Indices, random: np.random.Generator) -> Mask:
    """The cells that a probe loses too, because in the table they tend to be missing with its asked cells.

    Where two related columns are always missing together, a probe that kept one would be far too easy.
    """
    firsts = group_starts(groups)
    lost = np.zeros((len(asked), len(firsts)), dtype=bool)
    if len(firsts) > MOST_COMPANIONS:
        return lost[:, groups]
    gaps = np.isnan(matrix[:: max(len(matrix) // 20_000, 1), firsts]).astype(np.float32)
    both, each = gaps.T @ gaps, gaps.sum(axis=0)
    with_gap = both / np.maximum(each, 1)[:, None]
    without_gap = (each - both) / np.maximum(len(gaps) - each, 1)[:, None]
    chance_alone = np.sqrt(each / len(gaps) * (1 - each / len(gaps)) / np.maximum(each, 1)[:, None])
    linked = with_gap - without_gap > 4 * chance_alone
    excess = linked * (with_gap - without_gap) / np.maximum(1 - without_gap, 1e-6)
    probe, column = np.nonzero(asked[:, firsts])
    np.logical_or.at(lost, probe, random.random((len(probe), len(firsts))) < excess[column])
    return lost[:, groups]
