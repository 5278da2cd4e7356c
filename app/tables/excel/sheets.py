"""Choosing a workbook's sheet and reading its cells, within the limits."""

import datetime
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from app.core.arrays import Mask
from app.core.errors import InvalidInputError, Place, Remedy
from app.tables.excel.package import Package
from app.tables.grid import check_cells, check_unpacked, no_rows, shown
from app.tables.numerals import any_number

Cells = list[list[Any]]

_PLAIN = {str, float, int}
_SHARED_STRING = re.compile(rb"""t=["']s["'][^<>]*+>\s*<v>(\d{1,10})<""")


@dataclass(frozen=True)
class Sheet:
    rows: Cells
    covered: Mask
    """The cells that a merge hides."""


@contextmanager
def reading_workbook() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise InvalidInputError("invalid_file", "The workbook has a password. Save it without one.") from None
    except BaseException as error:
        damage = (CalamineError, zlib.error, OSError, EOFError, RuntimeError, AttributeError, *Package.ERRORS)
        # A panic in calamine's Rust is a BaseException whose class cannot be imported.
        if not isinstance(error, damage) and type(error).__name__ != "PanicException":
            raise
        raise InvalidInputError(
            "invalid_file", "The workbook is damaged or cut short. Save it again."
        ) from None


def first_table(
    workbook: CalamineWorkbook,
    package: Package | None,
    wanted: str | int | None,
    max_cells: int,
    max_bytes: int,
) -> tuple[int, Sheet]:
    """The first sheet with numbers in several rows, past any cover; failing that, the first with a cell."""
    first = None
    for position in _choose(workbook, wanted):
        if package is not None:
            _check_extent(package, position, max_cells, max_bytes)
        has_merges = package is None or b"mergeCell" in package.sheet(position).xml
        sheet = read_sheet(workbook, workbook.sheet_names[position], max_cells, has_merges)
        rows = sheet.rows
        if sum(not np.isnan([any_number(cell) for cell in row[:50]]).all() for row in rows[:50]) >= 2:
            return position, sheet
        if rows and first is None:
            first = position, sheet
    if first is None:
        raise no_rows()
    return first


def _choose(workbook: CalamineWorkbook, wanted: str | int | None) -> list[int]:
    """The sheets to try, in order."""
    names = workbook.sheet_names
    sheets = workbook.sheets_metadata
    with_cells = [at for at, sheet in enumerate(sheets) if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return sorted(with_cells, key=lambda at: sheets[at].visible != SheetVisibleEnum.Visible)
    if wanted in names or wanted in range(len(names)):
        return [at for at in with_cells if wanted in (at, names[at])]
    detail = f"The workbook has no such sheet. It has {', '.join(map(shown, names[:20]))}."
    remedies = [Remedy(f"Read {shown(name)}", {"read": {"sheet": name[:60]}}) for name in names[:20]]
    raise InvalidInputError("unknown_sheet", detail, [Place("No such sheet.", field="read.sheet")], remedies)


def _check_extent(package: Package, position: int, max_cells: int, max_bytes: int) -> None:
    """calamine allocates the whole rectangle around the cells, and a copy of a shared string for each use."""
    sheet = package.sheet(position)
    check_cells(math.prod(sheet.extent), max_cells, "The sheet spans")
    shared = package.parts.get("xl/sharedStrings.xml", b"")
    lengths = list(map(len, re.split(rb"<(?:\w+:)?si[ >/]", shared)[1:]))
    if max(lengths, default=0) * math.prod(sheet.extent) > max_bytes:
        uses = (int(match[1]) for match in _SHARED_STRING.finditer(sheet.xml))
        check_unpacked(sum(lengths[use] for use in uses), max_bytes)


def read_sheet(workbook: CalamineWorkbook, name: str, max_cells: int, with_merges: bool = False) -> Sheet:
    """A cell that is merged downwards, as a group's label is, holds for each of its rows."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=with_merges)
    height, width = (0, 0) if sheet.end is None else (sheet.end[0] + 1, sheet.end[1] + 1)
    check_cells(height * width, max_cells, "The sheet spans")
    rows: Cells = list(sheet.to_python(skip_empty_area=False, preserve_errors=True))
    covered = np.zeros((height, width), dtype=bool)
    merges = sheet.merged_cell_ranges if with_merges else None
    has_cells = [row.count("") < width for row in rows] if merges else []
    for (top, left), (bottom, right) in merges or ():
        area = covered[top : bottom + 1, left : right + 1]
        if area.any():
            raise ValueError("merged cells overlap")
        area.flat[1:] = True
        if left == right < width and any(has_cells[top + 1 : bottom + 1]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return Sheet(rows, covered)


def as_labels(row: list[Any]) -> list[Any]:
    return (
        row
        if set(map(type, row)) <= _PLAIN
        else [cell if type(cell) in _PLAIN else _text(cell) for cell in row]
    )


def _text(cell: Any) -> str:
    """A boolean as text too, since in a dict Python takes True for 1."""
    if isinstance(cell, CellError):
        return cell.value
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)
