from benchmarks.server import wait_for
from tests.api.helpers import ENDLESS, SMALL, metric, problem, submit, wait_until_working


def test_a_killed_worker_fails_its_own_job_and_no_other(embedded):
    client = embedded.client
    restarts = metric(client, "pyrafill_worker_restarts_total")
    jobs = [submit(client, ENDLESS), submit(client, ENDLESS)]
    for job in jobs:
        wait_until_working(client, job)

    embedded.workers()[0].kill()
    assert client.post("/v1/impute", json=SMALL, timeout=5).is_success
    (failed,) = wait_for(lambda: [job for job in jobs if client.get(job).json()["status"] == "failed"])
    problem(client.get(f"{failed}/result"), 503, "worker_lost")
    assert sorted(client.get(job).json()["status"] for job in jobs) == ["failed", "running"]
    assert metric(client, "pyrafill_worker_restarts_total") == restarts + 1
    for job in jobs:
        client.delete(job)


def test_readiness_fails_while_no_worker_is_up_and_a_call_waits_for_one(embedded):
    client = embedded.client
    wait_for(lambda: metric(client, "pyrafill_workers") == 2 == len(embedded.workers()))
    workers = embedded.workers()
    fork_server = workers[0].parent()
    fork_server.suspend()
    try:
        for worker in workers:
            worker.kill()
        wait_for(lambda: metric(client, "pyrafill_workers") == 0)
        problem(client.get("/readyz"), 503, "not_ready")
        assert client.get("/livez").is_success
    finally:
        fork_server.resume()
    assert client.post("/v1/impute", json=SMALL, timeout=5).is_success
    assert client.get("/readyz").is_success
