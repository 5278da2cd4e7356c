import numpy as np
import pytest

from app.core.registry import METHODS
from app.schemas.inspect import InspectReply, InspectRequest
from app.tasks.inspect import inspect
from tests.tasks.calls import STAMP, _, codes, fill, fill_new, fit, refusal, send, upload, upload_for_json

FALLING = [[1, 40], [2, 30], [3, 20], [4, 10], [7, _]]
COLOURS = [[1.0, "red"], [1.1, "blue"], [1.2, "red"], [1.3, "blue"], [9.0, "green"], [1.15, _]]


def mixed(rows=120):
    random = np.random.default_rng(0)
    kind = random.integers(3, size=rows)
    size = 10 * kind + random.normal(size=rows)
    return [
        [value, "xyz"[code], bool(code)] for value, code in zip(size.tolist(), kind.tolist(), strict=True)
    ]


@pytest.mark.parametrize("method", METHODS)
def test_bounds_hold_for_every_method(method):
    reply = fill(FALLING, method=method, column_options={"1": {"min": 26, "max": 27}})
    assert 26 <= reply["data"][4][1] <= 27
    assert reply["data"][:4] == FALLING[:4]


def test_the_default_keeps_the_sign_unless_min_allows():
    rows = [[x, 100 - 5 * x] for x in range(20)] + [[24, _]]
    assert fill(rows)["data"][-1][1] >= 0
    assert fill(rows, column_options={"1": {"min": -100}})["data"][-1][1] < 0


def test_levels_intervals_and_draws_obey_bounds_and_types():
    options = {"1": {"type": "integer", "max": 12.5}}
    reply = fill(FALLING, column_options=options, include=["levels", "intervals"], draws=20)
    tables = [
        reply["data"],
        reply["intervals"]["lower"],
        reply["intervals"]["upper"],
        *reply["levels"],
        *reply["draws"],
    ]
    assert {table[4][1] for table in tables} <= set(range(13))
    assert all(type(table[4][1]) is int for table in [reply["data"], *reply["draws"]])


def test_a_category_is_filled_with_a_label_whatever_its_spelling():
    label = fill(COLOURS)["data"][5][1]
    assert label in ("red", "blue")
    renamed = {"red": "z", "blue": "m", "green": "a", None: None}
    assert fill([[size, renamed[colour]] for size, colour in COLOURS])["data"][5][1] == renamed[label]


def test_numbers_labels_and_booleans_predict_each_other():
    reply = fill([*mixed(), [20.2, _, _], [_, "y", _], [0.3, _, _]], include=["levels", "intervals"], draws=3)
    large, middling, small = reply["data"][-3:]
    assert (large[1:], small[1:]) == (["z", True], ["x", False])
    assert small[2] is False
    assert middling[0] == pytest.approx(10, abs=2)
    assert reply["intervals"]["lower"][-1] == [None] * 3
    assert {table[-1][1] for table in reply["draws"] + reply["levels"]} <= set("xyz")
    size, kind, _flag = reply["quality"]["columns"]
    assert size["rmse"] < size["mean_rmse"]
    assert kind["rmse"] is None
    assert kind["error_rate"] < kind["mode_error_rate"]


def test_labels_that_look_alike_stay_apart_with_a_notice():
    rows = [[1, "AA"], [2, "Aa"], [1, "AA"], [2, "Aa"], [2, _]]
    reply = fill(rows, method={"name": "knn", "k": 1})
    assert (reply["data"][4][1], "similar_labels" in codes(reply)) == ("Aa", True)


def test_numbers_typed_as_a_category_get_one_of_their_values():
    rows = [[x, 10 if x < 10 else 30] for x in range(20)] + [[9.4, _]]
    assert fill(rows, column_options={"1": {"type": "category"}})["data"][-1][1] in (10, 30)


def test_ids_dates_and_text_change_no_fill():
    plain = [*mixed(40), [_, "y", True]]
    wide = [
        [f"case-{at}", f"2024-01-{1 + at % 3:02}", "It rained all day long." if at % 2 else None, *row]
        for at, row in enumerate(plain)
    ]
    reply = fill(wide)
    assert [row[:3] for row in reply["data"]] == [row[:3] for row in wide]
    assert [row[3:] for row in reply["data"]] == fill(plain)["data"]


def test_a_number_in_json_is_never_an_id():
    assert fill([[1, 2], [_, 4], [3, 6]], columns=["id", "x"])["data"][1][0] is not None


def test_use_columns_and_fill_false_leave_gaps():
    rows = [[1, 2, {"any": [1]}, 5], [2, _, _, _], [_, 6, "x", 7], [4, 8, 3, 8]]
    reply = fill(rows, use_columns=["0", "1"], column_options={"0": {"fill": False}}, include=["filled"])
    assert reply["filled"] == [[1, 1]]
    reply["data"][1][1] = None
    assert reply["data"] == rows


def test_markers_apply_to_all_columns_or_to_one():
    rows = [[1, -1, "a"], [-1, "lost", "a"], [3, 4, "lost"], [5, 6, "a"]]
    reply = fill(
        rows, missing_values=["lost"], column_options={"0": {"missing_values": [-1]}}, include=["filled"]
    )
    assert reply["filled"] == [[1, 0], [1, 1], [2, 2]]


def test_categories_take_no_part_when_rows_are_standardized():
    rows = [[1, 2, 3, "a"], [10, _, 30, "a"], [2, 4, 6, _]]
    reply = fill(rows, standardize="rows")
    assert reply["data"][2][3] is None
    assert "categories_passed_through" in codes(reply)
    assert (
        refusal(fill, rows, standardize="rows", column_options={"3": {"type": "category"}}).places[0].field
        == "standardize"
    )


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("patient_id", "7 7 9 3", "passthrough"),
        ("Sample Number", "1 2 3 1", "passthrough"),
        ("Number of rooms", "1 2 3 4", "integer"),
        ("NO", "12 NA 30 14", "integer"),
        ("code", "007 NA 010 007", "passthrough"),
        ("Phone calls", "3 1 4 1", "integer"),
        ("votes_no", "61 121 21 58", "integer"),
        ("acid", "1 2 3 4", "integer"),
        ("index", "1.5 2.5 3 4", "number"),
        ("price", "$1.50 $2 $3.25 $4", "number"),
        ("batch", "1_1 1_2 1_1 1_2", "category"),
        ("day", "1/2/2024 1/2/2024 1/3/2024 1/3/2024", "passthrough"),
        ("month", "May May June June", "category"),
        ("drug", "None None A A", "category"),
        ("sick", "TRUE false NA NA", "category"),
    ],
)
def test_the_type_of_a_file_column(name, cells, kind):
    text = f"{name},x\n" + "".join(f"{cell},{at}.5\n" for at, cell in enumerate(cells.split()))
    assert upload_for_json(text, task=inspect)["columns"][0]["type"] == kind


def test_inspect_shows_markers_gaps_and_patterns():
    text = "id;a;b;kind\n1;1,5;NA;x\n2;?;NA;x\n3;2,5;NA;\n4;3;7;y\n5;-999;NA;y\n"
    reply = upload_for_json(text, {"include": ["data"]}, inspect)
    InspectReply.model_validate(reply)
    assert reply["read"] == {
        "format": "delimited",
        "delimiter": ";",
        "decimal": ",",
        "encoding": "utf-8",
        "header_row": 0,
    }
    assert [(c["type"], c["gaps"], c["markers"]) for c in reply["columns"]] == [
        ("passthrough", 0, []),
        ("number", 1, ["?"]),
        ("integer", 4, ["NA"]),
        ("category", 1, []),
    ]
    assert reply["patterns"][0] == {"columns": ["b"], "column_count": 1, "rows": 2}
    assert reply["data"][1] == [2, None, None, "x"]
    doubt = reply["notices"][-1]
    settled = upload_for_json(text, doubt["remedies"][0]["options"], inspect)
    assert (doubt["code"], settled["columns"][1]["markers"]) == ("ambiguous_marker", ["?", -999])


def test_the_example_of_inspect():
    example = InspectRequest.model_json_schema()["examples"][0]
    assert InspectReply.model_validate_json(send(inspect, example).body).gaps == 3


def test_intervals_cover_a_count_whose_errors_differ_from_the_other_columns():
    random = np.random.default_rng(5)
    group = random.integers(3, size=4000)
    others = random.normal(size=(4000, 3)) + 8 * group[:, None]
    count = np.rint(2 + 3 * group + random.normal(0, 0.6, 4000))
    model = fit(np.column_stack([count, others])[:3000].tolist(), column_options={"0": {"type": "integer"}})
    bounds = fill_new(model, [[None, *row] for row in others[3000:].tolist()], include=["intervals"])[
        "intervals"
    ]
    lower, upper = (np.array(bounds[side], float)[:, 0] for side in ("lower", "upper"))
    assert np.mean((lower <= count[3000:]) & (count[3000:] <= upper)) > 0.87
    assert np.mean(upper - lower) < 2.2


STORES = {"North": [[10, 7], [20, ""], [60, 9]], "South": [[30, 1], [15, 2], [45, 5]]}


@pytest.mark.parametrize("label", ["{} Total", "Subtotal", "Summe {}"])
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_take_no_part_and_stay(label, above):
    lines = ["store,jan,feb"]
    for region, rows in STORES.items():
        group = [f"{region} {at},{jan},{feb}" for at, (jan, feb) in enumerate(rows)]
        total = f"{label.format(region)},{sum(row[0] for row in rows)},{sum(row[1] or 0 for row in rows)}"
        lines += [total, *group] if above else [*group, total]
    text = "\n".join(lines)
    reply = upload(text, {"method": "simple"})
    assert reply.body.decode() == text.replace("20,\n", "20,5\n")
    assert "subtotal_rows" in reply.notice_codes


def test_a_row_that_is_only_called_a_total_is_a_record():
    text = "test,a,b\nLDL,100,110\nCholesterol total,190,\nHDL,50,55\nProtein total,7,8\nIron,80,90\n"
    assert upload(text).cells_filled == 1


@pytest.mark.parametrize("questions", [1, 2, 5])
def test_a_rating_of_average_is_a_record(questions):
    random = np.random.default_rng(0)
    for count in (12, 40, 300) * 5:
        ratings = random.choice(["Poor", "Average", "Good"], count)
        answers = random.integers(1, 6, (count, questions))
        lines = [",".join([rating, *map(str, row)]) for rating, row in zip(ratings, answers, strict=True)]
        text = "\n".join([",".join(["rating", *"abcde"[:questions]]), *lines, "Good" + ",3" * questions])
        assert upload_for_json(text, task=inspect)["shape"][0] == count + 1


def test_codes_with_leading_zeros_are_labels():
    rows = [
        f"{store},{size + at}" for store, size in (("01", 0), ("02", 100), ("10", 200)) for at in range(8)
    ]
    text = "\n".join(["store,size", *rows, ",150\n"])
    assert upload(text).body.decode().splitlines()[-1] in ("02,150", "10,150")
    reply = fill_new(upload(text, keep_as=STAMP).model.blob, [{"store": "02"}, {"store": 2}, {"store": "2"}])
    assert [row["size"] for row in reply["data"]] == pytest.approx([103] * 3, abs=10)
    bounded = upload_for_json(text, {"column_options": {"store": {"min": 1}}}, inspect)
    assert bounded["columns"][0]["type"] == "integer"


@pytest.mark.parametrize(
    "cells",
    [
        [f"{hour:02}" for hour in range(24)] * 5,
        [f"{7 * size:03}" for size in range(40)] * 2,
        ["07", *["5", "20", "45"] * 9],
    ],
    ids=["hours", "measurements", "one typed zero"],
)
def test_other_numbers_with_leading_zeros_stay_numbers(cells):
    text = "\n".join(["a,b", *(f"{cell},{int(cell)}.5" for cell in cells), ",7.5"])
    assert upload_for_json(text, task=inspect)["columns"][0]["type"] == "integer"
    written = upload(text).body.decode().splitlines()[-1].split(",")[0]
    assert written == "7".zfill(min(map(len, cells)))


@pytest.mark.parametrize("marker", ["-999", "99"])
def test_a_marker_among_codes_is_asked_about(marker):
    text = "\n".join(["store,size", *(f"{store},{at}" for at in range(9) for store in ("01", "02", "10"))])
    text += f"\n{marker},4\n"
    assert refusal(upload, text).code == "ambiguous_marker"
    filled = upload(text, {"missing_values": [int(marker)]}).body.decode()
    assert filled.splitlines()[-1] in ("01,4", "02,4", "10,4")


def test_unix_times_pass_through_in_a_file_and_are_pointed_out_in_json():
    rows = [[1_790_000_000 + 7 * at, 300 + at, at if at != 3 else _] for at in range(20)]
    names = ["created_at", "reaction_time", "x"]
    text = "\n".join(",".join(str(cell).replace("None", "") for cell in row) for row in [names, *rows])
    types = [column["type"] for column in upload_for_json(text, task=inspect)["columns"]]
    assert types == ["passthrough", "integer", "integer"]
    (notice,) = [each for each in fill(rows, columns=names)["notices"] if each["code"] == "looks_like_id"]
    assert notice["columns"] == ["created_at"]
    assert "looks_like_id" not in codes(fill(rows, columns=names, **notice["remedies"][0]["options"]))


def test_gaps_that_follow_a_label_are_pointed_out():
    random = np.random.default_rng(0)
    rows = [
        {
            "car": "yes" if at % 2 else "no",
            "why": _ if at % 2 else "ab"[at % 4 // 2],
            "age": age if age > 28 else _,
        }
        for at, age in enumerate(random.uniform(18, 70, 80).tolist())
    ]
    (notice,) = [each for each in fill(rows)["notices"] if each["code"] == "gaps_follow_label"]
    assert notice["columns"] == ["why"]
    settled = fill(rows, **notice["remedies"][0]["options"])
    assert [row["why"] for row in settled["data"]] == [row["why"] for row in rows]
    assert "gaps_follow_label" not in codes(settled)


def test_random_gaps_among_many_categories_follow_no_label():
    random = np.random.default_rng(0)
    labels = random.choice(list("abcdefgh"), (80, 300)).astype(object)
    labels[random.random(labels.shape) < 0.3] = None
    assert "gaps_follow_label" not in codes(fill(labels.tolist(), method="simple"))
