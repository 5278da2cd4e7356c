"""Any bytes give a table or a named error. PYRAFILL_TEST_EXAMPLES sets how many are tried."""

import csv
import io
import os

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.core.errors import PyrafillError
from app.tables.excel.package import Package
from app.tasks.inspect import inspect
from tests.tables.test_arrays import mixed, npy, parquet
from tests.tables.test_workbook import saved, workbook
from tests.tasks.calls import upload, upload_for_json

fuzz = settings(
    max_examples=int(os.environ.get("PYRAFILL_TEST_EXAMPLES", "250")),
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
MEAN = {"method": "simple"}
CELLS = ["", "", "1", "2", "30", "2.5", "1,5", "1.234", "-999", "NA", "a", "a", "b c", '"']
CELLS += ['"x,\n"', " ", "1e308", "5%", "é", "\0", "Total", "id", "2020", "true"]
SIGNS = [",", ";", "\t", " ", "|", "\n", "\n", "\r\n", "\r"]
FILES = [npy(np.array([[1, np.nan], [2, 3]])), parquet(mixed(), compression="none"), saved(workbook())]

tables = st.builds(
    lambda rows, sign: "\n".join(map(sign.join, rows)),
    st.integers(1, 4).flatmap(
        lambda n: st.lists(st.lists(st.sampled_from(CELLS), min_size=n, max_size=n), max_size=7)
    ),
    st.sampled_from(SIGNS[:5]),
)
soup = st.lists(st.sampled_from(CELLS + SIGNS), max_size=30).map("".join)
reading = st.fixed_dictionaries(
    {},
    optional={
        "delimiter": st.sampled_from([",", " ", ".", "1", "\\", "]", "^", "\0"]),
        "decimal": st.sampled_from(".,"),
        "header_row": st.none() | st.integers(0, 3),
        "encoding": st.sampled_from(["latin-1", "utf-16", "hex", "idna", "none", "\0"]),
    },
)
changes = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), min_size=1, max_size=3)


def table_or_error(content, options=MEAN):
    try:
        return (
            upload(content, options),
            upload_for_json(content, options),
            upload_for_json(content, task=inspect),
        )
    except PyrafillError:
        return None


def changed(content, edits):
    content = bytearray(content)
    for share, byte in edits:
        content[int(share * (len(content) - 1))] = byte
    return bytes(content)


@fuzz
@given(tables | soup)
def test_text_changes_only_in_the_cells_that_were_filled(text):
    if (replies := table_or_error(text)) is None:
        return
    reply, _, reading = replies
    before, after = (
        list(
            csv.reader(
                io.StringIO(each, newline=""), delimiter=reading["read"]["delimiter"], skipinitialspace=True
            )
        )
        for each in (text, reply.body.decode(reading["read"]["encoding"]))
    )
    differences = sum(
        old != new
        for old_row, new_row in zip(before, after, strict=True)
        for old, new in zip(old_row + [""] * (len(new_row) - len(old_row)), new_row, strict=True)
    )
    assert differences == reply.cells_filled


@fuzz
@given((tables | soup).map(str.encode) | st.binary(max_size=60), reading)
def test_any_bytes_with_any_reading_options(content, read):
    replies = table_or_error(content, MEAN | {"read": read})
    assert replies is None or replies[1]["data"]


@fuzz
@given(st.sampled_from(FILES), changes)
def test_damaged_binary_files(content, edits):
    replies = table_or_error(changed(content, edits))
    assert replies is None or replies[1]["data"]


@fuzz
@given(
    st.sampled_from(["worksheets/sheet1.xml", "styles.xml", "workbook.xml", "_rels/workbook.xml.rels"]),
    st.floats(0, 1),
    st.sampled_from(b'09Az"/<$- '),
)
def test_damaged_parts_of_a_workbook(part, share, byte):
    package = Package(FILES[2], 10**6)
    package.parts[f"xl/{part}"] = changed(package.parts[f"xl/{part}"], [(share, byte)])
    replies = table_or_error(package.save())
    assert replies is None or replies[1]["data"]
