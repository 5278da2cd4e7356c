import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.admission import Queue
from app.engine.base import QueueFullError


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(1, 4), st.lists(st.tuples(st.integers(0, 100), st.integers(0, 5), st.booleans()), max_size=12)
)
def test_work_starts_in_order_within_the_slots_and_the_memory(slots, work):
    queue, running, started = Queue(lambda: slots, length=20, memory=100), [], []

    async def run(index, memory, steps):
        with queue.admit():
            async with queue.turn(memory):
                started.append(index)
                running.append(memory)
                try:
                    assert len(running) <= slots
                    assert sum(running) <= 100
                    for _ in range(steps):
                        await asyncio.sleep(0)
                finally:
                    running.remove(memory)

    async def run_all():
        tasks = [
            asyncio.create_task(run(index, memory, steps)) for index, (memory, steps, _) in enumerate(work)
        ]
        for task, (*_, cancel) in zip(tasks, work, strict=True):
            await asyncio.sleep(0)
            if cancel:
                task.cancel()
        outcomes = await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 5)
        assert not any(isinstance(outcome, Exception) for outcome in outcomes)

    asyncio.run(run_all())
    assert started == sorted(started)
    assert set(started) >= {index for index, (*_, cancel) in enumerate(work) if not cancel}
    assert queue.admitted == queue.running == 0


def test_waiting_bodies_are_bounded_by_their_bytes():
    queue = Queue(lambda: 1, length=20, memory=1000)
    with queue.admit() as first, queue.admit() as second:
        first.hold(200)
        with pytest.raises(QueueFullError):
            second.hold(100)
    assert queue.held_bytes == 0
