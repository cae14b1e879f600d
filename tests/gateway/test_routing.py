import asyncio
import json
import os
import sys

import pytest

from ferrule import Client, ProtocolError, ToolError

from support.fake import TOOL, Fake, error, on
from support.http import Reply
from support.official import CLIENTS, call_with
from support.peers import LEGACY, MODERN, PREFIX, HttpPeer, StdioPeer, accept, bearer, text, tool
from support.processes import (
    DEMO,
    FERRULE,
    PEERS,
    ROOT,
    SERVERS,
    configured,
    node,
    refusal,
    serve_http,
    serve_stdio,
)
from support.services import free_port

pytestmark = pytest.mark.slow

OLD = [sys.executable, SERVERS / "old.py"]
EVERYTHING = PEERS / "node/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
eras = pytest.mark.parametrize("revision", [MODERN, LEGACY])


def names(peer):
    return [one["name"] for one in peer.result("tools/list")["tools"]]


def health(process, headers=None):
    return Reply("GET", process.url[:-3] + "health", headers=headers).json


@eras
def test_results_and_errors_are_as_in_a_direct_call_and_no_token_is_passed_on(gateway, revision):
    result = {"content": [{"type": "text", "text": "坏了", "odd": 1}], "isError": True, "odd": None}
    result |= {"structuredContent": {"big": 2**70, "a": [1.5]}, "_meta": {"their/key": 1}}
    listed = TOOL | {"odd": {"deep": True}}
    broken = [7, {"name": "no_schema"}, TOOL | {"name": "bad", "annotations": {"title": 5}}]
    with Fake(on("tools/call", {"result": result}), [*broken, listed]) as fake:
        table = "headers = { X-Key = 'own' }"
        process = gateway("auth.tokens.ann.token = 'hunter2'", up=(fake.url, table))
        peer = HttpPeer(process.url, revision, token="hunter2")
        assert peer.result("tools/list")["tools"] == [listed | {"name": "up_hello"}]
        found = peer.call("up_hello")
        found["_meta"].pop(PREFIX + "serverInfo", None)
        assert found | {"resultType": 0} == result | {"resultType": 0}
        fake.quirk = on("tools/call", refused := error(-5, "Their words.", {"why": 1}))
        assert peer.request("tools/call", tool("up_hello"))["error"] == refused["error"]
        assert fake.methods.count("initialize") == 1
        assert {(one.headers["X-Key"], one.headers["Authorization"]) for one in fake.requests} == {
            ("own", None)
        }
        assert health(process) == {"status": "ok"}
        assert health(process, bearer("hunter2"))["upstreams"] == {"up": "up"}


def test_long_and_clashing_names_get_short_stable_aliases(gateway):
    def naming(label):
        def quirk(request):
            said = f"{label} {request.params.get('name')}"
            return on("tools/call", {"result": {"content": [{"type": "text", "text": said}]}})(
                request
            )

        return quirk

    theirs = ["x" * 70 + "1", "x" * 70 + "2", "b_c"]
    with (
        Fake(naming("a"), [TOOL | {"name": name} for name in theirs]) as a,
        Fake(naming("a_b"), [TOOL | {"name": "c"}]) as a_b,
    ):
        peer = HttpPeer(gateway(a=a.url, a_b=a_b.url).url)
        ours = names(peer)
        assert (max(map(len, ours)), ours[3]) == (60, "a_b_c")
        assert [text(peer.call(name)) for name in ours] == [
            *(f"a {one}" for one in theirs),
            "a_b c",
        ]
        assert names(HttpPeer(gateway(a=a.url, a_b=["absent-program"]).url)) == ours[:3]


def test_the_others_serve_while_one_is_down_and_it_is_taken_up_when_it_comes(gateway):
    port = free_port()
    process = gateway(old=OLD, absent=["absent-program"], late=f"http://127.0.0.1:{port}/mcp")
    with HttpPeer(process.url, MODERN) as peer:
        assert {name.partition("_")[0] for name in names(peer)} == {"old"}
        states = {"old": "up", "absent": "down", "late": "down"}
        assert health(process) == {"status": "degraded", "upstreams": states}
        peer.listen()
        for start in (1, 2):
            with serve_http(DEMO, "--port", port):
                process.logged("Upstream late is up", start)
                if start == 1:
                    peer.hear("notifications/tools/list_changed")
                assert text(peer.call("late_add", a=5, b=3)) == "8"
            assert "did not run" in text(peer.call("late_add", a=5, b=3))
            process.logged("Upstream late is down", start + 1)


def test_a_child_that_dies_is_restarted_and_gets_none_of_the_gateways_secrets(gateway):
    env = {"ANN_TOKEN": "hunter2", "FERRULE_SECRET": "hunter2" * 5}
    peer = HttpPeer(gateway(old=(OLD, "env.OWN = 'given'"), env=env).url)
    before = peer.call("old_facts")["structuredContent"]
    assert (before["env"]["OWN"], "hunter2" in str(before)) == ("given", False)
    assert "may have run" in text(peer.call("old_exit"))
    assert peer.call("old_facts")["structuredContent"]["pid"] != before["pid"]


@eras
@pytest.mark.parametrize("upstream", [MODERN, LEGACY])
def test_progress_logs_changes_and_cancellation_pass(gateway, url, revision, upstream):
    with HttpPeer(gateway(up=(url, f"revision = '{upstream}'")).url, revision) as peer:
        meta = {"progressToken": "mine"} | (
            {PREFIX + "logLevel": "info"} if revision == MODERN else {}
        )
        peer.result("tools/call", tool("up_report") | {"_meta": meta})
        assert peer.hear("notifications/progress")["progressToken"] == "mine"
        assert peer.hear("notifications/message")["data"] == {"rows": 2}

        peer.listen("notes://today")
        peer.call("up_toggle", kind="prompts")
        peer.hear("notifications/prompts/list_changed")
        peer.call("up_touch", uri="notes://today")
        assert peer.hear("notifications/resources/updated")["uri"] == "notes://today"
        missing = peer.request("resources/read", {"uri": "notes://absent"})["error"]
        assert missing["code"] == (-32602 if revision == MODERN else -32002)

        flag = f"gateway {revision} {upstream}"
        started = peer.start("tools/call", tool("up_hang", flag=flag) | {"_meta": meta})
        peer.hear("notifications/progress")
        peer.cancel(started)
        assert text(peer.call("up_await_flag", name=flag)) == "true"


def test_the_policy_covers_upstreams(gateway, url, tmp_path):
    policy = """
        auth.anonymous.roles = ["a"]
        roles.a = { tools = ["up_echo"], confirm = ["up_*"], arguments.up_echo.times.max = 2 }
    """
    peer = HttpPeer(gateway(policy, up=url).url, MODERN)
    peer.answer = lambda *_: accept(confirm=True)
    assert (names(peer), peer.result("resources/list")["resources"]) == (["up_echo"], [])
    assert "error" in peer.request("tools/call", tool("up_add", a=1, b=1))
    assert "error" in peer.request("resources/read", {"uri": "notes://today"})
    assert not peer.call("up_echo", text="a").get("isError")
    for more in ({"times": 3}, {"times": "3"}):
        assert "times must" in text(peer.call("up_echo", text="a", **more))
    assert "given twice" in text(peer.call("up_echo", text="a", TIMES=3))
    misspelt = f"{policy.replace('times', 'time')}\nupstreams.up.url = '{url}'"
    assert "Did you mean 'times'?" in refusal(configured(tmp_path, misspelt))


@eras
async def test_an_upstreams_task_belongs_to_the_caller_who_began_it(gateway, tmp_path, revision):
    config, gate = configured(tmp_path, "tasks.wait = 0", "jobs.py"), tmp_path / "gate"
    with serve_http(config) as jobs:
        assert jobs.url
        one, two = (
            gateway("auth.tokens = { a.token = 'a', b.token = 'b' }", up=jobs.url) for _ in "12"
        )
        async with (
            Client(one.url, auth="a", revision=revision, on_elicit=lambda _: True) as owner,
            Client(two.url, auth="a", revision=revision) as elsewhere,
            Client(two.url, auth="b", revision=revision) as stranger,
        ):
            assert (await owner.call_tool("up_confirm")).data is True
            started = await owner.call_tool("up_staged", {"gate": str(gate)}, detach=True)
            assert started.task_id.startswith("via-")
            if revision == LEGACY:
                assert f'task_status(task_id="{started.task_id}")' in started.text
            for attempt in (stranger.resume_task, stranger.cancel_task):
                with pytest.raises((ProtocolError, ToolError), match="no task"):
                    await attempt(started.task_id)
            gate.touch()
            assert len((await elsewhere.resume_task(started.task_id)).data) == 3
            await owner.cancel_task((await owner.call_tool("up_forever", detach=True)).task_id)
        if revision == MODERN:
            with HttpPeer(one.url, MODERN, {"extensions": {PREFIX + "tasks": {}}}, "a") as peer:
                peer.start(
                    "subscriptions/listen", {"notifications": {"taskIds": [started.task_id]}}
                )
                status = peer.hear("notifications/tasks")
                assert (status["taskId"], status["status"]) == (started.task_id, "completed")


@eras
async def test_server_everything(gateway, revision):
    heard, changes = [], asyncio.Queue()
    options = {
        "on_progress": lambda done, *_: heard.append(done),
        "on_sample": lambda request: "Sampled text",
        "on_elicit": lambda question: {"name": "Li Lei"},
        "on_change": lambda *change: changes.put_nowait(change),
    }
    async with Client(gateway(e=[node(), EVERYTHING]).url, revision=revision, **options) as client:

        async def call(name, **arguments):
            return (await client.call_tool(f"e_{name}", arguments)).text

        assert "8" in await call("get-sum", a=5, b=3)
        await call("trigger-long-running-operation", duration=0.1, steps=2)
        assert heard == [1, 2]
        assert "Sampled text" in await call("trigger-sampling-request", prompt="?")
        assert "Li Lei" in await call("trigger-elicitation-request")
        assert "成都" in (await client.get_prompt("e_args-prompt", {"city": "成都"})).text
        assert await client.complete("e_completable-prompt", "department", "Eng") == ["Engineering"]
        template = (await client.list_resource_templates())[0].uri_template
        assert (await client.read_resource(template.replace("{resourceId}", "1"))).text
        await client.subscribe(uri := (await client.list_resources())[0].uri)
        await call("toggle-subscriber-updates")
        while await changes.get() != ("resource", uri):
            pass


def test_the_official_clients_reach_an_mcpservers_file_over_http(tmp_path):
    entry = {"command": node(), "args": [str(EVERYTHING)]}
    servers = {"全部": entry, "off": entry | {"disabled": True}}
    (file := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    with serve_http(file) as process:
        for client in CLIENTS:
            found = call_with(client, [["QuanBu_echo", {"message": "你好"}]], process.url)
            assert found["texts"] == ["Echo: 你好"]
        assert list(health(process)["upstreams"]) == ["全部"]


@eras
def test_a_url_is_bridged_to_stdio(url, revision):
    with serve_stdio(url) as process:
        assert text(StdioPeer(process, revision).call("add", a=5, b=3)) == "8"


def test_the_example(tmp_path):
    env = {"WIKI_TOKEN": "x", "PATH": os.pathsep.join([os.path.dirname(FERRULE[0]), os.defpath])}
    example = (ROOT / "examples/gateway/config.toml").read_text().replace("../demo", str(DEMO))
    config = configured(tmp_path, example.replace("9100", str(free_port())))
    with serve_stdio(config, env=env) as process:
        assert text(StdioPeer(process).call("demo_add", a=5, b=3)) == "8"
