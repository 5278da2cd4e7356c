"""The rows of a sheet or of a text file, and their cells by column. An empty cell is ""."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from app.core.runtime import blocks

Row = Sequence[Any]
Columns = Callable[[int], Sequence[Any]]

_BLOCK_CELLS = 1 << 13
_LEAST_BLOCK_ROWS = 8


class Rows(Protocol):
    @property
    def lengths(self) -> Sequence[int]: ...

    def __getitem__(self, position: int) -> Row: ...

    def occupied(self) -> list[int]:
        """The rows that have a cell."""

    def columns(self, positions: Sequence[int], width: int) -> Columns:
        """Of these rows, with short ones padded."""


@dataclass(frozen=True)
class SheetRows:
    """All of one length."""

    rows: Sequence[Row]

    @property
    def lengths(self) -> Sequence[int]:
        return list(map(len, self.rows))

    def __getitem__(self, position: int) -> Row:
        return self.rows[position]

    def occupied(self) -> list[int]:
        return [at for at, row in enumerate(self.rows) if row.count("") < len(row)]

    def columns(self, positions: Sequence[int], width: int) -> Columns:
        return list(zip(*map(self.rows.__getitem__, positions), strict=True)).__getitem__


@dataclass(frozen=True)
class TextRows:
    """Each row as one string.

    A string for each cell takes several times the memory, and misses the cache when read by column.
    """

    joined: Sequence[str]
    lengths: Sequence[int]
    separator: str
    """A character that no cell holds."""

    def __getitem__(self, position: int) -> Row:
        return self.joined[position].split(self.separator) if self.lengths[position] else []

    def occupied(self) -> list[int]:
        return [at for at, row in enumerate(self.joined) if row.lstrip(self.separator)]

    def columns(self, positions: Sequence[int], width: int) -> Columns:
        separator = self.separator
        parts: list[list[str]] = [[] for _ in range(width)]
        for block in blocks(len(positions), max(_BLOCK_CELLS // width, _LEAST_BLOCK_ROWS)):
            padded = [
                self.joined[at] + separator * (width - (self.lengths[at] or 1)) for at in positions[block]
            ]
            cells = separator.join(padded).split(separator)
            for index, part in enumerate(parts):
                part.append(separator.join(cells[index::width]))
        return lambda index: separator.join(parts[index]).split(separator)
