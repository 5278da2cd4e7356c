"""Small fits on one and on two workers."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks import report
from benchmarks.client import Client, encode
from benchmarks.datasets import curved_table, hide
from benchmarks.server import started_server

CALLERS = 4


def run(options: report.Options) -> None:
    seconds = 2 if options.quick else 6
    one, two, lone = (_fits_per_second(workers, cpus, seconds) for workers, cpus in ((1, 1), (2, 2), (1, 2)))
    target = (
        "Fits of 300 x 7 on two workers reach 1.7x the throughput of one, with a core for each",
        f"{two / one:.2f}x ({two:.0f} against {one:.0f} a second)",
        two >= 1.7 * one,
    )
    beside = f"One worker with threads on both cores does {lone:.0f} a second."
    report.publish(
        "benchmarks", "load_throughput", f"{report.targets([target])}\n\n{beside} {report.machine()}"
    )


def _fits_per_second(workers: int, cpus: int, seconds: float) -> float:
    body = encode({"data": hide(curved_table(300, 7), 0.2).masked})

    def call_until(end: float) -> int:
        with closing(Client(server.url)) as client:
            count = 0
            while time.perf_counter() < end and count < 100_000:
                client.send("POST", "/v1/impute", body)
                count += 1
            return count

    with (
        started_server(PYRAFILL_WORKERS=workers, PYRAFILL_CPUS=cpus) as server,
        ThreadPoolExecutor(CALLERS) as threads,
    ):
        list(threads.map(call_until, [time.perf_counter() + 0.5] * CALLERS))
        began = time.perf_counter()
        return sum(threads.map(call_until, [began + seconds] * CALLERS)) / (time.perf_counter() - began)
