"""The styles of the cells that are written into a workbook."""

import copy
import datetime

from lxml import etree

from app.tables.excel.markup import parse

MARK_COLOUR = "FFFFF2CC"
# Excel's built-in number formats.
DATE_FORMATS = {datetime.date: "14", datetime.time: "21", datetime.datetime: "22", datetime.timedelta: "46"}


class Styles:
    """Adds, once for each style that needs it, a copy with the mark or with a date's format."""

    def __init__(self, xml: bytes | None) -> None:
        self.root = None if xml is None else parse(xml)
        self._derived: dict[tuple[int, bool, str | None], int] = {}

    def derive(self, style: int, is_fill: bool, kind: type) -> int:
        key = style, is_fill, DATE_FORMATS.get(kind)
        if key not in self._derived:
            self._derived[key] = self._add(*key) if is_fill or key[2] else style
        return self._derived[key]

    def _add(self, style: int, is_fill: bool, number_format: str | None) -> int:
        if self.root is None:
            return style
        formats, fills = self.root.find("{*}cellXfs"), self.root.find("{*}fills")
        if formats is None or fills is None or style >= len(formats):
            return style
        derived = copy.deepcopy(formats[style])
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
        return len(formats) - 1
