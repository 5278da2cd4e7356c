"""Rows to fill, and sharing them out among threads or machines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.core.arrays import Indices, Mask, Singles
from app.core.runtime import Result, Runtime, Shared, blocks

BLOCK_CELLS = 2**16
# Below this many cells a block is not worth a thread.
LEAST_BLOCK_CELLS = 2**11


@dataclass(frozen=True)
class Receivers:
    """New rows, or training rows that must not inform themselves."""

    rows: Singles
    asked: Mask
    """The gaps to estimate."""
    slots: Indices
    """Where each row is among the donors, or -1."""
    loadings: Singles | None = None
    """Its part in a wide table's basis."""

    @classmethod
    def new(cls, rows: Singles) -> Self:
        return cls(rows, np.isnan(rows), np.full(len(rows), -1))

    def __getitem__(self, part: slice | Indices) -> Self:
        loadings = None if self.loadings is None else self.loadings[part]
        return type(self)(self.rows[part], self.asked[part], self.slots[part], loadings)


def in_parts(
    function: Callable[[Shared, Receivers], Result], shared: Shared, receivers: Receivers, runtime: Runtime
) -> Iterator[tuple[slice, Result]]:
    """Apply `function` to runs of the rows. Each row's result is its own, so the cut changes nothing."""
    count, columns = receivers.rows.shape
    if 0 < count * columns <= LEAST_BLOCK_CELLS:
        yield slice(None), function(shared, receivers)
        runtime.progress(1)
        return
    cells = min(max(count * columns // 4, LEAST_BLOCK_CELLS), BLOCK_CELLS)
    runs = blocks(count, -(-cells // columns))
    spread = runtime.map if len(runs) > 8 else runtime.map_nearby
    results = spread(function, shared, [receivers[run] for run in runs])
    for run, result in zip(runs, results, strict=True):
        runtime.progress(run.stop / count)
        yield run, result
