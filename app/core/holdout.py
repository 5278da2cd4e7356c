"""Hiding known cells, so that a method can be tuned and scored on them."""

import numpy as np

from app.core.arrays import Floats, Indices, Mask

SHARE = 0.15
MOST_CELLS = 6000
ENOUGH_CELLS = 200
MOST_ROUNDS = 12


def own_stream(seed: int) -> np.random.Generator:
    """Callers often make their gaps with `default_rng(0)`; the same stream here would mirror those gaps."""
    return np.random.default_rng([seed, 2019])


def hiding_rounds(matrix: Floats, groups: Indices, seed: int) -> list[Mask]:
    """Disjoint masks of known cells: one for most tables, several for small ones, none if none can be spared.

    No round takes a column's last known cell, and a category's indicators hide together.
    """
    known = ~np.isnan(matrix[:, np.flatnonzero(np.diff(groups, prepend=-1))])
    cells = np.flatnonzero(known)
    per_round = int(np.clip(SHARE * len(cells), 1, MOST_CELLS))
    rounds = min(-(-ENOUGH_CELLS // per_round), len(cells) // per_round, MOST_ROUNDS)
    chosen = own_stream(seed).choice(cells, (rounds, per_round), replace=False)
    masks = []
    for round_cells in chosen:
        hidden = np.zeros(known.shape, dtype=bool)
        hidden.flat[round_cells] = True
        hidden &= (known & ~hidden).any(axis=0)
        if hidden.any():
            masks.append(hidden[:, groups])
    return masks
