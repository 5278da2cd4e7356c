"""New rows against a stored model: one at a time, also during a large fit, and many in one call."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from benchmarks import peers, report
from benchmarks.client import Client, encode, served
from benchmarks.datasets import Case, curved_table, hide

COLUMNS = 20
WARM_UP_CALLS = 20


def run(options: report.Options) -> None:
    rows, calls, large_rows = (2000, 100, 100_000) if options.quick else (10_000, 500, 400_000)
    case = hide(curved_table(2 * rows, COLUMNS), 0.2, options.seed)
    training, new = case.masked[:rows], Case(case.truth[rows:], case.hidden[rows:])
    bodies = [encode({"data": row[None]}) for row in new.masked[new.hidden.any(axis=1)][:calls]]

    with served() as client:
        path = client.keep_model(training)
        idle = _one_row(client, path, bodies)
        batch = min((client.post(path, data=new.masked) for _ in range(3)), key=lambda reply: reply.seconds)
        with _large_fit(client, large_rows):
            busy = _one_row(client, path, bodies)
    with _bare_route() as bare:
        bare.post("/fit", data=training)
        peer = np.array([bare.send("POST", "/impute", body).seconds for body in bodies])[WARM_UP_CALLS:]
    imputer = peers.knn().fit(training)
    start = time.perf_counter()
    peer_mse = new.mse(imputer.transform(new.masked))
    peer_batch = time.perf_counter() - start

    timings = {
        "`GET /livez`": idle[0],
        "one new row": idle[1],
        "`GET /livez`, during a large fit": busy[0],
        "one new row, during a large fit": busy[1],
        "`KNNImputer.transform` behind a bare route": peer,
    }
    probe, one, busy_probe, busy_one, peer_one = (float(np.median(times)) for times in timings.values())
    targets = [
        ("One new row in at most 3x the time of `GET /livez`", f"{one / probe:.1f}x", one <= 3 * probe),
        ("The same during a large fit", f"{busy_one / busy_probe:.1f}x", busy_one <= 3 * busy_probe),
        ("One new row 2x faster than the bare route", f"{peer_one / one:.1f}x", peer_one >= 2 * one),
        (
            f"{rows:,} new rows 10x faster than `KNNImputer.transform`",
            f"{peer_batch / batch.seconds:.1f}x ({batch.seconds:.2f} s against {peer_batch:.2f} s; "
            f"MSE {new.mse(batch.data):.3f} against {peer_mse:.3f})",
            peer_batch >= 10 * batch.seconds,
        ),
    ]
    table = report.table(
        ["call", "median, ms", "99th percentile, ms"],
        [(name, *np.percentile(1000 * times, [50, 99])) for name, times in timings.items()],
    )
    report.publish("benchmarks", "latency", f"{report.targets(targets)}\n\n{table}\n\n{report.machine()}")


def _one_row(client: Client, path: str, bodies: list[bytes]) -> np.ndarray:
    """(2, calls) The seconds of a probe and of a fill, taken in turn so that both meet the same noise."""
    pairs = [
        (client.send("GET", "/livez").seconds, client.send("POST", path, body).seconds) for body in bodies
    ]
    return np.array(pairs[WARM_UP_CALLS:]).T


@contextmanager
def _large_fit(client: Client, rows: int) -> Iterator[None]:
    body = encode({"data": hide(curved_table(rows, COLUMNS), 0.2).masked})
    job = f"/v1/jobs/{client.send('POST', '/v1/impute', body, prefer_async=True).json['id']}"
    while (state := client.send("GET", job).json)["status"] in ("queued", "running") and not state[
        "progress"
    ]:
        time.sleep(0.05)
    yield
    if client.send("GET", job).json["status"] != "running":
        raise RuntimeError("The large fit ended before the calls did, so they were not timed beside it.")
    client.send("DELETE", job)


@contextmanager
def _bare_route() -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "uvicorn", "benchmarks.bare_knn:app", "--log-level", "warning"]
        command += ["--fd", str(listener.fileno())]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=Path(__file__).parent.parent)
    try:
        with closing(Client(url)) as client:
            yield client
    finally:
        process.terminate()
        process.wait()
