"""Where the table stands in a text file or a sheet, and its cells as a grid."""

import math
import unicodedata
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from app.core.arrays import Indices
from app.core.errors import MAX_PLACES, InvalidInputError, Place, Remedy, invalid_field
from app.core.notices import Notice
from app.tables.grid import Cell, Grid, check_cells, no_rows
from app.tables.header import Top, find_top
from app.tables.numerals import any_number, parse_column, vote_on_decimal
from app.tables.options import ReadOptions
from app.tables.records import find_records
from app.tables.rows import Columns, Row, Rows
from app.tables.subtotals import find_subtotals

_VOTING_ROWS, _VOTING_COLUMNS, _VOTING_CELLS = 30, 100, 2000
_LABEL_COLUMNS = 5


@dataclass(frozen=True)
class Layout:
    """Positions count the file's rows and fields from 0."""

    header: int | None
    rows: Sequence[int]
    columns: Sequence[int]
    decimals: Sequence[str]
    """Each column's decimal sign."""
    decimal: str
    """The file's."""
    width: int
    """Of the widest row, the empty columns included."""
    header_is_short: bool
    """R leaves out the name of the column of row names."""


def read_table(
    rows: Rows,
    options: ReadOptions,
    max_cells: int,
    delimiter: str | None = None,
    subtotals: Set[int] = frozenset(),
) -> tuple[Grid, Layout]:
    """`delimiter` is None for a sheet, whose cells need not be text. `subtotals` are rows to leave out."""
    occupied = rows.occupied()
    if not occupied:
        raise no_rows()
    top = _top(rows, occupied, options)
    records, notices = find_records(rows, occupied, top, is_text=delimiter is not None)
    if subtotals:
        records = [at for at in records if at not in subtotals]
        notices.append(
            Notice("subtotal_rows", "Rows of totals within the table were kept, and took no part.")
        )
    lengths = np.array(rows.lengths)[records]
    names = None if top.header is None else [_name(cell) for cell in rows[top.header]]
    if delimiter == " " and names and names[0] == "#" and lengths[0] == len(names) - 1:
        # As numpy.savetxt writes its header.
        names.pop(0)
    width = max(int(lengths.max()), len(names or ()))
    check_cells(len(records) * width, max_cells)
    cells = rows.columns(records, width)
    header_is_short = names is not None and _has_row_names(cells, lengths, len(names))
    if names is not None:
        names = [""] * header_is_short + names
    notices += _check_lengths(rows, records, lengths, names, delimiter)
    kept = _columns(cells, width, names, is_sheet=delimiter is None)
    if names is not None:
        names = [names[at] if at < len(names) else "" for at in kept]

    decimal = options.decimal or _decimal(rows, records, map(cells, kept), delimiter)
    parsed = [parse_column(cells(at), decimal, bool(options.decimal), delimiter is not None) for at in kept]
    numbers = np.stack([column.numbers for column in parsed], axis=1)
    labels = [column.words for column in parsed[:_LABEL_COLUMNS] if column.words]
    if not subtotals and (found := find_subtotals(labels, numbers)):
        return read_table(rows, options, max_cells, delimiter, {records[row] for row in found})
    grid = Grid(
        names,
        numbers,
        lambda index: parsed[index].words or _with_none(cells(kept[index])),
        worded=dict.fromkeys(index for index, column in enumerate(parsed) if column.words).keys(),
        is_file=True,
        has_precision=True,
        markers={index: column.markers for index, column in enumerate(parsed) if column.markers},
        padded={index for index, column in enumerate(parsed) if column.is_padded},
        locate=lambda row: f"row {records[row] + 1} of the file",
        notices=tuple(notices),
    )
    decimals = [column.decimal for column in parsed]
    return grid, Layout(top.header, records, kept, decimals, decimal, width, header_is_short)


def _top(rows: Rows, occupied: list[int], options: ReadOptions) -> Top:
    if options.detects_header:
        return find_top(rows, occupied)
    if options.header_row is None:
        return Top(None, 0)
    if options.header_row not in occupied:
        detail = f"Row {options.header_row}, counting from 0, is empty or past the end. Correct `header_row`."
        raise invalid_field("read.header_row", detail)
    return Top(options.header_row, options.header_row + 1)


def _has_row_names(cells: Columns, lengths: Indices, named: int) -> bool:
    if (lengths != named + 1).any() or not any(cells(named)):
        return False
    firsts = list(cells(0))
    counts_rows = firsts == list(map(str, range(1, len(firsts) + 1)))
    return counts_rows or (len(set(firsts)) == len(firsts) and math.isnan(any_number(firsts[0])))


def _check_lengths(
    rows: Rows, records: Sequence[int], lengths: Indices, names: Sequence[str] | None, delimiter: str | None
) -> list[Notice]:
    """A row of another length may have its cells in the wrong columns."""
    first = rows[records[0]] if names is None else names
    most = len(first)
    least = max((at + 1 for at, name in enumerate(first) if name), default=0)
    long = [at for at in np.flatnonzero(lengths > most).tolist() if any(rows[records[at]][most:])]
    short = np.flatnonzero((lengths > 0) & (lengths < least)).tolist()
    if not long and not short:
        return []
    # Some programs leave out the empty cells at the end of every row.
    may_be_trimmed = not long and delimiter != " " and len(short) < len(records)
    if may_be_trimmed and not any(rows[at][-1:] == [""] for at in records):
        return [Notice("short_rows", "These rows end early; the rest counts as gaps.", tuple(short))]
    wrong = (long or short)[:MAX_PLACES]
    raise InvalidInputError(
        "ragged_rows",
        f"Row {records[wrong[0]] + 1} of the file has {lengths[wrong[0]]} fields, and the table has {most} "
        "columns. Correct the row, quote text that holds the delimiter, or set `read.delimiter` or "
        "`read.header_row`.",
        [Place(f"Row {records[at] + 1} of the file has {lengths[at]} fields.", at) for at in wrong],
    )


def _columns(cells: Columns, width: int, names: Sequence[str] | None, is_sheet: bool) -> list[int]:
    """A column with neither a name nor a cell is no part of the table."""
    if names is None and not is_sheet:
        return list(range(width))
    named = {at for at, name in enumerate(names or ()) if name}
    kept = [at for at in range(width) if at in named or any(cell != "" for cell in cells(at))]
    return kept if names is not None else list(range(kept[0], kept[-1] + 1))


def _decimal(rows: Rows, records: Sequence[int], columns: Iterable[Row], delimiter: str | None) -> str:
    sample = (rows[at][:_VOTING_COLUMNS] for at in records[:: len(records) // _VOTING_ROWS + 1])
    decimal, doubtful = vote_on_decimal(chain.from_iterable(sample))
    if decimal is None and delimiter != ",":
        decimal, doubtful = vote_on_decimal(chain.from_iterable(map(_with_signs, columns)))
    if decimal or doubtful is None or delimiter == "," or ("." in doubtful and delimiter != ";"):
        return decimal or ("," if delimiter == ";" and doubtful is None else ".")
    sign = "," if "," in doubtful else "."
    raise InvalidInputError(
        "ambiguous_decimal",
        f"In numbers such as 1{sign}234, the sign may be decimal or may group thousands. Send "
        '`read: {"decimal": ","}` for a decimal comma, or `read: {"decimal": "."}` for a decimal point.',
        [Place("The decimal sign is unclear.", field="read.decimal")],
        [
            Remedy(f"1{sign}234 is {meaning}", {"read": {"decimal": choice}})
            for meaning, choice in (("a little over one", sign), ("over a thousand", ",."[sign == ","]))
        ],
    )


def _with_signs(column: Row) -> list[str]:
    """Some cells with a point or a comma, from anywhere in the column."""
    signed = (cell for cell in filter(str.__instancecheck__, column) if "." in cell or "," in cell)
    return list(islice(signed, _VOTING_CELLS))


def _name(cell: Any) -> str:
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
    return " ".join(unicodedata.normalize("NFC", text).split())


def _with_none(column: Row) -> Sequence[Cell]:
    return [None if isinstance(cell, str) and not cell.strip() else cell for cell in column]
