"""A real Dask cluster and a real PostgreSQL on 127.0.0.1, for the tests and the benchmarks."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.server import LOOPBACK, ROOT, free_port, stop_process, wait_for

# Given no host, Dask finds its own by opening a socket towards a public address.
_ON_LOOPBACK = ("--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")


class Cluster:
    def __init__(self, folder: Path, tls: Sequence[str]) -> None:
        self._folder = folder
        self._tls = tls
        self._port = free_port()
        self.address = f"{'tls' if tls else 'tcp'}://{LOOPBACK}:{self._port}"
        self.workers: list[subprocess.Popen[bytes]] = []

    def start_scheduler(self) -> None:
        self.scheduler = self._start("dask_scheduler", "--port", str(self._port))

    def add_worker(self) -> None:
        options = (
            "--nthreads",
            "1",
            "--no-nanny",
            "--memory-limit",
            "0",
            "--local-directory",
            str(self._folder),
        )
        self.workers.append(self._start("dask_worker", self.address, *options))

    def log(self) -> str:
        return (self._folder / "dask.log").read_text()

    def _start(self, command: str, *arguments: str) -> subprocess.Popen[bytes]:
        line = [sys.executable, "-m", f"distributed.cli.{command}", *arguments, *_ON_LOOPBACK, *self._tls]
        with (self._folder / "dask.log").open("ab") as log:
            return subprocess.Popen(line, cwd=ROOT, stdout=log, stderr=log)


@contextmanager
def started_cluster(workers: int, tls: Sequence[str] = ()) -> Iterator[Cluster]:
    """A scheduler and single-threaded workers. `tls` holds Dask's `--tls-*` arguments."""
    with tempfile.TemporaryDirectory(prefix="pyrafill-dask-") as folder:
        cluster = Cluster(Path(folder), tls)
        cluster.start_scheduler()
        try:
            for _ in range(workers):
                cluster.add_worker()
            yield cluster
        finally:
            for process in (*cluster.workers, cluster.scheduler):
                process.kill()
                process.wait()


def find_postgres() -> Path | None:
    """The folder of PostgreSQL's programs. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, programs: Path, folder: Path) -> None:
        self._programs = programs
        self._port = free_port()
        self._databases = 0
        self.folder = folder
        self._how: dict[str, Any] = {
            "cwd": folder,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        if os.geteuid() == 0:  # PostgreSQL does not run as root.
            shutil.chown(folder, "postgres")
            self._how["user"] = "postgres"
        initdb = [
            programs / "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=pyrafill",
            "--encoding=UTF8",
            folder,
        ]
        subprocess.run(initdb, check=True, **self._how)

    def start(self) -> None:
        where = ["-h", LOOPBACK, "-p", str(self._port)]
        self._process = subprocess.Popen(
            [self._programs / "postgres", "-D", self.folder, "-k", "", *where], **self._how
        )
        wait_for(lambda: subprocess.run([self._programs / "pg_isready", *where], **self._how).returncode == 0)

    def stop(self) -> None:
        self._process.send_signal(signal.SIGINT)  # Without waiting for the clients.
        stop_process(self._process)

    def new_database(self) -> str:
        """The URL of an empty database."""
        self._databases += 1
        url = f"postgresql://pyrafill@{LOOPBACK}:{self._port}"
        with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE store_{self._databases}")
        return f"{url}/store_{self._databases}"


@contextmanager
def started_postgres(programs: Path) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="pyrafill-postgres-") as folder:
        postgres = Postgres(programs, Path(folder))
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
