"""Public files as their publishers saved them, through a real server."""

import csv
import io
import json

import numpy as np
import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from app.tables.excel.styles import MARK_COLOUR


@pytest.fixture
def post(server, shared_data):
    def send(name, status=200, accept="*/*", **options):
        content = (shared_data / "data" / "files" / name).read_bytes()
        reply = server.client.post(
            "/v1/impute",
            files={"file": (name, content)},
            data={"options": json.dumps(options)},
            headers={"Accept": accept},
        )
        assert reply.status_code == status, reply.text[:500]
        return content, reply

    return send


def cells(content, delimiter=","):
    if content.startswith((b"PK", b"\xd0\xcf")):
        sheet = CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(
            0, load_merged_cells=False
        )
        return sheet.to_python()
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=delimiter))


def changes(content, reply, delimiter=","):
    """{(row, column): (old, new)}, counting the file's rows."""
    rows = zip(cells(content, delimiter), cells(reply.content, delimiter), strict=True)
    return {
        (row, column): pair
        for row, both in enumerate(rows)
        for column, pair in enumerate(zip(*both, strict=True))
        if pair[0] != pair[1]
    }


def test_an_upload_comes_back_in_its_own_format_or_as_json(server):
    files = {"file": ("my survey.csv", b"a;b\r\n1;2\r\n2;\r\n3;6\r\n4;8\r\n")}
    reply = server.client.post("/v1/impute", files=files)
    assert reply.content == b"a;b\r\n1;2\r\n2;4\r\n3;6\r\n4;8\r\n"
    assert reply.headers["Content-Type"] == "text/csv; charset=utf-8"
    assert 'filename="my_survey-filled.csv"' in reply.headers["Content-Disposition"]
    as_json = server.client.post("/v1/impute", files=files, headers={"Accept": "application/json"}).json()
    assert as_json["data"] == [[1, 2], [2, 4], [3, 6], [4, 8]]
    assert reply.headers["Pyrafill-Stopping-Scale"] == str(as_json["stopping_scale"])
    assert reply.headers["Pyrafill-Notices"] == ", ".join(notice["code"] for notice in as_json["notices"])


def test_mouse_proteins_in_xls(post):
    content, reply = post("Data_Cortex_Nuclear.xls")
    changed = changes(content, reply)
    assert len(changed) == 1396
    assert all(old == "" and isinstance(new, float) for old, new in changed.values())
    assert ".xlsx" in reply.headers["Content-Disposition"]
    sheet = openpyxl.load_workbook(io.BytesIO(reply.content)).active
    marked = {(c.row - 1, c.column - 1) for row in sheet for c in row if c.fill.fgColor.rgb == MARK_COLOUR}
    assert marked == set(changed)


def test_penguins(post):
    content, reply = post("penguins-raw.csv")
    names, *rows = cells(reply.content)
    assert {old for old, _ in changes(content, reply).values()} == {"NA"}
    assert {names[column] for _, column in changes(content, reply)} == set(names[9:16])
    assert not any("NA" in row[:16] for row in rows)
    assert {row[names.index("Sex")] for row in rows} == {"MALE", "FEMALE"}


def test_airquality_from_r(post, server):
    content, reply = post("airquality.csv")
    assert [new.isdigit() for _, new in changes(content, reply).values()] == [True] * 44
    unnamed = b"\n".join(line.partition(b",")[2] for line in content.split(b"\n"))
    without_names = server.client.post("/v1/impute", files={"file": ("a.csv", unnamed)})
    assert cells(without_names.content) == [row[1:] for row in cells(reply.content)]


def test_air_quality_with_its_marker_in_text_and_in_excel(post):
    filled = []
    for name in ("AirQualityUCI.csv", "AirQualityUCI.xlsx"):
        problem = post(name, 422)[1].json()
        assert "-200" in problem["detail"]
        assert problem["remedies"][0]["options"] == {"missing_values": [-200]}
        changed = changes(*post(name, missing_values=[-200]), delimiter=";")
        filled.append({at: float(str(new).replace(",", ".")) for at, (_, new) in changed.items()})
    from_text, from_excel = filled
    assert len(from_text) == 16_701
    assert from_text.keys() == from_excel.keys()
    # The workbook holds more digits than the text, so the fills are close and not equal.
    relative = [abs(from_text[at] - fill) / (abs(fill) + 1) for at, fill in from_excel.items()]
    assert np.median(relative) < 0.02


@pytest.mark.parametrize("name", ["winequality-white.csv", "LSVT_voice_rehabilitation.xlsx"])
def test_a_file_without_gaps_is_unchanged(post, name):
    content, reply = post(name, method="simple")
    assert reply.content == content


def test_protein_groups_with_chosen_columns(post, shared_data):
    names = cells((shared_data / "data" / "files" / "proteinGroups.txt").read_bytes(), "\t")[0]
    ratios = [name for name in names if name.startswith("Ratio") and "normalized Exp_" in name]
    content, reply = post("proteinGroups.txt", use_columns=ratios)
    changed = changes(content, reply, "\t")
    assert len(ratios) == 12
    assert {names[column] for _, column in changed} == set(ratios)
    assert {old for old, _ in changed.values()} == {"NaN"}
    assert all(
        float(row[names.index(name)]) >= 0 for row in cells(reply.content, "\t")[1:] for name in ratios
    )


def test_world_bank_rows_keep_their_own_units(post):
    content, reply = post("API_ABW_DS2_en_csv_v2_1226885.csv")
    assert reply.content.split(b"\n")[:5] == content.split(b"\n")[:5]
    assert "standardized_by_rows" in reply.headers["Pyrafill-Notices"]
    rows = cells(content)
    percentages = [
        float(new) for (row, _), (_, new) in changes(content, reply).items() if "%" in rows[row][2]
    ]
    assert len(percentages) > 1000
    assert np.abs(percentages).max() < 10_000
