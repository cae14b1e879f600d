"""A worker whose store answers late, or not at all."""

import asyncio
import contextlib
import threading
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from ferrule import Caller
from ferrule.app.stores import open_store
from ferrule.core.call import Finished
from ferrule.core.store import StoreError
from ferrule.core.threads import ThreadPool
from ferrule.store.sqlite_tasks import SqliteTasks
from ferrule.tasks import storage
from ferrule.tasks.record import Task
from ferrule.tasks.runner import Runner
from ferrule.tasks.settings import Settings

from support.peers import MODERN

SETTINGS = Settings(lease=1)


def task_without_rerun(**fields):
    now = time.time()
    return Task("a", Caller(), {"name": "pay"}, MODERN, {}, False, now, now, **fields)


@contextlib.asynccontextmanager
async def worker(url):
    """It notes its runs and its events. On leaving, all that it has begun has ended."""
    store, runs, events = open_store(url, "test", ""), [], []

    async def run(call):
        runs.append(call)
        return Finished({"content": []})

    environment = SimpleNamespace(
        store=store,
        limits=SimpleNamespace(message_bytes=100_000, drain_seconds=30),
        events=SimpleNamespace(emit=events.append),
        run_accepted=run,
        find_tool=lambda name: SimpleNamespace(needs_thread=False),
    )
    runner = Runner(environment, SETTINGS, ThreadPool(1, print))
    await store.join()
    try:
        yield SimpleNamespace(store=store, runner=runner, runs=runs, events=events)
    finally:
        runner.begin_closing(30)
        await runner.wait_closed()
        await store.close()


@pytest.mark.parametrize("is_taken_over", [False, True])
async def test_an_ending_without_a_reply_is_announced_once_if_it_landed(store_url, is_taken_over):
    def take_over(task):
        task.lease = "theirs"
        return True

    async with worker(store_url) as ours:
        write_task = ours.store.write_task

        def lose_the_endings_reply(change):
            if not storage.decode_head(change.write.head).is_over:
                return write_task(change)
            if is_taken_over:
                ours.store.with_tasks(lambda t: storage.amend(t, "a", take_over, SETTINGS)).result()
            assert write_task(change).result() != is_taken_over
            lost = Future()
            lost.set_exception(StoreError("it does not answer", "The reply is lost."))
            return lost

        ours.store.write_task = lose_the_endings_reply
        assert await ours.runner.add(task_without_rerun())
    assert len(ours.runs) == 1
    assert [one.status for one in ours.events] == ([] if is_taken_over else ["completed"])


async def test_a_lease_that_ran_out_while_the_store_was_away_can_be_renewed(tmp_path, monkeypatch):
    has_claimed, take_due = threading.Event(), SqliteTasks.take_due

    def stay_away_and_fail(table):
        time.sleep(SETTINGS.lease)
        raise OSError("the disk does not answer")

    def note_the_claim(*arguments):
        has_claimed.set()
        return take_due(*arguments)

    monkeypatch.setattr(SqliteTasks, "has_due", stay_away_and_fail)
    monkeypatch.setattr(SqliteTasks, "take_due", note_the_claim)
    async with worker(f"sqlite:///{tmp_path}/state.db") as ours:
        theirs = storage.addition(task_without_rerun(lease="theirs"), SETTINGS)
        assert ours.store.write_task(theirs).result()
        ours.runner.start()
        assert await asyncio.to_thread(has_claimed.wait, 30)
        assert ours.store.read_task("a").result() == theirs.write.head


def test_a_large_count_is_shown_with_all_its_digits():
    task = task_without_rerun(progress={"progress": 1_234_567, "total": 2e6, "message": "rows"})
    assert task.summary() == "1234567/2000000 rows"
