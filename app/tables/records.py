"""Which rows below the header hold data: not spacers, totals or notes."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from app.core.notices import Notice
from app.tables.grid import no_rows
from app.tables.header import Top
from app.tables.kinds import is_id_name
from app.tables.numerals import any_number
from app.tables.rows import Rows

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt|average|mean", re.IGNORECASE)
_NOTE = re.compile(r"[*#]|[^:]{1,30}: |(\S+ ){3}")
_SAMPLE_ROWS = 200


def find_records(rows: Rows, occupied: list[int], top: Top, is_text: bool) -> tuple[list[int], list[Notice]]:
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
    lengths, count = rows.lengths, len(records)
    while len(records) > 1 and _is_footer(rows, records, lengths[records[0]]):
        records.pop()
    if len(records) < count:
        notices.append(
            Notice("footer_rows", "The totals or notes below the table were kept, and took no part.")
        )

    span = range(records[0] if top.header is None else top.first_data_row, records[-1] + 1)
    if len(span) == len(records):
        return records, notices
    if all(lengths[at] == 1 for at in records):
        # In a lone column, an empty line is the only way to write a gap.
        return list(span), notices
    if is_text and not _has_key(rows, records, top):
        # Bare delimiters are how a program writes a record of which nothing is known.
        records = sorted({*records, *(at for at in span if lengths[at] > 1)})
    if len(records) < len(span):
        notices.append(Notice("empty_rows", "Empty rows within the table were left empty."))
    return records, notices


def _has_key(rows: Rows, records: Sequence[int], top: Top) -> bool:
    """Whether every record has an id or a word in some column, so that an empty row cannot be one."""
    names = () if top.header is None else rows[top.header]
    columns = zip(*(rows[at] for at in records[:_SAMPLE_ROWS]), strict=False)
    return any(
        all(cells)
        and (
            math.isnan(any_number(max(cells, key=len))) or (at < len(names) and is_id_name(names[at] or "id"))
        )
        for at, cells in enumerate(columns)
    )


def _is_footer(rows: Rows, records: list[int], width: int) -> bool:
    row = rows[records[-1]]
    at, first = next((at, cell) for at, cell in enumerate(row) if cell != "")
    if not isinstance(first, str) or not math.isnan(any_number(first)):
        return False
    if first.startswith("```"):
        return True
    if width == 1:
        return False
    if _TOTAL.fullmatch(first.strip()):
        # A label that stands in other rows too is a category.
        return not any(rows[other][at : at + 1] == [first] for other in records[-_SAMPLE_ROWS:-1])
    if at > 0 or row.count("") < len(row) - 1:
        return False
    if len(row) == 1:
        return " " in first and (_NOTE.match(first) is not None or records[-1] - records[-2] > 1)
    return _NOTE.match(first) is not None and any(b - a > 1 for a, b in pairwise(records[-4:]))
