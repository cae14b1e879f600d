"""What every store must do."""

import asyncio
import time

import pytest

from ferrule.store.sqlite import SqliteStore

LATER = time.time() + 3600


@pytest.fixture
async def stores(tmp_path):
    """Two workers' views of one store."""
    pair = [SqliteStore(tmp_path / "state.db") for _ in range(2)]
    await asyncio.gather(*(store.join() for store in pair))
    yield pair
    for store in pair:
        await store.close()


async def test_workers_agree_on_one_secret(stores):
    first, second = await asyncio.gather(*(store.secret() for store in stores))
    assert first == second
    assert len(first) == 32


async def test_fields_are_set_deleted_and_expire(stores):
    ours, theirs = stores
    await ours.write("record", "kept", {"值": [1]}, LATER)
    await ours.write("record", "deleted", 1, LATER)
    await ours.write("record", "deleted", None, LATER)
    await ours.write("old", "field", 1, time.time() - 1)
    assert (await theirs.read("record"), await theirs.read("old")) == ({"kept": {"值": [1]}}, {})


async def test_events_reach_every_worker_once_and_in_order(stores):
    heard = [asyncio.Queue() for _ in stores]
    for store, queue in zip(stores, heard, strict=True):
        store.subscribe("news", queue.put_nowait)
    await stores[0].publish("other", "unheard")
    for number in range(50):
        await stores[0].publish("news", number)
    for queue in heard:
        assert [await queue.get() for _ in range(50)] == list(range(50))
    await stores[1].publish("news", "last")
    assert [await queue.get() for queue in heard] == ["last", "last"]
