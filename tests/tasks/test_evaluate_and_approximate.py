import numpy as np
import pytest

from app.schemas.approximate import ApproximateReply, ApproximateRequest
from app.schemas.evaluate import EvaluateReply, EvaluateRequest
from app.tasks.approximate import approximate
from app.tasks.evaluate import evaluate
from tests.tasks.calls import refusal, related_columns, send, strict_json, upload_for_json

POINTS = np.linspace(0, 3, 60).tolist()
CURVE = {"data": [[x] for x in POINTS], "values": np.sin(POINTS).tolist()}


def test_the_example_of_evaluate_ranks_its_methods_above_the_baseline():
    example = EvaluateRequest.model_json_schema()["examples"][0]
    results = EvaluateReply.model_validate_json(send(evaluate, example).body).results
    assert sorted(result.method.name for result in results) == ["knn", "pyramid", "simple"]
    assert [result.rmse for result in results] == sorted(result.rmse for result in results)
    assert results[-1].baseline


@pytest.mark.parametrize("with_text", [False, True])
def test_masked_hides_the_exact_share_and_nothing_else(with_text):
    data = related_columns(50, 4, missing=0)
    if with_text:
        data = [[f"row {at}", *row[:3], "ab"[at % 2]] for at, row in enumerate(data)]
    reply = strict_json(send(evaluate, {"data": data, "methods": ["simple"], "include": ["masked"]}).body)
    masked, sent = np.array(reply["masked"], dtype=object), np.array(data, dtype=object)
    hidden = np.equal(masked, None)
    assert hidden.sum() == reply["hidden_cells"] == 40
    assert (masked == sent)[~hidden].all()


def test_evaluate_takes_a_file():
    text = "id,a,b\n" + "".join(f"{x},{x}.5,{2 * x}\n" for x in range(30))
    reply = upload_for_json(text, {"methods": ["knn"], "include": ["masked"]}, evaluate)
    assert [row[0] for row in reply["masked"]] == list(range(30))
    assert reply["results"][0]["method"]["name"] == "knn"


def test_the_example_of_approximate():
    example = ApproximateRequest.model_json_schema()["examples"][0]
    reply = ApproximateReply.model_validate_json(send(approximate, example).body)
    np.testing.assert_allclose(reply.new_values, np.square(example["new_data"]), atol=0.5)


def test_a_function_extends_to_new_points_from_json_and_from_a_file():
    reply = strict_json(send(approximate, {**CURVE, "new_data": [[1.01], [2.2]]}).body)
    np.testing.assert_allclose(reply["new_values"], np.sin([[1.01], [2.2]]), atol=0.02)
    text = "y,x\n" + "".join(f"{y},{x}\n" for x, y in zip(POINTS, CURVE["values"], strict=True))
    options = {"value_columns": ["y"], "new_data": [{"x": 1.01}, {"x": 2.2}]}
    assert upload_for_json(text, options, approximate)["new_values"] == reply["new_values"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"values": None}, "values"),
        ({"values": [[1], [2, 3]]}, "values"),
        ({"values": [float("inf")] * 60}, "values"),
        ({"values": [1, 2]}, "values"),
        ({"new_data": [["1"]]}, "new_data"),
        ({"new_data": [[1, 2]]}, "new_data"),
        ({"method": "knn"}, "method"),
    ],
)
def test_bad_input_to_approximate_is_named(change, field):
    assert f"`{field}" in refusal(send, approximate, CURVE | change).detail
