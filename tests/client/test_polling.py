"""A task is polled as often as its server asks."""

import asyncio

import pytest

from ferrule import Client
from ferrule.core.call import Call, Finished
from ferrule.gateway.tasks import UpstreamTasks

from support.fake import Fake

TASK = {"taskId": "t", "status": "working", "pollIntervalMs": 60_000}


def slow_server(*statuses):
    statuses = list(statuses)

    def answer(request):
        if request.rpc == "tools/call":
            return {"result": TASK | {"resultType": "task"}}
        if request.rpc == "tasks/get":
            done = {"content": [{"type": "text", "text": "done"}]}
            return {"result": TASK | {"status": statuses.pop(0), "result": done}}
        return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {}, "tools": []}}

    return Fake(answer)


@pytest.fixture
def waits(monkeypatch):
    """The long sleeps that were asked for. They return at once."""
    waits, sleep = [], asyncio.sleep

    async def skip_long_waits(seconds):
        if seconds > 5:
            waits.append(seconds)
        await sleep(0 if seconds > 5 else seconds)

    monkeypatch.setattr(asyncio, "sleep", skip_long_waits)
    return waits


async def test_a_long_interval_is_followed(waits):
    with slow_server("working", "completed") as fake:
        async with Client(fake.url) as client:
            assert (await client.call_tool("build")).text == "done"
    assert waits == [60, 60]


async def test_a_gateway_follows_it_for_a_listener(waits):
    statuses, heard = ["working", "completed"], []

    class Tasks(UpstreamTasks):
        async def handle(self, call, id):
            return Finished(TASK | {"status": statuses.pop(0)})

    listen = Call("subscriptions/listen", {}, "2026-07-28", {}, lambda _, task: heard.append(task))
    await Tasks([]).report(listen, ["t"])
    assert ([task["status"] for task in heard], waits) == (["working", "completed"], [60])


async def test_a_long_interval_does_not_delay_a_limit():
    with slow_server("working", "working") as fake:
        async with asyncio.timeout(30), Client(fake.url, max_timeout=2) as client:
            with pytest.raises(TimeoutError, match="past max_timeout, so it was cancelled"):
                await client.call_tool("build")
    assert fake.methods[-2:] == ["tasks/get", "tasks/cancel"]
