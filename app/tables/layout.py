"""Where the table stands in a text file or a sheet, and its cells as a grid."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.core.errors import MAX_PLACES, InvalidInputError, Place, Remedy
from app.core.notices import Notice
from app.tables.grid import Cell, Grid, check_cells, no_rows
from app.tables.header import Row, Top, find_top
from app.tables.numerals import any_number, parse_column, vote_on_decimal
from app.tables.options import ReadOptions

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt|average|mean", re.IGNORECASE)
_VOTING_CELLS = 2000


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
    rows: Sequence[Row], options: ReadOptions, max_cells: int, delimiter: str | None = None
) -> tuple[Grid, Layout]:
    """`delimiter` is None for a sheet, whose cells need not be text."""
    occupied = [at for at, row in enumerate(rows) if row.count("") < len(row)]
    if not occupied:
        raise no_rows()
    top = _top(rows, occupied, options)
    records, notices = _records(rows, occupied, top)
    body = [rows[at] for at in records]
    width = max(map(len, body))
    names = None if top.header is None else [_name(cell) for cell in rows[top.header]]
    header_is_short = names is not None and _has_row_names(body, len(names))
    if names is not None:
        names = [""] * header_is_short + names
    check_cells(len(body) * max(width, len(names or ())), max_cells)
    notices += _check_lengths(body, records, names, delimiter)
    width = max(width, len(names or ()))
    cells = list(
        zip(*(row if len(row) == width else [*row, *[""] * (width - len(row))] for row in body), strict=True)
    )
    kept = _columns(cells, names, is_sheet=delimiter is None)
    cells = [cells[at] for at in kept]
    if names is not None:
        names = [names[at] if at < len(names) else "" for at in kept]

    decimal = options.decimal or _decimal(cells, delimiter)
    parsed = [parse_column(column, decimal, bool(options.decimal), delimiter is not None) for column in cells]
    grid = Grid(
        names,
        np.stack([column.numbers for column in parsed], axis=1),
        lambda index: _with_none(cells[index]),
        worded=dict.fromkeys(index for index, column in enumerate(parsed) if column.worded).keys(),
        is_file=True,
        has_precision=True,
        markers={index: column.markers for index, column in enumerate(parsed) if column.markers},
        locate=lambda row: f"row {records[row] + 1} of the file",
        notices=tuple(notices),
    )
    decimals = [column.decimal for column in parsed]
    return grid, Layout(top.header, records, kept, decimals, decimal, width, header_is_short)


def _top(rows: Sequence[Row], occupied: list[int], options: ReadOptions) -> Top:
    if options.detects_header:
        return find_top(rows, occupied)
    if options.header_row is None:
        return Top(None, 0)
    if options.header_row not in occupied:
        detail = f"Row {options.header_row}, counting from 0, is empty or past the end. Correct `header_row`."
        raise InvalidInputError("invalid_request", detail, [Place(detail, field="read.header_row")])
    return Top(options.header_row, options.header_row + 1)


def _records(rows: Sequence[Row], occupied: list[int], top: Top) -> tuple[list[int], list[Notice]]:
    """The rows of data, and what was decided about the others."""
    records = [at for at in occupied if at >= top.first_data_row]
    if not records:
        raise no_rows()
    notices = []
    if top.header is None:
        notices.append(Notice("no_header", "The file has no row of names. `read.header_row` overrules that."))
    if occupied[0] < (records[0] if top.header is None else top.header):
        notices.append(Notice("title_rows", "The rows above the table were kept, and took no part."))
    if top.has_units:
        notices.append(Notice("units_row", "The row below the names was taken for units, and took no part."))
    width = len(rows[records[0]])
    count = len(records)
    while len(records) > 1 and _is_footer(rows, records, width):
        records.pop()
    if len(records) < count:
        notices.append(
            Notice("footer_rows", "The totals or notes below the table were kept, and took no part.")
        )
    if all(len(rows[at]) == 1 for at in records):
        # In a lone column, an empty line is the only way to write a gap.
        return list(range(records[0] if top.header is None else top.first_data_row, records[-1] + 1)), notices
    if records[-1] - records[0] >= len(records):
        notices.append(Notice("empty_rows", "Empty rows within the table were left empty."))
    return records, notices


def _is_footer(rows: Sequence[Row], records: list[int], width: int) -> bool:
    row = rows[records[-1]]
    at, first = next((at, cell) for at, cell in enumerate(row) if cell != "")
    if not isinstance(first, str) or any_number(first) == any_number(first):
        return False
    if first.startswith("```"):
        return True
    if width > 1 and _TOTAL.fullmatch(first.strip()):
        # A label that stands in other rows too is a category.
        return not any(rows[other][at : at + 1] == [first] for other in records[-1000:-1])
    is_lone_text = at == 0 and row.count("") == len(row) - 1 and width > 1
    stands_apart = (
        any(b - a > 1 for a, b in zip(records[-4:-1], records[-3:], strict=False)) and len(records) > 3
    )
    return is_lone_text and " " in first and (len(row) == 1 or stands_apart)


def _has_row_names(body: Sequence[Row], named: int) -> bool:
    if any(len(row) != named + 1 for row in body) or all(row[-1] == "" for row in body):
        return False
    firsts = [row[0] for row in body]
    counts_rows = firsts == list(map(str, range(1, len(body) + 1)))
    return counts_rows or (len(set(firsts)) == len(firsts) and np.isnan(any_number(firsts[0])))


def _check_lengths(
    body: Sequence[Row], records: Sequence[int], names: Sequence[str] | None, delimiter: str | None
) -> list[Notice]:
    """A row of another length may have its cells in the wrong columns."""
    most = len(body[0] if names is None else names)
    if all(len(row) == most for row in body):
        return []
    least = max((at + 1 for at, name in enumerate(body[0] if names is None else names) if name), default=0)
    long = [at for at, row in enumerate(body) if any(row[most:])]
    short = [at for at, row in enumerate(body) if 0 < len(row) < least]
    # Some programs leave out the empty cells at the end of every row.
    is_trimmed = delimiter != " " and not any(row[-1] == "" for row in body if row)
    if not long and (not short or (is_trimmed and len(short) < len(body))):
        return [Notice("short_rows", "These rows end early; the rest counts as gaps.", tuple(short))] * bool(
            short
        )
    wrong = (long or short)[:MAX_PLACES]
    raise InvalidInputError(
        "ragged_rows",
        f"Row {records[wrong[0]] + 1} of the file has {len(body[wrong[0]])} fields, and the table has {most} "
        "columns. Correct the row, quote text that holds the delimiter, or set `read.delimiter` or "
        "`read.header_row`.",
        [Place(f"Row {records[at] + 1} of the file has {len(body[at])} fields.", at) for at in wrong],
    )


def _columns(cells: Sequence[Row], names: Sequence[str] | None, is_sheet: bool) -> list[int]:
    """A column with neither a name nor a cell is no part of the table."""
    if names is None and not is_sheet:
        return list(range(len(cells)))
    named = {at for at, name in enumerate(names or ()) if name}
    kept = [at for at, column in enumerate(cells) if at in named or column.count("") < len(column)]
    return kept if names is not None else list(range(kept[0], kept[-1] + 1))


def _decimal(cells: Sequence[Row], delimiter: str | None) -> str:
    step = len(cells[0]) * len(cells) // _VOTING_CELLS + 1
    decimal, doubtful = vote_on_decimal(
        cell for at, column in enumerate(cells) for cell in column[at % step :: step]
    )
    if decimal is None and delimiter != ",":
        decimal, doubtful = vote_on_decimal(cell for column in cells for cell in _with_signs(column))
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
    signed = (cell for cell in set(column) if isinstance(cell, str) and ("." in cell or "," in cell))
    return sorted(signed)[:_VOTING_CELLS]


def _name(cell: Any) -> str:
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
    return " ".join(unicodedata.normalize("NFC", text).split())


def _with_none(column: Row) -> list[Cell]:
    blanks = {cell: None for cell in set(column) if isinstance(cell, str) and not cell.strip()}
    return list(map(blanks.get, column, column))
