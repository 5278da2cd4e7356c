"""Rows within a table that sum up the others. Taken for records, they would make any fill look good."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from app.core.arrays import Floats

_STEMS = ("total", "sum", "gesamt", "average", "mean")
_LABEL = re.compile(
    r"\b((sub)?totals?|totale|sum|(zwischen)?summe|(ins)?gesamt|average|mean)\b", re.IGNORECASE
)
_OF_A_MEAN = re.compile(r"average|mean", re.IGNORECASE)
_ROUNDING = 1e-3


def find_subtotals(label_columns: Iterable[Sequence[Any]], numbers: Floats) -> list[int]:
    """Rows whose label says so, where the numbers bear it out in most rows with that label."""
    labels: dict[int, str] = {}
    for column in label_columns:
        text = "\n".join(filter(str.__instancecheck__, column)).lower()
        if any(stem in text for stem in _STEMS):
            named = {cell for cell in set(column) if isinstance(cell, str) and _LABEL.search(cell)}
            labels.update((row, cell) for row, cell in enumerate(column) if cell in named)
    if not labels:
        return []
    marked = np.array(sorted(labels))
    known = np.isfinite(numbers)
    parts = np.stack([np.where(known, numbers, 0.0), known])
    claimed = parts[0, marked]
    parts[:, marked] = 0
    of_a_mean = np.array([[_OF_A_MEAN.search(labels[row]) is not None] for row in marked.tolist()])
    # "Average" is also a rating, and one small number often equals another: a mean needs more proof.
    least_parts, least_share = np.where(of_a_mean, 2, 1), np.where(of_a_mean[:, 0], 1, 0.5)
    with np.errstate(all="ignore"):
        groups = np.add.reduceat(parts, [0, *marked], axis=1)
        # A total may stand below its group, above it, or for the whole table.
        agree = [
            np.isclose(np.where(of_a_mean, sums / counts, sums), claimed, _ROUNDING, 0)
            & (claimed != 0)
            & (counts >= least_parts)
            for sums, counts in (groups[:, :-1], groups[:, 1:], parts.sum(axis=1, keepdims=True))
        ]
    matches = np.max(np.sum(agree, axis=2), axis=0)
    is_borne_out = (matches > 0) & (matches >= least_share * np.count_nonzero(claimed, axis=1))
    with_label = Counter(labels.values())
    borne_out = Counter(map(labels.__getitem__, marked[is_borne_out].tolist()))
    return [row for row in marked.tolist() if 2 * borne_out[labels[row]] > with_label[labels[row]]]
