"""A table's cells as a reader found them, before its columns have types."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from app.core.arrays import Floats, Mask
from app.core.errors import MAX_PLACES, InvalidInputError, Place, TooLargeError
from app.core.notices import Notice
from app.tables.options import ColumnType

Label = bool | int | float | str
Cell = Label | None

_SHOWN_LENGTH = 60


@dataclass(frozen=True)
class Grid:
    names: Sequence[str] | None
    numbers: Floats
    """(rows, columns) NaN where a cell is not a number."""
    cells: Callable[[int], Sequence[Cell]]
    """One column as it was sent, with None where a cell is empty."""
    worded: Collection[int] = ()
    """The columns with a cell that is neither a number nor missing."""
    is_file: bool = False
    has_precision: bool = False
    """Whether the numbers were written in decimals, which fills then follow."""
    markers: Mapping[int, Collection[str]] = field(default_factory=dict)
    """The standard markers of a missing cell in each column that has some."""
    declared: Mapping[int, ColumnType] = field(default_factory=dict)
    """The types that the format itself states."""
    derived: Collection[int] = ()
    """The columns that are computed from others."""
    padded: Collection[int] = ()
    """The columns with a number that is written with a leading zero."""
    nested: Mapping[int, int] = field(default_factory=dict)
    """The first row with an array or an object, for each column that has one."""
    locked: Mask | None = None
    """Cells that are never written, such as formulas."""
    locate: Callable[[int], str] = "row {}".format
    """How the sender would find a row."""
    notices: tuple[Notice, ...] = ()

    def places(self, wrong: Mask, message: str, column: int | None = None) -> list[Place]:
        """The first cells of a mask over the table, or over one `column`."""
        found = np.flatnonzero(wrong)[:MAX_PLACES].tolist()
        cells = [(at, column) if column is not None else divmod(at, wrong.shape[1]) for at in found]
        return [Place(f"{message} ({self.locate(row)}).", row, index) for row, index in cells]


def default_names(count: int) -> list[str]:
    return list(map(str, range(count)))


def shown(name: str) -> str:
    """A caller's name, quoted and short enough for a message."""
    return f'"{name}"' if len(name) <= _SHOWN_LENGTH else f'"{name[:_SHOWN_LENGTH]}..."'


def check_cells(count: int, limit: int, what: str = "The table has") -> None:
    if count > limit:
        raise TooLargeError(
            "too_many_cells",
            f"{what} about {count:,} cells, and the limit is {limit:,}. "
            "Ask for less, or have PYRAFILL_MAX_CELLS raised.",
        )


def check_unpacked(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            "unpacks_too_large",
            f"The file unpacks to {size:,} bytes, and the limit is {limit:,}. Send a smaller part of it.",
        )


def no_rows() -> InvalidInputError:
    place = Place("There is no cell here.", field="data")
    return InvalidInputError(
        "empty_table", "The table has no data. Send at least one row and column.", [place]
    )
