"""Writes that share a commit or a round trip."""

import asyncio
import contextlib
import random
import sqlite3
import threading

import pytest

from ferrule.app.stores import open_store
from ferrule.core.store import StoreError
from ferrule.core.task_table import TaskChange, TaskWrite
from ferrule.store.batches import LARGEST_BATCH
from ferrule.store.sqlite import SqliteStore


@contextlib.asynccontextmanager
async def opened(url):
    store = open_store(url, "test", "")
    await store.join()
    try:
        yield store
    finally:
        await store.close()


@pytest.fixture
async def store(store_url):
    async with opened(store_url) as store:
        yield store


@contextlib.contextmanager
def one_moment(store):
    """Keeps the store's thread busy, so that the block's jobs are in one batch."""
    go = threading.Event()
    if isinstance(store, SqliteStore):
        store.with_tasks(lambda _: go.wait())
    else:
        store._batch_thread.submit(go.wait)
    try:
        yield
    finally:
        go.set()


def change(id, old, new, backlog=1000, keep=60):
    return TaskChange(id, old, TaskWrite(new, 60, keep), backlog)


def together(store, *changes):
    with one_moment(store):
        writes = [store.write_task(one) for one in changes]
    return [one.exception() or one.result() for one in writes]


def heads(store, ids):
    return [store.read_task(id).result() for id in ids]


@pytest.mark.parametrize("seed", range(3))
async def test_writes_together_do_what_they_would_do_one_by_one(store, seed):
    chance, model, backlog = random.Random(seed), {}, 150
    for round in range(40):
        ids = [f"{round}.{n}" for n in range(chance.randrange(12))]
        ids += chance.sample(sorted(model), min(len(model), chance.randrange(LARGEST_BATCH)))
        changes = [change(id, model.get(id), chance.randbytes(8), backlog) for id in ids]
        if model and chance.random() < 0.5:
            id = chance.choice(sorted(model))
            odd = [(id, b"stale"), (id, model[id]), ("missing", b"1")]
            changes.append(change(*chance.choice(odd), chance.randbytes(8)))
        chance.shuffle(changes)
        expected = []
        for one in changes:
            expected.append(model.get(one.id) == one.old if one.old else len(model) < backlog)
            if expected[-1]:
                model[one.id] = one.write.head
        assert together(store, *changes) == expected
    assert heads(store, [*model, "missing"]) == [*model.values(), None]
    assert len(model) == backlog


async def test_a_write_does_not_bring_back_an_expired_task(store):
    assert together(store, change("a", None, b"1", keep=-1)) == [True]
    assert together(store, change("a", b"1", b"2"), change("b", None, b"1")) == [False, True]
    assert heads(store, "ab") == [None, b"1"]


async def test_a_cancelled_write_is_left_out_and_a_read_follows_earlier_writes(store):
    with one_moment(store):
        writes = [store.write_task(change(id, None, b"1")) for id in "abc"]
        reads = [store.read_task(id) for id in "abc"]
        writes[1].cancel()
    assert [one.result() for one in reads] == [b"1", None, b"1"]


async def test_events_that_nobody_waits_for_are_sent_in_order_before_closing(store, store_url):
    heard, count = asyncio.Queue(), LARGEST_BATCH * 3
    store.subscribe("news", heard.put_nowait)
    async with opened(store_url) as other:
        with one_moment(other):
            for number in range(count):
                other.publish_nowait("news", number)
    assert [await heard.get() for _ in range(count)] == list(range(count))


@pytest.fixture
async def sqlite(tmp_path):
    """A store, and another connection to its file."""
    async with opened(f"sqlite:///{tmp_path}/state.db") as store:
        with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as db:
            yield store, db


def refuse_to_add(db, id):
    db.execute(
        f"CREATE TRIGGER fault BEFORE INSERT ON task_heads WHEN new.id = '{id}'"
        " BEGIN SELECT raise(ABORT, 'the disk is full'); END"
    )


async def test_a_shared_commit_that_fails_confirms_nothing_and_stores_nothing(sqlite):
    store, db = sqlite
    assert together(store, change("a", None, b"1")) == [True]
    refuse_to_add(db, "c")
    changes = change("a", b"1", b"2"), change("b", None, b"1"), change("c", None, b"1")
    assert [type(one) for one in together(store, *changes)] == [StoreError] * 3
    assert heads(store, "abc") == [b"1", None, None]
    db.execute("DROP TRIGGER fault")
    assert together(store, *changes) == [True] * 3
    # Workers of earlier releases notice a change by its version.
    versions = db.execute("SELECT version FROM task_heads ORDER BY id").fetchall()
    assert versions == [(2,), (1,), (1,)]


async def test_a_write_that_landed_before_its_batch_failed_is_confirmed(sqlite):
    store, db = sqlite
    refuse_to_add(db, "c")
    changes = change("a", b"stale", b"1"), change("b", None, b"1"), change("c", None, b"1")
    stale, landed, failed = together(store, *changes)
    assert (stale, landed, type(failed)) == (False, True, StoreError)
    assert heads(store, "abc") == [None, b"1", None]


async def test_a_batch_fails_if_its_file_cannot_be_opened_and_the_next_is_tried(tmp_path):
    (tmp_path / "folder").touch()
    store = SqliteStore(tmp_path / "folder/state.db")
    assert isinstance(store.write_task(change("a", None, b"1")).exception(), StoreError)
    (tmp_path / "folder").unlink()
    assert store.write_task(change("a", None, b"1")).result()
    await store.close()


async def test_a_command_that_redis_refuses_fails_alone(redis):
    async with opened(redis.url) as store:
        assert together(store, change("a", None, b"1")) == [True]
        with redis.client() as admin:
            admin.set("ferrule:{test}:task b", "not a list")
            changes = change("b", None, b"1"), change("a", b"1", b"2"), change("c", None, b"1")
            refused, *others = together(store, *changes)
            assert (type(refused), others) == (StoreError, [True, True])
            assert admin.lrange("ferrule:{test}:task a", 0, -1) == [b"2", b"2"]
