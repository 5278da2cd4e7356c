"""An uploaded file, which can be written again with its gaps filled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from app.core.arrays import Floats
from app.tables.table import Table

LONG_FORM_NAMES = (".imp", ".id")


@dataclass(frozen=True)
class AddedColumn:
    """Numbers to write to the right of the table, in the style of the column `like`."""

    name: str
    like: int
    values: Floats


class Document(Protocol):
    @property
    def media_type(self) -> str: ...

    @property
    def suffix(self) -> str | None:
        """Of the reply's file name; None keeps the upload's."""

    @property
    def reading(self) -> dict[str, object]:
        """The format, and the `read` options as they were used."""

    def write(self, table: Table, completed: Floats, added: Sequence[AddedColumn]) -> bytes: ...

    def write_long(self, table: Table, versions: Sequence[Floats]) -> bytes:
        """One version under the other, numbered by `.imp` from 0, with rows numbered by `.id` from 1."""
