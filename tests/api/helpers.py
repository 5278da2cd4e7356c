import json
import socket
import time

import numpy as np
import orjson
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.server import LOOPBACK, wait_for

AS_JOB = {"Prefer": "respond-async"}
SMALL = {"data": [[1.0, 2.1, None], [2.0, None, 6.2], [3.0, 6.1, 9.1], [4.0, 7.9, 11.8]]}
NEW_ROW = {"data": [[2.5, None, 7.5]]}


def table(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    data = np.sin(random.normal(size=(rows, 3)) @ random.normal(size=(3, columns)))
    data += 0.1 * random.normal(size=data.shape)
    data[random.random(data.shape) < 0.2] = np.nan
    return data


def encode(data, **fields):
    return orjson.dumps({"data": data, **fields}, option=orjson.OPT_SERIALIZE_NUMPY)


def iterating(count):
    """A method that never converges, and so runs for this many iterations."""
    return {"name": "soft_impute", "lambda": 1e-6, "tolerance": 0, "max_iterations": count}


ENDLESS = encode(table(60, 30), method=iterating(10**9))


def problem(response, status, code=None):
    assert response.status_code == status, response.text[:500]
    assert response.headers["content-type"] == "application/problem+json"
    body = json.loads(response.text, parse_constant=_refuse)
    assert body["status"] == status
    assert body["detail"]
    assert code in (None, body["code"])
    return body


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def keep_model(client, body=SMALL):
    response = client.post("/v1/models", json=body)
    assert response.status_code == 201, response.text
    return response.headers["location"]


def submit(client, body, path="/v1/impute"):
    response = client.post(path, content=body, headers=AS_JOB)
    assert response.status_code == 202, response.text
    return response.headers["location"]


def wait_until_working(client, job):
    wait_for(lambda: client.get(job).json()["progress"] > 0)


def wait_until_ended(client, job):
    wait_for(lambda: client.get(job).json()["status"] not in ("queued", "running"))
    return client.get(job).json()


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def open_call(server, head, body=b""):
    """A raw POST to /v1/impute, whose socket the test holds."""
    connection = socket.create_connection((LOOPBACK, server.port), timeout=30)
    connection.sendall(f"POST /v1/impute HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode() + body)
    return connection


def busy(processes):
    """Those that compute now."""

    def cpu_seconds(process):
        try:
            return sum(process.cpu_times()[:2])
        except psutil.NoSuchProcess:
            return 0

    before = [cpu_seconds(process) for process in processes]
    time.sleep(0.3)
    return [
        process for process, was in zip(processes, before, strict=True) if cpu_seconds(process) - was > 0.045
    ]


def have_ended(processes):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(runs, processes))


def stored_bytes(server):
    return b"".join(path.read_bytes() for path in (server.folder / "store").iterdir())
