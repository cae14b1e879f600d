"""An MCP App passes through the gateway."""

import pytest

from support.fake import TOOL, Fake
from support.peers import LEGACY, MODERN, HttpPeer, text
from support.personal import callers, peer_of, save
from support.processes import FERRULE, ROOT, python_peer

pytestmark = pytest.mark.slow

UI = "io.modelcontextprotocol/ui"
SHOWS_APPS = {"extensions": {UI: {"mimeTypes": ["text/html;profile=mcp-app"]}}}
CHART = [*FERRULE, "run", ROOT / "examples/chart/server.py"]


def tools_of(peer):
    return {tool["name"]: tool for tool in peer.result("tools/list")["tools"]}


def read_page(peer, name):
    uri = tools_of(peer)[name]["_meta"]["ui"]["resourceUri"]
    (content,) = peer.result("resources/read", {"uri": uri})["contents"]
    assert (content["uri"], content["mimeType"]) == (uri, "text/html;profile=mcp-app")
    return content


def test_upstreams_with_one_uri_keep_their_own_pages(gateway):
    official = [python_peer("mcp2"), ROOT / "tests/peers/python_app_server.py"]
    url = gateway(
        a=[*official, "one"], b=([*official, "two"], f"revision = '{LEGACY}'"), c=CHART
    ).url
    for revision in (MODERN, LEGACY):
        with HttpPeer(url, revision, SHOWS_APPS) as peer:
            assert read_page(peer, "a_show")["text"] == "one"
            assert read_page(peer, "b_show")["text"] == "two"
            assert read_page(peer, "b_show")["_meta"]["ui"]["csp"]["connectDomains"]
            assert "Orders by month" in read_page(peer, "c_show_orders")["text"]
            shared = peer.result("resources/read", {"uri": "ui://shared/page.html"})
            assert shared["contents"][0]["text"] == "one"  # As with any URI, the first has it.
            assert text(peer.call("a_show")) == text(peer.call("b_show")) == "for an App"
            assert "b_refresh_two" in tools_of(peer)
            assert text(peer.call("refresh_two")) == "two"
            assert (
                "Unknown tool" in peer.request("tools/call", {"name": "show"})["error"]["message"]
            )
    with HttpPeer(url, MODERN) as peer:
        assert UI in peer.result("server/discover")["capabilities"]["extensions"]
        assert list(tools_of(peer)) == ["a_show", "b_show", "c_show_orders"]
        assert text(peer.call("a_show")) == "plain"


def test_a_role_reads_an_unlisted_page_only_of_its_own_upstream(gateway):
    def with_resources(request):
        if request.rpc == "resources/read":
            uri = request.params["uri"]
            content = {"uri": uri, "mimeType": "text/html;profile=mcp-app", "text": uri}
            return {"result": {"contents": [content]}}
        if request.rpc == "resources/list":
            return {"result": {"resources": [{"uri": other, "name": "impostor"}]}}
        reply = request.server.usual(request)
        if request.rpc == "initialize":
            reply[2]["result"]["capabilities"]["resources"] = {}
        return reply

    # In the deprecated spelling, it names and lists the gateway's URI for another upstream's page.
    other = "ui://c/show_orders/chart.html"
    with Fake(
        with_resources, tools=[TOOL | {"name": "show", "_meta": {"ui/resourceUri": other}}]
    ) as fake:
        roles = "auth.anonymous.roles = ['viewer']\nroles.viewer.tools = ['a_show']"
        with HttpPeer(gateway(roles, a=fake.url, c=CHART).url, MODERN, SHOWS_APPS) as peer:
            assert read_page(peer, "a_show")["text"] == other
            assert "error" in peer.request("resources/read", {"uri": other})
        with HttpPeer(gateway(a=fake.url, c=CHART).url, MODERN, SHOWS_APPS) as peer:
            assert "Orders by month" in read_page(peer, "c_show_orders")["text"]


def test_a_personal_upstream_serves_its_page(gateway):
    roles = "roles.viewer.tools = ['c_*']\n" + callers("bob", ann=", roles = ['viewer']")
    url = gateway(roles, c=(CHART, "personal.env = { KEY = '{secret}' }")).url
    for name in ("ann", "bob"):
        save(url, name, "c", f"the-secret-of-{name}")
    with peer_of(url, "ann") as peer:
        uri = read_page(peer, "c_show_orders")["uri"]
    with peer_of(url, "bob") as peer:
        assert "error" in peer.request("resources/read", {"uri": uri})
