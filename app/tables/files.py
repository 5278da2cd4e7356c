"""Telling a file's format by its first bytes."""

from app.core.errors import UnknownFormatError
from app.tables.document import Document
from app.tables.grid import Grid
from app.tables.options import ReadOptions


def read_file(content: bytes, options: ReadOptions, max_cells: int, max_bytes: int) -> tuple[Grid, Document]:
    raise UnknownFormatError("unknown_format", "Send the table as JSON.")
