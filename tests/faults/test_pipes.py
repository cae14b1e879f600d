"""A stdio server whose pipe is full, whose message is too large, or which has died."""

import asyncio
import contextlib
import contextvars
import os
import signal
import sys
import time
import tracemalloc

import psutil
import pytest

from ferrule import Client, Limits, TransportError

from support.peers import LEGACY, MODERN
from support.processes import PATIENCE, SERVERS, configured, serve_http

pytestmark = pytest.mark.slow

MB = 1_000_000
PIPES = [sys.executable, SERVERS / "pipes.py"]


@pytest.fixture
def gateway(tmp_path):
    table = f"[upstreams.up]\ncommand = '{PIPES[0]}'\nargs = ['{PIPES[1]}']\nprefix = false"
    with serve_http(configured(tmp_path, table)) as process:
        yield process


async def begun(client, name, **arguments):
    """A call that the server has reported progress on."""
    heard = asyncio.Event()
    call = asyncio.create_task(
        client.call_tool(name, arguments, on_progress=lambda *_: heard.set())
    )
    await asyncio.wait_for(heard.wait(), PATIENCE)
    return call


def take(client, label, size=0, **options):
    arguments = {"label": label, "data": "x" * size}
    return asyncio.create_task(client.call_tool("take", arguments, **options))


async def facts(client):
    return (await client.call_tool("facts")).data


def label_in(record):
    return record.get("message", {}).get("params", {}).get("arguments", {}).get("label")


async def pause(client):
    """After a moment without traffic, the next messages wait for two turns of the loop."""
    await facts(client)
    await asyncio.sleep(0.01)


async def failure(work):
    with pytest.raises(TransportError) as caught:
        await work
    return caught.value


async def test_five_10_mb_calls_and_a_probe_wait_for_a_busy_upstream(gateway, tmp_path):
    async with Client(gateway.url) as client:
        before = await facts(client)
        stall = await begun(client, "stall", gate=str(tmp_path / "gate"))
        calls = [take(client, label, 10 * MB) for label in range(5)]
        # Only the clock starts a probe. It is sent after 10 s, and gives up 10 s later.
        done, _ = await asyncio.wait(calls, timeout=22, return_when=asyncio.FIRST_COMPLETED)
        (tmp_path / "gate").touch()
        await asyncio.gather(stall, *calls)
        after = await facts(client)
    assert not done
    assert (after["pid"], sorted(after["seen"])) == (before["pid"], [0, 1, 2, 3, 4])
    assert "is down" not in gateway.log


async def test_calls_wait_in_order_and_one_that_gives_up_is_never_sent(tmp_path):
    async with Client(PIPES) as client:
        stall = await begun(client, "stall", gate=str(tmp_path / "gate"))
        sent = take(client, "sent", 10 * MB, timeout=1)
        calls = [take(client, label, 10 * MB) for label in range(5)]
        cancelled = take(client, "cancelled")
        late = take(client, "late", timeout=1)
        calls.append(take(client, "small"))
        assert (await failure(sent)).may_have_run
        error = await failure(late)
        assert (error.may_have_run, isinstance(error, TimeoutError)) == (False, True)
        assert "was not sent" in str(error)
        cancelled.cancel()
        (tmp_path / "gate").touch()
        await asyncio.gather(stall, *calls)
        assert (await facts(client))["seen"] == ["sent", 0, 1, 2, 3, 4, "small"]


@pytest.mark.parametrize("is_full", [False, True], ids=["after a pause", "after a full pipe"])
async def test_calls_that_waited_are_written_together(tmp_path, is_full):
    turn, turn_of_label = 0, {}

    async def count_turns():
        nonlocal turn
        while True:
            await asyncio.sleep(0)
            turn += 1

    def note_turn(record):
        turn_of_label[label_in(record)] = turn

    async with Client(PIPES, trace=note_turn) as client:
        await pause(client)
        earlier = []
        if is_full:
            earlier.append(await begun(client, "stall", gate=str(tmp_path / "gate")))
            earlier.append(take(client, "large", MB))
        counting = asyncio.create_task(count_turns())
        calls = [take(client, label) for label in range(20)]
        (tmp_path / "gate").touch()
        await asyncio.gather(*earlier, *calls)
        counting.cancel()
    assert len({turn_of_label[label] for label in range(20)}) == 1


@pytest.mark.parametrize("fault", [OSError, StopIteration, asyncio.CancelledError, "cancel"])
async def test_a_trace_function_harms_only_its_own_waiting_call(fault):
    def trace(record):
        if label_in(record) == "bad" and fault == "cancel":
            bad.cancel()
        elif label_in(record) == "bad":
            raise fault

    async with Client(PIPES, trace=trace) as client:
        await pause(client)
        bad, good = take(client, "bad"), take(client, "good")
        error, result = await asyncio.gather(bad, good, return_exceptions=True)
    expected = {StopIteration: RuntimeError, "cancel": asyncio.CancelledError}.get(fault, fault)
    assert (type(error), result.text) == (expected, "done")


async def test_a_waiting_call_is_traced_in_its_own_context():
    current, traced = contextvars.ContextVar("current", default=None), {}

    def trace(record):
        traced[label_in(record)] = current.get()

    async with Client(PIPES, trace=trace) as client:
        await pause(client)
        calls = []
        for label in "abc":
            current.set(label)
            calls.append(take(client, label))
        await asyncio.gather(*calls)
    assert [traced[label] for label in "abc"] == ["a", "b", "c"]


async def test_a_call_that_times_out_just_before_its_turn_is_never_sent():
    async with Client(PIPES) as client:
        await pause(client)
        late = take(client, "late", timeout=0.005)
        asyncio.get_running_loop().call_soon(time.sleep, 0.02)
        assert not (await failure(late)).may_have_run
        assert (await facts(client))["seen"] == []


async def test_a_call_that_still_waited_goes_to_the_restarted_server(tmp_path):
    async with Client(PIPES) as client:
        before = await facts(client)
        stall = await begun(client, "stall", gate=str(tmp_path / "gate"))
        sent = take(client, "sent", 10 * MB)
        waiting = [take(client, label) for label in range(20)]
        await failure(take(client, "late", timeout=0.2))
        psutil.Process(before["pid"]).kill()
        assert (await failure(stall)).may_have_run
        assert (await failure(sent)).may_have_run
        await asyncio.gather(*waiting)
        assert sorted((await facts(client))["seen"]) == list(range(20))


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("id first", "failed, and the call may have run"),
        ("id last", "failed, and the call may have run"),
        ("notification", "done"),
        ("request", "limits.message_bytes"),
    ],
)
async def test_a_17_mb_message_harms_no_other_call(gateway, shape, words):
    async with Client(gateway.url) as client:
        before = await facts(client)
        others = [await begun(client, "hold") for _ in range(20)]
        large = await client.call_tool("large", {"shape": shape, "size": 17 * MB}, check=False)
        await client.call_tool("release")
        assert [one.text for one in await asyncio.gather(*others)] == ["released"] * 20
        assert words in large.text
        assert (await facts(client))["pid"] == before["pid"]


async def test_a_reply_that_is_too_large_is_not_held_in_memory():
    async with Client(PIPES, limits=Limits(message_bytes=MB)) as client:
        other = await begun(client, "hold")
        tracemalloc.start()
        try:
            error = await failure(client.call_tool("large", {"shape": "id last", "size": 50 * MB}))
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        await client.call_tool("release")
        assert (await other).text == "released"
    assert "limits.message_bytes" in str(error)
    assert peak < 10 * MB


async def test_a_17_mb_reply_on_the_2024_transport_fails_only_its_call(tmp_path):
    (tmp_path / "large.py").write_text(
        "import asyncio\n"
        "from ferrule import Context, Limits, Server\n"
        "server = Server('large', limits=Limits(message_bytes=10**8, queued_bytes=10**8))\n"
        "released = asyncio.Event()\n"
        "@server.tool\n"
        "async def hold(ctx: Context) -> str:\n"
        "    ctx.progress(0)\n"
        "    await released.wait()\n"
        "    return 'released'\n"
        "@server.tool\n"
        "async def release() -> None: released.set()\n"
        "@server.tool\n"
        "def large() -> str: return 'x' * 17_000_000\n"
    )
    with serve_http(tmp_path / "large.py") as server:
        async with Client({"url": server.url[:-3] + "sse", "type": "sse"}) as client:
            other = await begun(client, "hold")
            assert "limits.message_bytes" in str(await failure(client.call_tool("large")))
            await client.call_tool("release")
            assert (await other).text == "released"


@pytest.fixture(params=[MODERN, LEGACY])
def mortal(request, tmp_path, monkeypatch):
    """Makes a client of `mortal.py`."""
    monkeypatch.setenv("MORTAL", str(tmp_path))
    config = configured(tmp_path, "tasks.lease = 2", "mortal.py")
    monkeypatch.setenv("FERRULE_STORE", f"sqlite:///{tmp_path}/state.db")
    return lambda **options: Client(config, revision=request.param, **options)


def starts(folder):
    return [int(pid) for pid in (folder / "starts").read_text().split()]


def kill_unnoticed(pid):
    """The event loop does not run until the process is dead."""
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            time.sleep(0.01)
    time.sleep(0.01)  # The client looks for a death only after a moment without traffic.


async def test_calls_after_a_death_share_one_restart(mortal, tmp_path):
    async with mortal() as client:
        kill_unnoticed((await client.call_tool("pid")).data)
        results = await asyncio.gather(*(client.call_tool("pid") for _ in range(10)))
    _, second = starts(tmp_path)
    assert [one.data for one in results] == [second] * 10
    assert not psutil.pid_exists(second)


async def test_a_restart_restores_subscriptions_and_drops_the_cache(mortal, tmp_path):
    changes = asyncio.Queue()

    async def heard(*change):
        while await asyncio.wait_for(changes.get(), PATIENCE) != change:
            pass

    async with mortal(on_change=lambda *change: changes.put_nowait(change)) as client:
        await client.subscribe("mortal://pid")
        before = (await client.read_resource("mortal://pid")).text
        error = await failure(client.call_tool("die"))
        assert (error.may_have_run, "code 7" in str(error)) == (True, True)
        after = (await client.read_resource("mortal://pid")).text
        assert starts(tmp_path) == [int(before), int(after)]
        missed = {changes.get_nowait() for _ in range(changes.qsize())}
        assert {("tools", None), ("resource", "mortal://pid")} <= missed
        await client.call_tool("touch")
        await heard("resource", "mortal://pid")
        await client.call_tool("grow")
        await heard("tools", None)
        assert "grown" in [one.name for one in await client.list_tools()]


async def test_a_server_that_cannot_start_gives_its_error_until_it_can(mortal, tmp_path):
    async with mortal() as client:
        (tmp_path / "broken").touch()
        await failure(client.call_tool("die"))
        for attempts in (1, 2, 3):
            errors = await asyncio.gather(*(failure(client.call_tool("pid")) for _ in range(5)))
            seen = {("settings are broken" in str(one), one.may_have_run) for one in errors}
            assert seen == {(True, False)}
            assert len(starts(tmp_path)) == 1 + attempts
        (tmp_path / "broken").unlink()
        assert (await client.call_tool("pid")).data == starts(tmp_path)[4]


async def test_closing_ends_a_restart():
    restarting = asyncio.Event()
    async with Client(PIPES, trace=lambda record: restarting.set()) as client:
        kill_unnoticed((await facts(client))["pid"])
        others = set(psutil.Process().children())
        restarting.clear()
        call = asyncio.create_task(facts(client))
        await restarting.wait()
    assert "closed" in str(await failure(call))
    assert set(psutil.Process().children()) <= others


async def test_a_followed_task_survives_the_death_of_its_server(mortal, tmp_path):
    async with mortal() as client:
        first = (await client.call_tool("pid")).data
        # Detached first, so that the client surely has the task's id.
        started = await client.call_tool("outlast", {"first_pid": first}, detach=True)
        heard = asyncio.Event()
        following = asyncio.create_task(
            client.resume_task(started.task_id, on_progress=lambda *_: heard.set())
        )
        await asyncio.wait_for(heard.wait(), PATIENCE)
        os.kill(first, signal.SIGKILL)
        assert [first, (await following).data] == starts(tmp_path)
