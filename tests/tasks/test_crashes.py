"""Workers that are killed, stopped or paused, on each store."""

import asyncio
import contextlib
import random
import re
import time
from collections import Counter
from urllib.parse import urlsplit

import psutil
import pytest

from ferrule import Client, ProtocolError, TransportError

from support.processes import IS_WINDOWS, PATIENCE

pytestmark = pytest.mark.slow


async def submit(process, name, **arguments):
    async with Client(process.url) as client:
        return (await client.call_tool(name, arguments, detach=True)).task_id


async def result(process, id):
    async with Client(process.url) as client:
        return (await client.resume_task(id)).data


@pytest.mark.parametrize("is_killed", [True, False])
async def test_a_restarted_worker_resumes_after_the_last_step_while_the_client_waits(
    start, gate, is_killed
):
    # After SIGTERM the lease is given up, so its length must not matter.
    first = start(lease=2 if is_killed else 1000)
    async with Client(first.url) as client:
        call = asyncio.create_task(client.call_tool("staged", {"gate": gate}))
        await asyncio.to_thread(first.logged, "began second")
        if is_killed:
            first.popen.kill()
        else:
            first.stop()
        await asyncio.to_thread(first.wait)
        second = await asyncio.to_thread(start, "--port", urlsplit(first.url).port)
        gate.touch()
        assert (await call).data == [first.pid, second.pid, second.pid]
    second.logged("began second")
    assert "began first" not in second.log


async def test_a_paused_worker_that_wakes_can_neither_write_nor_go_on(start, gate):
    first, second = start(), start()
    id = await submit(first, "staged", gate=gate)
    first.logged("began second")
    psutil.Process(first.pid).suspend()
    try:
        second.logged("began second")
        gate.touch()
        pids = await result(second, id)
    finally:
        psutil.Process(first.pid).resume()
    first.logged("run ended")
    assert await result(first, id) == pids == [first.pid, second.pid, second.pid]
    assert "began third" not in first.log


async def test_a_lone_worker_that_was_paused_keeps_its_own_task(start, gate):
    process = start(lease=1)
    id = await submit(process, "once", gate=gate)
    process.logged("began second")
    psutil.Process(process.pid).suspend()
    await asyncio.sleep(1.5)  # The pause itself, longer than the lease.
    psutil.Process(process.pid).resume()
    gate.touch()
    assert await result(process, id) == [process.pid] * 3


async def test_a_tool_can_refuse_to_be_rerun(start, gate):
    first, second = start(), start()
    id = await submit(first, "once", gate=gate)
    first.logged("began second")
    first.popen.kill()
    with pytest.raises(ProtocolError, match="does not allow a rerun"):
        await result(second, id)
    second.__exit__()  # Its log is now complete.
    assert ("Serving" in second.log, "began" in second.log) == (True, False)


async def test_attempts_are_bounded(start):
    process = start("--workers", "2", attempts=2, concurrency=1, lease=1)
    async with Client(process.url) as client:
        # It queues behind these, so that its id comes back before it kills anything.
        blockers = [(await client.call_tool("forever", detach=True)).task_id for _ in range(2)]
        await asyncio.to_thread(process.logged, "began forever", 2)
        id = (await client.call_tool("poison", detach=True)).task_id
        for blocker in blockers:
            with contextlib.suppress(TransportError):
                await client.cancel_task(blocker)
        with pytest.raises(ProtocolError, match="interrupted 2 times"):
            await client.resume_task(id)
    killed = f"ended with status {15 if IS_WINDOWS else -9}"
    assert process.logged(killed, 2)
    assert process.log.count(killed) == 2


def pid_that_records(ledger, step):
    """Waits for that line, since nothing announces a write to the ledger."""
    deadline = time.monotonic() + PATIENCE
    while not (found := re.search(rf"recorded {step} (\d+)\n", ledger.read_text())):
        assert time.monotonic() < deadline, f"step {step} was not recorded"
        time.sleep(0.01)
    return int(found[1])


@pytest.mark.posix  # Its ledger relies on appends that stay whole.
async def test_200_tasks_survive_repeated_kills_and_repeat_no_recorded_step(start, tmp_path):
    ledger, chance, ids = tmp_path / "ledger", random.Random(1), {}
    ledger.touch()
    workers = [start(concurrency=20) for _ in range(3)]
    for batch in range(8):
        async with Client(chance.choice(workers).url) as client:
            for number in range(batch * 25, batch * 25 + 25):
                arguments = {"number": number, "ledger": ledger}
                ids[number] = (await client.call_tool("counted", arguments, detach=True)).task_id
        # That worker still has four steps of the batch's last task to do.
        pid = await asyncio.to_thread(pid_that_records, ledger, f"{number}.0")
        (busy,) = [worker for worker in workers if worker.pid == pid]
        busy.popen.kill()
        workers.remove(busy)
        workers.append(start(concurrency=20))
    async with Client(workers[0].url) as client:
        results = {number: (await client.resume_task(id)).data for number, id in ids.items()}
    assert results == {number: list(range(number, number + 5)) for number in range(200)}
    recorded, lines = set(), [line.split()[:2] for line in ledger.read_text().splitlines()]
    for what, step in lines:
        assert what == "recorded" or step not in recorded, f"{step} ran after it was recorded"
        recorded |= {step} if what == "recorded" else set()
    replayed = [
        step
        for step, count in Counter(step for what, step in lines if what == "recorded").items()
        if count > 1
    ]
    assert replayed, "no kill interrupted a task, so nothing was shown"
