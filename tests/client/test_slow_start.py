"""A server that starts after the wait for `server/discover` is used like one that is quick."""

import asyncio
import sys

import pytest

from ferrule import Client, TransportError

from support.fake import Fake
from support.peers import MODERN
from support.processes import FERRULE, ROOT, SERVERS, python_peer

pytestmark = pytest.mark.slow

LATE = [sys.executable, SERVERS / "late.py"]
BROKEN = [sys.executable, SERVERS / "broken_stdio.py"]


async def test_a_server_of_both_eras_is_used_as_a_modern_one():
    changes = asyncio.Queue()
    target = [*LATE, *FERRULE, "run", SERVERS / "sample.py"]
    async with Client(target, on_change=lambda *change: changes.put_nowait(change)) as client:
        assert client.revision == MODERN
        await client.subscribe("notes://today")
        await client.call_tool("toggle", {"kind": "prompts"})
        await client.call_tool("touch", {"uri": "notes://today"})
        # The legacy session that `initialize` began must not repeat a change.
        assert [await changes.get(), await changes.get()] == [
            ("prompts", None),
            ("resource", "notes://today"),
        ]


async def test_the_official_server_is_used_as_a_modern_one():
    target = [*LATE, python_peer("mcp2"), ROOT / "tests/peers/python_server.py"]
    async with Client(target) as client:
        assert client.revision == MODERN
        assert (await client.call_tool("add", {"a": 5, "b": 3})).data == 8


@pytest.mark.parametrize("fault", ["none", "dies-on-discover", "insists", "bound", "strict"])
async def test_a_server_that_is_old_or_bound_by_initialize_is_used_as_a_legacy_one(fault):
    async with Client([*LATE, *BROKEN, fault]) as client:
        assert (client.revision, (await client.call_tool("hello")).text) == ("2025-06-18", "hi")


async def test_a_crash_is_reported_although_the_second_start_runs_out_of_time():
    with pytest.raises(TransportError, match="Cannot reach the database"):
        await Client([*LATE, *BROKEN, "crashes-late"], timeout=10).__aenter__()


@pytest.mark.parametrize("ending", [None, "silence"])
async def test_over_http_the_unused_session_is_ended(ending):
    found = {"result": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}}

    def quirk(request):
        if request.rpc == "server/discover":
            return found if request.server.sessions else "silence"
        if request.verb == "DELETE":
            return ending
        return {"result": {"tools": []}} if request.rpc == "tools/list" else None

    with Fake(quirk) as fake:
        async with Client(fake.url, timeout=1000) as client:
            assert (client.revision, await client.list_tools()) == (MODERN, [])
    sent = [(one.rpc or one.verb, "Mcp-Session-Id" in one.headers) for one in fake.requests]
    assert sent == [
        ("server/discover", False),
        ("initialize", False),
        ("server/discover", False),
        ("DELETE", True),
        ("tools/list", False),
    ]
