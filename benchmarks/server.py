"""A real server process on loopback, for the tests and the benchmarks."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import httpx
import psutil

Value = TypeVar("Value")

ROOT = Path(__file__).parents[1]
LOOPBACK = "127.0.0.1"
_START_SECONDS = 600  # The first start compiles the kernels.


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(condition: Callable[[], Value | None], seconds: float = 60) -> Value:
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still not so after {seconds} s.")
        time.sleep(0.02)
    return value


def stop_process(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(30)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Server:
    def __init__(self, folder: Path, env: dict[str, str], command: Sequence[str]) -> None:
        self.folder = folder
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=900, trust_env=False)
        self._command = [sys.executable, *command, "--port", str(self.port)]
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("PYRAFILL_")},
            "PYRAFILL_DATABASE_URL": f"sqlite:///{folder / 'store' / 'pyrafill.db'}",
            "PYRAFILL_DRAIN_SECONDS": "2",
            **env,
        }

    def start(self) -> None:
        """Start, or start again on the same port and store, and wait until it is ready."""
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(self._command, env=self.env, cwd=ROOT, stdout=log, stderr=log)
        wait_for(self._is_ready, _START_SECONDS)

    def kill(self) -> None:
        """`kill -9`"""
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        return (self.folder / "server.log").read_text()

    def family(self) -> list[psutil.Process]:
        """The server and all its descendants."""
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def workers(self) -> list[psutil.Process]:
        """The children of the fork server."""
        return [
            worker for child in psutil.Process(self.process.pid).children() for worker in child.children()
        ]

    def _is_ready(self) -> bool:
        if self.process.poll() is not None or self.log().count("worker could not start") > 5:
            raise RuntimeError(f"The server did not start:\n{self.log()[-6000:]}")
        with suppress(httpx.TransportError):
            if self.client.get("/readyz").is_success:
                return True
        time.sleep(0.1)
        return False


@contextmanager
def started_server(command: Sequence[str] = ("-m", "app", "serve"), **env: object) -> Iterator[Server]:
    """A ready server with an empty store of its own. `env` holds variables, such as `PYRAFILL_WORKERS=1`."""
    with tempfile.TemporaryDirectory(prefix="pyrafill-") as folder:
        server = Server(Path(folder), {name: str(value) for name, value in env.items()}, command)
        try:
            server.start()
            yield server
        finally:
            server.client.close()
            stop_process(server.process)
