"""A task that kills its worker, hangs or grows does not harm the others."""

import asyncio
import contextlib
import time

import psutil
import pytest

from ferrule import Caller, Client, ProtocolError
from ferrule.registry.entry import ToolEntry
from ferrule.store.database import _connect
from ferrule.store.sqlite_tasks import SqliteTasks
from ferrule.tasks import capacity as capacity_module
from ferrule.tasks import storage
from ferrule.tasks.capacity import Capacity
from ferrule.tasks.claims import Claims
from ferrule.tasks.record import Task
from ferrule.tasks.settings import Settings

from support.processes import serve_http
from support.services import paused

pytestmark = pytest.mark.slow


async def submit(client, name, **arguments):
    return (await client.call_tool(name, arguments, detach=True)).task_id


@pytest.mark.timeout(400)
async def test_only_the_task_that_kills_its_workers_fails(start, gate):
    process = start("--workers", "2", lease=1)
    async with Client(process.url) as client:
        harmless = [await submit(client, "slow", seconds=8) for _ in range(10)]
        culprit = await submit(client, "late_poison", gate=gate)
        harmless += [await submit(client, "slow", seconds=8) for _ in range(10)]
        gate.touch()
        assert [(await client.resume_task(id)).text for id in harmless] == ["done"] * 20
        with pytest.raises(ProtocolError, match="interrupted 5 times"):
            await client.resume_task(culprit)


async def test_a_worker_whose_threads_hang_claims_only_what_it_can_run(start, gate, tmp_path):
    stuck = start()
    async with Client(stuck.url) as client:
        ids = [await submit(client, "hung", gate=gate) for _ in range(32)]
        stuck.logged("began hung", 32)
        for id in ids:
            await client.cancel_task(id)
        stuck.logged("has no free thread: all 32")
        waiting = await submit(client, "hung", gate=tmp_path)
        assert (await client.call_tool("double", {"number": 2})).data["doubled"] == 4
        idle = start()
        assert (await client.resume_task(waiting)).data == idle.pid
        assert (await client.call_tool("hung", {"gate": tmp_path})).data == idle.pid
        gate.touch()
        stuck.logged("has a free thread again")
    assert stuck.log.count("has no free thread") == 1


@pytest.mark.posix
async def test_a_worker_leaves_a_task_whose_tool_it_lacks(start, store_url, tmp_path):
    script = tmp_path / "other" / "server.py"
    script.parent.mkdir()
    script.write_text(
        "from ferrule import *; s = Server('jobs'); s.tool(lambda: 1, name='a', task=True)"
    )
    full = start(concurrency=1)
    with serve_http(script, "--store", store_url) as other:
        async with Client(full.url) as client, Client(other.url) as elsewhere:
            blocker = await submit(client, "forever")
            queued = await submit(client, "double", number=2)
            with paused(full):
                # Two of its own, so that it has surely looked at the queue in between.
                for _ in range(2):
                    await asyncio.sleep(0.5)
                    await elsewhere.call_tool("a")
            await client.cancel_task(blocker)
            assert (await client.resume_task(queued)).data["doubled"] == 4


def written(process):
    """Bytes, to files and to sockets."""
    return psutil.Process(process.pid).io_counters().write_chars


def stored_bytes(process, request):
    """What a worker has sent to its store. Linux does not count a socket's `send` as a write."""
    if "redis" not in request.node.callspec.id:
        return written(process)
    with request.getfixturevalue("redis").client() as admin:
        return admin.info("stats")["total_net_input_bytes"]


@pytest.mark.posix
async def test_ten_times_the_steps_writes_at_most_13_times_the_bytes(start, request):
    process = start(lease=10)
    async with Client(process.url) as client:

        async def cost(count):
            before = stored_bytes(process, request)
            assert (await client.call_tool("many_steps", {"count": count})).data == count
            return stored_bytes(process, request) - before

        small, large = await cost(500), await cost(5000)
    assert 5 * small < large < 13 * small


@pytest.mark.posix
async def test_progress_does_not_write_the_arguments_or_the_answers_again(start, gate, request):
    first = start()
    text = "x" * 5_000_000
    async with Client(first.url, on_elicit=lambda _: text[:1_000_000]) as client:
        id = await submit(client, "bulky", text=text, gate=gate)
        reports = asyncio.Queue()
        following = asyncio.create_task(
            client.resume_task(id, on_progress=lambda *_: reports.put_nowait(None))
        )
        await reports.get()
        before = stored_bytes(first, request)
        for _ in range(4):
            await reports.get()
        assert 0 < stored_bytes(first, request) - before < 1_000_000
        second = start()
        first.popen.kill()
        await asyncio.to_thread(second.logged, "began reporting")
        gate.touch()
        async with Client(second.url) as other:
            assert (await other.resume_task(id)).data == [5_000_000, 1_000_000, first.pid]
        following.cancel()


class Tool(ToolEntry):
    async def run(self, call, arguments):
        raise NotImplementedError


def queued(interruptions, waited=0):
    now = time.time() - waited
    return Task("id", Caller(), {"name": "a"}, "", {}, True, now, now, attempts=interruptions)


def capacity_with(*interruptions):
    capacity = Capacity(Settings(), [], 32, 0, lambda name: Tool({"name": name}))
    for count in interruptions:
        capacity.add(queued(count + 1))
    return capacity


def test_suspects_run_in_ever_smaller_groups_and_at_last_alone():
    def together(interruptions):
        capacity, count = capacity_with(), 0
        while capacity.accepts(queued(interruptions)):
            capacity.add(queued(interruptions + 1))
            count += 1
        return count

    assert [together(interruptions) for interruptions in range(5)] == [32, 32, 8, 2, 1]
    assert not capacity_with(4).accepts(queued(2))


def test_suspects_and_ordinary_tasks_do_not_hold_each_other_up_for_ever(monkeypatch):
    assert not capacity_with(0).accepts(queued(2))
    assert capacity_with(0).accepts(queued(2, waited=121))
    assert (capacity_with(2).accepts(queued(0)), capacity_with(0).may_empty_soon()) == (False, True)
    monkeypatch.setattr(capacity_module, "HOLD_BACK_SECONDS", 0)
    assert (capacity_with(2).accepts(queued(0)), capacity_with(0).may_empty_soon()) == (True, False)


@pytest.fixture
def table(tmp_path):
    with contextlib.closing(_connect(tmp_path / "state.db", migrates=True)) as db:
        yield SqliteTasks(db)


def add(table, name, interruptions=0, **arguments):
    task = queued(interruptions)
    task.id = name
    task.params = {"name": name, "arguments": arguments}
    table.write(storage.addition(task, Settings()))


def claimed(table, lost_threads=0):
    tools = {name: Tool({"name": name}) for name in ("plain", "threaded")}
    tools["threaded"].needs_thread = True
    claims = Claims(Capacity(Settings(), [], 32, lost_threads, tools.get), [], Settings())
    claims.look(table)
    return [task.id for task, _, _ in claims.claimed]


@pytest.mark.parametrize("suspect", ["threaded", "missing"])
def test_a_suspect_that_could_never_run_here_holds_nothing_back(table, suspect):
    add(table, suspect, 2)
    add(table, "plain")
    assert claimed(table, lost_threads=32) == ["plain"]


def test_a_task_that_ends_during_its_claim_does_not_start_without_its_parts(table, monkeypatch):
    add(table, "plain", text="x" * 5000)
    read_parts = table.parts

    def end(task):
        task.end(None)
        return True

    def end_and_read_parts(id):
        storage.amend(table, id, end, Settings())
        return read_parts(id)

    monkeypatch.setattr(table, "parts", end_and_read_parts)
    assert claimed(table) == []
