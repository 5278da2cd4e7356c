import json
from dataclasses import replace

import pytest

from app.core import archive, imputation, imputer
from app.core.errors import TooLargeError
from app.schemas.impute import EXAMPLE
from app.schemas.models import ExtendReply, ExtendRequest, ModelDescription, ModelReply
from app.tasks.extend import extend
from app.tasks.impute import impute
from app.tasks.models import import_model
from tests.tasks.calls import LIMITS, STAMP, _, codes, fill_new, fit, place, refusal, send, upload
from tests.tasks.make_stored_model import FOLDER


@pytest.fixture(scope="module")
def model():
    rows = [[x, 2 * x, 3 * x, "low" if x <= 50 else "high", f"row {x}"] for x in range(1, 101)]
    return fit(rows, columns=["a", "b", "c", "level", "name"])


def test_the_committed_model_of_format_1_keeps_its_fills():
    expected = json.loads((FOLDER / "format_1.json").read_text())
    reply = fill_new((FOLDER / "format_1.safetensors").read_bytes(), expected["rows"])
    for row, expected_row in zip(reply["data"], expected["filled"], strict=True):
        assert row == pytest.approx(expected_row, abs=1e-3)


def test_the_examples_fit_describe_import_and_extend():
    fitted = send(impute, EXAMPLE, keep_as=STAMP)
    summary = ModelReply.model_validate_json(fitted.body).model
    assert (summary.id, summary.shape, summary.size_bytes) == (STAMP.id, (4, 3), len(fitted.model.blob))
    assert ModelDescription.model_validate_json(fitted.model.description).columns == ["a", "b", "c"]
    assert send(import_model, fitted.model.blob, keep_as=STAMP).model == fitted.model
    extended = send(extend, ExtendRequest.model_json_schema()["examples"][0], model=fitted.model.blob)
    assert ExtendReply.model_validate_json(extended.body).filled == [(0, 1)]


def test_names_decide_and_order_does_not(model):
    (expected,) = fill_new(model, [[40.5, _, 121.5, _, _]])["data"]
    assert (expected[1], expected[3:]) == (pytest.approx(81, abs=1), ["low", None])
    for record in ({"c": 121.5, "b": None, "a": 40.5}, {"a": 40.5, "c": 121.5}):
        assert list(fill_new(model, [record])["data"][0].values()) == expected
    reply = fill_new(
        model, [[_, 121.5, _, 40.5]], columns=["level", "c", "b", "a"], include=["filled", "intervals"]
    )
    assert reply["data"] == [["low", 121.5, expected[1], 40.5]]
    assert reply["filled"] == [[0, 0], [0, 2]]
    assert [bound is not None for bound in reply["intervals"]["lower"][0]] == [False, False, True, False]


def test_a_drifted_schema_is_named(model):
    misspelt = refusal(fill_new, model, [{"a": 1}, {"a": 1, "levle": "low"}])
    assert '"levle"' in misspelt.detail
    assert place(misspelt) == (1, None)
    assert '"d"' in refusal(fill_new, model, [[1, 2]], columns=["a", "d"]).detail
    assert "have 2 columns, and the model has 5" in refusal(fill_new, model, [[1, 2]]).detail
    assert place(refusal(fill_new, model, [{"b": "2"}])) == (0, 1)


def test_unknown_columns_pass_through_on_request(model):
    record = {"request": "r-17", "a": 40.5, "more": {"x": [1]}}
    (remedy,) = refusal(fill_new, model, [record]).remedies
    (filled,) = fill_new(model, [record], **remedy.options)["data"]
    assert filled == fill_new(model, [{"a": 40.5}])["data"][0] | record
    reply = upload("extra,a,b\nx,40,\ny,41,82\n", remedy.options, extend, model=model)
    assert reply.body == b"extra,a,b\nx,40,%r\ny,41,82\n" % fill_new(model, [{"a": 40}])["data"][0]["b"]


def test_a_stored_model_offers_no_remedy_that_it_refuses(model):
    (remedy,) = refusal(fill_new, model, [{"a": 1, "b": "n/a"}]).remedies
    assert fill_new(model, [{"a": 1, "b": "n/a"}], **remedy.options)["data"][0]["b"] == pytest.approx(
        2, abs=1
    )


def test_a_gap_that_stays_is_named(model):
    assert fill_new(model, [{"a": 1}])["notices"][0]["columns"] == ["name"]
    assert fill_new(model, [{"a": 1, "name": "x"}])["notices"] == []


def test_a_boolean_may_come_as_0_or_1():
    flags = fit([[at % 2 == 0, 10 * (at % 2)] for at in range(40)])
    as_numbers, as_booleans = (fill_new(flags, [[yes, _], [no, _]]) for yes, no in ((1, 0), (True, False)))
    assert (as_numbers["data"], as_numbers["notices"]) == (as_booleans["data"], [])


def test_an_unseen_label_is_kept_and_informs_nothing(model):
    reply = fill_new(model, [{"a": 10, "level": "middle"}, {"a": 10}])
    assert reply["data"][0]["level"] == "middle"
    assert reply["data"][0]["b"] == pytest.approx(reply["data"][1]["b"], abs=0.05)
    assert "unseen_label" in codes(reply)


def test_a_column_that_was_empty_keeps_a_later_value():
    assert fill_new(fit([[1, _, 10], [2, _, _], [3, _, 30]]), [[2, 5, _]])["data"][0][1] == 5


def test_a_model_from_a_file_applies_its_schema_to_files_and_json():
    rows = "".join(f"{x},{x / 4:.2f},{2 * x},{'TRUE' if x > 20 else 'FALSE'}\n" for x in range(1, 41))
    blob = upload("id,x,y,big\n" + rows, {"missing_values": [-1]}, keep_as=STAMP).model.blob
    header, row = upload("big;y;x;id\nNA;-1;8,5;007\n", task=extend, model=blob).body.decode().split()
    big, y, *known = row.split(";")
    assert (header, big.lower(), known) == ("big;y;x;id", "true", ["8,5", "007"])
    assert abs(int(y) - 68) <= 2
    assert fill_new(blob, [{"x": 8.5}])["data"] == [{"id": None, "x": 8.5, "y": int(y), "big": True}]


def test_a_model_too_large_to_store_is_refused_before_the_fit(monkeypatch):
    monkeypatch.setattr(imputation, "impute", lambda *_: pytest.fail("The fit ran."))
    limits = replace(LIMITS, max_model_bytes=10)
    assert refusal(send, impute, EXAMPLE, limits, keep_as=STAMP, kind=TooLargeError).code == "model_too_large"


@pytest.mark.parametrize(
    "change",
    [
        lambda metadata: metadata.pop("table"),
        lambda metadata: metadata.update(table=5),
        lambda metadata: metadata.update(rows=-1),
        lambda metadata: metadata.update(table='{"columns": [], "named": true}'),
        lambda metadata: metadata.update(table=metadata["table"].replace('"high"', '"high","more"')),
        lambda metadata: metadata.update(table=metadata["table"].replace('"category"', '"number"')),
        lambda metadata: metadata["report"].update(method={"name": "simple"}),
    ],
)
def test_an_imported_schema_is_checked_against_the_arrays(model, change):
    fitted, metadata = archive.unpack(model, imputer.Imputer)
    change(metadata)
    assert refusal(send, import_model, archive.pack(fitted, metadata), keep_as=STAMP).code == "invalid_model"


def test_a_truncated_model_is_refused(model):
    assert refusal(send, import_model, model[:-10], keep_as=STAMP).code == "invalid_model"
