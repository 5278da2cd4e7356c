import json

import pytest
from pydantic import ValidationError

from app.api.access import Access
from app.api.problems import NotLocalError
from app.settings import Settings
from benchmarks.server import wait_for
from tests.api.helpers import NEW_ROW, SMALL, encode, keep_model, problem, submit, wait_until_ended


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8000"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"X-Real-IP": "127.0.0.1"},
        {"Via": "1.1 proxy"},
    ],
)
def test_with_no_keys_a_call_that_is_not_local_is_refused(server, headers):
    problem(server.client.get("/v1/models", headers=headers), 403, "local_only")
    problem(server.client.post("/v1/impute", json=SMALL, headers=headers), 403, "local_only")


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:8000", "[::1]:8000", "[::1]"])
def test_with_no_keys_our_own_page_is_served(server, host):
    assert server.client.get("/v1/models", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_with_no_keys_only_a_loopback_peer_is_served():
    access, headers = Access({}), {b"host": b"localhost"}
    assert access.caller("/v1/models", "::ffff:127.0.0.1", headers).owner == "default"
    for peer in ("192.0.2.1", "::ffff:192.0.2.1", ""):
        with pytest.raises(NotLocalError):
            access.caller("/v1/models", peer, headers)


@pytest.mark.parametrize("key", [None, "wrong", "ada:first-key", "first-ke"])
def test_every_v1_route_needs_a_key(with_key, key):
    client = with_key(key)
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method in operations:
            response = client.request(method, path.replace("{id}", "0" * 32))
            if path.startswith("/v1"):
                problem(response, 401, "unauthorized")
                assert response.headers["www-authenticate"] == "Bearer"
            else:
                assert response.is_success


def test_with_a_key_a_proxy_is_no_obstacle(guarded):
    headers = {"Host": "fill.example", "X-Forwarded-For": "192.0.2.1"}
    assert guarded.client.get("/v1/models", headers=headers).is_success


def test_an_owner_sees_only_their_own(guarded, with_key):
    ada, bo = guarded.client, with_key("other:key")
    model, job = keep_model(ada), submit(ada, encode(**SMALL))
    assert ada.post(f"{model}/impute", json=NEW_ROW).is_success  # Now it is cached.

    assert bo.get("/v1/models").json() == {"items": [], "next_cursor": None}
    for method, path in [("GET", model), ("GET", f"{model}/export"), ("DELETE", model)]:
        problem(bo.request(method, path), 404, "model_not_found")
    problem(bo.post(f"{model}/impute", json=NEW_ROW), 404, "model_not_found")
    problem(bo.post(f"{model}/impute", files={"file": ("a.csv", b"1,,3")}), 404, "model_not_found")
    for method, path in [("GET", job), ("GET", f"{job}/result"), ("DELETE", job)]:
        problem(bo.request(method, path), 404, "job_not_found")

    assert wait_until_ended(ada, job)["status"] == "succeeded"
    assert with_key("second-key").delete(model).status_code == 204


@pytest.mark.parametrize("keys", ["hunter2", "ada:", ":hunter2", "ada:hunter2,bo:hunter2", ",", " "])
def test_keys_that_make_no_sense_stop_the_start_and_are_not_shown(monkeypatch, keys):
    monkeypatch.setenv("PYRAFILL_API_KEYS", keys)
    with pytest.raises(ValidationError) as raised:
        Settings()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("name", ["PYRAFILL_API_KEY", "PYRAFILL_APIKEYS", "PYRAFILL_MAX_BODY_BYTE"])
def test_a_misspelt_setting_stops_the_start(monkeypatch, name):
    monkeypatch.setenv("PYRAFILL_SERVICE_HOST", "as Kubernetes sets it")
    Settings()
    monkeypatch.setenv(name, "ada:hunter2")
    with pytest.raises(ValidationError, match=f"{name} is no setting. Did you mean") as raised:
        Settings()
    assert "hunter2" not in str(raised.value)


def test_the_log_tells_which_key_was_used_and_why_a_call_failed(guarded, with_key):
    with_key("second-key").get(f"/v1/models/{'a' * 32}", headers={"X-Request-ID": "which-key"})
    (line,) = wait_for(lambda: [line for line in guarded.log().splitlines() if "which-key" in line])
    assert (
        json.loads(line).items()
        >= {"owner": "ada", "key": 2, "code": "model_not_found", "id": "a" * 32}.items()
    )
    assert "second-key" not in guarded.log()
