"""A provider that is stuck refuses its own calls, and the others do not notice."""

import asyncio

import pytest

from ferrule import Client, ProtocolError, ToolError

from support.http import Reply
from support.processes import DEMO, FERRULE, SERVERS, configured, serve_http
from support.services import paused

pytestmark = pytest.mark.slow


def get(process, path):
    reply = Reply("GET", process.url.removesuffix("mcp") + path)
    return reply.status, reply.json


async def test_1100_calls_to_a_paused_upstream_leave_room_for_the_others(tmp_path):
    with serve_http(DEMO) as slow:
        healthy = [str(part) for part in (*FERRULE[1:], "run", DEMO, "--transport", "stdio")]
        tables = f"""
        upstreams.slow.url = '{slow.url}'
        upstreams.healthy = {{ command = '{FERRULE[0]}', args = {healthy} }}
        """
        with serve_http(configured(tmp_path, tables)) as gateway:
            async with Client(gateway.url) as client:

                def add(upstream):
                    return client.call_tool(f"{upstream}_add", {"a": 5, "b": 3})

                assert [(await add(name)).data for name in ("slow", "healthy")] == [8, 8]
                with paused(slow):
                    calls = [asyncio.create_task(add("slow")) for _ in range(1100)]
                    ended = asyncio.as_completed(calls)
                    for _ in range(350):
                        with pytest.raises(ProtocolError, match=r"did not run, because .* busy"):
                            await next(ended)
                    results = await asyncio.gather(*(add("healthy") for _ in range(200)))
                    assert [result.data for result in results] == [8] * 200
                    states = {"slow": "saturated", "healthy": "up"}
                    assert get(gateway, "health")[1] == {"status": "degraded", "upstreams": states}
                    assert get(gateway, "ready")[0] == 200
                assert [(await call).data for call in ended] == [8] * 750
                assert (await add("slow")).data == 8
            gateway.logged("Upstream slow takes calls again")
    assert gateway.log.count("Upstream slow has 750 unfinished calls") == 1


@pytest.mark.parametrize("asks_by_tool", [False, True])
async def test_asking_about_a_paused_upstreams_task_uses_only_its_share(tmp_path, asks_by_tool):
    with serve_http(SERVERS / "jobs.py", "--store", f"sqlite:///{tmp_path}/slow.db") as slow:
        tables = f"limits.calls = 40\nupstreams.slow.url = '{slow.url}'"
        with serve_http(configured(tmp_path, tables, "jobs.py")) as gateway:
            async with Client(gateway.url) as client:
                remote = (await client.call_tool("slow_forever", detach=True)).task_id
                local = (await client.call_tool("forever", detach=True)).task_id

                def ask(id):
                    if asks_by_tool:
                        return client.call_tool("task_status", {"task_id": id})
                    return client.get_task(id)

                with paused(slow):
                    calls = [asyncio.create_task(ask(remote)) for _ in range(36)]
                    ended = asyncio.as_completed(calls)
                    for _ in range(8):
                        with pytest.raises(ProtocolError, match=r"did not run, because .* busy"):
                            await next(ended)
                    assert (await client.call_tool("add", {"a": 5, "b": 3})).data == 8
                    assert "working" in str(await ask(local))
                    report = {"status": "degraded", "upstreams": {"slow": "saturated"}}
                    assert get(gateway, "health")[1] == report
                await asyncio.gather(*ended)


async def test_64_hung_calls_of_a_def_tool_leave_the_sources_working(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.md").write_text("text")
    gate = tmp_path / "gate"
    with serve_http(configured(tmp_path, "files.root = 'docs'", "jobs.py")) as process:
        async with Client(process.url) as client:
            assert get(process, "ready") == (200, {"status": "ready"})
            while process.log.count("began hung") < 64:  # A call may time out before it begins.
                calls = [client.call_tool("hung_call", {"gate": gate}) for _ in range(64)]
                errors = await asyncio.gather(*calls, return_exceptions=True)
                assert ToolError in set(map(type, errors))
            for _ in range(3):
                with pytest.raises(ProtocolError, match="all its threads are held"):
                    await client.call_tool("add", {"a": 5, "b": 3})
            assert (await client.call_tool("read_markdown", {"path": "a.md"})).text == "text"
            assert [one.name for one in await client.list_resources()] == ["a.md"]
            named = {"providers": {"the server": "stuck"}}
            assert get(process, "ready") == (503, {"status": "stuck", **named})
            assert get(process, "health") == (200, {"status": "degraded", **named})

            gate.touch()
            await asyncio.to_thread(process.logged, "has a free thread again")
            assert (await client.call_tool("add", {"a": 5, "b": 3})).data == 8
            assert (get(process, "ready")[0], get(process, "health")[1]) == (200, {"status": "ok"})
    assert process.log.count("no free thread: all 64 (limits.threads)") == 1
