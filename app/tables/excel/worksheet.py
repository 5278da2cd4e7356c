"""Finding and replacing the cells of a sheet in its bytes.

A tree of the sheet's XML would take ten times the time and the memory.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from html import unescape
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
from openpyxl.utils.cell import get_column_letter, range_boundaries
from openpyxl.utils.datetime import to_excel

from app.core.arrays import Indices
from app.tables.excel.markup import usual_sheet
from app.tables.excel.styles import DATE_FORMATS, Styles

MOST_ROWS, MOST_COLUMNS = 1 << 20, 1 << 14
Edit = tuple[int, int, Any, bool]
"""A row and a column from 0, a value, and whether to mark it as a fill."""

# A tag's key is its row times this, plus 0 for the row's start, a column from 1, or the row's end.
_STRIDE = 1 << 15
_ROW_END = _STRIDE - 1
_STYLE = re.compile(rb"""[^>]*?\ss\s*=\s*["'](\d{1,9})["']""")
_FORMULA = re.compile(rb"<f[^>]*+>([^<]*)")
_ARRAY = re.compile(rb"""<f(?=[^>]*?\st\s*=\s*["']array)[^>]*?\sref\s*=\s*["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_SPANS = re.compile(rb"""(<row [^>]*?)\sspans\s*=\s*["'][^"']*["']""")
_DIMENSION = re.compile(rb"<dimension [^>]*/>")
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Worksheet:
    def __init__(self, xml: bytes) -> None:
        self.xml = usual_sheet(xml)
        self._end = self.xml.index(b"</sheetData")
        self._bytes = np.frombuffer(self.xml, np.uint8)
        cells, openings, closings = map(self._find, (b'<c r="', b'<row r="', b"</row"))
        row_keys = self._read_keys(openings + len(b'<row r="'))
        starts = np.concatenate([cells, openings, closings, [self._end]])
        cell_keys = self._read_keys(cells + len(b'<c r="'))
        keys = np.concatenate([cell_keys, row_keys, row_keys + _ROW_END, [1 << 62]])
        order = np.argsort(starts, kind="stable")
        self._starts: Indices = starts[order]
        self._keys: Indices = keys[order]

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The rows and the columns up to the last cell that is more than a style."""
        rows, columns = self._cells_with(b"</c")
        return int(rows.max(initial=0)), int(columns.max(initial=0))

    def formulas(self) -> Indices:
        """The cells that each one covers: left, top, right and bottom, from 0."""
        rows, columns = self._cells_with(b"<f")
        blocks = [np.stack([columns, rows, columns, rows], axis=1)]
        # An array formula stands in the first of its cells alone.
        if len(rows) and (arrays := _ARRAY.findall(self.xml, 0, self._end)):
            blocks.append(np.array([range_boundaries(cells.decode()) for cells in arrays]))
        return np.concatenate(blocks) - 1

    def formula(self, row: int, column: int) -> str:
        place = np.searchsorted(self._keys, (row + 1) * _STRIDE + column + 1)
        found = _FORMULA.search(self.xml, *self._starts[place : place + 2].tolist())
        return unescape(found[1].decode()) if found else ""

    def edited(self, edits: Iterable[Edit], styles: Styles, models: Mapping[int, Sequence[int]]) -> bytes:
        """A new cell takes the commonest style of the rows that `models` has for its column."""
        if (np.diff(self._keys) <= 0).any():
            raise ValueError("the cells are out of order")
        by_key = {(edit[0] + 1) * _STRIDE + edit[1] + 1: edit for edit in edits}
        keys = np.fromiter(by_key, np.int64, len(by_key))
        new_rows = np.setdiff1d(keys - keys % _STRIDE, self._keys[self._keys % _STRIDE == 0])
        keys = np.sort(np.concatenate([keys, new_rows, new_rows + _ROW_END]))
        places = np.searchsorted(self._keys, keys)
        starts, ends = self._starts[places], self._starts[places + (self._keys[places] == keys)]
        usual = {column: self._commonest_style(column, rows) for column, rows in models.items()}

        xml, copied = self.xml, 0
        pieces: list[bytes] = []
        for key, start, end in zip(keys.tolist(), starts.tolist(), ends.tolist(), strict=True):
            if key in by_key:
                row, column, value, is_fill = by_key[key]
                style = (end > start and self._style(start)) or usual.get(column, 0)
                tag = _cell(row, column, value, styles.derive(style, is_fill, type(value)))
            else:
                tag = "</row>" if key % _STRIDE else f'<row r="{key // _STRIDE}">'
            pieces += xml[copied:start], tag.encode()
            copied = end
        return self._with_true_hints(b"".join([*pieces, xml[copied:]]), keys)

    def _find(self, text: bytes) -> Indices:
        data = self._bytes[: self._end + 1]
        found = np.flatnonzero((data[:-1] == text[0]) & (data[1:] == text[1]))
        for offset, byte in enumerate(text[2:], start=2):
            found = found[self._bytes[found + offset] == byte]
        return found

    def _cells_with(self, tag: bytes) -> tuple[Indices, Indices]:
        found = self._find(tag)
        found = found[np.isin(self._bytes[found + len(tag)], list(b" \t\r\n/>"))]
        return np.divmod(self._keys[np.searchsorted(self._starts, found) - 1], _STRIDE)

    def _read_keys(self, starts: Indices) -> Indices:
        """Of references such as `AB12"` or `12"`, all at once, a character at a time."""
        rows, columns = np.zeros((2, len(starts)), np.int64)
        positions = starts.copy()
        while (unread := (signs := self._bytes[positions]) != ord('"')).any():
            is_letter = signs >= ord("A")
            columns = np.where(is_letter, 26 * columns + (signs - np.uint8(ord("A") - 1)), columns)
            rows = np.where(unread & ~is_letter, 10 * rows + (signs - np.uint8(ord("0"))), rows)
            positions += unread
        return rows * _STRIDE + columns

    def _style(self, start: int) -> int:
        return int(found[1]) if (found := _STYLE.match(self.xml, start)) else 0

    def _commonest_style(self, column: int, rows: Sequence[int]) -> int:
        places = np.searchsorted(self._keys, (np.array(rows) + 1) * _STRIDE + column + 1)
        return Counter(map(self._style, self._starts[places].tolist())).most_common(1)[0][0]

    def _with_true_hints(self, xml: bytes, written: Indices) -> bytes:
        """Streaming readers stop where the sheet and its rows say that they end."""
        keys = np.concatenate([self._keys[:-1], written])
        last_column = (keys % _STRIDE)[keys % _STRIDE < _ROW_END].max(initial=1)
        corner = f"{get_column_letter(int(last_column))}{keys.max(initial=_STRIDE) // _STRIDE}"
        xml = _DIMENSION.sub(f'<dimension ref="A1:{corner}"/>'.encode(), xml, count=1)
        return _SPANS.sub(lambda tag: tag[1], xml)


def _cell(row: int, column: int, value: Any, style: int) -> str:
    """Text is written as an inline string, which is never a formula."""
    opening = f'<c r="{get_column_letter(column + 1)}{row + 1}" s="{style}"'
    if isinstance(value, str):
        text = escape(_UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value))
        return f'{opening} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
    if isinstance(value, bool):
        return f'{opening} t="b"><v>{value:d}</v></c>'
    return f"{opening}><v>{to_excel(value) if type(value) in DATE_FORMATS else value!r}</v></c>"
