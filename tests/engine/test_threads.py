import threading
import time

import numpy  # noqa: F401  It loads the BLAS whose threads are counted.
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from app.engine.threads import Threads

LARGE = 10**6


@pytest.fixture(autouse=True)
def restore_blas():
    with threadpool_limits(1):
        yield


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def crowd(threads, items=12):
    """The most pieces that ran at once, and the most BLAS threads that any had."""
    running, seen = set(), []

    def piece(_shared, item):
        running.add(item)
        time.sleep(0.01)
        seen.append((len(running), blas_threads()))
        running.remove(item)
        return item

    assert list(threads.map(piece, None, range(items))) == list(range(items))
    return tuple(map(max, zip(*seen, strict=True)))


@pytest.mark.parametrize(("cpus", "busy", "share"), [(2, 1, 2), (2, 2, 1), (2, 5, 1), (4, 2, 2), (1, 1, 1)])
def test_busy_workers_times_threads_stay_within_the_cpus(cpus, busy, share):
    threads = Threads(cpus, lambda: busy)
    threads.begin(LARGE)
    assert blas_threads() == share
    assert crowd(threads) == (share, 1)
    assert blas_threads() == share


def test_a_small_job_starts_on_one_thread():
    Threads(2, lambda: 1).begin(100)
    assert blas_threads() == 1


def test_a_map_inside_a_map_runs_in_turn():
    threads = Threads(2, lambda: 1)
    threads.begin(LARGE)

    def outer(_shared, _item):
        return set(threads.map(lambda *_: threading.get_ident(), None, range(4))) == {threading.get_ident()}

    assert all(threads.map(outer, None, range(4)))


def test_after_a_failure_no_piece_goes_on():
    threads, events = Threads(2, lambda: 1), []
    threads.begin(LARGE)

    def piece(_shared, item):
        time.sleep(0.02 * item)
        events.append(item)
        raise ValueError(item)

    with pytest.raises(ValueError, match="1"):
        list(threads.map(piece, None, range(1, 50)))
    count = len(events)
    time.sleep(0.15)
    assert len(events) == count < 10
