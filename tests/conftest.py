import os
import shutil
from pathlib import Path

import pytest
import trustme

from benchmarks.server import Server, started_server
from benchmarks.server_cluster import find_postgres, started_cluster, started_postgres

pytest.register_assert_rewrite("tests.api.helpers")


@pytest.fixture(scope="session")
def server():
    """A real server process with default settings, shared by all tests."""
    with started_server(PYRAFILL_LOG_LEVEL="debug") as started:
        yield started


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("PYRAFILL_TEST_SHARED")
    if not folder:
        pytest.skip("PYRAFILL_TEST_SHARED names no folder of public tables and reference outputs")
    return Path(folder)


@pytest.fixture(scope="session")
def postgres():
    programs = find_postgres()
    if not programs:
        skip_unless_in_ci("PostgreSQL is not installed")
    with started_postgres(programs) as started:
        yield started


@pytest.fixture(scope="session")
def chromium():
    """The path of the browser."""
    return shutil.which("chromium") or skip_unless_in_ci("Chromium is not on the PATH")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A Dask scheduler and two workers, with mutual TLS. `.env` connects a server to it."""
    authority, folder = trustme.CA(), tmp_path_factory.mktemp("tls")
    identity = authority.issue_cert("127.0.0.1")
    ca, cert, key = (str(folder / name) for name in ("ca.pem", "cert.pem", "key.pem"))
    authority.cert_pem.write_to_path(ca)
    identity.cert_chain_pems[0].write_to_path(cert)
    identity.private_key_pem.write_to_path(key)
    with started_cluster(2, tls=("--tls-ca-file", ca, "--tls-cert", cert, "--tls-key", key)) as started:
        started.env = {
            "PYRAFILL_DASK_SCHEDULER": started.address,
            "PYRAFILL_DASK_TLS_CA_FILE": ca,
            "PYRAFILL_DASK_TLS_CERT_FILE": cert,
            "PYRAFILL_DASK_TLS_KEY_FILE": key,
        }
        yield started


@pytest.fixture(scope="session")
def embedded():
    """The local pool and SQLite. A test may kill it, if it starts it again."""
    with started_server(PYRAFILL_CPUS=2, PYRAFILL_JOB_LEASE_SECONDS=2) as started:
        yield started


@pytest.fixture(scope="session")
def clustered(cluster, postgres):
    """Dask and PostgreSQL. A test may kill it, if it starts it again."""
    url = postgres.new_database()
    with started_server(**cluster.env, PYRAFILL_DATABASE_URL=url, PYRAFILL_JOB_LEASE_SECONDS=2) as started:
        yield started


@pytest.fixture(params=["embedded", "clustered"])
def deployment(request):
    """Both engines and both stores pass one suite."""
    return request.getfixturevalue(request.param)


def skip_unless_in_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show a server's errors beside the test that failed."""
    report = yield
    if report.failed:
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, Server):
                errors = [line for line in value.log().splitlines() if '"level":"info"' not in line]
                report.sections.append(("server log", "\n".join(errors[-3:]).replace("\\n", "\n")))
    return report
