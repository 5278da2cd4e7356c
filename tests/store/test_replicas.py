"""Two servers on one PostgreSQL and one Dask cluster."""

import pytest

from benchmarks.server import started_server, wait_for
from tests.api.helpers import (
    ENDLESS,
    NEW_ROW,
    SMALL,
    encode,
    iterating,
    keep_model,
    metric,
    problem,
    submit,
    table,
    wait_until_ended,
    wait_until_working,
)


@pytest.fixture(scope="module")
def replica(clustered):
    env = clustered.env | {"PYRAFILL_JOB_TIMEOUT_SECONDS": 1.5}
    with started_server(("-m", "uvicorn", "app.main:app", "--host", "127.0.0.1"), **env) as started:
        yield started


def test_fit_on_one_extend_on_the_other_and_a_delete_holds_on_both(clustered, replica):
    model = keep_model(clustered.client)
    here, there = (each.client.post(f"{model}/impute", json=NEW_ROW) for each in (clustered, replica))
    assert here.json()["data"] == there.json()["data"]
    clustered.client.delete(model)
    for each in (replica, clustered):
        problem(each.client.post(f"{model}/impute", json=NEW_ROW), 404, "model_not_found")


def test_a_job_is_followed_and_cancelled_through_the_other(clustered, replica):
    job = submit(clustered.client, ENDLESS)
    wait_until_working(replica.client, job)
    replica.client.delete(job)
    assert clustered.client.get(job).json()["status"] == "cancelled"
    wait_for(lambda: metric(clustered.client, "pyrafill_queue_running") == 0, seconds=2)


def test_either_waits_for_the_end_of_a_job(clustered, replica):
    for each in (clustered, replica):
        job = submit(clustered.client, encode(table(300, 5)))
        assert each.client.get(job, params={"wait": 10}).json()["status"] == "succeeded"
    endless = submit(clustered.client, ENDLESS)
    assert replica.client.get(endless, params={"wait": 0.2}).json()["expires_at"] is None
    clustered.client.delete(endless)


def test_a_job_past_its_deadline_fails_by_name(clustered, replica):
    job = submit(replica.client, ENDLESS)
    assert wait_until_ended(clustered.client, job)["error"]["code"] == "deadline_exceeded"


def test_readiness_fails_while_the_store_is_gone(replica, postgres):
    client = replica.client
    model = keep_model(client)
    postgres.stop()
    try:
        problem(client.get("/readyz"), 503, "store_unavailable")
        problem(client.get(model), 503, "store_unavailable")
        assert client.get("/livez").is_success
        assert client.post("/v1/impute", json=SMALL).is_success
    finally:
        postgres.start()
    assert client.get("/readyz").is_success
    assert client.post(f"{model}/impute", json=NEW_ROW).is_success


def test_jobs_outlast_an_outage_of_the_store(clustered, postgres):
    client = clustered.client
    jobs = [submit(client, encode(table(60, 30), method=iterating(1000)), "/v1/models") for _ in range(4)]
    postgres.stop()
    try:
        assert metric(client, "pyrafill_queue_running") + metric(client, "pyrafill_queue_waiting") > 0
        wait_for(lambda: metric(client, "pyrafill_queue_running") == 0)
    finally:
        postgres.start()
    assert [wait_until_ended(client, job)["status"] for job in jobs] == ["succeeded"] * 4


def test_the_other_takes_over_the_jobs_of_a_server_that_dies(clustered, replica):
    job = submit(replica.client, ENDLESS)
    replica.kill()
    wait_for(lambda: metric(clustered.client, "pyrafill_queue_running") == 1)
    assert clustered.client.delete(job).json()["status"] == "cancelled"
