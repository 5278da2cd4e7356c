"""One large table on one and two Dask workers, and on paper on 100."""

import io
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from app.core.runtime import Runtime
from app.tasks.impute import impute
from app.tasks.messages import Limits, TaskInput, Upload
from app.tasks.warmup import warm_up
from benchmarks import report
from benchmarks.datasets import curved_table, hide
from benchmarks.server import Server, started_server, wait_for
from benchmarks.server_cluster import started_cluster

MANY_WORKERS = 100
BYTES_PER_SECOND = 1.25e9  # 10 Gbit/s


@dataclass
class Spread:
    """One call of `Runtime.map`."""

    shared_bytes: int
    result_bytes: int = 0
    seconds: list[float] = field(default_factory=list)

    def seconds_on(self, workers: int) -> float:
        """The shared part spreads as a tree, and the results all come back over one link."""
        used = min(workers, len(self.seconds))
        moved = self.shared_bytes * math.ceil(math.log2(used)) + self.result_bytes
        return math.ceil(len(self.seconds) / used) * float(np.mean(self.seconds)) + moved / BYTES_PER_SECOND


def run(options: report.Options) -> None:
    middle, rows = (30_000, 60_000) if options.quick else (150_000, 600_000)
    large = _npy(rows)
    # The first table warms the workers up.
    (_, middle_alone, alone), (_, middle_paired, paired) = _dask_seconds([_npy(30_000), _npy(middle), large])
    spreads = _record_spreads(large)

    spread_seconds = sum(sum(spread.seconds) for spread in spreads)
    serial = max(alone - spread_seconds, 0)
    many = serial + sum(spread.seconds_on(MANY_WORKERS) for spread in spreads)
    targets = [
        (
            f"A .npy of {rows:,} x 20 is 1.5x faster on two Dask workers than on one",
            f"{alone / paired:.2f}x ({paired:.1f} s against {alone:.1f} s)",
            alone >= 1.5 * paired,
        ),
    ]
    estimate = (
        f"Each Dask worker has one thread. At {middle:,} rows two are "
        f"{middle_alone / middle_paired:.2f}x faster than one, since more of that fit is serial. "
        "Of the large table's time on one,"
        f" {serial / alone:.0%} is serial. The rest comes in "
        f"{sum(len(spread.seconds) for spread in spreads)} pieces, for which each worker receives "
        f"{sum(spread.shared_bytes for spread in spreads) / 1e6:,.0f} MB, and "
        f"{sum(spread.result_bytes for spread in spreads) / 1e6:,.0f} MB come back. On paper, {MANY_WORKERS} "
        f"workers at 10 Gbit/s would take {many:.1f} s, {alone / many:.1f}x faster than one: the serial "
        "time, one piece's time for each round of pieces, a broadcast as a tree, and the results over one "
        "link. Separate requests share nothing, so their throughput grows with the workers until the API "
        "replicas or the scheduler limit it."
    )
    report.publish(
        "benchmarks", "load_scaling", f"{report.targets(targets)}\n\n{estimate}\n\n{report.machine()}"
    )


def _npy(rows: int) -> bytes:
    np.save(file := io.BytesIO(), hide(curved_table(rows, 20), 0.2).masked)
    return file.getvalue()


def _dask_seconds(files: list[bytes]) -> tuple[list[float], list[float]]:
    def timed(server: Server, workers: int) -> list[float]:
        wait_for(lambda: f"pyrafill_workers {workers}.0" in server.client.get("/metrics").text, seconds=300)
        replies = (server.client.post("/v1/impute", files={"file": ("table.npy", file)}) for file in files)
        return [reply.raise_for_status().elapsed.total_seconds() for reply in replies]

    with started_cluster(1) as cluster, started_server(PYRAFILL_DASK_SCHEDULER=cluster.address) as server:
        alone = timed(server, 1)
        cluster.add_worker()
        return alone, timed(server, 2)


def _record_spreads(file: bytes) -> list[Spread]:
    spreads = []

    def recording_map(
        function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
    ) -> Iterator[Any]:
        spreads.append(spread := Spread(len(cloudpickle.dumps(shared))))
        for item in items:
            began = time.perf_counter()
            result = function(shared, item)
            spread.seconds.append(time.perf_counter() - began)
            spread.result_bytes += len(cloudpickle.dumps((item, result)))
            yield result

    warm_up()
    with threadpool_limits(1):
        impute(
            TaskInput(file, Limits(10**9, 10**10, 10**10), Upload("table.npy", b"")),
            Runtime(map=recording_map),
        )
    return [spread for spread in spreads if spread.seconds]
