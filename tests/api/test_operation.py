import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from app.logs import JsonLines
from benchmarks.server import wait_for
from tests.api.helpers import NEW_ROW, encode, keep_model, metric, problem, stored_bytes, table


def test_metrics_count_cells_notices_and_latency(server):
    def counts():
        return [
            metric(server.client, "pyrafill_cells_filled_total"),
            metric(server.client, "pyrafill_notices_total", code="empty_column"),
            metric(server.client, "pyrafill_request_seconds_count", route="/v1/impute", status="200"),
        ]

    before = counts()
    server.client.post("/v1/impute", json={"data": [[1, None, 10], [2, None, None], [3, None, 30]]})
    assert [now - was for now, was in zip(counts(), before, strict=True)] == [1, 1, 1]


def test_no_label_holds_what_a_caller_wrote(server):
    server.client.get("/v1/models/callers-word")
    server.client.get("/callers-word")
    assert "callers-word" not in server.client.get("/metrics").text


def test_a_request_s_id_is_in_the_reply_and_in_the_log(server):
    response = server.client.get("/v1/models/none", headers={"X-Request-ID": "trace-17"})
    assert response.headers["x-request-id"] == problem(response, 404)["request_id"] == "trace-17"
    (line,) = wait_for(lambda: [line for line in server.log().splitlines() if "trace-17" in line])
    assert json.loads(line).items() >= {"route": "/v1/models/{id}", "status": 404, "owner": "default"}.items()
    assert server.client.get("/livez", headers={"X-Request-ID": 'a"b'}).headers["x-request-id"] != 'a"b'


def test_a_waiting_call_leaves_no_cell_in_the_log_or_the_store(server):
    server.client.post("/v1/impute", json={"data": [[1, 987654.25], [2, None], [3, 4]]})
    server.client.post("/v1/impute", json={"data": [[1, 987654.25], [2, "private-word"], [3, 4]]})
    for text in ("987654.25", "private-word"):
        assert text not in server.log()
        assert text.encode() not in stored_bytes(server)


def test_an_unforeseen_error_is_logged_without_its_text(caplog):
    caplog.set_level("INFO", "app")
    cell = "private-word"
    try:
        float(cell)
    except ValueError:
        logging.getLogger("app").exception("task failed")
    line = JsonLines().format(caplog.records[0])
    assert json.loads(line)["error"] == "ValueError"
    assert cell not in line


def test_probes_and_one_row_fills_do_not_wait_on_a_million_cells(server):
    model = keep_model(server.client)
    body, waits = encode(table(50_000, 20)), []
    with ThreadPoolExecutor(1) as thread:
        began = time.perf_counter()
        large = thread.submit(
            httpx.post, f"{server.url}/v1/impute", content=body, timeout=300, trust_env=False
        )
        while not large.done():
            waits.append(server.client.get("/livez").raise_for_status().elapsed)
            waits.append(server.client.post(f"{model}/impute", json=NEW_ROW).raise_for_status().elapsed)
            time.sleep(0.005)
        seconds = time.perf_counter() - began
    assert large.result().is_success
    assert len(waits) > 20
    assert max(waits).total_seconds() < seconds / 4


def test_a_small_body_that_asks_for_much_gets_the_pool_s_answer(server):
    model = keep_model(server.client)
    response = server.client.post(f"{model}/impute", json={"data": NEW_ROW["data"] * 1000, "draws": 20})
    assert len(response.json()["draws"]) == 20


@pytest.mark.parametrize("path", ["/", "/static/index.html", "/docs"])
def test_pages_have_a_strict_policy(server, path):
    response = server.client.get(path)
    assert response.headers["content-type"].startswith("text/html")
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in response.headers["content-security-policy"]
