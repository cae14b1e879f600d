"""Tasks as callers meet them, on each store."""

import asyncio
import json

import pytest

from ferrule import Client, ProtocolError, ToolError, TransportError

from support.peers import EVERYTHING, LEGACY, MODERN, HttpPeer, accept, post_modern, text, tool
from support.processes import FERRULE, ROOT, run

pytestmark = pytest.mark.slow

EXTENDED = EVERYTHING | {"extensions": {"io.modelcontextprotocol/tasks": {}}}
REVISIONS = [MODERN, LEGACY]


@pytest.mark.parametrize("revision", [MODERN, LEGACY, "2024-11-05"])
def test_without_the_extension_a_slow_call_gives_an_id_to_poll(start, gate, revision):
    first, second = start(wait=0.3), start(wait=0.3)
    with HttpPeer([first.url, second.url], revision) as peer:
        tools = {one["name"]: one for one in peer.result("tools/list")["tools"]}
        assert {"task_status", "task_cancel"} <= tools.keys()
        assert "outputSchema" not in tools["staged"]
        started = peer.call("staged", gate=str(gate))
        id = text(started).split('"')[1]
        assert f'task_status(task_id="{id}")' in text(started)
        assert revision < "2025-06" or started["structuredContent"]["task_id"] == id
        while "(1/3 waiting)" not in text(peer.call("task_status", task_id=id, wait_seconds=0.1)):
            pass
        gate.touch()
        assert len(json.loads(text(peer.call("task_status", task_id=id, wait_seconds=20)))) == 3
        assert text(peer.call("task_cancel", task_id=id)) == "The task had already completed."
        assert "There is no task" in text(peer.call("task_status", task_id="wrong"))


@pytest.mark.parametrize("revision", REVISIONS)
def test_without_the_extension_a_quick_call_is_like_any_other(start, revision):
    with HttpPeer(start().url, revision) as peer:
        assert peer.call("double", number=4)["structuredContent"] == {"doubled": 8, "for": None}
        assert text(peer.call("double", number=-1)) == "Not negative."
        assert "number: Field required" in text(peer.call("double"))
        assert "io.modelcontextprotocol/tasks" in json.dumps(
            peer.request("tools/call", tool("strict"))
        )
        peer.answer = lambda _, params: accept(value=params["message"].lower())
        assert text(peer.call("interview")) == "before? inside? again? True"


def test_giving_up_before_the_id_is_known_cancels_the_task(start):
    process = start()
    with HttpPeer(process.url) as peer:
        waiting = peer.start("tools/call", tool("forever"))
        process.logged("began forever")
        peer.cancel(waiting)
        process.logged("cleaned up")


def test_status_notifications_come_from_any_worker(start, gate):
    first, second = start(), start()
    with (
        HttpPeer(first.url, MODERN, EXTENDED) as maker,
        HttpPeer(second.url, MODERN, EXTENDED) as peer,
    ):
        id = maker.call("staged", gate=str(gate))["taskId"]
        listen = {"notifications": {"taskIds": [id, "unknown"]}}
        peer.start("subscriptions/listen", listen)
        assert peer.hear("notifications/subscriptions/acknowledged")["notifications"] == {
            "taskIds": [id]
        }
        while peer.hear("notifications/tasks").get("statusMessage") != "1/3 waiting":
            pass
        gate.touch()
        last = peer.hear("notifications/tasks")
        assert (last["status"], len(last["result"]["structuredContent"]["result"])) == (
            "completed",
            3,
        )
    assert post_modern(first.url, "subscriptions/listen", listen).json["error"]["code"] == -32021


@pytest.mark.parametrize("revision", REVISIONS)
async def test_the_client_follows_detaches_resumes_and_cancels(start, gate, revision):
    first, second = start(wait=0), start(wait=0)
    heard = []

    def on_progress(*report):
        heard.append(report)
        gate.touch()

    async with Client(
        first.url, revision=revision, on_elicit=lambda question: question.message
    ) as client:
        assert (await client.call_tool("interview")).text == "Before? Inside? Again? True"
        with pytest.raises(ToolError, match="Not negative"):
            await client.call_tool("double", {"number": -1})
        id = (await client.call_tool("staged", {"gate": gate}, detach=True)).task_id
        endless = (await client.call_tool("forever", detach=True)).task_id
    async with Client(second.url, revision=revision) as client:
        assert (await client.get_task(id)).status == "working"
        assert len((await client.resume_task(id, on_progress=on_progress)).data) == 3
        assert heard == [(1, 3, "waiting")]
        await client.cancel_task(endless)
        assert "cancelled" in (await client.resume_task(endless, check=False)).text
        first.logged("cleaned up")
        with pytest.raises(TimeoutError, match="without progress"):
            await client.call_tool("forever", timeout=0.5)
    second.logged("cleaned up")


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize("cancels", [False, True])
async def test_closing_the_client_cancels_a_task_only_if_its_follower_was_cancelled(
    start, gate, revision, cancels
):
    url, heard = start(wait=0).url, asyncio.Event()
    async with Client(url, revision=revision) as client:
        id = (await client.call_tool("staged", {"gate": gate}, detach=True)).task_id
        following = asyncio.create_task(client.resume_task(id, on_progress=lambda *_: heard.set()))
        await heard.wait()
        if cancels:
            following.cancel()
    with pytest.raises(asyncio.CancelledError if cancels else TransportError):
        await following
    async with Client(url) as client:
        assert (await client.get_task(id)).status == ("cancelled" if cancels else "working")


async def test_a_task_belongs_to_its_caller_and_no_token_is_stored(start, tmp_path):
    url = start().url
    async with (
        Client(url, headers={"X-User": "li"}, auth="s3cret-token") as li,
        Client(url, headers={"X-User": "wang"}) as wang,
    ):
        id = (await li.call_tool("double", {"number": 1}, detach=True)).task_id
        for attempt in (wang.get_task, wang.cancel_task):
            with pytest.raises(ProtocolError, match="no task"):
                await attempt(id)
        assert (await wang.call_tool("task_status", {"task_id": id}, check=False)).is_error
        assert (await li.resume_task(id)).data["for"] == "li"
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert (id.encode() in stored, b"s3cret" in stored) == (True, False)


async def test_a_waiting_task_holds_no_place_and_the_backlog_is_bounded(start):
    process = start(concurrency=1, backlog=3)
    async with Client(process.url, on_elicit=lambda _: True) as client:

        async def submit(name, **arguments):
            return (await client.call_tool(name, arguments, detach=True)).task_id

        asking, running, queued = [await submit(name) for name in ("confirm", "forever", "strict")]
        process.logged("began forever")
        assert [(await client.get_task(id)).status for id in (asking, queued)] == [
            "input_required",
            "working",
        ]
        with pytest.raises(ProtocolError, match=r"tasks\.backlog"):
            await submit("strict")
        await client.cancel_task(running)
        assert [(await client.resume_task(id)).data for id in (queued, asking)] == [1, True]


async def test_results_expire(start):
    async with Client(start(keep=1).url) as client:
        id = (await client.call_tool("strict", detach=True)).task_id

        async def keep_asking():
            while await client.get_task(id):  # noqa: ASYNC110
                await asyncio.sleep(0.05)

        with pytest.raises(ProtocolError, match="may have expired"):
            await keep_asking()


def test_the_command_line_resumes_a_stdio_servers_task_in_a_new_process():
    example = ROOT / "examples/reports"
    started = run(*FERRULE, "call", example, "report", "month=2026-11", "--detach")
    id = started.stdout.strip()
    resumed = run(*FERRULE, "task", example, id)
    assert resumed.stdout == '{"north":55,"east":44,"south":55}\n', started.stderr + resumed.stderr
    assert run(*FERRULE, "task", example, id, "--status").stdout == "completed\n"
    assert "progress" in run(*FERRULE, "call", example, "report", "month=2026-11").stderr
    assert "Faults: 0. Advice: 0." in run(*FERRULE, "doctor", example).stdout
