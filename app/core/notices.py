"""Fallbacks and decisions that a caller would want to know of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """One notice stands for all its cases. The reply names the columns and shortens long lists."""

    code: str
    message: str
    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()
