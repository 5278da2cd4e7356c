"""Hiding known cells, so that a method can be tuned and scored on them."""

import numpy as np

from app.core.arrays import Floats, Indices, Mask
from app.core.groups import group_starts

SHARE = 0.15
MOST_CELLS = 6000
ENOUGH_CELLS = 200
MOST_ROUNDS = 12
MOST_OF_A_COLUMN = 0.25


def own_stream(seed: int) -> np.random.Generator:
    """Callers often make their gaps with `default_rng(0)`; the same stream here would mirror those gaps."""
    return np.random.default_rng([seed, 2019])


def hiding_rounds(matrix: Floats, groups: Indices, seed: int) -> list[Mask]:
    """Disjoint masks of known cells: one for most tables, several for small ones, none if none can be spared.

    No round takes a column's last known cell, and a category's indicators hide together.
    """
    known = ~np.isnan(matrix[:, group_starts(groups)])
    count = np.count_nonzero(known)
    per_round = int(np.clip(SHARE * count, 1, MOST_CELLS))
    hide = _hide_by_gaps if per_round >= ENOUGH_CELLS else _hide_in_rounds
    masks = [hidden & (known & ~hidden).any(axis=0) for hidden in hide(known, per_round, own_stream(seed))]
    return [hidden[:, groups] for hidden in masks if hidden.any()]


def _hide_by_gaps(known: Mask, wanted: int, random: np.random.Generator) -> list[Mask]:
    """Mostly where the gaps are, since those columns make the error. New rows may have gaps in any."""
    count = known.sum(axis=0)
    gaps = len(known) - count
    need = gaps + 0.1 * gaps.mean() + 1
    chance = np.minimum(wanted * need / need.sum() / np.maximum(count, 1), MOST_OF_A_COLUMN)
    return [known & (random.random(known.shape, np.float32) < chance.astype(np.float32))]


def _hide_in_rounds(known: Mask, per_round: int, random: np.random.Generator) -> list[Mask]:
    cells = np.flatnonzero(known)
    rounds = min(-(-ENOUGH_CELLS // per_round), len(cells) // per_round, MOST_ROUNDS)
    masks = np.zeros((rounds, known.size), dtype=bool)
    np.put_along_axis(masks, random.choice(cells, (rounds, per_round), replace=False), True, axis=1)
    return list(masks.reshape(rounds, *known.shape))
