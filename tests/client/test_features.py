"""What the client can do, alike on every era and transport."""

import asyncio
import datetime
import uuid

import pytest

from ferrule import Client, Context, Declined, ProtocolError, Server, ToolError, TransportError


async def test_tools_resources_and_prompts(connect):
    async with connect() as client:
        assert (client.info.name, client.info.instructions) == ("sample", "Be brief.")
        add = (await client.list_tools())[0]
        assert (add.name, add.input_schema.required, add.annotations.read_only_hint) == (
            "add",
            ["a", "b"],
            True,
        )
        result = await client.call_tool("add", {"a": 5, "b": 3})
        assert (result.text, result.data, result.content) == (
            "8",
            8,
            [{"type": "text", "text": "8"}],
        )
        assert (await client.call_tool("query", {"region": " 华东"})).text == " 华东"
        assert (await client.call_tool("media")).content[1].mime_type == "image/png"
        assert (await client.list_resources())[0].uri == "notes://today"
        assert (await client.read_resource("notes://today")).text == "Sunny."
        assert (await client.list_prompts())[0].arguments[0].name == "code"
        assert (await client.get_prompt("review", {"code": 7})).text == "Review 7"
        with pytest.raises(ToolError, match="Did you mean 'text'"):
            await client.call_tool("echo", {"txt": ""})
        assert (await client.call_tool("echo", check=False)).is_error
        with pytest.raises(ProtocolError, match="Unknown tool"):
            await client.call_tool("nothing")
        sums = await asyncio.gather(
            *(client.call_tool("add", {"a": n, "b": 1}) for n in range(200))
        )
        assert [one.data for one in sums] == list(range(1, 201))


async def test_callbacks(connect, tmp_path):
    heard = []

    async def on_progress(*report):
        await asyncio.sleep(0)
        heard.append(report)

    def on_elicit(question):
        return True if question.url else {"city": "成都", "day": "2026-01-02"}

    async def on_sample(request):
        return request.system_prompt

    logs = []
    async with connect(
        on_log=logs.append, on_elicit=on_elicit, on_sample=on_sample, roots=[tmp_path]
    ) as client:
        await client.call_tool("report", on_progress=on_progress)
        assert heard == [(1, 2, "working"), (2, 2, "working")]
        assert [(one.level, one.data, one.logger) for one in logs] == [
            ("warning", {"rows": 2}, "db")
        ]
        assert (
            await client.call_tool("plan")
        ).text == f"Friday, 1, Be a guide., ['{tmp_path.as_uri()}']"


async def test_refusals_and_a_callbacks_own_exception(connect):
    answers = [None, Declined("cancel"), KeyError("mine")]

    def on_elicit(question):
        if answer := answers.pop(0):
            raise answer

    async with connect(on_elicit=on_elicit) as client:
        assert [(await client.call_tool("plan")).text for _ in range(2)] == ["decline", "cancel"]
        with pytest.raises(KeyError, match="mine"):
            await client.call_tool("plan")
        with pytest.raises(ZeroDivisionError):
            await client.call_tool("report", on_progress=lambda *_: 1 / 0)


async def test_changes_reach_the_callback_and_clear_the_cache(connect):
    changes, sent = asyncio.Queue(), []
    async with connect(
        on_change=lambda *change: changes.put_nowait(change), trace=sent.append
    ) as client:

        def reads():
            return sum(one.get("message", {}).get("method") == "resources/read" for one in sent)

        await client.subscribe("notes://today")
        for _ in range(2):
            await client.read_resource("notes://today")
        assert reads() == (1 if client.revision == "2026-07-28" else 2)
        await client.call_tool("touch", {"uri": "notes://today"})
        assert await changes.get() == ("resource", "notes://today")
        before = reads()
        await client.read_resource("notes://today")
        assert reads() == before + 1
        await client.unsubscribe("notes://today")
        await client.call_tool("touch", {"uri": "notes://today"})
        await client.call_tool("toggle", {"kind": "prompts"})
        assert await changes.get() == ("prompts", None)


@pytest.mark.parametrize("how", ["timeout", "cancel"])
async def test_the_server_is_told_of_a_call_that_is_given_up(connect, how):
    flag, began = uuid.uuid4().hex, asyncio.Event()
    async with connect() as client:
        timeout = 0.3 if how == "timeout" else None
        call = asyncio.create_task(
            client.call_tool(
                "hang", {"flag": flag}, timeout=timeout, on_progress=lambda *_: began.set()
            )
        )
        await began.wait()
        if how == "cancel":
            call.cancel()
        with pytest.raises(TimeoutError if how == "timeout" else asyncio.CancelledError):
            await call
        assert (await client.call_tool("await_flag", {"name": flag})).data is True


async def test_clients_close_in_any_order_from_any_task(connect):
    first, second = [await asyncio.create_task(connect().__aenter__()) for _ in range(2)]
    began = asyncio.Event()
    call = asyncio.create_task(
        first.call_tool("hang", {"flag": "closing"}, on_progress=lambda *_: began.set())
    )
    await began.wait()
    await asyncio.gather(first.close(), first.close())
    with pytest.raises(TransportError, match="closed") as caught:
        await call
    assert caught.value.may_have_run
    assert (await second.call_tool("add", {"a": 1, "b": 1})).data == 2
    await second.close()
    with pytest.raises(TransportError, match="closed") as caught:
        await second.list_tools()
    assert not caught.value.may_have_run


async def test_an_exception_in_the_block_is_not_wrapped(connect):
    with pytest.raises(KeyError):
        async with connect():
            raise KeyError


async def test_pages_are_joined_and_a_cached_list_follows_changes():
    server, sent = Server("paged", page_size=2, cache_ttl=60), []
    for number in range(5):
        server.tool(lambda: None, name=f"t{number}")
    server.tool(lambda: server.remove_tool("t0"), name="shrink")
    async with Client(server, trace=sent.append) as client:
        assert len(await client.list_tools()) == 6
        count = len(sent)
        (await client.list_tools())[0].clear()
        assert ((await client.list_tools())[0].name, len(sent)) == ("t0", count)
        await client.call_tool("shrink")
        assert len(await client.list_tools()) == 5


async def test_progress_extends_the_wait_up_to_a_ceiling_and_a_question_stops_the_clock():
    server = Server("slow")

    @server.tool
    async def busy(ctx: Context):
        for done in range(10_000):
            ctx.progress(done)
            await asyncio.sleep(0.01)

    @server.tool
    def ask(ctx: Context):
        return ctx.elicit("?")

    async def slow_person(question):
        await asyncio.sleep(1.2)
        return "late"

    async with Client(
        server, revision="2025-11-25", timeout=0.5, max_timeout=1, on_elicit=slow_person
    ) as client:
        with pytest.raises(TimeoutError, match="max_timeout"):
            await client.call_tool("busy")
        assert (await client.call_tool("ask")).text == "late"


async def test_arguments_completions_and_results_that_really_have_a_result_key():
    server = Server("odd")
    server.tool(lambda day: {"result": day}, name="wrap")
    server.resource("a://{x}", complete={"x": ["one", "two"]})(lambda x: x)
    async with Client(server) as client:
        assert (await client.call_tool("wrap", {"day": datetime.date(2026, 1, 2)})).data == {
            "result": "2026-01-02"
        }
        (template,) = await client.list_resource_templates()
        assert await client.complete(template.uri_template, "x", "t") == ["two"]
        with pytest.raises(AttributeError, match="nmae"):
            _ = template.nmae


async def test_a_failing_lifespan_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        async with Client(Server("s", lifespan=lambda: 1 / 0)):
            pass
