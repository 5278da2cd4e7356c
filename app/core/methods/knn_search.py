"""The inner loop of `knn`: from a row's distances to the weighted means of its gaps."""

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Floats, Indices, Mask, Singles
from app.core.compiled import kernel

# Squared distances this close are tied, so that rounding and the order of the rows decide nothing.
TIE = 1 + 1e-5
_TAKEN = np.iinfo(np.int64).max

Keys = NDArray[np.int64]


@kernel
def _least(keys: Keys) -> int:
    least = _TAKEN
    for at in range(len(keys)):
        least = min(least, keys[at])
    return least


@kernel
def _position(keys: Keys, key: int) -> int:
    at = 0
    while keys[at] != key:
        at += 1
    return at


@kernel
def weighted_means(
    squares: Floats, shared: Singles, padding: float, donors: Floats, wanted: Mask, ks: Indices, out: Floats
) -> None:
    """Write each wanted cell's estimate at each rising k to `out` (cells, ks); NaN where it has no donor.

    A pair's squared distance is (`squares` + `padding`) / `shared`, each (rows, donors). A row's donors
    are ranked only as far as its gaps need, by keeping the least distance of each bucket.
    """
    count = len(donors)
    size = int(count**0.5) + 1
    minima = np.empty((count + size - 1) // size, np.int64)
    nearest, distance, weight = np.empty(count, np.int64), np.empty(count), np.empty(count)
    unranked = np.empty(count)
    keys = unranked.view(np.int64)  # Positive doubles order as their bits do, and integers compare faster.
    cell = 0
    for row in range(len(wanted)):
        ranked = 0
        for donor in range(count):
            unranked[donor] = (max(squares[row, donor], 0.0) + padding) / shared[row, donor]
        for bucket in range(len(minima)):
            minima[bucket] = _least(keys[bucket * size : (bucket + 1) * size])
        for column in range(wanted.shape[1]):
            if not wanted[row, column]:
                continue
            total, weights, found, settled, limit = 0.0, 0.0, 0, 0, np.inf
            for rank in range(count):
                if rank == ranked:
                    key = _least(minima)
                    bucket = _position(minima, key)
                    members = keys[bucket * size : (bucket + 1) * size]
                    donor = bucket * size + _position(members, key)
                    nearest[rank], distance[rank] = donor, unranked[donor]
                    weight[rank] = 1 / np.sqrt(distance[rank])
                    keys[donor] = _TAKEN
                    minima[bucket] = _least(members)
                    ranked += 1
                while distance[rank] > limit and settled < len(ks) and found >= ks[settled]:
                    out[cell, settled] = total / weights
                    settled += 1
                if settled == len(ks) or weight[rank] == 0:
                    break
                value = donors[nearest[rank], column]
                if not np.isnan(value):
                    total += weight[rank] * value
                    weights += weight[rank]
                    found += 1
                    limit = distance[rank] * TIE
            for rest in range(settled, len(ks)):
                out[cell, rest] = total / weights
            cell += 1
