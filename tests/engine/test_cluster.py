import psutil

from benchmarks.server import wait_for
from tests.api.helpers import busy, encode, iterating, metric, submit, table, wait_until_ended


def test_killing_a_worker_in_mid_job_loses_nothing(cluster, clustered):
    client = clustered.client
    # Past a megabyte, so that the only copy of the input lies on one worker.
    body = encode(table(60, 30), method=iterating(2500)).ljust(2**21)
    expected = client.post("/v1/impute", content=body).json()["data"]
    workers = [psutil.Process(worker.pid) for worker in cluster.workers]
    job = submit(client, body)
    wait_for(lambda: busy(workers))[0].kill()
    cluster.add_worker()

    assert wait_until_ended(client, job)["status"] == "succeeded"
    assert client.get(f"{job}/result").json()["data"] == expected
    wait_for(lambda: metric(client, "pyrafill_worker_restarts_total") == 1)
    wait_for(lambda: metric(client, "pyrafill_workers") == 2, seconds=120)
