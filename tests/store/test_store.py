"""What every store must do."""

import asyncio
import time

import pytest

from ferrule.app.stores import open_store
from ferrule.core.task_table import TaskChange, TaskWrite

LATER = time.time() + 3600


@pytest.fixture
async def stores(store_url):
    """Two workers' views of one store."""
    pair = [open_store(store_url, "test", "") for _ in range(2)]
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


def tasks(store, work):
    return store.with_tasks(work).result()


def write(store, id, old, write, backlog=9):
    return store.write_task(TaskChange(id, old, write, backlog)).result()


async def test_a_task_changes_only_from_its_latest_head(stores):
    ours, theirs = stores
    assert write(ours, "a", None, TaskWrite(b"1", None, 60))
    head = theirs.read_task("a").result()
    swaps = [write(store, "a", head, TaskWrite(b"2", None, 60)) for store in stores]
    assert (head, swaps, tasks(ours, lambda table: table.get("a"))) == (b"1", [True, False], b"2")
    assert not write(ours, "missing", b"", TaskWrite(b"2", None, 60))
    assert ours.read_task("missing").result() is None


async def test_due_tasks_are_taken_once_oldest_first_and_the_backlog_counts_open_ones(stores):
    ours, theirs = stores
    for id, due_in in ("over", None), ("later", 60), ("new", -1), ("old", -2):
        assert write(ours, id, None, TaskWrite(b"", due_in, 60), backlog=3)
    assert not write(theirs, "one more", None, TaskWrite(b"", 0, 60), backlog=3)
    assert tasks(ours, lambda table: table.has_due())
    taken = [tasks(store, lambda table: table.take_due(1, 60)) for store in (ours, theirs, ours)]
    assert taken == [["old"], ["new"], []]
    assert not tasks(ours, lambda table: table.has_due())


async def test_parts_are_added_with_a_change_or_not_at_all_and_go_when_told(stores):
    ours, theirs = stores

    def swap(old, new, **fields):
        is_done = write(ours, "a", old, TaskWrite(new, 0, 60, **fields))
        return is_done, tasks(theirs, lambda table: table.parts("a"))

    assert write(ours, "a", None, TaskWrite(b"1", 0, 60, {"一": b"1"}))
    assert swap(b"1", b"2", parts={"b": b"2"}) == (True, {"一": b"1", "b": b"2"})
    assert swap(b"1", b"3", parts={"stale": b"3"}) == (False, {"一": b"1", "b": b"2"})
    assert swap(b"2", b"3", deletes_parts=True) == (True, {})


async def test_suspects_have_their_own_queue_and_count_in_the_backlog(stores):
    ours, _ = stores
    assert write(ours, "a", None, TaskWrite(b"1", -1, 60))
    assert write(ours, "a", b"1", TaskWrite(b"2", -1, 60, is_suspect=True))
    assert not write(ours, "b", None, TaskWrite(b"", -1, 60), backlog=1)
    assert tasks(ours, lambda table: table.has_due())
    assert tasks(ours, lambda table: table.take_due(9, 60)) == []
    assert tasks(ours, lambda table: table.take_due(9, 60, suspects=True)) == ["a"]


async def test_of_racing_swaps_one_wins_and_changes_the_stamp(stores):
    ours, theirs = stores
    stamps = [await theirs.stamp("table")]
    values = [{"n": number} for number in range(8)]
    swaps = [stores[one["n"] % 2].swap("table", "名", None, one) for one in values]
    won = await asyncio.gather(*swaps)
    assert won.count(True) == 1
    value = values[won.index(True)]
    assert await theirs.read("table") == {"名": value}
    stamps.append(await theirs.stamp("table"))
    assert not await ours.swap("table", "名", {"n": -1}, None)
    assert await theirs.stamp("table") == stamps[-1]
    assert await ours.swap("table", "名", value, None)
    assert await theirs.read("table") == {}
    assert len({*stamps, await theirs.stamp("table")}) == 3
