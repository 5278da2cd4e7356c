"""Delimited text. Only the fields of gaps are written; every other character stays."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, islice, pairwise, repeat

import numpy as np

from app.core.arrays import Floats
from app.core.errors import InvalidInputError, Place
from app.core.notices import Notice
from app.core.runtime import blocks
from app.tables.dialect import BOM, find_delimiter, read_lines
from app.tables.document import LONG_FORM_NAMES, AddedColumn
from app.tables.grid import Grid, check_cells
from app.tables.layout import Layout, read_table
from app.tables.numerals import find_style
from app.tables.options import ReadOptions
from app.tables.rows import TextRows
from app.tables.table import Table

csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
_STYLE_ROWS = 12
_BLOCK_CELLS = 1 << 20
# Quoted text and padding hold delimiters too, so their count refuses only what is far past the limit.
_DELIMITERS_PER_CELL = 8


@dataclass(frozen=True)
class DelimitedText:
    records: list[str]
    """Each with its line end."""
    lengths: Sequence[int]
    """Each record's number of fields."""
    layout: Layout
    delimiter: str
    encoding: str
    bom: str
    samples: Sequence[Sequence[str]]
    """Some numbers of each column, as written."""
    suffix = None

    @property
    def media_type(self) -> str:
        kind = "tab-separated-values" if self.delimiter == "\t" else "csv"
        return f"text/{kind}; charset={self.encoding.replace('-le', 'le').replace('-be', 'be')}"

    @property
    def reading(self) -> dict[str, object]:
        dialect = {"delimiter": self.delimiter, "decimal": self.layout.decimal, "encoding": self.encoding}
        return {"format": "delimited", **dialect, "header_row": self.layout.header}

    def write(self, table: Table, completed: Floats, added: Sequence[AddedColumn]) -> bytes:
        records = self.records.copy()
        for position, record in zip(self.layout.rows, self._filled(table, completed, ""), strict=True):
            records[position] = record
        if added:
            columns = [self._texts(table, column.like, column.values, self._blank) for column in added]
            for position, *texts in zip(self.layout.rows, *columns, strict=True):
                records[position] = self._extended(records[position], texts, self.layout.width)
            if (header := self.layout.header) is not None:
                names = [self._quoted(column.name) for column in added]
                records[header] = self._extended(
                    records[header], names, self.layout.width - self.layout.header_is_short
                )
        return self._encode(records)

    def write_long(self, table: Table, versions: Sequence[Floats]) -> bytes:
        first = self.records[self.layout.header or 0]
        end = first[len(first.rstrip("\r\n")) :] or "\n"
        names = self.delimiter.join(map(self._quoted, [*LONG_FORM_NAMES, *table.schema.names]))
        lines = (
            self.delimiter.join([str(number), str(row), *self._table_fields(record)]) + end
            for number, version in enumerate(versions)
            # R reads NA as a gap in any column, and an empty field only among numbers.
            for row, record in enumerate(self._filled(table, version, "NA"), start=1)
        )
        return self._encode(chain([names + end], lines))

    @property
    def _blank(self) -> str:
        return "NA" if self.delimiter == " " else ""

    @cached_property
    def _field(self) -> re.Pattern[str]:
        """One field as `csv.reader` sees it, with its quotes and padding."""
        sign = re.escape(self.delimiter)
        return re.compile(rf'( *+(?:"[^"]*+")*+[^{sign}]*+){sign}')

    def _split(self, text: str, length: int = -1) -> list[str]:
        """The number of fields, if known, shows whether any delimiter stands in quotes."""
        if self.delimiter != " " and ('"' not in text or text.count(self.delimiter) == length - 1):
            return text.split(self.delimiter)
        return self._field.findall(text + self.delimiter) or [text]

    def _table_fields(self, record: str) -> list[str]:
        fields = self._split(record.rstrip("\r\n"))
        return [fields[at] if at < len(fields) else self._blank for at in self.layout.columns]

    def _filled(self, table: Table, completed: Floats, unfilled: str) -> Iterator[str]:
        """The table's records. A gap without a value gets `unfilled`, or stays as it is if that is empty."""
        field_of, width = np.array(self.layout.columns), len(self.layout.columns)
        for rows in blocks(len(completed), _BLOCK_CELLS // width):
            gaps = table.gaps[rows] if unfilled else table.gaps[rows] & ~np.isnan(completed[rows])
            texts = np.empty(gaps.shape, dtype=object)
            for index in np.flatnonzero(gaps.any(axis=0)).tolist():
                wanted = gaps[:, index]
                texts[wanted, index] = self._texts(table, index, completed[rows, index][wanted], unfilled)
            fills = zip(field_of[np.nonzero(gaps)[1]].tolist(), texts[gaps].tolist(), strict=True)
            for position, count in zip(self.layout.rows[rows], gaps.sum(axis=1).tolist(), strict=True):
                record = self.records[position]
                yield (
                    self._with_fills(record, self.lengths[position], islice(fills, count))
                    if count
                    else record
                )

    def _with_fills(self, record: str, length: int, fills: Iterable[tuple[int, str]]) -> str:
        text = record.rstrip("\r\n")
        fields = self._split(text, length)
        for at, fill in fills:
            if at >= length:
                fields += [""] * (at + 1 - len(fields))
            old = fields[at]
            fields[at] = _dressed_as(old, fill) if old else fill
        return self.delimiter.join(fields) + record[len(text) :]

    def _texts(self, table: Table, index: int, values: Floats, unfilled: str) -> list[str]:
        column = table.schema.columns[index]
        if column.type == "category":
            labels = table.cells(index, values, as_spelled=True)
            written = {
                label: unfilled if label is None else self._quoted(str(label)) for label in set(labels)
            }
            return list(map(written.__getitem__, labels))
        style = find_style(self.samples[index], self.layout.decimals[index])
        texts = style.write(values.tolist(), 0 if column.type == "integer" else column.decimals)
        if self.delimiter in "".join(texts):
            texts = list(map(self._quoted, texts))
        return [text or unfilled for text in texts] if unfilled else texts

    def _quoted(self, text: str) -> str:
        if self.delimiter in text or '"' in text or "\n" in text or "\r" in text:
            return '"' + text.replace('"', '""') + '"'
        return text

    def _extended(self, record: str, texts: Sequence[str], width: int) -> str:
        text = record.rstrip("\r\n")
        fields = self._split(text)
        padding = [] if self.delimiter == " " else [""] * (width - len(fields))
        return self.delimiter.join([*fields, *padding, *texts]) + record[len(text) :]

    def _encode(self, records: Iterable[str]) -> bytes:
        content = io.BytesIO()
        try:
            content.writelines(map(str.encode, chain([self.bom], records), repeat(self.encoding)))
        except UnicodeError:
            detail = f"A filled label cannot be written in {self.encoding}. Save the file as UTF-8."
            raise InvalidInputError(
                "invalid_encoding", detail, [Place(detail, field="read.encoding")]
            ) from None
        return content.getvalue()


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
    samples = _samples(rows, layout, grid.numbers)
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
        raise InvalidInputError("unclosed_quote", detail, [Place(detail)])
    rows = TextRows(joined[:-1], lengths[:-1], separator)
    if len(rows.joined) == len(lines):
        return rows, lines
    return rows, ["".join(lines[start:end]) for start, end in pairwise(ends[:-1])]


def _samples(rows: TextRows, layout: Layout, numbers: Floats) -> list[list[str]]:
    row_at = cache(lambda row: rows[layout.rows[row]])
    spread = range(0, len(numbers), len(numbers) // _STYLE_ROWS + 1)
    sampled = list(map(row_at, spread))
    samples = [[row[at] for row in sampled if at < len(row)] for at in layout.columns]
    for index in np.flatnonzero(np.isnan(numbers[spread]).all(axis=0)).tolist():
        known = np.flatnonzero(~np.isnan(numbers[:, index]))[:_STYLE_ROWS].tolist()
        samples[index] = [row_at(row)[layout.columns[index]] for row in known]
    return samples


def _dressed_as(old: str, fill: str) -> str:
    """The fill with the padding and the quotes of the field that it replaces."""
    if old[0] == '"':
        return fill if fill[:1] == '"' else f'"{fill}"'
    bare = old.lstrip(" ")
    return old[: len(old) - len(bare)] + (_dressed_as(bare, fill) if bare.startswith('"') else fill)
