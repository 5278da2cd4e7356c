import csv
import io

import numpy as np
import pandas as pd
import pytest

from app.core.errors import TooLargeError, UnknownFormatError
from app.tasks.impute import impute
from app.tasks.inspect import inspect
from app.tasks.messages import Limits, Upload
from tests.tasks.calls import codes, place, refusal, send, upload, upload_for_json

MEAN = {"method": "simple"}
# `@` is a gap; its column's mean stands in the same place of FILLS.
CLEAN = "size,cost,kind\n1.5,1000.25,a\n@,2000.75,a\n2.5,@,b\n5,3000.5,@\n"
FILLS = ["3.0", "2000.50", "a"]


def filled(template, fills):
    return template.replace("@", "{}").format(*fills)


def european(text):
    return text.replace(",", ";").replace(".", ",")


DIALECTS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "tabs": lambda text: text.replace(",", "\t"),
    "tabs and decimal commas": lambda text: european(text).replace(";", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "padding": lambda text: text.replace(",", ", "),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": lambda text: text.rstrip("\n"),
    "BOM": lambda text: "\ufeff" + text,
    "quoted": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "title": lambda text: "Prices, by size\n\n" + text,
    "padded title": lambda text: "Prices,,\n,,\n" + text,
    "export details": lambda text: "Exported,today\nRows,4\n\n" + text,
    "comments": lambda text: "# made by us, for you, today\n" + text,
    "announced": lambda text: "sep=;\n" + text.replace(",", ";"),
    "group names": lambda text: "Measured,,Seen\n" + text,
    "units": lambda text: text.replace("kind\n", "kind\n(cm),(EUR),\n"),
    "totals": lambda text: text + "Total,6001.5,\n",
    "source line": lambda text: text + "\nSource: our shop\n",
    "code fence": lambda text: f"```csv\n{text}```\n",
    "empty rows": lambda text: text.replace("b\n", "b\n\n") + ",,\n\n",
    "empty columns": lambda text: "," + text.replace("\n", ",,\n,")[:-1],
    "no header": lambda text: text.partition("\n")[2],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_gives_the_clean_result_in_its_own_form(dialect):
    write = DIALECTS[dialect]
    assert upload(write(CLEAN.replace("@", "")), MEAN).body.decode() == write(filled(CLEAN, FILLS))


@pytest.mark.parametrize("decimal", [".", ","])
def test_columns_aligned_by_spaces(decimal):
    text = CLEAN.replace(",", "   ").replace("\n", "\n ").replace(".", decimal)
    fills = [fill.replace(".", decimal) for fill in FILLS]
    assert upload(text.replace("@", "NA"), MEAN).body.decode() == filled(text, fills)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_names_and_bytes_survive_an_encoding(encoding):
    text = 'Probe;Größe (cm);"AB1-2;CD3"\r\ns1;1,5;2\r\ns2;@;3,25\r\n'
    content = text.replace("@", "").encode(encoding)
    assert upload(content, MEAN).body == filled(text, ["1,5"]).encode(encoding)
    reply = upload_for_json(content, MEAN)
    assert reply["columns"] == ["Probe", "Größe (cm)", "AB1-2;CD3"]
    assert reply["data"][0] == ["s1", 1.5, 2]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("t °C", "cp1252"),
        ("µg/m³", "cp1252"),
        ("Température élevée", "cp1252"),
        *((name, "utf-8") for name in ("t °C", "µg/m³ ± σ²", "№ ℃ ㎡ ✅", "é", "€", "温度", "ÄÖÜäöüß")),
    ],
)
def test_a_short_file_keeps_its_names(name, encoding):
    assert upload_for_json(f"a,{name}\n1,2\n".encode(encoding), task=inspect)["columns"][1]["name"] == name


@pytest.mark.parametrize(
    ("word", "encoding"), [("Средняя", "cp1251"), ("へいきん", "cp932"), ("Łódź", "cp1250")]
)
def test_another_code_page_gives_the_same_bytes_and_takes_an_option_for_its_names(word, encoding):
    text = f"a,{word}\n1,{word}\n2,{word}\n3,@\n"
    content = text.replace("@", "").encode(encoding)
    reply = upload(content, MEAN)
    assert (reply.body, "encoding_guessed" in reply.notice_codes) == (
        filled(text, [word]).encode(encoding),
        True,
    )
    assert upload_for_json(content, MEAN | {"read": {"encoding": encoding}})["columns"] == ["a", word]


def test_known_cells_keep_their_text_and_fills_their_columns_style():
    text = 'id,a,b,c,d,note\n007,1.50,"$1,000",5%,1e-3,"x\ny ""z"""\n'
    text += '9007199254740993,@,@,@,@,\n8,2.50,"$3,000",7%,3e-3,=1+1\n'
    assert upload(text.replace("@", ""), MEAN).body.decode() == filled(
        text, ["2.00", '"$2,000"', "6%", "0.002"]
    )
    assert [row[0] for row in upload_for_json(text.replace("@", ""), MEAN)["data"]] == [
        "007",
        "9007199254740993",
        "8",
    ]


def test_markers_depend_on_the_kind_of_column():
    text = "country,temp\nNA,-999\nDE,n/a\nFR,0\nES,12.5\n"
    error = refusal(upload, text)
    assert "`missing_values: [-999]`" in error.detail
    assert "`missing_values: []`" in error.detail
    assert place(error) == (0, 1)
    as_marker, as_value = (upload(text, MEAN | remedy.options).body.decode() for remedy in error.remedies)
    assert as_marker == "country,temp\nNA,6.2\nDE,6.2\nFR,0\nES,12.5\n"
    assert as_value == text.replace("n/a", "-328.8")


@pytest.mark.parametrize(
    "marker", ["", " ", "NA", "na", "N/A", "#N/A", "NaN", "nAn", "null", "NULL", "?", "."]
)
def test_a_standard_marker_is_a_gap_in_text_too_once_numbers_use_it(marker):
    reply = upload_for_json(f"a,b\n1,x\n{marker},x\n3,{marker}\n5,None\n", MEAN)
    assert reply["data"] == [[1, "x"], [3, "x"], [3, "x"], [5, "None"]]


@pytest.mark.parametrize(
    "cells", ["0 0 0 250 300", "97 98 99 100 100", "1 5 20 1000 1000", "-1 1 1 -1 1", "-200 -150 30 9 4"]
)
def test_zeros_and_capped_values_are_ordinary(cells):
    text = "x\n" + cells.replace(" ", "\n") + "\n"
    assert upload(text, MEAN).body.decode() == text


@pytest.mark.parametrize("code", ["-999", "-200", "9999", "-99.9", "-9999.0"])
def test_a_far_round_code_is_ambiguous_even_beside_a_declared_word(code):
    assert (
        refusal(upload, f"x\n12\n{code}\n30\n18\n", {"missing_values": ["lost"]}).code == "ambiguous_marker"
    )


@pytest.mark.parametrize("word", ["<0.5", "-inf", "1e999", "#DIV/0!", "about 3", "None", "2,5"])
def test_a_stray_word_is_refused_with_its_place(word):
    error = refusal(upload, f"title\n\na;b\n1;1.5\n2;{word}\n3;2.5\n")
    assert place(error) == (1, 1)
    assert "row 5 of the file" in error.places[0].message


def test_a_dash_in_most_cells_is_still_a_stray_word():
    text = "a,b\n1,-\n2,1.5\n3,-\n4,-\n5,2.5\n"
    remedy = refusal(upload, text).remedies[0]
    assert upload(text, MEAN | remedy.options).body.decode() == text.replace("-", "2.0")


@pytest.mark.parametrize(
    ("text", "code", "readings"),
    [
        ("a;b\n1,234;5\n2,500;\n", "ambiguous_decimal", [[1.234, 5], [1234, 5]]),
        ("a;b\n1.234;5\n950;\n", "ambiguous_decimal", [[1.234, 5], [1234, 5]]),
        ("x\n1,5\n2,5\n", "ambiguous_delimiter", [[1.5], [1, 5]]),
        ("0,1,2\n4,5,9\n7,,3\n", "ambiguous_header", [[4, 5, 9], [0, 1, 2]]),
    ],
)
def test_an_ambiguous_file_offers_remedies_that_settle_it(text, code, readings):
    error = refusal(upload, text)
    assert error.code == code
    assert [upload_for_json(text, MEAN | remedy.options)["data"][0] for remedy in error.remedies] == readings


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1,2,3\n2,4,\n3,6,9\n", ["0", "1", "2"]),
        ("1990,2000\n1.5,2\n3,\n", ["1990", "2000"]),
        ("sample,400,402,404,406\ns1,0.5,0.1,0.3,\n", ["sample", "400", "402", "404", "406"]),
        (",0,1\n0,0.5,0.1\n1,,0.3\n", ["", "0", "1"]),
        ("0,1\n0.5,0.1\n,0.3\n", ["0", "1"]),
        ('"a" "b"\n"1" 5 NA\n"2" 7 3\n', ["", "a", "b"]),
        ('"","colour"\n"1","red"\n"2","red"\n', ["", "colour"]),
        ('"mpg"\t"cyl"\n"Mazda RX4"\t21\t6\n"Valiant"\tNA\t6\n', ["", "mpg", "cyl"]),
        ("# x y\n1.5 2\n2 nan\n", ["x", "y"]),
        ("Na,K\n1,2\n3,\n", ["Na", "K"]),
        ("colour,shape\nred,round\nred,\n", ["colour", "shape"]),
        ("a,a\n1,2\n3,\n", ["a", "a"]),
    ],
)
def test_the_header_is_found(text, names):
    assert [column["name"] for column in upload_for_json(text, task=inspect)["columns"]] == names


def test_an_empty_line_in_a_lone_column_is_a_gap():
    assert upload("x\n4\n\n8\n\n").body == b"x\n4\n6\n8\n\n"


def test_bare_delimiters_are_a_record_unless_every_record_has_a_key():
    reply = upload("a,b\n1,2\n,\n3,6\n,\n")
    assert (reply.body, "no_evidence" in reply.notice_codes) == (b"a,b\n1,2\n2,4\n3,6\n,\n", True)
    for spaced in (b"id,b\n1,2\n,\n3,6\n", b"name,b\nx,2\n,\ny,6\n"):
        assert upload(spaced).body == spaced


def test_a_sparse_first_or_last_record_is_not_taken_for_units_or_a_note():
    assert upload("name,x\nAnn Lee,1\nBo Ray,3\n\nDi Prince,\n", MEAN).body.endswith(b"Di Prince,2\n")
    assert place(refusal(upload, "x,y,z\nA,ND,low\nB,1,2\nC,3,4\n")) == (0, 1)


def test_rows_that_all_drop_their_empty_ends_are_filled():
    reply = upload("a,b\n1,2\n3\n5,4\n", MEAN)
    assert (reply.body, "short_rows" in reply.notice_codes) == (b"a,b\n1,2\n3,3\n5,4\n", True)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "ragged_rows"),
        ("a,b,c\n1,2,\n3,4\n6,7,8\n", "ragged_rows"),
        ("a b c\n1 2 3\n4 6\n7 8 9\n", "ragged_rows"),
        ('a,b\n1,"x\n2,y\n', "unclosed_quote"),
        ("a,b\n", "empty_table"),
        ("", "empty_table"),
    ],
)
def test_a_broken_file_names_its_fault(text, code):
    assert refusal(upload, text).code == code


@pytest.mark.parametrize(
    "content", [b"%PDF-1.7", b"\x1f\x8b\x08", b'{"data": [[1]]}', np.random.default_rng(0).bytes(500)]
)
def test_another_format_is_unknown(content):
    refusal(upload, content, kind=UnknownFormatError)


@pytest.mark.parametrize(
    "text", ["1,2\n" * 600, "\n" * 5000, "," * 5000, '"",' * 3000, "a," * 500 + "\n" + "1\n" * 500]
)
def test_text_past_the_cell_limit_is_refused(text):
    limits = Limits(1000, 10**6, 10**6)
    refusal(send, impute, text.encode(), limits, upload=Upload("x.csv", b""), kind=TooLargeError)


def test_rows_with_their_own_units_are_standardized_by_rows():
    rows = [[size * (1 + year / 20) for year in range(6)] for size in (4, 3e6, 0.02, 9e9, 55)]
    rows[0][3] = ""
    text = "a,b,c,d,e,f\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    reply = upload_for_json(text)
    assert (reply["standardize"], "standardized_by_rows" in codes(reply)) == ("rows", True)
    assert 4 < reply["data"][0][3] < 5
    assert upload_for_json(text, {"standardize": "columns"})["standardize"] == "columns"


def test_draws_come_in_the_long_form_of_mice():
    text = "Survey\n\nx;n;kind\n" + "".join(
        f"{x},5;{x % 7 or ''};{'ab'[x % 2] if x % 5 else ''}\n" for x in range(30)
    )
    long = pd.read_csv(io.BytesIO(upload(text, {"draws": 3}).body), sep=";", decimal=",")
    assert list(long.columns) == [".imp", ".id", "x", "n", "kind"]
    assert long[".imp"].tolist() == np.repeat(range(4), 30).tolist()
    assert long[".id"].tolist() == list(range(1, 31)) * 4
    assert long.isna().sum(axis=1).groupby(long[".imp"]).sum().tolist() == [11, 0, 0, 0]
    assert (long.n.dropna() % 1 == 0).all()
    assert long.n.min() >= 0
    assert (long.groupby(".id").x.nunique() == 1).all()


def test_intervals_stand_to_the_right_of_the_table():
    text = "x,y\n" + "".join(f"{x},{'' if x == 9 else round(2 * x + x % 3 / 3, 1)}\n" for x in range(30))
    rows = list(csv.reader(io.StringIO(upload(text, {"include": ["intervals"]}).body.decode())))
    assert rows[0] == ["x", "y", "y_lower", "y_upper"]
    assert rows[1] == ["0", "0.0", "", ""]
    fill, lower, upper = map(float, rows[10][1:])
    assert lower <= fill <= upper
    assert "application/json" in refusal(upload, text, {"include": ["levels"]}).detail


def test_a_file_name_stays_text_in_its_header():
    header = upload("x\n1\n", name='../a"b\r\nSet-Cookie: é.csv').headers["Content-Disposition"]
    assert header == (
        'attachment; filename="a_b__Set-Cookie___-filled.csv"; '
        "filename*=UTF-8''a%22b%0D%0ASet-Cookie%3A%20%C3%A9-filled.csv"
    )
