"""Excel workbooks. An .xlsx is filled in place; an .xls comes back as an .xlsx with its values."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from python_calamine import (
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
)

from app.core.arrays import Floats
from app.core.errors import TooLargeError, UnknownFormatError
from app.core.notices import Notice
from app.tables.document import LONG_FORM_NAMES, AddedColumn
from app.tables.excel.formulas import derived_columns, formula_cells
from app.tables.excel.package import Package
from app.tables.excel.sheets import Cells, as_labels, first_table, read_sheet, reading_workbook
from app.tables.excel.worksheet import MOST_COLUMNS, MOST_ROWS, Edit
from app.tables.grid import Cell, Grid, shown
from app.tables.layout import Layout, read_table
from app.tables.options import ReadOptions
from app.tables.rows import SheetRows
from app.tables.table import Table

XLSX = b"PK\x03\x04"
XLS = b"\xd0\xcf\x11\xe0"
_MODEL_ROWS = 9


@dataclass(frozen=True)
class Workbook:
    content: bytes
    package: Package | None
    """None for an .xls."""
    sheets: Sequence[str]
    position: int
    rows: Cells
    layout: Layout
    max_cells: int

    @property
    def has_macros(self) -> bool:
        return self.package is not None and b"macroEnabled" in self.package.parts.get(
            "[Content_Types].xml", b""
        )

    @property
    def media_type(self) -> str:
        if self.has_macros:
            return "application/vnd.ms-excel.sheet.macroEnabled.12"
        return "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

    @property
    def suffix(self) -> str:
        return ".xlsm" if self.has_macros else ".xlsx"

    @property
    def reading(self) -> dict[str, object]:
        sheets = {"sheet": self.sheets[self.position], "sheets": self.sheets}
        return {"format": "excel", **sheets, "header_row": self.layout.header}

    def write(self, table: Table, completed: Floats, added: Sequence[AddedColumn]) -> bytes:
        layout = self.layout
        edits: list[Edit] = [
            (layout.rows[row], layout.columns[column], cell, True)
            for row, column, cell in self._fills(table, completed)
            if cell is not None
        ]
        _check_size(0, layout.width + len(added))
        for at, column in enumerate(added, start=layout.width):
            if layout.header is not None:
                edits.append((layout.header, at, column.name, False))
            cells = zip(layout.rows, table.cells(column.like, column.values), strict=True)
            edits += [(row, at, cell, False) for row, cell in cells if cell is not None]
        if self.package is not None and not edits:
            return self.content
        with reading_workbook():
            if self.package is None:
                return self._converted(edits)
            self.package.edit(self.position, edits, self._models(table))
            self.package.recalculate_on_opening()
            return self.package.save()

    def write_long(self, table: Table, versions: Sequence[Floats]) -> bytes:
        count, layout = len(self.layout.rows), self.layout
        _check_size(1 + count * len(versions), 2 + len(layout.columns))
        edits = list(_edits([[*LONG_FORM_NAMES, *table.schema.names]]))
        for number, version in enumerate(versions):
            rows = [
                [number, row + 1, *map(self.rows[at].__getitem__, layout.columns)]
                for row, at in enumerate(layout.rows)
            ]
            top = 1 + number * count
            for row, column, cell in self._fills(table, version):
                rows[row][2 + column] = ""
                if cell is not None:
                    edits.append((top + row, 2 + column, cell, True))
            edits += _edits(rows, top)
        package = Package.blank([self.sheets[self.position]])
        if self.has_macros:
            # The reply's name ends in .xlsm, and Excel insists that the content agrees.
            types = package.parts["[Content_Types].xml"]
            package.parts["[Content_Types].xml"] = types.replace(
                b"openxmlformats-officedocument.spreadsheetml.sheet.main", b"ms-excel.sheet.macroEnabled.main"
            )
        package.edit(0, edits)
        return package.save()

    def _models(self, table: Table) -> dict[int, list[int]]:
        """For each of the sheet's columns, some rows with a known value, whose look a new cell takes."""
        models = {}
        for at, values in zip(self.layout.columns, table.values.T, strict=True):
            if len(known := np.flatnonzero(~np.isnan(values))):
                models[at] = [self.layout.rows[row] for row in known[:: len(known) // _MODEL_ROWS + 1]]
        return models

    def _fills(self, table: Table, completed: Floats) -> Iterator[tuple[int, int, Any]]:
        """A label is written as its column holds it: as text, a number, a date or a boolean."""
        originals: dict[tuple[int, Cell], Any] = {}
        for index in table.schema.categories:
            codes, firsts = np.unique(table.values[:, index], return_index=True)
            for label, row in zip(table.cells(index, codes), firsts.tolist(), strict=True):
                original = self.rows[self.layout.rows[row]][self.layout.columns[index]]
                if label is not None and not isinstance(original, CellError):
                    originals[index, label] = original
        for row, column, cell in zip(*table.fills(completed), strict=True):
            yield row, column, originals.get((column, cell), cell)

    def _converted(self, fills: list[Edit]) -> bytes:
        package = Package.blank(self.sheets)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(self.content))
        for position, sheet in enumerate(workbook.sheets_metadata):
            if position == self.position:
                package.edit(position, [*_edits(self.rows), *fills])
            elif sheet.typ == SheetTypeEnum.WorkSheet:
                package.edit(position, _edits(read_sheet(workbook, sheet.name, self.max_cells).rows))
        return package.save()


def read_workbook(
    content: bytes, options: ReadOptions, max_cells: int, max_bytes: int
) -> tuple[Grid, Workbook]:
    with reading_workbook():
        package = Package(content, max_bytes) if content.startswith(XLSX) else None
        if package is not None and "xl/workbook.xml" not in package.parts:
            detail = "The file is an .ods, a .zip or another archive, and no .xlsx. Save its table as .xlsx."
            raise UnknownFormatError("unknown_format", detail)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = workbook.sheet_names
        position, sheet = first_table(workbook, package, options.sheet, max_cells, max_bytes)
        blocks = None if package is None else package.sheet(position).formulas()
    grid, layout = read_table(SheetRows([as_labels(row) for row in sheet.rows]), options, max_cells)
    locked, notices = sheet.covered[np.ix_(layout.rows, layout.columns)], list(grid.notices)
    if package is not None and blocks is not None and len(blocks):
        formulas = formula_cells(blocks, layout)
        derived = derived_columns(package.sheet(position), sheets[position], formulas, grid, layout)
        grid = replace(grid, derived=derived)
        locked |= formulas
        message = (
            "Formulas keep their old results until they are recalculated. Excel does that on opening; "
            "in LibreOffice, press Ctrl+Shift+F9."
        )
        notices.append(Notice("formulas_not_recalculated", message))
    if options.sheet is None and len(sheets) > 1:
        message = f"Of {len(sheets)} sheets, {shown(sheets[position])} was read. `read.sheet` picks another."
        notices.append(Notice("sheet_chosen", message))
    grid = replace(grid, locked=locked, notices=tuple(notices))
    return grid, Workbook(content, package, sheets, position, sheet.rows, layout, max_cells)


def _edits(rows: Cells, top: int = 0) -> Iterator[Edit]:
    for at, row in enumerate(rows, start=top):
        for column, cell in enumerate(row):
            if cell != "":
                yield at, column, cell.value if isinstance(cell, CellError) else cell, False


def _check_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise TooLargeError(
            "too_many_cells", "The reply is larger than a sheet can be. Send the table as CSV."
        )
