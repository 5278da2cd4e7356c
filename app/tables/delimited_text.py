"""Writing delimited text again. Only the fields of gaps are written; every other character stays."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, repeat

import numpy as np

from app.core.arrays import Floats
from app.core.errors import invalid_field
from app.core.runtime import blocks
from app.tables.document import LONG_FORM_NAMES, AddedColumn
from app.tables.layout import Layout
from app.tables.numerals import find_style
from app.tables.table import Table

_BLOCK_CELLS = 1 << 20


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
            raise invalid_field("read.encoding", detail, "invalid_encoding") from None
        return content.getvalue()


def _dressed_as(old: str, fill: str) -> str:
    """The fill with the padding and the quotes of the field that it replaces."""
    if old[0] == '"':
        return fill if fill[:1] == '"' else f'"{fill}"'
    bare = old.lstrip(" ")
    return old[: len(old) - len(bare)] + (_dressed_as(bare, fill) if bare.startswith('"') else fill)
