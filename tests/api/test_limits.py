import io
import zipfile

import numpy as np
import openpyxl
import pytest

from benchmarks.server import wait_for
from tests.api.helpers import (
    AS_JOB,
    ENDLESS,
    NEW_ROW,
    SMALL,
    encode,
    keep_model,
    metric,
    open_call,
    problem,
    stored_bytes,
    submit,
    table,
    wait_until_ended,
)

MAX_BODY = 3_000_000


@pytest.fixture
def client(guarded):
    yield guarded.client
    wait_for(lambda: metric(guarded.client, "pyrafill_queue_running") == 0)
    assert metric(guarded.client, "pyrafill_queue_waiting") == 0
    assert guarded.client.post("/v1/impute", json=SMALL).is_success


@pytest.mark.parametrize("send", [bytes, lambda body: iter([body])], ids=["with length", "chunked"])
def test_the_body_limit_holds_to_the_byte(client, send):
    body = encode(**SMALL).ljust(MAX_BODY)
    assert client.post("/v1/impute", content=send(body)).is_success
    problem(client.post("/v1/impute", content=send(body + b"!")), 413, "body_too_large")


def test_a_declared_size_is_refused_before_the_body_is_sent(guarded):
    with open_call(guarded, f"Authorization: Bearer first-key\r\nContent-Length: {10**12}") as call:
        assert call.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("media_type", ["application/json", "multipart/form-data; boundary=b"])
def test_a_stream_larger_than_the_memory_is_refused(client, media_type):
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    stream = iter([start, *[b" " * 2**20] * 500])
    problem(client.post("/v1/impute", content=stream, headers={"Content-Type": media_type}), 413)


def test_a_stalled_upload_gives_up_its_place(guarded, client):
    with open_call(guarded, "Authorization: Bearer first-key\r\nContent-Length: 100", b"{") as call:
        assert call.recv(100).startswith(b"HTTP/1.1 408")


def test_a_small_file_that_unpacks_huge_is_refused(client):
    workbook, packed = io.BytesIO(), io.BytesIO()
    openpyxl.Workbook().save(workbook)
    with (
        zipfile.ZipFile(workbook) as source,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            with target.open(name, "w") as part:
                part.write(source.read(name))
                for _ in range(450 if name.endswith("sheet1.xml") else 0):
                    part.write(b" " * 2**20)
    assert packed.tell() < MAX_BODY
    assert (
        problem(client.post("/v1/impute", files={"file": ("a.xlsx", packed)}), 413)["code"] != "out_of_memory"
    )


def test_too_many_cells_are_refused_and_draws_count(client):
    problem(client.post("/v1/impute", content=encode(np.ones((50_100, 10), int))), 413, "too_many_cells")
    problem(client.post("/v1/impute", content=encode(table(1000, 10), draws=60)), 413, "too_many_cells")


def test_work_that_would_not_fit_in_memory_is_refused_with_the_estimate(client):
    response = client.post("/v1/impute", content=encode(np.ones((50_000, 10), int) * 1000))
    assert "MB" in problem(response, 413, "not_enough_memory")["detail"]


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_deep_nesting_is_refused(client, opening):
    problem(client.post("/v1/impute", content=b'{"data":' + opening * 500_000), 422)


def test_stored_bytes_are_limited_for_each_owner(client, with_key):
    cy = with_key("third-key")
    problem(cy.post("/v1/impute", content=encode(table(2000, 10)), headers=AS_JOB), 413, "storage_quota")
    exported = cy.get(f"{keep_model(cy)}/export").content
    replies = [cy.post("/v1/models/import", content=exported) for _ in range(200_000 // len(exported))]
    assert all(reply.is_success for reply in replies[:-1])
    problem(replies[-1], 413)
    client.delete(keep_model(client))
    cy.delete(replies[0].headers["location"])
    assert cy.post("/v1/models/import", content=exported).is_success


def test_a_full_queue_answers_429_but_still_fills_a_row(client):
    model = keep_model(client)
    jobs = [submit(client, ENDLESS), submit(client, ENDLESS)]
    for headers in ({}, AS_JOB):
        response = client.post("/v1/impute", json=SMALL, headers=headers)
        problem(response, 429, "queue_full")
        assert int(response.headers["retry-after"]) >= 1
    assert client.post(f"{model}/impute", json=NEW_ROW).is_success
    assert client.get(jobs[1]).json()["status"] == "queued"
    assert metric(client, "pyrafill_queue_waiting") == 1
    for path in (*reversed(jobs), model):
        assert client.delete(path).is_success


def test_the_deadline_ends_the_work(client):
    problem(client.post("/v1/impute", content=ENDLESS), 504, "deadline_exceeded")


def test_a_result_expires_and_leaves_nothing_in_the_files(guarded, client):
    job = submit(client, encode(**SMALL, columns=["a", "b", "column-that-expires"]))
    assert wait_until_ended(client, job)["expires_at"]
    assert b"column-that-expires" in client.get(f"{job}/result").content
    assert b"column-that-expires" in stored_bytes(guarded)
    wait_for(lambda: client.get(job).status_code == 404)
    problem(client.get(f"{job}/result"), 404, "job_not_found")
    wait_for(lambda: b"column-that-expires" not in stored_bytes(guarded))
