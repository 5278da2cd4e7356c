"""The parts of an .xlsx, edited in place.

Loading and saving with openpyxl would drop charts and the results of formulas, and cut numbers to 16 digits.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence

import openpyxl

from app.tables.excel import markup
from app.tables.excel.markup import parse, serialize
from app.tables.excel.styles import Styles
from app.tables.excel.worksheet import Edit, Worksheet
from app.tables.grid import check_unpacked


class Package:
    """The parts of a workbook. A damaged one raises one of `Package.ERRORS`."""

    ERRORS = (zipfile.BadZipFile, *markup.ERRORS, LookupError, ValueError, StopIteration)

    def __init__(self, content: bytes, max_bytes: int) -> None:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # zipfile reads no further than these stated sizes, and fails where they lie.
            check_unpacked(sum(entry.file_size for entry in archive.infolist()), max_bytes)
            self.parts = {entry.filename: _read(archive, entry) for entry in archive.infolist()}
        self._sheets: dict[int, Worksheet] = {}

    @classmethod
    def blank(cls, sheets: Sequence[str]) -> "Package":
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.worksheets[0])
        for name in sheets:
            workbook.create_sheet(re.sub(r"[\\*?:/\[\]\x00-\x1f]", "_", name[:31]))
        content = io.BytesIO()
        workbook.save(content)
        return cls(content.getvalue(), 1 << 30)

    def _sheet_part(self, position: int) -> str:
        sheet = parse(self.parts["xl/workbook.xml"]).findall("{*}sheets/{*}sheet")[position]
        link = next(value for name, value in sheet.items() if name.endswith("}id"))
        links = parse(self.parts["xl/_rels/workbook.xml.rels"])
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        return str(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"))

    def sheet(self, position: int) -> Worksheet:
        if position not in self._sheets:
            self._sheets[position] = Worksheet(self.parts[self._sheet_part(position)])
        return self._sheets[position]

    def edit(
        self, position: int, edits: Iterable[Edit], models: Mapping[int, Sequence[int]] | None = None
    ) -> None:
        """As `Worksheet.edited`."""
        styles = Styles(self.parts.get("xl/styles.xml"))
        self.parts[self._sheet_part(position)] = self.sheet(position).edited(edits, styles, models or {})
        del self._sheets[position]
        if styles.root is not None:
            self.parts["xl/styles.xml"] = serialize(styles.root)

    def recalculate_on_opening(self) -> None:
        """Formulas may depend on the filled cells."""
        workbook = parse(self.parts["xl/workbook.xml"])
        for settings in workbook.iterfind("{*}calcPr"):
            settings.set("fullCalcOnLoad", "1")
        self.parts["xl/workbook.xml"] = serialize(workbook)

    def save(self) -> bytes:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, part in self.parts.items():
                archive.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED, compresslevel=1)
        return content.getvalue()


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # With a size, a part that is larger than it says is never unpacked whole.
    with archive.open(entry) as part:
        return part.read(entry.file_size + 1)
