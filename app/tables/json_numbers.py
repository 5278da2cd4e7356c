"""The fast way through a JSON matrix of numbers: in blocks, and with the sender's own text sent back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import orjson

from app.core.arrays import Floats
from app.tables.grid import Grid, check_cells
from app.tables.json_rows import put_fills
from app.tables.table import Table

# Small enough that a block's Python objects stay in the processor's cache.
BLOCK_BYTES = 1 << 16
_START = re.compile(rb'"data"\s*:\s*(\[)\s*\[')
# No number has the letters of `null`, so this turns each into `%b`, four times faster than `replace`.
_NULL_TO_SLOT = bytes.maketrans(b"nu", b"%b")
_ROW_END = re.compile(rb"\]\s*,")


@dataclass(frozen=True)
class NumberRows:
    body: bytes
    numbers: Floats
    blocks: list[tuple[slice, slice]]
    """Each block's bytes and rows."""

    def write(self, table: Table, completed: Floats) -> Iterator[bytes]:
        """The completed rows, in pieces."""
        only_nulls_change = not (table.schema.categories or table.schema.integers)
        opening = b"["
        for span, rows in self.blocks:
            yield opening
            opening = b","
            text = _with_nulls(self.body[span])
            nulls = np.isnan(self.numbers[rows])
            if only_nulls_change and not (table.gaps[rows] > nulls).any():
                fills = completed[rows][nulls]
                cells = orjson.dumps(fills, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
                yield text.translate(_NULL_TO_SLOT, b"l") % tuple(cells) if len(fills) else text
            else:
                yield put_fills(b"[%b]" % text, table, completed, rows)[1:-1]
        yield b"]"


def find_matrix(body: bytes) -> slice | None:
    """Where `data` stands, if it can be an array of arrays without strings."""
    found = _START.search(body)
    if found is None:
        return None
    start = found.start(1)
    stop = body.find(b'"', start)
    end = body.rfind(b"]", start, len(body) if stop < 0 else stop) + 1
    return slice(start, end) if end else None


def read_numbers(body: bytes, matrix: slice, max_cells: int) -> tuple[Grid, NumberRows] | None:
    """None unless every cell is a number or missing. The general reader then finds what is there."""
    parts: list[Floats] = []
    blocks = []
    start, end, row = matrix.start + 1, matrix.stop - 1, 0
    if end - start >= 2 * max_cells:
        check_cells(body.count(b",", start, end) + 1, max_cells)
    while start <= end:
        cut = _ROW_END.search(body, start + BLOCK_BYTES, end)
        span = slice(start, cut.end() - 1 if cut else end)
        part = _parse(body[span])
        if part is None or (parts and part.shape[1] != parts[0].shape[1]):
            return None
        parts.append(part)
        blocks.append((span, slice(row, row + len(part))))
        start, row = span.stop + 1, row + len(part)
    numbers = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return Grid(None, numbers, lambda index: numbers[:, index].tolist()), NumberRows(body, numbers, blocks)


def _parse(text: bytes) -> Floats | None:
    # numpy would take `true` and `false` for numbers.
    if b"t" in text or b"f" in text:
        return None
    try:
        rows: Any = orjson.loads(b"[%b]" % _with_nulls(text))
        (width,) = set(map(len, rows))
        cells = np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * width)
    except (ValueError, TypeError):
        return None
    return cells.reshape(-1, width) if width else None


def _with_nulls(text: bytes) -> bytes:
    return text.replace(b"NaN", b"null") if b"N" in text else text
