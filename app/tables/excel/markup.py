"""The XML of a workbook's parts, and the one spelling of a sheet that `worksheet.py` can search as bytes."""

import re
from itertools import chain
from typing import Any
from xml.parsers import expat

from lxml import etree
from openpyxl.utils.cell import column_index_from_string, get_column_letter

ERRORS = (etree.LxmlError, expat.ExpatError)

# Among cells without these, every `<c r="` and `<row r="` is a tag, and there are no other cells or rows.
_UNUSUAL = (
    re.compile(rb"<[!?]"),
    re.compile(rb":(?:c|f|v|row|sheetData)[\s/>]"),
    re.compile(rb'<c[\s/>](?!(?<= )r="[A-Z]{1,3}[1-9]\d{0,6}")'),
    re.compile(rb'<row[\s/>](?!(?<= )r="[1-9]\d{0,6}")'),
)
_DECLARATION = re.compile(rb"""(?:\xef\xbb\xbf)?<\?xml [^>]*(?i:utf-8)[^>]*>|(?=<\w)""")
_EMPTY_ROW = re.compile(rb"<row [^>]*+(?<=/)>")
_EMPTY_DATA = re.compile(rb"<sheetData\s*/>")


def parse(xml: bytes) -> Any:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    return etree.fromstring(xml, parser)


def serialize(root: Any) -> bytes:
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)


def usual_sheet(xml: bytes) -> bytes:
    """As spreadsheets write it: UTF-8, no prefixes, and positions stated first. Every row gets an end tag."""
    if _is_usual(xml):
        expat.ParserCreate().Parse(xml, True)  # With no handler, this only checks.
    elif not _is_usual(xml := _respelled(xml), _UNUSUAL[:1] + _UNUSUAL[2:]):
        raise ValueError("a cell lies outside the sheet")
    xml = _EMPTY_ROW.sub(lambda tag: tag[0][:-2] + b"></row>", xml)
    return _EMPTY_DATA.sub(b"<sheetData></sheetData>", xml)


def _is_usual(xml: bytes, signs: tuple[re.Pattern[bytes], ...] = _UNUSUAL) -> bool:
    start = _DECLARATION.match(xml)
    # Past the cells, a button's anchor has rows of its own.
    if (end := xml.find(b"</sheetData")) < 0:
        end = len(xml)
    return start is not None and not any(sign.search(xml, start.end(), end) for sign in signs)


def _respelled(xml: bytes) -> bytes:
    """A row or a cell that does not state its position follows the one before."""
    old = parse(xml)
    namespace = etree.QName(old).namespace
    others = {prefix: uri for prefix, uri in old.nsmap.items() if prefix and uri != namespace}
    sheet = etree.Element(old.tag, old.attrib, {None: namespace, **others})  # type: ignore[dict-item]
    sheet.extend(old)
    row = column = 0
    for element in chain.from_iterable(
        data.iter("{*}row", "{*}c") for data in sheet.iterfind("{*}sheetData")
    ):
        if element.prefix:
            raise ValueError("a cell belongs to another namespace")
        attributes: dict[Any, Any] = dict(element.attrib)
        stated = attributes.pop("r", None)
        if element.tag.endswith("row"):
            row, column = int(stated or row + 1), 0
            position = str(row)
        else:
            column = column_index_from_string(stated.rstrip("0123456789")) if stated else column + 1
            position = stated.upper() if stated else f"{get_column_letter(column)}{row}"
        element.attrib.clear()
        element.attrib.update({"r": position, **attributes})
    return serialize(sheet)
