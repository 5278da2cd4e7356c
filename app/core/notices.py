"""Fallbacks and decisions that a caller would want to know of."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Mask
from app.core.errors import Remedy

LISTED = 20
"""How many of a notice's rows or columns a reply names."""


@dataclass(frozen=True)
class Notice:
    """One notice stands for all its cases. The reply names the columns and shortens long lists."""

    code: str
    message: str
    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()
    remedies: tuple[Remedy, ...] = ()


def positions(flags: Mask | np.bool_) -> tuple[int, ...]:
    """The rows or the columns of a notice, from a flag for each."""
    return tuple(np.flatnonzero(flags).tolist())
