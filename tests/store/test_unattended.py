"""A server as Docker runs it: with a key of its own making, a disk that fills, and SIGTERM."""

import re
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks.server import started_server, wait_for
from tests.api.helpers import (
    AS_JOB,
    ENDLESS,
    NEW_ROW,
    SMALL,
    encode,
    have_ended,
    iterating,
    keep_model,
    metric,
    problem,
    submit,
    table,
    wait_until_ended,
)


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A folder that is, where we may mount one, a disk of 8 MB."""
    folder = tmp_path_factory.mktemp("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True)
    yield folder
    subprocess.run(["umount", folder], capture_output=True)


@pytest.fixture(scope="module")
def service(disk):
    # The command cannot tell that this short form of 127.0.0.1 is loopback, so it acts as it does in Docker.
    env = {"PYRAFILL_HOST": "127.1", "PYRAFILL_WORKERS": 2, "PYRAFILL_DRAIN_SECONDS": 30}
    with started_server(PYRAFILL_DATABASE_URL=f"sqlite:///{disk / 'store.db'}", **env) as server:
        server.client.headers["Authorization"] = re.search(r"Bearer \S+", server.log())[0]
        yield server


def test_beyond_loopback_it_makes_a_key_and_asks_for_it(service):
    assert service.client.get("/v1/models").is_success
    problem(service.client.get("/v1/models", headers={"Authorization": ""}), 401)


def test_a_full_disk_gives_a_clear_error_and_loses_nothing(service, disk):
    if not disk.is_mount():
        pytest.skip("only root can mount a small disk")
    client = service.client
    model = keep_model(client)
    fill = client.post(f"{model}/impute", json=NEW_ROW).json()
    listed = client.get("/v1/models").json()
    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(2**24))

    large = encode(table(3000, 10))
    problem(client.post("/v1/models", content=large), 507, "disk_full")
    problem(client.post("/v1/impute", content=large, headers=AS_JOB), 507, "disk_full")
    assert client.post("/v1/impute", json=SMALL).is_success
    assert client.post(f"{model}/impute", json=NEW_ROW).json() == fill
    assert client.get("/v1/models").json() == listed

    (disk / "ballast").unlink()
    assert client.post("/v1/models", content=large).status_code == 201


def test_sigterm_finishes_what_runs_and_keeps_what_waits(service, disk):
    client, slow = service.client, encode(table(60, 30), method=iterating(2000))
    running = submit(client, slow)
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(client.post, "/v1/impute", content=slow)
        wait_for(lambda: metric(client, "pyrafill_queue_running") == 2)
        waiting = [submit(client, slow) for _ in range(3)]
        family = service.family()
        service.process.terminate()
        assert call.result().is_success
    service.process.wait(60)
    wait_for(lambda: have_ended(family), seconds=5)

    with closing(sqlite3.connect(disk / "store.db")) as store, store:
        statuses = [status for (status,) in store.execute("SELECT status FROM jobs ORDER BY id")]
        assert statuses[0] == "succeeded"
        assert set(statuses) == {"succeeded", "queued"}
        # As if the last had brought the server down each time.
        store.execute("UPDATE jobs SET attempts = 3 WHERE id = ?", [waiting[-1].rpartition("/")[2]])

    service.start()
    assert len(set(re.findall(r"Bearer \S+", service.log()))) == 1
    for job in (running, *waiting[:-1]):
        assert wait_until_ended(client, job)["status"] == "succeeded"
    assert wait_until_ended(client, waiting[-1])["error"]["code"] == "interrupted"


def test_a_call_that_outlasts_the_drain_is_told_to_try_again():
    with (
        started_server(PYRAFILL_WORKERS=1, PYRAFILL_DRAIN_SECONDS=1) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        call = thread.submit(server.client.post, "/v1/impute", content=ENDLESS)
        wait_for(lambda: metric(server.client, "pyrafill_queue_running") == 1)
        server.process.terminate()
        problem(call.result(), 503, "shutting_down")


def test_readiness_fails_when_the_store_s_file_is_gone(service, disk):
    (disk / "store.db").unlink()
    problem(service.client.get("/readyz"), 503, "store_unavailable")
