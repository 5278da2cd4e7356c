import httpx
import psutil
import pytest

from benchmarks.server import started_server

SPARE_MEMORY = 400 * 2**20


@pytest.fixture(scope="session")
def guarded():
    """A server with keys and low limits, under a cap on memory. Its client is the owner `ada`."""
    with started_server(
        PYRAFILL_API_KEYS="ada:first-key, ada:second-key,bo:other:key,cy:third-key",
        PYRAFILL_WORKERS=1,
        PYRAFILL_MAX_QUEUE=1,
        PYRAFILL_MAX_BODY_BYTES=3_000_000,
        PYRAFILL_MAX_UNPACKED_BYTES=5_000_000,
        PYRAFILL_MAX_CELLS=500_000,
        PYRAFILL_MAX_MEMORY_BYTES=45_000_000,
        PYRAFILL_MAX_STORED_BYTES=200_000,
        PYRAFILL_JOB_TIMEOUT_SECONDS=2,
        PYRAFILL_RESULT_TTL_SECONDS=2,
        PYRAFILL_UPLOAD_IDLE_SECONDS=1,
    ) as server:
        if psutil.LINUX:
            for process in server.family():
                cap = process.memory_info().data + SPARE_MEMORY
                process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        server.client.headers["Authorization"] = "Bearer first-key"
        yield server


@pytest.fixture
def with_key(guarded):
    """Makes a client of the guarded server that sends another key, or none."""
    clients = []

    def connect(key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        clients.append(httpx.Client(base_url=guarded.url, headers=headers, timeout=60, trust_env=False))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()
