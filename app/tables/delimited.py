"""Reading delimited text."""

import csv
import sys
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise, repeat

import numpy as np

from app.core.errors import invalid_field
from app.core.notices import Notice
from app.tables.delimited_text import DelimitedText
from app.tables.dialect import BOM, find_delimiter, read_lines
from app.tables.grid import Grid, check_cells
from app.tables.layout import Layout, read_table
from app.tables.options import ReadOptions
from app.tables.rows import TextRows

csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
_STYLE_ROWS = 12
# Quoted text and padding hold delimiters too, so their count refuses only what is far past the limit.
_DELIMITERS_PER_CELL = 8


def read_delimited(content: bytes, options: ReadOptions, max_cells: int) -> tuple[Grid, DelimitedText]:
    check_cells(max(content.count(b"\n"), content.count(b"\r")) - 1, max_cells)
    lines, encoding = read_lines(content, options.encoding)
    bom = BOM if lines and lines[0].startswith(BOM) else ""
    if bom:
        lines[0] = lines[0][1:]
    delimiter = options.delimiter or find_delimiter(lines)
    if len(content) > max_cells:
        signs = [line.count(delimiter) for line in lines]
        per_cell = _DELIMITERS_PER_CELL if delimiter == " " or b'"' in content else 1
        check_cells(max(sum(signs) // per_cell, max(signs, default=0)), max_cells)
    rows, records = _parse(lines, delimiter)
    grid, layout = read_table(rows, options, max_cells, delimiter)
    if not encoding.startswith("utf") and options.encoding is None:
        message = (
            f"The file is not Unicode, and was read as {encoding}. If names look wrong, set `read.encoding`."
        )
        grid = replace(grid, notices=(*grid.notices, Notice("encoding_guessed", message)))
    samples = _samples(rows, layout, grid)
    return grid, DelimitedText(records, rows.lengths, layout, delimiter, encoding, bom, samples)


def _parse(lines: list[str], delimiter: str) -> tuple[TextRows, list[str]]:
    """The rows, and the text of each: a quoted field may span lines."""
    text = "".join(["\n", *lines])
    if not any(sign in text for sign in ('"', f"{delimiter} ", "\n ", "\r ")) and delimiter != " ":
        # With no quotes or padding to take off, the lines are the rows already.
        bare = list(map(str.rstrip, lines, repeat("\r\n")))
        return TextRows(bare, [len(line) and line.count(delimiter) + 1 for line in bare], delimiter), lines
    # Decoded text holds no lone surrogate, but strings with one take twice the room.
    separator = "\ud800" if "\0" in text else "\0"
    del text
    # The extra line is a row of its own, unless an open quote swallows it.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=delimiter, skipinitialspace=True)
    joined, lengths, ends = [], [], [0]
    for row in reader:
        joined.append(separator.join(row))
        lengths.append(len(row))
        ends.append(reader.line_num)
    if lengths[-1]:
        detail = f"A quote in line {ends[-2] + 1} is never closed. Close it, or double it inside quoted text."
        raise invalid_field(None, detail, "unclosed_quote")
    rows = TextRows(joined[:-1], lengths[:-1], separator)
    if len(rows.joined) == len(lines):
        return rows, lines
    return rows, ["".join(lines[start:end]) for start, end in pairwise(ends[:-1])]


def _samples(rows: TextRows, layout: Layout, grid: Grid) -> list[list[str]]:
    numbers = grid.numbers
    row_at = cache(lambda row: rows[layout.rows[row]])
    spread = range(0, len(numbers), len(numbers) // _STYLE_ROWS + 1)
    sampled = list(map(row_at, spread))
    samples = [[row[at] for row in sampled if at < len(row)] for at in layout.columns]
    for index in np.flatnonzero(np.isnan(numbers[spread]).all(axis=0)).tolist():
        known = np.flatnonzero(~np.isnan(numbers[:, index]))[:_STYLE_ROWS].tolist()
        samples[index] = [row_at(row)[layout.columns[index]] for row in known]
    for index in grid.padded:
        # The smallest number shows the padding.
        samples[index].append(row_at(int(np.nanargmin(abs(numbers[:, index]))))[layout.columns[index]])
    return samples
