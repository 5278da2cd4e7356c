"""What `/metrics` reports. No label holds anything that a caller wrote."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from app.engine.admission import Queue
from app.engine.base import Engine
from app.tasks.messages import TaskOutput

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900)


class Metrics(Collector):
    def __init__(self, engine: Engine, queue: Queue) -> None:
        self._engine = engine
        self._queue = queue
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self.latency = Histogram(
            "pyrafill_request_seconds",
            "Time to answer a request.",
            ["method", "route", "status"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.jobs = Counter("pyrafill_jobs", "Jobs that ran to an end.", ["status"], registry=registry)
        self._cells = Counter("pyrafill_cells_filled", "Cells filled.", registry=registry)
        self._notices = Counter("pyrafill_notices", "Notices given.", ["code"], registry=registry)

    def count(self, output: TaskOutput) -> None:
        self._cells.inc(output.cells_filled)
        for code in output.notice_codes:
            self._notices.labels(code).inc()

    def collect(self) -> Iterator[Metric]:
        engine, queue = self._engine, self._queue
        yield GaugeMetricFamily(
            "pyrafill_queue_waiting", "Calls and jobs that wait.", queue.admitted - queue.running
        )
        yield GaugeMetricFamily("pyrafill_queue_running", "Calls and jobs that run.", queue.running)
        yield GaugeMetricFamily("pyrafill_workers", "Workers that are up.", engine.workers)
        yield CounterMetricFamily("pyrafill_worker_restarts", "Workers lost or ended.", engine.restarts)
