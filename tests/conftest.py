import os
from pathlib import Path

import pytest

from benchmarks.server import Server, started_server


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
