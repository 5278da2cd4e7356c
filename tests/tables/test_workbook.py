import datetime
import io
import re
import zipfile
from functools import partial

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.worksheet.formula import ArrayFormula
from python_calamine import CalamineWorkbook

from app.core.errors import TooLargeError, UnknownFormatError
from app.tables.excel.package import Package
from app.tables.excel.styles import MARK_COLOUR
from app.tasks.inspect import inspect
from tests.tasks.calls import place, refusal, upload, upload_for_json

MEAN = {"method": "simple"}
DAY = datetime.datetime(2024, 1, 2)
ROWS = [
    ["day", "<b>x</b>", "label", "sick"],
    [DAY, 1.25, "=1+1", True],
    [DAY, None, "=1+1", True],
    [DAY, 2.25, None, None],
    [None, "#N/A", "other", False],
]


def workbook(rows=ROWS):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for row in book.active:
        for cell in row:
            if cell.value == "=1+1":
                cell.data_type = "s"
    return book


def saved(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def opened(content):
    return openpyxl.load_workbook(io.BytesIO(content))


def with_part(content, name, change):
    package = Package(content, 10**9)
    package.parts[name] = change(package.parts.get(name, b""))
    return package.save()


def test_fills_are_marked_and_text_stays_text():
    book = workbook()
    book.active["B3"].number_format = "0.000"
    sheet = opened(upload(saved(book), MEAN).body).active
    marked = {
        cell.coordinate: cell.value for row in sheet for cell in row if cell.fill.fgColor.rgb == MARK_COLOUR
    }
    assert marked == {"B3": 1.75, "C4": "=1+1", "D4": True, "B5": 1.75}
    assert (sheet["C4"].data_type, sheet["D4"].data_type, sheet["B3"].number_format) == ("s", "b", "0.000")
    assert [cell.value for cell in sheet["A"]] == [row[0] for row in ROWS]


def test_charts_formulas_and_all_digits_stay():
    book = workbook([["a", "b"], [1, 0.5], [2, None], [3, '=IF(TRUE,"")'], [4, "=A5/8"]])
    chart = BarChart()
    chart.add_data(Reference(book.active, 1, 1, 1, 4))
    book.create_sheet("chart").add_chart(chart)
    content = with_part(
        saved(book),
        "xl/worksheets/sheet1.xml",
        lambda xml: xml.replace(b"<v>0.5</v>", b"<v>0.30000000000000004</v>").replace(
            b"A5/8</f><v></v>", b"A5/8</f><v>0.5</v>"
        ),
    )
    reply = upload(content, MEAN)
    before, after = Package(content, 10**9).parts, Package(reply.body, 10**9).parts
    assert {name for name in before if before[name] != after[name]} == {
        "xl/worksheets/sheet1.xml",
        "xl/styles.xml",
        "xl/workbook.xml",
    }
    values = (
        CalamineWorkbook.from_filelike(io.BytesIO(reply.body))
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert [row[1] for row in values[1:]] == [0.30000000000000004, pytest.approx(0.4), "", 0.5]
    assert opened(reply.body).active["B4"].value == '=IF(TRUE,"")'
    assert (reply.cells_filled, {"formula_kept", "formulas_not_recalculated"} <= set(reply.notice_codes)) == (
        1,
        True,
    )


SPELLINGS = {
    "prefixes": lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x="),
    "single quotes": lambda xml: xml.replace(b'"', b"'"),
    "positions last": lambda xml: re.sub(rb'<c( r="\w+")([^>/]*)', rb"<c\2\1", xml),
    "implied positions": lambda xml: re.sub(rb' r="(A\d|\d)"', b"", xml.replace(b' r="A5"', b" r='A5'")),
    "indented": lambda xml: re.sub(rb"<(c|row) ", rb"\n  <\1 ", xml),
    "a comment": lambda xml: xml.replace(b"<row", b'<!-- <c r="B3"><f/></c></row> --><row'),
    "spans": lambda xml: re.sub(rb'(<row r="\d")', rb'\1 spans="1:2"', xml),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_of_a_sheet_gives_the_same_cells(spelling):
    content = saved(workbook())
    respelled = with_part(content, "xl/worksheets/sheet1.xml", SPELLINGS[spelling])
    assert Package(respelled, 10**9).parts != Package(content, 10**9).parts
    plain, other = (opened(upload(each, MEAN).body).active for each in (content, respelled))
    assert list(other.values) == list(plain.values)
    assert other["B3"].fill.fgColor.rgb == MARK_COLOUR


def test_a_row_that_is_empty_or_absent_gets_its_fill():
    book = workbook([["a"], [1], [None], [None], [3]])
    book.active.row_dimensions[3].height = 30
    content = with_part(
        saved(book),
        "xl/worksheets/sheet1.xml",
        lambda xml: re.sub(rb'<row r="4".*?</row>', b"", xml).replace(b'"></row>', b'"/>'),
    )
    sheet = opened(upload(content, MEAN).body).active
    assert [cell.value for cell in sheet["A"]] == ["a", 1, 2, 2, 3]
    assert sheet.row_dimensions[3].height == 30


def test_a_fill_in_a_bare_cell_looks_like_its_column():
    book = workbook([["a", "share"], [1, 0.25], [2, None], [3, 0.75], [4, 0.5]])
    for cell, number_format in (("B2", "0.000"), ("B4", "0%"), ("B5", "0%")):
        book.active[cell].number_format = number_format
    assert opened(upload(saved(book), MEAN).body).active["B3"].number_format == "0%"


def with_results(content, results):
    """openpyxl writes formulas without the results that a spreadsheet stores."""
    values = iter(results)
    change = partial(re.sub, rb"(</f>)<v></v>", lambda found: b"%b<v>%r</v>" % (found[1], next(values)))
    return with_part(content, "xl/worksheets/sheet1.xml", change)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("=A{0}*B{0}", "passthrough"),
        ("=SUM(Orders[[#This Row],[units]:[price]])", "passthrough"),
        ("=Other!A{0}*2", "integer"),
        ("=$C$1+C{0}", "integer"),
        ("=Sheet!A{0}*'sheet'!B{0}", "passthrough"),
        ("=B{0}^2", "passthrough"),
        ("=units*price", "passthrough"),
        ("=VLOOKUP(A{0},Other!A:B,2,0)", "passthrough"),
        ("=VLOOKUP(B{0},Other!A:B,2,0)", "integer"),
        ("=VLOOKUP(B{0},$H$1:$I$9,2,0)", "integer"),
    ],
)
def test_formulas_on_other_columns_take_no_part(formula, kind):
    rows = [[None if at == 5 else at, at % 3 + 1, formula.format(at)] for at in range(2, 12)]
    content = with_results(
        saved(workbook([["units", "price", "revenue"], *rows])), [(row[0] or 0) * row[1] for row in rows]
    )
    assert upload_for_json(content, task=inspect)["columns"][2]["type"] == kind
    overruled = upload_for_json(content, {"column_options": {"revenue": {"type": "number"}}}, inspect)
    assert overruled["columns"][2]["type"] == "number"


def test_an_array_formula_holds_for_all_of_its_cells():
    rows = [
        [None if at == 5 else at, at % 3 + 1, None if at == 7 else at * (at % 3 + 1)] for at in range(2, 12)
    ]
    book = workbook([["units", "price", "revenue"], *rows])
    book.active["C2"] = ArrayFormula("C2:C11", "=A2:A11*B2:B11")
    content = with_results(saved(book), [6])
    assert upload_for_json(content, task=inspect)["columns"][2]["type"] == "passthrough"
    reply = upload(content, {"column_options": {"revenue": {"type": "number"}}})
    assert (reply.cells_filled, opened(reply.body).active["C7"].value) == (1, None)


def test_an_array_formula_past_the_sheet_is_damage():
    book = workbook([["a", "b"], [1, 2], [None, 4], [3, 6]])
    book.active["B2"] = ArrayFormula("B2:ZZZZ4", "=A2:A4*2")
    assert refusal(upload, with_results(saved(book), [2])).code == "invalid_file"


@pytest.mark.parametrize("spelling", [bytes, SPELLINGS["single quotes"]])
def test_a_sheet_with_a_button_is_filled(spelling):
    button = b'<controls xmlns:xdr="urn:drawing"><from><xdr:row>1</xdr:row></from></controls></worksheet>'
    content = with_part(
        saved(workbook()),
        "xl/worksheets/sheet1.xml",
        lambda xml: spelling(xml.replace(b"</worksheet>", button)),
    )
    filled = Package(upload(content, MEAN).body, 10**9).parts["xl/worksheets/sheet1.xml"]
    assert b"<xdr:row>1</xdr:row>" in filled
    assert filled.count(b"<v>1.75</v>") == 2


def test_a_label_merged_downwards_is_no_gap():
    rows = [
        [region if at == 0 else None, size + at] for region, size in (("N", 10), ("S", 50)) for at in range(4)
    ]
    rows[6][1] = None
    book = workbook([["region", "size"], *rows])
    book.active.merge_cells("A2:A5")
    book.active.merge_cells("A6:A9")
    reply = upload(saved(book))
    sheet = opened(reply.body).active
    assert (reply.cells_filled, sheet["B8"].value) == (1, pytest.approx(52, abs=6))
    assert len(sheet.merged_cells.ranges) == 2
    assert [row[0] for row in upload_for_json(saved(book))["data"]] == list("NNNNSSSS")


def test_names_merged_over_two_rows_are_one_header():
    book = workbook([["a", "b"], [None, None], [1, 2], [2, None], [3, 6]])
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("B1:B2")
    assert upload_for_json(saved(book), MEAN)["data"] == [[1, 2], [2, 4], [3, 6]]


def test_the_sheet_is_found_past_a_cover_or_chosen():
    book = workbook([["About this file"]])
    for name, first in (("first", 1), ("second", 11)):
        sheet = book.create_sheet(name)
        for row, cells in enumerate([["a", "b"], [first, 2], [None, 4], [first + 2, 6]], start=3):
            sheet.cell(row, 2, cells[0])
            sheet.cell(row, 3, cells[1])
    content = saved(book)
    assert opened(upload(content, MEAN).body)["first"]["B5"].value == 2
    for choice in ("second", 2):
        filled = opened(upload(content, MEAN | {"read": {"sheet": choice}}).body)
        assert (filled["first"]["B5"].value, filled["second"]["B5"].value) == (None, 12)
    assert len(refusal(upload, content, {"read": {"sheet": "third"}}).remedies) == 3


def test_an_error_cell_is_refused_with_its_place():
    assert place(refusal(upload, saved(workbook([["a"], [1], ["#DIV/0!"], [3]])))) == (1, 0)


def test_numbers_stored_as_text_are_numbers():
    assert upload_for_json(saved(workbook([["a", "b"], ["1.5", 1], [None, 2], [2.5, 3]])), MEAN)["data"][
        1
    ] == [2, 2]


def test_draws_and_intervals_in_a_workbook():
    content = saved(workbook())
    long = list(opened(upload(content, {"draws": 2}).body).active.values)
    assert long[0] == (".imp", ".id", *ROWS[0])
    assert long[1] == (0, 1, *ROWS[1])
    assert [row[3] is None for row in long[1:]] == [False, True, False, True] + [False] * 8
    header, _, row, *_ = opened(upload(content, {"include": ["intervals"]}).body).active.values
    assert header[4:] == ("<b>x</b>_lower", "<b>x</b>_upper")
    assert row[4] <= row[1] <= row[5]


def test_a_small_file_that_unpacks_huge_is_refused():
    padded = with_part(saved(workbook()), "xl/padding.xml", lambda _: bytes(10**8))
    assert len(padded) < 10**6
    assert refusal(upload, padded, kind=TooLargeError).code == "unpacks_too_large"

    book = workbook()
    book.active["XFD1048576"] = 1
    assert refusal(upload, saved(book), kind=TooLargeError).code == "too_many_cells"

    far_row = b"<row r='1000000'>%b<c><v>1</v></c></row></sheetData>" % (b"<c/>" * 10_000)
    implied = with_part(
        saved(workbook()), "xl/worksheets/sheet1.xml", lambda xml: xml.replace(b"</sheetData>", far_row)
    )
    assert refusal(upload, implied, kind=TooLargeError).code == "too_many_cells"

    repeated = saved(workbook([["long"]] * 500))
    repeated = with_part(
        repeated, "xl/sharedStrings.xml", lambda _: b"<sst><si><t>%b</t></si></sst>" % (b"x" * 10**6)
    )
    repeated = with_part(
        repeated,
        "xl/worksheets/sheet1.xml",
        lambda xml: xml.replace(b't="inlineStr"><is><t>long</t></is>', b't="s"><v>0</v>'),
    )
    assert refusal(upload, repeated, kind=TooLargeError).code == "unpacks_too_large"


def test_damaged_and_foreign_archives_are_named():
    assert refusal(upload, saved(workbook())[:-100]).code == "invalid_file"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("table.csv", "a\n1\n")
    refusal(upload, content.getvalue(), kind=UnknownFormatError)
