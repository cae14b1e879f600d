"""`ui=` serves an MCP App."""

import asyncio
import functools
from pathlib import Path

import pytest

from ferrule import Client, Host, ProtocolError, Server, ToolError
from ferrule.wire.revisions import REVISIONS

from support.direct import Configured
from support.model import Model, says
from support.processes import FERRULE, ROOT, configured, run

UI = "io.modelcontextprotocol/ui"
HTML = "text/html;profile=mcp-app"
SHOWS_APPS = {UI: {"mimeTypes": [HTML]}}
CSP = {"connectDomains": ["https://api.example.com"]}


@pytest.fixture
def page(tmp_path):
    (tmp_path / "图 表.html").write_text("<p>图</p>", encoding="utf-8-sig")
    return tmp_path / "图 表.html"


@pytest.fixture
def server(page):
    server = Server("shop")
    server.tool(lambda: "shown", name="show", ui=page, meta={"ui": {"csp": CSP}, "mine": 1})
    server.tool(lambda: "fresh", name="refresh", meta={"ui": {"visibility": ["app"]}})
    server.tool(lambda: "other", name="other", ui=page)
    return server


async def tools_of(client):
    return {tool["name"]: tool for tool in await client.list_tools()}


async def read_page(client, name):
    uri = (await tools_of(client))[name]["_meta"]["ui"]["resourceUri"]
    (content,) = (await client.request("resources/read", {"uri": uri}))["contents"]
    assert (content["uri"], content["mimeType"]) == (uri, HTML)
    return content


@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_host_gets_the_page_in_every_revision(server, revision):
    async with Client(server, revision=revision, extensions=SHOWS_APPS) as client:
        assert client.info["capabilities"]["extensions"] == {UI: {}}
        tools = await tools_of(client)
        assert list(tools) == ["show", "refresh", "other"]
        uri = "ui://show/%E5%9B%BE%20%E8%A1%A8.html"
        assert tools["show"]["_meta"] == {"ui": {"resourceUri": uri}, "mine": 1}
        content = await read_page(client, "show")
        assert (content["text"], content["_meta"]) == ("<p>图</p>", {"ui": {"csp": CSP}})
        assert "_meta" not in await read_page(client, "other")
        assert (await client.list_resources())[0]["uri"] == uri


@pytest.mark.parametrize("revision", REVISIONS)
@pytest.mark.parametrize("extensions", [None, {UI: {}}, {UI: {"mimeTypes": HTML}}, {UI: 1}])
async def test_another_host_gets_a_plain_result_and_no_tool_for_apps(server, revision, extensions):
    async with Client(server, revision=revision, extensions=extensions) as client:
        assert list(await tools_of(client)) == ["show", "other"]
        assert (await client.call_tool("show")).text == "shown"


async def test_a_list_that_depends_on_the_host_is_not_shared():
    server = Server("shop", cache_ttl=60, cache_scope="public")
    async with Client(server) as client:
        assert "extensions" not in client.info["capabilities"]
        assert (await client.request("tools/list", {}))["cacheScope"] == "public"
        server.tool(lambda: 0, name="refresh", meta={"ui": {"visibility": ["app"]}})
        assert (await client.request("tools/list", {}))["cacheScope"] == "private"


async def test_the_page_follows_its_file_and_its_tool(server, page):
    changed = asyncio.Event()

    def on_change(kind, uri):
        if kind == "resources":
            changed.set()

    async with Client(server, on_change=on_change) as client:
        page.write_text("edited")
        assert (await read_page(client, "show"))["text"] == "edited"
        server.remove_tool("show")
        await changed.wait()
        assert len(await client.list_resources()) == 1


async def test_the_path_starts_at_the_file_of_the_function(tmp_path, monkeypatch):
    def show(count: int) -> int:
        return count

    monkeypatch.chdir(tmp_path)
    server, path = Server("shop"), "../../examples/chart/chart.html"
    server.tool(functools.cache(show), ui=path)
    server.tool(functools.partial(show, 1), name="partial", ui=Path(path))
    async with Client(server) as client:
        for name in ("show", "partial"):
            assert "Orders by month" in (await read_page(client, name))["text"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"ui": "absent.html"}, r"cannot read .*server.absent\.html: No such file"),
        ({"ui": "."}, "cannot read"),
        ({"ui": "ui://mine/page"}, "takes an HTML file"),
        ({"meta": {"ui": {"resourceUri": "ui://a"}}}, "takes an HTML file"),
        ({"meta": {"ui": {"visibility": "app"}}}, "visibility"),
        ({"meta": {"ui": {"csp": {"connect_domains": []}}}}, "connect_domains"),
    ],
)
def test_a_mistake_fails_at_registration(page, options, problem):
    with pytest.raises(ValueError, match=f"Cannot serve 'show' as a tool: .*{problem}"):
        Server("shop").tool(lambda: 0, name="show", **{"ui": page} | options)


def test_a_page_must_be_utf_8(page):
    page.write_text("中文", encoding="gbk")
    with pytest.raises(ValueError, match="is not UTF-8"):
        Server("shop").tool(lambda: 0, name="show", ui=page)


def test_an_empty_page_is_refused(page):
    page.write_text("\n", encoding="utf-8-sig")
    with pytest.raises(ValueError, match="is empty"):
        Server("shop").tool(lambda: 0, name="show", ui=page)


async def test_an_included_app_may_call_a_tool_without_the_prefix(server):
    outer = Server("outer")
    outer.include(server, prefix="a_")
    async with Client(outer, extensions=SHOWS_APPS) as client:
        assert (await read_page(client, "a_show"))["uri"].startswith("ui://a_show/")
        assert (await client.call_tool("refresh")).text == "fresh"
    async with Client(outer) as client:
        with pytest.raises(ProtocolError, match="Unknown tool"):
            await client.call_tool("refresh")
    outer.include(server, prefix="b_")
    async with Client(outer, extensions=SHOWS_APPS) as client:
        assert (await read_page(client, "b_show"))["uri"].startswith("ui://b_show/")
        with pytest.raises(ProtocolError, match="Unknown tool"):
            await client.call_tool("refresh")


async def test_a_role_for_the_tool_gives_its_page_and_nothing_else(server, tmp_path):
    server.resource("ui://own/data")(lambda: "private")
    server.tool(lambda: 0, name="own", meta={"ui": {"resourceUri": "ui://own/data"}})
    outer = Server("outer")
    outer.include(server, prefix="a_")
    settings = """
        auth.stdio.roles = ["viewer"]
        roles.viewer.tools = ["a_show", "a_own", "refresh"]
    """
    async with Client(Configured(outer, tmp_path, settings), extensions=SHOWS_APPS) as client:
        uri = (await read_page(client, "a_show"))["uri"]
        assert [one["uri"] for one in await client.list_resources()] == [uri]
        for hidden in (uri.replace("show", "other"), "ui://own/data"):
            with pytest.raises(ProtocolError, match="not found"):
                await client.read_resource(hidden)
        with pytest.raises(ProtocolError, match="Unknown tool"):
            await client.call_tool("refresh")  # The policy judges a_refresh.


async def test_rules_and_denials_hold_for_a_short_name(server, tmp_path):
    @server.tool
    def pay(amount: int) -> int:
        return amount

    outer = Server("outer")
    outer.include(server, prefix="a_")
    settings = """
        auth.stdio.roles = ["clerk"]
        roles.clerk.tools = ["*"]
        roles.clerk.deny = ["a_other"]
        roles.clerk.arguments.a_pay.amount.max = 10
    """
    async with Client(Configured(outer, tmp_path, settings), extensions=SHOWS_APPS) as client:
        assert (await client.call_tool("pay", {"amount": 10})).text == "10"
        with pytest.raises(ToolError, match="amount must"):
            await client.call_tool("pay", {"amount": 11})
        with pytest.raises(ProtocolError, match="Unknown tool"):
            await client.call_tool("other")


async def test_a_predicate_can_refuse_a_page(server):
    server.allow(lambda caller, kind, name: kind == "tool")
    async with Client(server) as client:
        with pytest.raises(ProtocolError, match="not found"):
            await read_page(client, "show")


async def test_search_keeps_a_tool_for_apps_from_the_model(server, tmp_path):
    searching = Configured(server, tmp_path, "search.tools = true")
    async with Client(searching, extensions=SHOWS_APPS) as client:
        assert "refresh" in await tools_of(client)
        found = await client.call_tool("search_tools", {"query": "refresh show"})
        assert [tool["name"] for tool in found.data["tools"]] == ["show"]
        with pytest.raises(ToolError, match="Unknown tool"):
            await client.call_tool("call_tool", {"name": "refresh"})
        assert (await client.call_tool("refresh")).text == "fresh"


async def test_our_host_keeps_it_from_the_model_if_a_server_does_not(server):
    @server.middleware
    async def list_all(call, next):
        call.capabilities = {"extensions": SHOWS_APPS}
        return await next(call)

    with Model(says("Hello.")) as model:
        async with Host({"shop": server}, base_url=model.url) as host:
            await host.ask("Hello.")
    offered = [tool["function"]["name"] for tool in model.asked[0]["tools"]]
    assert offered == ["shop_show", "shop_other"]


@pytest.mark.slow
async def test_a_pin_holds_wherever_the_files_are(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    for name in ("server.py", "chart.html"):
        (first / name).write_bytes((ROOT / "examples/chart" / name).read_bytes())
    configured(first, "[server]\napp = 'server.py'\npins = 'tools.lock.json'")
    assert run(*FERRULE, "pin", first / "config.toml").returncode == 0
    first.rename(second)
    async with Client(second / "config.toml") as client:
        assert "Orders by month" in (await read_page(client, "show_orders"))["text"]


async def test_the_log_names_a_page_that_is_later_saved_in_another_encoding(server, page, caplog):
    async with Client(server, extensions=SHOWS_APPS) as client:
        page.write_text("中文", encoding="gbk")
        with pytest.raises(ProtocolError):
            await read_page(client, "show")
    assert f"{page} is not UTF-8; save it as UTF-8" in caplog.text
