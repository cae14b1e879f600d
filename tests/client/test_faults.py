"""Old, broken and restarting servers."""

import asyncio
import itertools
import json
import socket
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from ferrule import Client, Limits, ProtocolError, SetupError, TransportError

from support.fake import HTML, STREAM, TOOL, Fake, error, event, on
from support.processes import FERRULE, PATIENCE, SERVERS, Process, serve_http

MODERN = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}


def broken(fault):
    return [sys.executable, SERVERS / "broken_stdio.py", fault]


async def hello(target, **options):
    async with Client(target, **options) as client:
        return (await client.call_tool("hello")).text


async def failure(work):
    with pytest.raises(TransportError) as caught:
        await work
    return caught.value


@pytest.mark.parametrize(
    "reply",
    [
        error(-32601),
        error(-32602),
        error(-32000),
        (400, {}, b""),
        (500, {}, b""),
        {"result": {}},
        "silence",
    ],
)
async def test_an_old_server_gets_initialize(reply):
    with Fake(on("server/discover", reply)) as fake:
        assert await hello(fake.url, timeout=1 if reply == "silence" else 30) == "hi"
    assert fake.methods == [
        "server/discover",
        "initialize",
        *["server/discover"] * (reply == "silence"),
        "notifications/initialized",
        "tools/call",
    ]
    assert fake.requests[-1].verb == "DELETE"


@pytest.mark.parametrize(
    "fault", ["none", "deaf-to-discover", "dies-on-discover", "junk", "insists"]
)
async def test_an_old_stdio_server_gets_initialize(fault):
    assert await hello(broken(fault), timeout=2) == "hi"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((401, {}, b""), "401.*credentials"),
        ((421, {}, b"Invalid Host header"), "421.*Invalid Host header.*allowed hosts"),
        ((502, HTML, b"<html><title>Bad Gateway</title>"), "502.*proxy could not reach"),
        (
            (302, {"Location": "https://sso.example.test/?key=hunter2"}, b""),
            "redirects to https://sso",
        ),
        (
            (400, {}, error(-32022, data={"supported": ["2099-01-01"]})),
            "No protocol version in common.*2099",
        ),
        ((400, {}, error(-32020, "Bad header.")), "Bad header"),
    ],
)
async def test_other_refusals_are_reported_with_no_fallback(reply, words):
    with (
        Fake(lambda request: reply) as fake,
        pytest.raises((TransportError, ProtocolError), match=words) as caught,
    ):
        await hello(fake.url.replace("//", "//user:hunter2@") + "?key=hunter2")
    assert fake.methods == ["server/discover"]
    assert "hunter2" not in str(caught.value)
    assert reply[0] == 400 or (fake.url in str(caught.value) and caught.value.status == reply[0])


async def test_an_html_page_a_closed_port_and_a_missing_program():
    with Fake(lambda request: (200, HTML, b"<title>Sign in</title>")) as fake:
        assert "'Sign in'. It sent an HTML page" in str(await failure(hello(fake.url)))
    refused = await failure(hello(fake.url))
    assert (fake.url in str(refused), "refused" in str(refused), refused.may_have_run) == (
        True,
        True,
        False,
    )
    assert "Cannot start 'no-such-program'" in str(await failure(hello(["no-such-program"])))


async def test_a_redirect_within_the_origin_is_followed_once():
    with Fake(lambda request: request.path == "/old" and (307, {"Location": "/mcp"}, b"")) as fake:
        assert await hello(f"{fake.origin}/old") == "hi"
    assert [request.path for request in fake.requests].count("/old") == 1


async def test_a_pinned_revision_is_kept_to():
    with Fake() as fake:
        async with Client(fake.url, revision="2025-03-26") as client:
            assert (client.revision, fake.methods[0]) == ("2025-03-26", "initialize")
    error = await failure(hello(broken("none"), revision="2025-11-25"))
    assert "set to use only 2025-11-25" in str(error)
    assert "set to use only" in str(await failure(hello(broken("none"), revision="2026-07-28")))
    with pytest.raises(SetupError, match="Did you mean '2025-11-25'"):
        await hello(broken("none"), revision="2025-11-26")


@pytest.mark.parametrize(
    ("fault", "words"),
    [("crash", "(?s)code 1.*No module named"), ("dies-in-call", "(?s)code 7.*out of memory")],
)
async def test_a_child_that_exits_gives_its_code_and_stderr(fault, words):
    with pytest.raises(TransportError, match=words):
        await hello(broken(fault), timeout=1000)


@pytest.mark.parametrize("fault", ["launcher", "stubborn"])
async def test_closing_ends_the_whole_process_tree(fault):
    async with Client(broken(fault)) as client:
        tree = [psutil.Process(int(pid)) for pid in (await client.call_tool("hello")).text.split()]
    _, alive = psutil.wait_procs(tree, PATIENCE)
    assert [one for one in alive if one.status() != psutil.STATUS_ZOMBIE] == []


async def test_closing_ends_a_start_that_hangs():
    sent = asyncio.Event()
    client = Client(broken("silent"), timeout=1000, trace=lambda record: sent.set())
    opening = asyncio.create_task(client.__aenter__())
    await sent.wait()
    await client.close()
    assert "closed" in str(await failure(opening))


def endless(chunk):
    return lambda request: request.rpc == "tools/call" and (200, STREAM, itertools.repeat(chunk))


@pytest.mark.parametrize(
    ("quirk", "words"),
    [
        (on("tools/call", "silence"), "did not answer tools/call"),
        (on("tools/call", "hang up"), "broke"),
        (on("tools/call", {"result": {"content": "\ud83d"}}), "cannot be read"),
        (on("tools/call", (200, STREAM, b": nothing\n\n")), "closed the stream"),
        (on("tools/call", (200, {}, b"{")), "no JSON-RPC reply"),
        (on("tools/call", (200, {}, b" " * 200_000)), "limits.message_bytes"),
        (on("tools/call", {"id": "another", "result": {}}), "no JSON-RPC reply"),
        (endless(b": chatter\n\n" * 1000), "did not answer"),
        (endless(b"data: more" * 5000), "limits.message_bytes"),
        (on("notifications/initialized", "silence"), "did not answer notifications/initialized"),
    ],
)
async def test_a_misbehaving_server_never_hangs_the_client_or_is_called_twice(quirk, words):
    with Fake(quirk) as fake:
        assert words in str(
            await failure(hello(fake.url, timeout=0.5, limits=Limits(message_bytes=100_000)))
        )
    assert fake.methods
    assert fake.methods.count("tools/call") <= 1


@pytest.mark.parametrize(
    ("page", "words"),
    [
        (lambda id: {"tools": [], "nextCursor": "same"}, "repeats the cursor"),
        (lambda id: {"tools": [], "nextCursor": str(id)}, "over 1000 pages"),
        (lambda id: {"tools": "none"}, "no list of tools"),
    ],
)
async def test_paging_is_bounded(page, words):
    with Fake(lambda request: request.rpc == "tools/list" and {"result": page(request.id)}) as fake:
        async with Client(fake.url) as client:
            assert words in str(await failure(client.list_tools()))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (
            {"resultType": "input_required", "inputRequests": {"r": {"method": "roots/list"}}},
            "limits.rounds",
        ),
        ({"resultType": "input_required", "inputRequests": [1]}, "malformed"),
        ({"resultType": "surprise"}, "unknown resultType"),
    ],
)
async def test_modern_rounds_are_bounded_and_checked(result, words):
    with Fake(
        lambda request: MODERN if request.rpc == "server/discover" else {"result": result}
    ) as fake:
        assert words in str(await failure(hello(fake.url, roots=[])))


async def test_a_forgotten_session_is_opened_again_once_for_all_waiting_calls():
    with Fake() as fake:
        async with Client(fake.url) as client:
            fake.sessions.clear()
            results = await asyncio.gather(*(client.call_tool("hello") for _ in range(10)))
            assert ([one.text for one in results], fake.methods.count("initialize")) == (
                ["hi"] * 10,
                2,
            )
            fake.quirk = on("tools/call", (404, {}, b""))
            assert "sticky routing" in str(await failure(client.call_tool("hello")))
            assert fake.methods.count("initialize") == 3


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
async def test_calls_and_subscriptions_go_on_after_a_restart(revision):
    changes = asyncio.Queue()
    with serve_http(SERVERS / "sample.py", env={"FERRULE_SECRET": "first" * 4}) as first:
        url = first.url
        client = await Client(
            url, revision=revision, on_change=lambda *one: changes.put_nowait(one)
        ).__aenter__()
        await client.subscribe("notes://today")
    argv = [
        *FERRULE,
        "run",
        SERVERS / "sample.py",
        "--transport",
        "http",
        "--port",
        urlsplit(url).port,
    ]
    with Process(*argv, env={"FERRULE_SECRET": "second" * 4}) as second:
        assert second.url == url
        assert (await client.call_tool("add", {"a": 5, "b": 3})).data == 8
        while await changes.get() != ("resource", "notes://today"):
            pass  # That one says that an update may have been missed.
        await client.call_tool("touch", {"uri": "notes://today"})
        while await changes.get() != ("resource", "notes://today"):
            pass
        await client.close()


async def test_a_legacy_stream_is_resumed_from_its_last_event():
    def quirk(request):
        if request.rpc == "tools/call":
            request.server.call = request.id
            return 200, STREAM, b"id: 1\nretry: 10\ndata:\n\nid: never finished\n"
        if request.headers["Last-Event-ID"] == "1":
            return 200, STREAM, b"id: 2\ndata:\n\n"
        if request.headers["Last-Event-ID"] == "2":
            return (
                200,
                STREAM,
                event(
                    {
                        "id": request.server.call,
                        "result": {"content": [{"type": "text", "text": "late"}]},
                    }
                ),
            )
        return None

    with Fake(quirk) as fake:
        assert await hello(fake.url) == "late"
    assert fake.methods.count("tools/call") == 1


async def test_a_2024_server_cannot_send_our_credentials_elsewhere():
    with socket.create_server(("127.0.0.1", 0)) as other:
        endpoint = b"event: endpoint\ndata: http://127.0.0.1:%d/\n\n" % other.getsockname()[1]
        with Fake(
            lambda request: (200, STREAM, endpoint) if request.verb == "GET" else (405, {}, b"")
        ) as fake:
            assert "another origin" in str(
                await failure(hello({"url": fake.url, "type": "sse"}, auth="t"))
            )


async def test_a_trace_shows_headers_and_timing_but_no_secret():
    records = []
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    with Fake(tools=[TOOL | {"inputSchema": schema}]) as fake:
        async with Client(
            fake.url, auth="hunter2", headers={"X-Api-Key": "hunter2"}, trace=records.append
        ) as client:
            await client.list_tools()
            await client.call_tool(
                "hello",
                {"user": "li", "db": {"Password": "hunter2"}, "copy": '{"token": "hunter2"}'},
            )
    assert fake.requests[0].headers["Authorization"] == "Bearer hunter2"
    text = json.dumps(records)
    assert "hunter2" not in text
    assert next(iter(fake.sessions)) not in text
    for shown in (
        '"Authorization": "[redacted]"',
        '"elapsed_ms"',
        '"user": "li"',
        json.dumps(schema),
    ):
        assert shown in text


@pytest.mark.parametrize("status", [400, 404])
async def test_a_tools_own_refusal_is_not_taken_for_a_lost_session(status):
    with Fake(
        on("tools/call", (status, {}, error(1, "The checkout session would not close.")))
    ) as fake:
        with pytest.raises(ProtocolError, match="checkout"):
            await hello(fake.url)
        assert fake.methods.count("tools/call") == 1


async def test_a_failure_after_the_first_round_may_have_run():
    def quirk(request):
        if "requestState" in request.params:
            return 401, {}, b""
        asking = {"result": {"resultType": "input_required", "requestState": "s"}}
        return MODERN if request.rpc == "server/discover" else asking

    with Fake(quirk) as fake:
        assert (await failure(hello(fake.url))).may_have_run


async def test_a_handshake_that_broke_off_is_begun_again():
    with Fake() as fake:
        async with Client(fake.url) as client:
            fake.sessions.clear()
            fake.quirk = on("notifications/initialized", (502, {}, b""))
            assert (await failure(client.call_tool("hello"))).status == 502
            fake.quirk = lambda request: None
            await client.call_tool("hello")
    assert fake.methods[-3:] == ["initialize", "notifications/initialized", "tools/call"]


async def test_an_undecodable_reply_on_stdio_fails_its_call_at_once():
    assert "cannot be read" in str(await failure(hello(broken("cut-emoji"), timeout=1000)))


async def test_any_404_in_a_session_leads_to_one_new_handshake():
    replies = iter([(404, {}, error(-32000, "Gone."))])
    with Fake(lambda request: next(replies, None) if request.rpc == "tools/call" else None) as fake:
        with pytest.raises(ProtocolError, match="Gone"):
            await hello(fake.url)
        assert (fake.methods.count("initialize"), fake.methods.count("tools/call")) == (2, 1)


async def test_what_a_server_has_not_declared_is_not_asked_for():
    with Fake() as fake:
        async with Client(fake.url) as client:
            assert await client.list_prompts() == []
        assert "initialize" in fake.methods
        assert "prompts/list" not in fake.methods


async def test_a_dropped_modern_request_is_sent_again_unless_it_calls_a_tool():
    found = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    with Fake(
        lambda asked: found if asked.rpc == "server/discover" else (200, STREAM, b"")
    ) as fake:
        async with Client(fake.url) as client:
            await failure(client.list_tools())
            await failure(client.call_tool("hello"))
        assert fake.methods[1:] == ["tools/list", "tools/list", "tools/call"]
