import asyncio
import json
import sys

import pytest

from ferrule import Context, Host, ModelError, Server, SetupError, ToolError

from support.fake import HTML, TOOL, Fake
from support.model import Model, calls, chunk, refuses, reports, says
from support.processes import SERVERS
from support.services import free_port

KEY = "sk-hunter2-hunter2"
OLD = [sys.executable, SERVERS / "old.py"]


@pytest.fixture
def shop():
    server, together = Server("shop", instructions="Be exact."), asyncio.Barrier(2)
    server.began, server.ended = asyncio.Event(), asyncio.Event()

    @server.tool
    async def meet(name: str) -> str:
        await together.wait()
        return name

    @server.tool
    def fail() -> None:
        raise ToolError("Out of stock.")

    @server.tool(task=True)
    def long() -> str:
        return "长" * 100

    @server.tool
    def ask(ctx: Context) -> str:
        return f"{ctx.elicit('Who?')} {ctx.sample('Say hi', system='Short.', max_tokens=9)}"

    @server.tool
    async def hang() -> None:
        try:
            server.began.set()
            await asyncio.Future()
        finally:
            server.ended.set()

    return server


def host(servers, model, **options):
    return Host(servers, base_url=model.url, api_key=KEY, **{"approve": lambda _: True} | options)


async def test_parallel_calls_run_together_and_text_streams(shop):
    events, both = [], calls(("shop_meet", {"name": "李雷"}), ("meet", {"name": "Han"}))
    with Model(both, reports) as model:
        async with host({"shop": shop}, model, on_event=events.append, system="Be kind.") as chat:
            assert await chat.ask("Meet") == "李雷 | Han"
    assert [event.text for event in events if event.kind == "text"] == list("李雷 | Han")
    assert [event.kind for event in events if event.get("tool")] == ["call"] * 2 + ["result"] * 2
    system, user = model.asked[0]["messages"]
    assert (system["content"][:8], system["content"][-9:], user["content"]) == (
        "Be kind.",
        "Be exact.",
        "Meet",
    )
    assert model.requests[-1].headers["Authorization"] == f"Bearer {KEY}"


async def test_what_goes_wrong_in_a_call_goes_back_to_the_model(shop):
    wanted = [("shop_fail", ""), ("shop_meet", '{"name": '), ("shop_meet", "[1]"), ("shop_met", {})]
    wanted += [("shop_meet", {"nmae": 1}), ("shop_hang", {}), ("shop_long", {})]
    options = {"approve": lambda asked: asked.tool != "hang", "max_result": 90}
    with Model(calls(*wanted), reports) as model:
        async with host({"shop": shop}, model, **options) as chat:
            results = (await chat.ask("Go")).split(" | ")
    expected = [
        "Error: Out of stock.",
        "not one JSON object",
        "not one JSON object",
        "'shop_meet'?",
    ]
    expected += ["Did you mean 'name'?", "did not approve", "长\n[Cut here: 10 more"]
    assert [
        words for words, result in zip(expected, results, strict=True) if words not in result
    ] == []
    assert not shop.began.is_set()


async def test_nothing_runs_without_approval(shop):
    with Model(calls(("shop_hang", {})), reports) as model:
        async with host({"shop": shop}, model, approve=None) as chat:
            assert "did not approve" in await chat.ask("Go")


async def test_calls_without_an_index_or_an_id_are_told_apart(shop):
    def whole(name, **more):
        function = {"name": "shop_meet", "arguments": json.dumps({"name": name})}
        return chunk({"tool_calls": [{"function": function, **more}], "reasoning_content": name})

    for first, second in [({"id": "a"}, {"id": "b"}), ({"index": 0}, {"index": 1})]:
        with Model(
            [whole("x", **first), whole("y", **second), chunk({}, "stop")], reports
        ) as model:
            async with host({"shop": shop}, model) as chat:
                assert await chat.ask("Go") == "x | y"
        assert model.asked[1]["messages"][2]["reasoning_content"] == "xy"


@pytest.mark.parametrize("consents", [True, False])
async def test_a_server_asks_the_person_and_with_consent_the_model(shop, consents):
    script = [calls(("shop_ask", {})), *[says("hi")] * consents, reports]
    options = {
        "approve": lambda asked: asked.kind == "call" or consents,
        "on_elicit": lambda question: f"{question.server}: {question.message}",
    }
    with Model(*script) as model:
        async with host({"shop": shop}, model, **options) as chat:
            answer = await chat.ask("A private matter")
    if not consents:
        assert ("refused the sampling" in answer, len(model.asked)) == (True, 2)
        return
    assert answer == "shop: Who? hi"
    sampled = model.asked[1]
    assert [one["content"] for one in sampled["messages"]] == ["Short.", "Say hi"]
    assert (sampled["max_tokens"], "tools" in sampled) == (9, False)


async def test_a_cancelled_turn_stops_its_tools_and_the_chat_goes_on(shop):
    with Model(calls(("shop_fail", {}), ("shop_hang", {})), says("Still here")) as model:
        async with host({"shop": shop}, model) as chat:
            turn = asyncio.create_task(chat.ask("Go"))
            await shop.began.wait()
            turn.cancel()
            await shop.ended.wait()
            assert await chat.ask("And?") == "Still here"
    assert "cancelled this call" in model.asked[1]["messages"][-2]["content"]


async def test_rounds_are_capped(shop):
    with Model(calls(("shop_fail", {}))) as model:
        async with host({"shop": shop}, model, max_rounds=3) as chat:
            with pytest.raises(ModelError, match="after 3 rounds"):
                await chat.ask("Go")
            assert sum(message["role"] == "tool" for message in chat.messages) == 3


async def test_servers_come_and_go_and_change_between_turns(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    servers = {
        "shop": shop,
        "old": OLD,
        "down": f"http://127.0.0.1:{free_port()}/mcp",
        "typo": "x.py",
    }
    events = []
    with Model(
        calls(("old_exit", {})), reports, calls(("old_facts", {}), ("shop_new", {})), reports
    ) as model:
        async with host(servers, model, on_event=events.append) as chat:
            assert await chat.ask("1") == "Error: The MCP server old failed. The call may have run."
            shop.tool(lambda: "fresh", name="new")
            assert await chat.ask("2") == "None | fresh"
            facts = await chat._tool_loop.servers.tools["old_facts"].client.call_tool("facts")
    assert "PATH" in facts.data["env"]
    assert KEY not in str(facts)
    assert sorted(event.server for event in events if event.kind == "problem") == [
        "down",
        "old",
        "typo",
    ]


async def test_names_and_schemas_are_made_acceptable():
    node = {
        "type": "object",
        "properties": {"next": {"$ref": "#/$defs/Node"}, "tags": {"type": "array"}},
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"Node": node},
        "anyOf": [{"properties": {"x-id": {"type": "string", "x-mine": 1}}}],
        "properties": {"node": {"$ref": "#/$defs/Node", "description": "A tree."}},
    }
    theirs = ["查询.订单", "a.b", "a/b", "a b", "x" * 100]
    tools = [{"name": name, "inputSchema": schema} for name in theirs] + [TOOL | {"name": 1}]

    def call_all(request):
        return calls(*((tool["function"]["name"], {}) for tool in request["tools"]))

    with Fake(tools=tools) as fake, Model(call_all, reports) as model:
        async with host({"mcpServers": {"我的 店": {"url": fake.url}}}, model) as chat:
            await chat.ask("Go")
    assert sorted(one.params["name"] for one in fake.requests if one.rpc == "tools/call") == sorted(
        theirs
    )
    inner = {"next": {}, "tags": {"type": "array", "items": {}}}
    assert model.asked[0]["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "x-id": {"type": "string"},
            "node": {"type": "object", "properties": inner, "description": "A tree."},
        },
    }


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (refuses(401, f"Incorrect API key provided: {KEY[:12]}***"), "Check OPENAI_API_KEY"),
        (refuses(404, "It does not exist.", "model_not_found"), "Check --model"),
        (refuses(400, "Model Not Exist"), "Check --model"),
        (refuses(429, f"Too fast for {KEY} on this model"), "rate limit"),
        (refuses(400, "This model's maximum context length is 8 tokens."), "--max-result"),
        ([*calls(("shop_fail", "{}"))[:1], chunk({}, "length")], "cut its reply off"),
        (refuses(500, "Oops"), "HTTP 500, saying 'Oops'"),
        ((404, HTML, b"<html>Not Found"), "Check --base-url"),
        ((200, HTML, b"<html>Welcome"), "Check --base-url"),
        ([chunk({"content": "Hal"})], "stopped in the middle"),
        ([chunk({"content": "Hal"}), {"error": {"message": "Overloaded"}}], "Overloaded"),
        ([{"choices": [7]}], "not a chat API"),
    ],
)
async def test_the_models_faults_name_their_setting_and_never_the_key(shop, reply, words):
    with Model(reply) as model:
        async with host({"shop": shop}, model) as chat:
            with pytest.raises(ModelError, match=r"^The model endpoint") as caught:
                await chat.ask("Go")
            assert chat.messages == []
    assert (words in str(caught.value), "hunter" in str(caught.value)) == (True, False), (
        caught.value
    )


async def test_no_provider_is_built_in(shop):
    with pytest.raises(SetupError, match="OPENAI_BASE_URL"):
        Host({"shop": shop})
    with pytest.raises(ModelError, match=r"cannot be reached.*--base-url"):
        await Host({"shop": shop}, base_url=f"http://127.0.0.1:{free_port()}/v1").__aenter__()
