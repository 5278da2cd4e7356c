import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.errors import PyrafillError, TooLargeError
from app.core.registry import METHODS
from app.schemas.impute import EXAMPLE, ImputeReply
from app.schemas.methods import MethodsReply
from app.tables import json_numbers
from app.tasks.catalogue import describe_methods
from app.tasks.impute import impute
from app.tasks.messages import Limits
from tests.tasks.calls import _, codes, fill, place, refusal, related_columns, send, strict_json


def test_the_example_gives_the_documented_reply():
    body = send(impute, {**EXAMPLE, "include": ["filled", "levels", "intervals"], "draws": 2}).body
    reply = ImputeReply.model_validate_json(body)
    assert set(strict_json(body)) == set(ImputeReply.model_fields) - {"file"}
    assert reply.filled == [(0, 2), (1, 1)]
    assert reply.levels[reply.stopping_scale][1][1] == pytest.approx(reply.data[1][1])
    assert reply.intervals.lower[1][1] <= reply.data[1][1] <= reply.intervals.upper[1][1]
    assert reply.intervals.lower[0][:2] == [None, None]
    assert [draw[3] for draw in reply.draws] == [EXAMPLE["data"][3]] * 2
    assert reply.draws[0] != reply.draws[1]


def test_the_catalogue_lists_every_method():
    methods = MethodsReply.model_validate_json(describe_methods()).methods
    assert [method.name for method in methods] == list(METHODS)
    assert "lambda" in next(method for method in methods if method.name == "svt").parameters


def test_records_come_back_with_every_column():
    reply = fill([{"a": 1, "b": 2}, {"a": 2}, {"b": 6, "a": 3}, {"a": 4, "b": 8}])
    assert reply["columns"] == ["a", "b"]
    assert [list(record) for record in reply["data"]] == [["a", "b"]] * 4
    assert reply["data"][1]["b"] == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize("as_records", [False, True])
def test_known_cells_come_back_exactly(as_records):
    rows = [[0.1, 9007199254740993], [1.2345678901234567e-7, _], [1e300, 2**70], [-0.0, 5e-324]]
    data = [dict(zip("ab", row, strict=True)) for row in rows] if as_records else rows
    got = [list(row.values()) if as_records else row for row in fill(data)["data"]]
    got[1][1] = None
    assert repr(got) == repr(rows)


def test_blocks_and_layout_do_not_change_the_reply(monkeypatch):
    data = related_columns()
    whole = fill(data, method="simple")["data"]
    monkeypatch.setattr(json_numbers, "BLOCK_BYTES", 100)
    spaced = json.dumps({"method": "simple", "data": data, "seed": 0}, indent=1).replace("null", "NaN")
    assert strict_json(send(impute, spaced.encode()).body)["data"] == whole
    assert (
        fill(
            [[-1 if cell is None else cell for cell in row] for row in data],
            method="simple",
            missing_values=[-1],
        )["data"]
        == whole
    )


def test_a_column_named_data_is_not_taken_for_the_matrix():
    body = b'{"column_options": {"data": {"missing_values": [1]}}, "data": [{"data": 1}, {"data": 4}]}'
    assert strict_json(send(impute, body).body)["data"] == [{"data": 4}, {"data": 4}]


@pytest.mark.parametrize(
    ("data", "code", "where"),
    [
        ("[[1,2],[3,1e999]]", "not_finite", (1, 1)),
        ("[[1,2],[-Infinity,4]]", "not_finite", (1, 0)),
        (f"[[1,2],[3,{10**400}]]", "not_finite", (1, 1)),
        ("[[1,2],[3,true],[5,1]]", "not_a_number", (1, 1)),
        ('[[1,2],["2",4]]', "not_a_number", (1, 0)),
        ("[[1,2],[3,4],[5]]", "ragged_rows", (2, None)),
        ("[[1,2],[3,[4]]]", "nested_cell", (1, 1)),
        ("[[[1]],[[2]]]", "nested_cell", (0, 0)),
        ("[[1,2],[3,{}]]", "nested_cell", (1, 1)),
        ('[[1,2],{"a":1}]', "invalid_row", (1, None)),
        ("[1,2]", "invalid_row", (0, None)),
        ("[]", "empty_table", (None, None)),
        ("[[]]", "empty_table", (None, None)),
        ("[{}]", "empty_table", (None, None)),
        ("[[1,2],]", "invalid_json", (None, None)),
        ("[[1,2]],[[3,4]]", "invalid_json", (None, None)),
        ("[" * 100_000 + "]" * 100_000, "invalid_json", (None, None)),
        ('"table"', "invalid_request", (None, None)),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_edges_of_json_are_refused_with_a_place(data, code, where):
    error = refusal(send, impute, f'{{"data": {data}}}'.encode())
    assert (error.code, place(error)) == (code, where)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"metod": "knn"}, "metod"),
        ({"method": "nearest"}, "method"),
        ({"method": {"name": "knn", "k": 0}}, "method.knn.k"),
        ({"seed": "1"}, "seed"),
        ({"columns": ["a"]}, "columns"),
        ({"columns": ["a", "a"]}, "columns"),
        ({"use_columns": ["x"]}, "use_columns"),
        ({"column_options": {"0": {"min": 2, "max": 1}}}, "column_options.0"),
        ({"column_options": {"0": {"type": "integer", "min": 0.2, "max": 0.8}}}, "column_options"),
        ({"method": "simple", "draws": 2}, "draws"),
        ({"method": "simple", "include": ["levels"]}, "include"),
    ],
)
def test_a_bad_option_is_named(options, field):
    assert refusal(fill, [[1, 2], [2, _]], **options).places[0].field == field


def test_an_error_stays_short_and_echoes_no_cell():
    error = refusal(fill, [[1.5]] * 10_001 + [["secret"]] * 10_000)
    assert len(error.places) == 20
    assert len(repr(error.args)) < 4000
    assert "secret" not in repr(error.args)


def test_the_cell_limit_counts_levels_draws_and_labels():
    limits = Limits(max_cells=240, max_unpacked_bytes=1, max_model_bytes=1)
    data = related_columns(60, 4)
    assert send(impute, {"data": data, "method": "simple"}, limits).cells_filled > 0
    labels = [[f"label {row % 5}"] for row in range(60)]
    for body in (
        {"data": [*data, data[0]]},
        {"data": data, "draws": 1},
        {"data": data, "include": ["levels"]},
        {"data": labels},
    ):
        assert refusal(send, impute, body, limits, kind=TooLargeError).code == "too_many_cells"


@pytest.mark.parametrize("method", ["pyramid", "knn", "soft_impute"])
def test_the_reported_method_gives_the_same_fill(method):
    data = related_columns()
    first = fill(data, method=method)
    again = fill(data, method=first["method"])
    np.testing.assert_allclose(again["data"], first["data"], atol=1e-3)


def test_an_empty_column_stays_and_is_named():
    reply = fill([["x", 1, _, 10], ["y", 2, _, _], ["z", 3, _, 30]], columns=["key", "a", "b", "c"])
    assert [row[2] for row in reply["data"]] == [None] * 3
    assert next(each for each in reply["notices"] if each["code"] == "empty_column")["columns"] == ["b"]
    assert "passed_through" in codes(reply)


_cells = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "b", ""]) | st.just([])
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.lists(_cells, min_size=2, max_size=2), max_size=5))
def test_any_rows_give_their_known_cells_back_or_a_named_error(rows):
    try:
        filled = fill(rows, method="simple")["data"]
    except PyrafillError:
        return
    for row, filled_row in zip(rows, filled, strict=True):
        for cell, got in zip(row, filled_row, strict=True):
            assert cell is None or cell != cell or repr(cell) == repr(got)
