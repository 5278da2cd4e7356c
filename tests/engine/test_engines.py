"""One suite for the local pool and for Dask."""

import numpy as np
import psutil
import pytest

from benchmarks.server import wait_for
from tests.api.helpers import (
    ENDLESS,
    SMALL,
    busy,
    encode,
    iterating,
    keep_model,
    metric,
    open_call,
    problem,
    submit,
    table,
    wait_until_ended,
    wait_until_working,
)


@pytest.fixture
def working(request, deployment):
    """Gives the workers that compute now."""
    if "PYRAFILL_DASK_SCHEDULER" not in deployment.env:
        return lambda: busy(deployment.workers())
    cluster = request.getfixturevalue("cluster")
    return lambda: busy([psutil.Process(worker.pid) for worker in cluster.workers if worker.poll() is None])


def test_a_large_table_gets_the_local_answer(server, deployment):
    body = encode(data := table(20_000, 6))
    here, there = (
        np.array(each.client.post("/v1/impute", content=body).json()["data"]) for each in (server, deployment)
    )
    assert np.all(np.abs(here - there) <= 1e-3 * np.nanstd(data, axis=0))


def test_evaluate_gets_the_local_answer(server, deployment):
    body = encode(table(150, 6), methods=["pyramid", "knn", "soft_impute"], repeats=2)
    here, there = (
        each.client.post("/v1/evaluate", content=body).json()["results"] for each in (server, deployment)
    )
    assert [result["rmse"] for result in there] == pytest.approx(
        [result["rmse"] for result in here], rel=1e-3
    )


def test_bad_input_keeps_its_place(deployment):
    response = deployment.client.post("/v1/impute", json={"data": [[1, 2], [3]]})
    assert problem(response, 422)["errors"][0]["row"] == 1


def test_every_computing_route_runs_as_a_job(deployment):
    client = deployment.client
    model = keep_model(client)
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    bodies = {
        "/v1/impute": encode(**SMALL),
        "/v1/models": encode(**SMALL),
        "/v1/inspect": encode(**SMALL),
        "/v1/evaluate": encode(table(30, 4), methods=["knn"]),
        "/v1/approximate": encode(**schemas["ApproximateRequest"]["examples"][0]),
        "/v1/models/import": client.get(f"{model}/export").content,
        f"{model}/impute": encode(**SMALL),
    }
    for path, body in bodies.items():
        job = submit(client, body, path)
        assert wait_until_ended(client, job).items() >= {"status": "succeeded", "progress": 1}.items()
        result, waited = client.get(f"{job}/result"), client.post(path, content=body)
        assert result.json().keys() == waited.json().keys()
        assert result.json().get("data") == waited.json().get("data")
        if waited.status_code == 201:
            assert client.get(result.headers["location"]).is_success


def test_a_job_shows_progress_and_cancelling_stops_the_work(deployment, working):
    client = deployment.client
    job = submit(client, ENDLESS)
    wait_until_working(client, job)
    assert client.get(job).json()["status"] == "running"
    problem(client.get(f"{job}/result"), 409, "job_not_finished")
    wait_for(working)

    assert client.delete(job).json()["status"] == "cancelled"
    wait_for(lambda: not working(), seconds=2)
    assert client.get(job).json()["status"] == "cancelled"
    problem(client.get(f"{job}/result"), 409, "job_cancelled")


def test_one_job_spreads_over_the_cores_and_cancelling_stops_every_piece(deployment, working):
    body = encode(table(300, 200), methods=[iterating(10**9), iterating(10**9 + 1)])
    job = submit(deployment.client, body, "/v1/evaluate")
    if "PYRAFILL_DASK_SCHEDULER" in deployment.env:
        wait_for(lambda: len(working()) == 2)
    else:
        (worker,) = wait_for(working)
        before = {thread.id: thread.user_time for thread in worker.threads()}
        wait_for(lambda: sum(each.user_time > before.get(each.id, 0) + 0.3 for each in worker.threads()) >= 2)
    deployment.client.delete(job)
    wait_for(lambda: not working(), seconds=2)


def test_hanging_up_stops_the_work(deployment, working):
    with open_call(deployment, f"Content-Length: {len(ENDLESS)}", ENDLESS):
        wait_for(working)
    wait_for(lambda: not working(), seconds=2)
    assert metric(deployment.client, "pyrafill_queue_running") == 0
