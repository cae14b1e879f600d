"""What each of Ferrule's writers really writes, now and in the first release."""

import asyncio
import json

import pytest

from ferrule import Client, ToolError, TransportError
from ferrule.client.watched_client import WatchedClient
from ferrule.inspector.timeline.parts import parts_of

from support import fake
from support.processes import FERRULE, ROOT, SERVERS, configured, run, serve_http
from support.traces import calls, read_into, reply_text

TALKATIVE = SERVERS / "talkative.py"
RELEASED = ROOT / "tests/stored/traces-1"


@pytest.fixture(scope="module")
def url():
    with serve_http(TALKATIVE) as server:
        yield server.url


def statuses(timeline):
    return [(row.name, row.status) for row in calls(timeline)]


@pytest.mark.parametrize("revision", [None, "2025-06-18"])
async def test_concurrent_http_calls_keep_their_own_headers_and_progress(timeline, url, revision):
    async with WatchedClient(url, revision=revision, auth="hunter2", trace=timeline.add) as client:
        await asyncio.gather(*(client.call_tool("count", {"to": to}) for to in (5, 1, 3)))
    assert len(calls(timeline)) == 3
    for row in calls(timeline):
        parts = parts_of(row, timeline.records(row))
        (head, sent), (status, _) = parts.sent, parts.received
        to = sent["message"]["params"]["arguments"]["to"]
        assert (head["http"], status["http"]) == (f"POST {url}", "200 OK")
        assert head["headers"]["Authorization"] == "[redacted]"
        assert head["exchange"] == status["exchange"]
        assert reply_text(timeline, row) == f"数到 {to}"
        methods = [one["message"]["method"] for one in parts.notifications]
        assert 1 <= methods.count("notifications/progress") <= to


async def test_a_question_over_the_old_transport_has_its_own_row(timeline, url):
    target = {"url": url.replace("/mcp", "/sse"), "type": "sse"}
    answer = {"value": "red"}
    async with WatchedClient(target, on_elicit=lambda _: answer, trace=timeline.add) as client:
        await client.call_tool("ask")
    found = [(row.sender, row.method, row.status) for row in timeline.rows if row.kind == "request"]
    assert found[-2:] == [("client", "tools/call", "ok"), ("server", "elicitation/create", "ok")]


async def test_a_proxys_error_page_belongs_to_its_call(timeline):
    with fake.Fake(fake.on("tools/call", (502, fake.HTML, b"<h1>No upstream</h1>"))) as server:
        async with WatchedClient(server.url, trace=timeline.add) as client:
            with pytest.raises(TransportError):
                await client.call_tool("hello")
    [row] = calls(timeline)
    assert (row.status, row.code, row.reason) == ("error", "502", "Bad Gateway")
    assert "<h1>No upstream</h1>" in [one.get("text") for one in timeline.records(row)]


async def time_out_and_die(client):
    async with client:
        with pytest.raises(TransportError):
            await client.call_tool("wait", {"seconds": 60}, timeout=0.1)
        with pytest.raises(TransportError):
            await client.call_tool("die")


async def test_the_inspector_learns_why_no_reply_came(timeline):
    await time_out_and_die(WatchedClient(TALKATIVE, trace=timeline.add))
    assert statuses(timeline) == [("wait", "unanswered"), ("die", "unanswered")]
    assert "exited with code 7" in calls(timeline)[1].reason
    assert [row.code for row in timeline.rows if row.kind == "exit"] == ["7"]


async def test_a_programs_trace_gets_only_the_kinds_of_the_first_release():
    records = []
    await time_out_and_die(Client(TALKATIVE, trace=records.append))
    assert {len(one.keys() & {"message", "text", "stderr", "http"}) for one in records} == {1}


async def test_two_servers_of_a_host_share_one_file(timeline, tmp_path):
    out = tmp_path / "host.jsonl"
    argv = [*FERRULE, "trace", "--out", out, "--", *FERRULE, "run", TALKATIVE]
    async with Client(argv) as first, Client(argv) as second:
        await asyncio.gather(
            first.call_tool("count", {"to": 3}),
            second.call_tool("login", {"user": "ann", "password": "hunter2"}),
        )
    read_into(timeline, out.read_bytes())
    texts = {row.name: reply_text(timeline, row) for row in calls(timeline)}
    assert texts == {"count": "数到 3", "login": "ann"}
    assert any("Logging ann in" in row.name for row in timeline.rows if row.kind == "stderr")
    assert b"hunter2" not in out.read_bytes()


@pytest.mark.parametrize(
    ("command", "method"),
    [(["call", "count", "to=1"], "tools/call"), (["doctor"], "tools/list")],
    ids=["call", "doctor"],
)
def test_a_commands_own_trace(timeline, url, command, method):
    done = run(*FERRULE, command[0], url, *command[1:], "--trace", "--json")
    read_into(timeline, done.stderr.encode())
    assert {row.status for row in timeline.rows if row.method == method} == {"ok"}
    assert not [row for row in timeline.rows if row.status == "pending"]


async def test_an_audit_log_says_who_called_what_and_why_it_failed(timeline, tmp_path):
    token = "0123456789abcdef" * 2
    settings = f"audit.path = 'audit.jsonl'\nauth.tokens.ann.token = '{token}'"
    with serve_http(configured(tmp_path, settings, "talkative.py")) as server:
        async with Client(server.url, auth=token) as client:
            with pytest.raises(ToolError):
                await client.call_tool("fail")
    data = (tmp_path / "audit.jsonl").read_bytes()
    [row] = read_into(timeline, data).rows
    assert (row.sender, row.name, row.reason) == ("ann", "fail", "库存不足 <b>none left</b>")
    assert row.milliseconds == json.loads(data)["duration_ms"]


def test_a_released_trace_of_two_servers_at_once(timeline):
    read_into(timeline, (RELEASED / "host.jsonl").read_bytes())
    assert [(row.status, reply_text(timeline, row)) for row in calls(timeline)] == [
        ("ok", "waited 0.3"),
        ("ok", "waited 0.6"),
        ("ok", "ann"),
        ("unanswered", None),
    ]


def test_a_released_trace_over_http(timeline):
    read_into(timeline, (RELEASED / "client.jsonl").read_bytes())
    assert statuses(timeline) == [("count", "ok"), ("fail", "error")]
    for row in calls(timeline):
        lines = [one["http"] for one in timeline.records(row) if "http" in one]
        assert lines == ["POST http://127.0.0.1:8000/mcp", "200 OK"]


def test_a_released_audit_log(timeline):
    read_into(timeline, (RELEASED / "audit.jsonl").read_bytes())
    assert [(row.sender, row.name, row.status) for row in timeline.rows] == [
        ("alice", "count", "ok"),
        ("alice", "fail", "error"),
        ("bob", "fail", "refused"),
    ]
