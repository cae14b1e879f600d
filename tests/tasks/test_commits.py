"""A worker that remembers what it stored still obeys the store."""

import asyncio
import contextlib
import sqlite3
import time

import pytest

from ferrule import Caller, Client
from ferrule.app.stores import open_store
from ferrule.tasks import storage
from ferrule.tasks.lease import Lease
from ferrule.tasks.record import Task
from ferrule.tasks.settings import Settings

from support.peers import MODERN, HttpPeer, text, tool
from support.processes import SERVERS, serve_http

SETTINGS = Settings()


@pytest.fixture
async def held(store_url):
    """A store, and a lease on its task "a"."""
    store = open_store(store_url, "test", "")
    now = time.time()
    task = Task("a", Caller(), {"name": "add"}, MODERN, {}, True, now, now, lease="ours")
    addition = storage.addition(task, SETTINGS)
    assert store.write_task(addition).result()
    yield store, Lease(task, addition.write.head, store, SETTINGS, lambda: None, lambda: None)
    await store.close()


def stored(store):
    return storage.decode_head(store.read_task("a").result())


def set_behind_its_back(store, **fields):
    def change(task):
        for name, value in fields.items():
            setattr(task, name, value)
        return True

    assert store.with_tasks(lambda table: storage.amend(table, "a", change, SETTINGS)).result()


async def test_an_ending_keeps_what_another_write_has_changed(held):
    store, lease = held
    set_behind_its_back(store, rounds=7)
    assert lease.ended_task() is None
    assert lease.write(lambda task: task.end({"content": []})).result()
    assert (stored(store).status, stored(store).rounds) == ("completed", 7)
    assert lease.ended_task() == stored(store)


async def test_an_ending_is_neither_stored_nor_shown_after_a_takeover(held):
    store, lease = held
    set_behind_its_back(store, lease="theirs")
    assert not lease.write(lambda task: task.end({"content": []})).result()
    assert (stored(store).status, lease.ended_task()) == ("working", None)


async def test_a_takeover_is_noticed_even_if_the_store_went_back_to_the_same_version(
    held, store_url, request
):
    """As after a failover to a replica that lagged."""
    store, lease = held
    theirs = store.read_task("a").result().replace(b"ours", b"theirs")
    if store_url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as db, db:
            db.execute("UPDATE task_heads SET data = ?", [theirs])
    else:
        with request.getfixturevalue("redis").client() as admin:
            admin.lset("ferrule:{test}:task a", 1, theirs)
    assert not lease.confirm().result()
    assert stored(store).lease == "theirs"


async def test_steps_that_end_together_are_all_stored(held):
    store, lease = held
    saves = []
    for number in range(50):
        lease.add_step(str(number), {"value": number})
        saves.append(lease.save())
    assert all(one.result() for one in saves)
    assert len(store.with_tasks(lambda table: table.parts("a")).result()) == 50


def test_a_caller_gets_no_result_until_it_is_committed(tmp_path):
    with (
        serve_http(SERVERS / "jobs.py", "--store", f"sqlite:///{tmp_path}/state.db") as process,
        HttpPeer(process.url, MODERN) as peer,
        contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as db,
    ):
        db.execute(
            "CREATE TRIGGER fault BEFORE UPDATE ON task_heads WHEN new.due IS NULL"
            " BEGIN SELECT raise(ABORT, 'the disk is full'); END"
        )
        calling = peer.start("tools/call", tool("double", number=4))
        process.logged("the disk is full")
        assert not calling.done()
        db.execute("DROP TRIGGER fault")
        assert "8" in text(calling.result(30)["result"])
        ((head,),) = db.execute("SELECT data FROM task_heads").fetchall()
        assert storage.decode_head(head).status == "completed"


async def test_each_of_many_calls_at_once_gets_its_own_result(start):
    async with Client(start(concurrency=8).url) as client:
        calls = [client.call_tool("double", {"number": number}) for number in range(100)]
        results = await asyncio.gather(*calls)
    assert [one.data["doubled"] for one in results] == list(range(0, 200, 2))
