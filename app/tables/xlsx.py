"""Editing the cells of an .xlsx in its XML.

Loading and saving with openpyxl would drop charts and the results of formulas, and cut numbers to 16 digits.
"""

import copy
import datetime
import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import openpyxl
from lxml import etree
from openpyxl.utils.cell import column_index_from_string, coordinate_to_tuple, get_column_letter
from openpyxl.utils.datetime import to_excel

from app.tables.grid import check_unpacked

MARK_COLOUR = "FFFFF2CC"
MOST_ROWS, MOST_COLUMNS = 1 << 20, 1 << 14
Edit = tuple[int, int, Any, bool]
"""A row and a column from 0, a value, and whether to mark it as a fill."""

# Excel's built-in number formats.
_DATE_FORMATS = {datetime.date: "14", datetime.time: "21", datetime.datetime: "22", datetime.timedelta: "46"}
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Package:
    """The parts of a workbook. A damaged one raises one of `Package.ERRORS`."""

    ERRORS = (zipfile.BadZipFile, etree.LxmlError, LookupError, ValueError, StopIteration)

    def __init__(self, content: bytes, max_bytes: int) -> None:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # zipfile reads no further than these stated sizes, and fails where they lie.
            check_unpacked(sum(entry.file_size for entry in archive.infolist()), max_bytes)
            self.parts = {entry.filename: _read(archive, entry) for entry in archive.infolist()}

    @classmethod
    def blank(cls, sheets: Sequence[str]) -> "Package":
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.worksheets[0])
        for name in sheets:
            workbook.create_sheet(re.sub(r"[\\*?:/\[\]\x00-\x1f]", "_", name[:31]))
        content = io.BytesIO()
        workbook.save(content)
        return cls(content.getvalue(), 1 << 30)

    def sheet_part(self, position: int) -> str:
        sheet = _parse(self.parts["xl/workbook.xml"]).findall("{*}sheets/{*}sheet")[position]
        link = next(value for name, value in sheet.items() if name.endswith("}id"))
        links = _parse(self.parts["xl/_rels/workbook.xml.rels"])
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        return str(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"))

    def formulas(self, position: int) -> list[tuple[int, int]]:
        xml = self.parts[self.sheet_part(position)]
        if not re.search(rb"[<:]f[ >/]", xml):
            return []
        rows = _numbered_rows(_parse(xml).find("{*}sheetData"))
        return [
            (at, column)
            for at, row in rows.items()
            for column, cell in _numbered_cells(row).items()
            if cell.find("{*}f") is not None
        ]

    def edit(self, position: int, edits: Iterable[Edit]) -> None:
        part = self.sheet_part(position)
        sheet = _parse(self.parts[part])
        data = sheet.find("{*}sheetData")
        prefix = data.tag.removesuffix("sheetData")
        styles = _Styles(self.parts.get("xl/styles.xml"))
        by_row: dict[int, list[Edit]] = defaultdict(list)
        for edit in edits:
            by_row[edit[0]].append(edit)
        rows = _numbered_rows(data)
        for at, row_edits in by_row.items():
            if at not in rows:
                rows[at] = etree.SubElement(data, f"{prefix}row")
            row = rows[at]
            row.attrib.pop("spans", None)
            cells = _numbered_cells(row)
            for _, column, value, is_fill in row_edits:
                if column not in cells:
                    cells[column] = etree.SubElement(row, f"{prefix}c")
                cell = cells[column]
                _put(cell, prefix, value, styles.derive(cell.get("s", "0"), is_fill, type(value)))
            for column, cell in cells.items():
                if cell.get("r") is None:
                    cell.set("r", f"{get_column_letter(column + 1)}{at + 1}")
            _sort(row, cells)
        for at, row in rows.items():
            row.set("r", str(at + 1))
        _sort(data, rows)
        _restate_dimension(
            sheet, max(rows, default=0), max((e[1] for r in by_row.values() for e in r), default=0)
        )
        self.parts[part] = _serialize(sheet)
        if styles.root is not None:
            self.parts["xl/styles.xml"] = _serialize(styles.root)

    def recalculate_on_opening(self) -> None:
        """Formulas may depend on the filled cells."""
        workbook = _parse(self.parts["xl/workbook.xml"])
        for settings in workbook.iterfind("{*}calcPr"):
            settings.set("fullCalcOnLoad", "1")
        self.parts["xl/workbook.xml"] = _serialize(workbook)

    def save(self) -> bytes:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, part in self.parts.items():
                archive.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED, compresslevel=3)
        return content.getvalue()


class _Styles:
    """Adds, once for each style that needs it, a copy with the mark or with a date's format."""

    def __init__(self, xml: bytes | None) -> None:
        self.root = None if xml is None else _parse(xml)
        self._derived: dict[tuple[str, bool, str | None], str] = {}

    def derive(self, style: str, is_fill: bool, kind: type) -> str:
        key = style, is_fill, _DATE_FORMATS.get(kind)
        if key not in self._derived:
            self._derived[key] = self._add(*key) if is_fill or key[2] else style
        return self._derived[key]

    def _add(self, style: str, is_fill: bool, number_format: str | None) -> str:
        if self.root is None:
            return style
        formats, fills = self.root.find("{*}cellXfs"), self.root.find("{*}fills")
        if formats is None or fills is None or not style.isdecimal() or int(style) >= len(formats):
            return style
        derived = copy.deepcopy(formats[int(style)])
        if is_fill:
            prefix = fills.tag.removesuffix("fills")
            pattern = etree.SubElement(etree.SubElement(fills, f"{prefix}fill"), f"{prefix}patternFill")
            pattern.set("patternType", "solid")
            etree.SubElement(pattern, f"{prefix}fgColor", rgb=MARK_COLOUR)
            fills.set("count", str(len(fills)))
            derived.attrib.update({"fillId": str(len(fills) - 1), "applyFill": "1"})
        if number_format:
            derived.attrib.update({"numFmtId": number_format, "applyNumberFormat": "1"})
        formats.append(derived)
        formats.set("count", str(len(formats)))
        return str(len(formats) - 1)


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # With a size, a part that is larger than it says is never unpacked whole.
    with archive.open(entry) as part:
        return part.read(entry.file_size + 1)


def _put(cell: Any, prefix: str, value: Any, style: str) -> None:
    """Text is written as an inline string, which is never a formula."""
    reference = cell.get("r")
    cell.clear()
    if reference:
        cell.set("r", reference)
    if style != "0":
        cell.set("s", style)
    if isinstance(value, str):
        cell.set("t", "inlineStr")
        text = etree.SubElement(etree.SubElement(cell, f"{prefix}is"), f"{prefix}t")
        text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        text.text = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        return
    if isinstance(value, bool):
        cell.set("t", "b")
        value = int(value)
    elif type(value) in _DATE_FORMATS:
        value = to_excel(value)
    etree.SubElement(cell, f"{prefix}v").text = repr(value)


def _numbered_rows(data: Any) -> dict[int, Any]:
    """A row or a cell that does not state its position follows the one before."""
    rows, at = {}, -1
    for row in data.iterchildren("{*}row"):
        at = int(row.get("r", at + 2)) - 1
        rows[at] = row
    return rows


def _numbered_cells(row: Any) -> dict[int, Any]:
    cells, at = {}, -1
    for cell in row.iterchildren("{*}c"):
        reference = cell.get("r")
        at = column_index_from_string(reference.rstrip("0123456789")) - 1 if reference else at + 1
        cells[at] = cell
    return cells


def _sort(parent: Any, children: dict[int, Any]) -> None:
    if list(children) != (order := sorted(children)):
        parent[:] = [children[at] for at in order]


def _restate_dimension(sheet: Any, last_row: int, last_column: int) -> None:
    """Streaming readers stop where the sheet says that it ends."""
    for dimension in sheet.iterfind("{*}dimension"):
        rows, columns = coordinate_to_tuple(dimension.get("ref", "A1").split(":")[-1])
        dimension.set(
            "ref", f"A1:{get_column_letter(max(columns, last_column + 1))}{max(rows, last_row + 1)}"
        )


def _parse(xml: bytes) -> Any:
    return etree.fromstring(
        xml, etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    )


def _serialize(root: Any) -> bytes:
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)
