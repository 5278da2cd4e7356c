"""One suite for SQLite and for PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.core.errors import TooLargeError
from app.store import tables
from app.store.database import Database, new_id
from app.store.errors import NotFoundError, StoreError
from app.store.jobs import Jobs
from app.store.keys import kept_key
from app.store.models import ModelRecord, Models

QUOTA = 10**7


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'new' / 'store.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(url):
    with Database(url) as opened:
        yield opened


def record(blob=b"blob"):
    model_id = new_id()
    return ModelRecord(model_id, model_id.encode(), blob)


def count_pieces(database):
    return len(database.rows(sa.select(tables.pieces.c.id)))


def test_the_migrations_give_the_tables(database):
    with database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_store_from_a_later_version_is_refused(database, url):
    with database.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'later'")
    with pytest.raises(StoreError, match="later version"), Database(url):
        pass


def test_the_key_is_made_once(database):
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(kept_key, [database] * 4))) == 1


def test_a_large_model_comes_back_whole_and_leaves_nothing(database):
    models, model = Models(database, QUOTA), record(np.random.default_rng(0).bytes(5_000_001))
    models.add("ada", model)
    assert models.blob("ada", model.id) == model.blob
    with pytest.raises(TooLargeError):
        models.add("ada", record(model.blob))
    assert models.room("ada", 0) == QUOTA - len(model.blob)
    models.delete("ada", model.id)
    assert count_pieces(database) == 0


@pytest.mark.parametrize("model_id", ["", "\0", "'; --", "\ud800", "0" * 32])
def test_any_text_as_an_id_finds_nothing(database, model_id):
    models = Models(database, QUOTA)
    for look_up in (models.size, models.blob, models.delete, Jobs(database, QUOTA, 60, 60).get):
        with pytest.raises(NotFoundError):
            look_up("ada", model_id)


def test_only_the_server_that_holds_a_job_finishes_it(database):
    lapsed, other = Jobs(database, QUOTA, -1, 60), Jobs(database, QUOTA, 60, 60)
    job = lapsed.add("ada", "{}", b"input")
    assert lapsed.start(job.id) == b"input"
    assert lapsed.take_over(10, running=[job.id]) == []
    assert [(each.id, each.status, each.attempts) for each in other.take_over(10, [])] == [
        (job.id, "queued", 1)
    ]
    assert lapsed.take_over(10, []) == []
    assert lapsed.renew({job.id: 0.5}) == set()
    assert other.renew({job.id: 0.25}) == {job.id}
    assert other.get("ada", job.id).progress == 0.25

    lapsed.finish(job, "succeeded", {}, b"stale", record())
    other.finish(job, "succeeded", {}, b"result", None)
    assert lapsed.result("ada", job.id) == b"result"
    assert count_pieces(database) == 1


def test_a_cancelled_job_keeps_neither_input_nor_model(database):
    jobs = Jobs(database, QUOTA, 60, 60)
    job = jobs.add("ada", "{}", b"input")
    jobs.cancel("ada", job.id, discard=False)
    jobs.finish(job, "succeeded", {}, b"late", record())
    assert jobs.get("ada", job.id).status == "cancelled"
    assert count_pieces(database) == 0


def test_a_job_that_is_handed_back_has_not_used_an_attempt(database):
    leaving, arriving = Jobs(database, QUOTA, 60, 60), Jobs(database, QUOTA, 60, 60)
    leaving.start(leaving.add("ada", "{}", b"input").id)
    leaving.hand_back()
    assert [job.attempts for job in arriving.take_over(10, [])] == [0]


def test_only_ended_jobs_expire(database):
    jobs = Jobs(database, QUOTA, 60, ttl_seconds=0)
    ended, waiting = jobs.add("ada", "{}", b"input"), jobs.add("ada", "{}", b"input")
    jobs.finish(ended, "succeeded", {}, b"result", None)
    with pytest.raises(NotFoundError):
        jobs.result("ada", ended.id)
    jobs.delete_expired()
    assert count_pieces(database) == 1
    assert jobs.get("ada", waiting.id).status == "queued"
