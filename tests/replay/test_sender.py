"""`ferrule replay` and the inspector send a saved call in the same way."""

import asyncio
import threading

import pytest

from ferrule import Client
from ferrule.inspector.runs import Runs
from ferrule.replay.sender import Sender
from ferrule.replay.suite import Request

from support.fake import Fake
from support.processes import PATIENCE

AS_TASK = Request("tools/call", {"name": "hello", "arguments": {}, "task": {}})
DONE = {"content": [{"type": "text", "text": "done"}]}
TAKES_TASKS = {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}, "cancel": {}}}


async def by_the_command(client, request):
    return await Sender().send(client, request)


async def by_the_inspector(client, request):
    run = Runs(lambda: client).start(request.method, request.params)
    try:
        await run.wait()
    finally:
        run.cancel()
        await run.wait()
    return run.reply


both_senders = pytest.mark.parametrize("send", [by_the_command, by_the_inspector])


def serving(capabilities, on_request):
    def quirk(request):
        if request.rpc != "initialize":
            return on_request(request)
        status, headers, body = request.server.usual(request)
        body["result"]["capabilities"] = capabilities
        return status, headers, body

    return Fake(quirk)


class SlowTask:
    """A task of 2025-11-25 that ends when it has been polled so often."""

    def __init__(self, polls):
        self.polls_left = polls
        self.is_awaited = threading.Event()
        self.has_ended = threading.Event()

    def __call__(self, request):
        task = {"taskId": "t", "status": "working", "pollInterval": 100}
        match request.rpc:
            case "tools/call":
                return {"result": {"task": task}}
            case "tasks/get":
                self.polls_left -= 1
                if not self.polls_left:
                    self.has_ended.set()
                return {"result": task}
            case "tasks/cancel":
                self.has_ended.set()
                return {"result": task | {"status": "cancelled"}}
            case "tasks/result":
                self.is_awaited.set()
                self.has_ended.wait(PATIENCE)
                return {"result": DONE}
        return None


@both_senders
async def test_a_task_may_last_longer_than_the_timeout(send):
    with serving(TAKES_TASKS, SlowTask(polls=25)) as fake:
        async with Client(fake.url, timeout=2) as client:
            assert await send(client, AS_TASK) == {"result": DONE}


@both_senders
async def test_giving_up_cancels_the_task(send):
    task = SlowTask(polls=-1)
    with serving(TAKES_TASKS, task) as fake:
        async with Client(fake.url) as client:
            sending = asyncio.create_task(send(client, AS_TASK))
            await asyncio.to_thread(task.is_awaited.wait, PATIENCE)
            sending.cancel()
            await asyncio.wait([sending])
        assert fake.methods.count("tasks/cancel") == 1


@both_senders
async def test_a_server_that_declares_no_tasks_is_not_asked_for_one(send):
    with Fake() as fake:
        async with Client(fake.url) as client:
            reply = await send(client, AS_TASK)
        [sent] = [one.params for one in fake.requests if one.rpc == "tools/call"]
    assert reply == {"result": {"content": [{"type": "text", "text": "hi"}]}}
    assert "task" not in sent


@both_senders
async def test_a_prompts_arguments_go_as_they_were_saved(send):
    def echo(request):
        if request.rpc == "prompts/get":
            return {"result": {"got": request.params["arguments"]}}
        return None

    request = Request("prompts/get", {"name": "review", "arguments": {"lines": 3}})
    with serving({"prompts": {}}, echo) as fake:
        async with Client(fake.url) as client:
            assert await send(client, request) == {"result": {"got": {"lines": 3}}}
