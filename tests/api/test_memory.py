"""No method holds a rows-by-rows or a columns-by-columns matrix, which here would take 1.6 GB or more."""

from contextlib import suppress

import psutil
import pytest

from app.settings import Settings
from benchmarks.server import wait_for
from tests.api.helpers import SMALL, encode, metric, problem, submit, table

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="caps another process's memory, as only Linux can")


@pytest.fixture
def cap_workers(server):
    wait_for(lambda: metric(server.client, "pyrafill_workers") == Settings().cpus == len(server.workers()))

    def cap(spare_bytes):
        for worker in server.workers():
            with suppress(psutil.NoSuchProcess):
                limit = worker.memory_info().data + spare_bytes
                worker.rlimit(psutil.RLIMIT_DATA, (limit, psutil.RLIM_INFINITY))

    yield cap
    cap(2**50)


@pytest.mark.parametrize("shape", [(30_000, 10), (20, 20_000)])
def test_the_default_fills_a_tall_or_wide_table_in_bounded_memory(server, cap_workers, shape):
    cap_workers(2**30)
    assert server.client.post("/v1/impute", content=encode(table(*shape))).is_success


@pytest.mark.parametrize("shape", [(30_000, 10), (20, 20_000)])
def test_a_quadratic_method_works_in_bounded_memory_or_is_refused_at_once(server, cap_workers, shape):
    cap_workers(2**30)
    job = submit(server.client, encode(table(*shape), method="pyramid_classic"))

    def state():
        seen = server.client.get(job).json()
        return seen if seen["progress"] or seen["status"] not in ("queued", "running") else None

    if error := wait_for(state)["error"]:
        assert error["status"] == 413
        assert "`pyramid`" in error["detail"]
    server.client.delete(job, params={"discard": True})


def test_a_worker_out_of_memory_gives_a_named_error(server, cap_workers):
    cap_workers(2**25)
    row = b"[%b1]," % (b"1," * 19)
    response = server.client.post("/v1/impute", content=b'{"data": [%b]}' % (row * 1_500_000)[:-1])
    assert problem(response, response.status_code)["code"] in ("out_of_memory", "worker_lost")
    cap_workers(2**30)
    assert server.client.post("/v1/impute", json=SMALL).is_success
