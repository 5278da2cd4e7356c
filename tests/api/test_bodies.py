import base64

import pytest

from tests.api.helpers import SMALL, encode, problem, submit, wait_until_ended

CSV = b"a,b\n1,2.5\n2,\n3,6.5\n4,8.5\n"


def test_a_bare_nan_is_missing(server):
    bare = server.client.post("/v1/impute", content=b'{"data": [[1, 2], [2, NaN], [3, 6], [4, 8]]}')
    null = server.client.post("/v1/impute", json={"data": [[1, 2], [2, None], [3, 6], [4, 8]]})
    assert bare.json() == null.json()
    assert b"NaN" not in bare.content


@pytest.mark.parametrize("cell", [b"1e999", b"Infinity", b"-Infinity", b"true", b'"2"', b"[2]", b"{}"])
def test_a_cell_that_is_no_number_is_refused_with_its_place(server, cell):
    response = server.client.post(
        "/v1/impute", content=b'{"data": [[1, 2], [2, 4], [3, %b], [4, null]]}' % cell
    )
    place = problem(response, 422)["errors"][0]
    assert (place["row"], place["column"]) == (2, 1)


def test_a_ragged_row_is_refused_with_its_place(server):
    response = server.client.post("/v1/impute", json={"data": [[1, 2], [3], [4, None]]})
    assert problem(response, 422)["errors"][0]["row"] == 1


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"null",
        b"{}",
        b"\xff\xfe",
        b'{"data": []}',
        b'{"data": [[]]}',
        b'{"data": [[1, 2], [3,',
        b"[" * 10**5,
    ],
    ids=lambda body: repr(body[:16]),
)
@pytest.mark.parametrize(
    "path", ["/v1/impute", "/v1/models", "/v1/evaluate", "/v1/inspect", "/v1/models/import"]
)
def test_a_body_that_is_no_table_is_refused_and_nothing_is_stored(server, path, body):
    before = server.client.get("/v1/models").json()
    problem(server.client.post(path, content=body), 422)
    assert server.client.get("/v1/models").json() == before


def test_ten_thousand_bad_cells_get_a_short_reply(server):
    response = server.client.post("/v1/impute", content=b'{"data": [%b[1, 2]]}' % (b"[1, 1e999]," * 10_000))
    assert len(problem(response, 422)["errors"]) <= 20
    assert len(response.content) < 8000


@pytest.mark.parametrize("headers", [{"Content-Type": "text/csv"}, {"Content-Encoding": "gzip"}])
def test_an_unknown_format_is_a_415(server, headers):
    problem(server.client.post("/v1/impute", content=CSV, headers=headers), 415, "unknown_format")


def test_json_sent_by_a_bare_curl_is_read(server):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.client.post("/v1/impute", content=encode(**SMALL), headers=headers).is_success


@pytest.mark.parametrize("filename", [None, "options.json"], ids=["field", "file"])
def test_an_upload_carries_its_options(server, filename):
    files = {"file": ("a.csv", CSV), "options": (filename, b'{"method": "simple"}')}
    response = server.client.post("/v1/impute", files=files, headers={"Accept": "application/json"})
    assert response.json()["method"]["name"] == "simple"


def test_one_reply_can_hold_the_file_and_its_quality(server):
    file = {"file": ("t.csv", b"a;b\r\n1;2,5\r\n2;\r\n3;7,5\r\n4;10,0\r\n")}
    both = server.client.post(
        "/v1/impute",
        files=file,
        data={"options": '{"include": ["file"]}'},
        headers={"Accept": "application/json"},
    ).json()
    assert base64.b64decode(both["file"]["base64"]) == server.client.post("/v1/impute", files=file).content
    assert (both["file"]["name"], both["quality"]["hidden_cells"] > 0) == ("t-filled.csv", True)
    problem(server.client.post("/v1/impute", json=SMALL | {"include": ["file"]}), 422, "invalid_request")


@pytest.mark.parametrize("options", [{"level_rows": [0]}, {"level_rows": [4], "include": ["levels"]}])
def test_level_rows_must_be_rows_with_levels(server, options):
    assert (
        problem(server.client.post("/v1/impute", json=SMALL | options), 422)["errors"][0]["field"]
        == "level_rows"
    )


def test_an_upload_as_a_job_gives_the_same_file(server):
    form = server.client.build_request(
        "POST", "/v1/impute", files={"file": ("größe.csv", CSV)}, data={"options": '{"method": "simple"}'}
    )
    form.read()
    waited = server.client.send(form)
    form.headers["Prefer"] = "wait=10, respond-async"
    job = server.client.send(form).headers["location"]
    wait_until_ended(server.client, job)
    result = server.client.get(f"{job}/result")
    assert result.content == waited.content
    assert result.content.startswith(b"a,b\n1,2.5\n2,5.8\n")
    for header in ("content-type", "content-disposition"):
        assert result.headers[header] == waited.headers[header]


@pytest.mark.parametrize(
    "files",
    [
        {"table": ("a.csv", CSV)},
        {"file": (None, CSV)},
        {"file": ("a.csv", CSV), "method": (None, b"knn")},
        [("file", ("a.csv", CSV)), ("file", ("b.csv", CSV))],
    ],
)
def test_a_wrong_form_is_told_the_right_one(server, files):
    assert "`file`" in problem(server.client.post("/v1/impute", files=files), 422, "invalid_form")["detail"]


@pytest.mark.parametrize("media_type", ["multipart/form-data", "multipart/form-data; boundary=b"])
@pytest.mark.parametrize(
    "body", [CSV, b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n' + CSV]
)
def test_a_broken_or_cut_form_is_refused(server, media_type, body):
    response = server.client.post("/v1/impute", content=body, headers={"Content-Type": media_type})
    problem(response, 422, "invalid_form")


def test_a_job_with_bad_input_fails_with_the_waiting_call_s_error(server):
    body = encode([[1, 2], [3]])
    job = submit(server.client, body)
    waited = problem(server.client.post("/v1/impute", content=body), 422)
    assert wait_until_ended(server.client, job)["error"]["code"] == waited["code"]
    assert problem(server.client.get(f"{job}/result"), 422)["errors"] == waited["errors"]


def test_unknown_routes_and_parameters_are_problems_too(server):
    problem(server.client.get("/v1/nothing"), 404, "not_found")
    problem(server.client.get("/v1/impute"), 405, "method_not_allowed")
    assert problem(server.client.get("/v1/models?limit=0"), 422)["errors"][0]["field"] == "limit"
