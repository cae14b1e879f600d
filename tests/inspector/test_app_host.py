"""The conversation between the inspector and an App, without a browser."""

import asyncio
import base64
import json
import random

import pytest

from ferrule import Client, Server, ToolError
from ferrule.inspector.apps import host as hosting
from ferrule.inspector.apps.activity import MOST_LINES
from ferrule.inspector.apps.host import MOST_HANDSHAKES, AppHost
from ferrule.inspector.apps.page import NotAPage, Page
from ferrule.inspector.apps.server_calls import METHODS, MOST_RUNNING, ServerCalls
from ferrule.inspector.runs import Runs
from ferrule.wire.apps import MIME_TYPE

NOTIFY = "ui/notifications/"


class App:
    """The App's end, for a run of the tool `name`."""

    def __init__(self, runs, name):
        self.run = runs.start("tools/call", {"name": name, "arguments": {}})
        self.heard = asyncio.Queue()
        self.closed = asyncio.Event()
        calls = ServerCalls(runs, lambda name: {})
        page = Page("<p>", {})
        self.host = AppHost({"name": name}, self.run, page, calls, self._hear, self._on_change)

    def send(self, **message):
        self.host.receive(json.dumps({"jsonrpc": "2.0", **message}))

    async def ask(self, method, **params):
        self.send(id=1, method=method, params=params)
        return await self.heard.get()

    async def load(self):
        self.send(method=NOTIFY + "sandbox-proxy-ready")
        assert (await self.heard.get())["params"] == {"html": "<p>"}

    async def start(self):
        await self.load()
        await self.ask("ui/initialize")
        self.send(method=NOTIFY + "initialized")
        assert (await self.heard.get())["method"] == NOTIFY + "tool-input"
        return self

    def _hear(self, text):
        self.heard.put_nowait(json.loads(text))

    def _on_change(self):
        if self.host.state == "closed":
            self.closed.set()


@pytest.fixture
async def runs():
    server = Server("apps")

    @server.tool
    async def wait() -> None:
        await asyncio.Event().wait()

    @server.tool
    def fail() -> None:
        raise ToolError("No stock.")

    async with Client(server) as client:
        runs = Runs(lambda: client)
        yield runs
        await runs.close()


async def test_nothing_is_sent_before_the_handshake_ends(runs):
    app = App(runs, "fail")
    await app.run.wait()
    await app.load()
    app.send(method=NOTIFY + "initialized")
    assert "ui/initialize first" in (await app.ask("tools/call", name="fail"))["error"]["message"]
    app.host.set_context({"theme": "light", "locale": "en"})
    assert (await app.ask("ui/initialize"))["result"]["hostContext"]["theme"] == "light"
    app.host.set_context({"theme": "dark", "locale": "en"})
    assert app.heard.empty()
    app.send(method=NOTIFY + "initialized")
    change, arguments, result = [await app.heard.get() for _ in range(3)]
    assert (change["params"], arguments["params"]) == ({"theme": "dark"}, {"arguments": {}})
    assert (result["method"], result["params"]["isError"]) == (NOTIFY + "tool-result", True)


@pytest.mark.parametrize(("tool", "reason"), [("wait", "cancelled"), ("absent", "Unknown tool")])
async def test_a_run_without_a_result_is_reported_as_cancelled(runs, tool, reason):
    app = await App(runs, tool).start()
    if tool == "wait":
        app.run.cancel()
    heard = await app.heard.get()
    assert heard["method"] == NOTIFY + "tool-cancelled"
    assert reason in heard["params"]["reason"]


async def test_requests_are_runs_that_are_limited_and_can_be_cancelled(runs):
    app = await App(runs, "wait").start()
    for number in range(MOST_RUNNING):
        app.send(id=f"n{number}", method="tools/call", params={"name": "wait", "_meta": {"a": 1}})
    assert list(runs)[-1].params == {"name": "wait", "arguments": {}}
    assert "in progress" in (await app.ask("tools/call", name="fail"))["error"]["message"]
    app.send(method="notifications/cancelled", params={"requestId": "n3"})
    assert (await app.heard.get())["id"] == "n3"
    assert (await app.ask("tools/call", name="fail"))["result"]["isError"]


async def test_what_the_host_does_not_offer(runs):
    app = await App(runs, "wait").start()
    for url in ("javascript:alert(1)", "file:///a", "/download/1", "https://a.example/" * 200, 3):
        assert (await app.ask("ui/open-link", url=url))["error"]["code"] == -32602
    for method in ("prompts/get", "tasks/cancel", "sampling/createMessage"):
        assert (await app.ask(method))["error"]["code"] == -32601
    assert (await app.ask("ui/request-display-mode", mode="pip"))["result"] == {"mode": "inline"}
    assert app.host.activity.notes == {}
    replies = [await app.ask("ui/initialize") for _ in range(MOST_HANDSHAKES)]
    assert ["error" in reply for reply in replies[-2:]] == [False, True]


async def test_a_message_may_have_one_block(runs):
    app = await App(runs, "wait").start()
    await app.ask("ui/message", role="user", content={"type": "text", "text": "Hi"})
    assert app.host.activity.notes == {"message": "Hi"}


@pytest.mark.parametrize("answers", [True, False])
async def test_the_teardown_ends_with_an_answer_or_without(runs, monkeypatch, answers):
    monkeypatch.setattr(hosting, "_TEARDOWN_SECONDS", 3600 if answers else 0.01)
    app = await App(runs, "wait").start()
    app.send(method=NOTIFY + "request-teardown")
    request = await app.heard.get()
    assert (request["method"], app.host.state) == ("ui/resource-teardown", "closing")
    if answers:
        app.send(id=request["id"], result={})
    await app.closed.wait()
    app.send(id=1, method="ping")
    assert app.heard.empty()


async def test_any_message_is_survived_in_bounded_memory(runs):
    app, dice = await App(runs, "wait").start(), random.Random(17)
    methods = [*METHODS, "ui/open-link", "ui/message", "ui/update-model-context", "x\n" * 500]
    methods += [NOTIFY + "size-changed", "notifications/cancelled"]
    keys = ["name", "arguments", "uri", "url", "content", "height", "requestId", "cursor"]
    values = [None, True, -5, 1e300, 10**30, "", "x" * 5000, "\ud800", [], [None], {}, {"text": 1}]
    for _ in range(500):
        params = {key: dice.choice(values) for key in dice.sample(keys, 3)}
        id = {"id": dice.choice([1, "a", None, []])} if dice.random() < 0.7 else {}
        app.send(method=dice.choice(methods), params=params, **id)
        assert 0 <= app.host.height <= hosting.MOST_HEIGHT
    for text in ("", "null", "[" * 5000, '{"id": 1}'):
        app.host.receive(text)
    lines = app.host.activity.lines
    assert (len(lines), app.host.state) == (MOST_LINES, "ready")
    assert all(len(line) < 500 and "\n" not in line for line in lines)


def test_a_page_is_text_or_a_blob():
    blob = base64.b64encode("<p>图".encode("utf-8-sig")).decode()
    for content in ({"text": "\ufeff<p>图"}, {"blob": blob}):
        result = {"contents": [{"mimeType": "text/HTML; profile=mcp-app", **content}]}
        assert Page.of(result).html == "<p>图"


def test_a_page_without_settings_has_those_of_its_listing():
    def asking_for(permission):
        return {"_meta": {"ui": {"permissions": {permission: {}}}}}

    content, listing = {"mimeType": MIME_TYPE, "text": "<p>"}, asking_for("camera")
    assert Page.of({"contents": [content]}, listing).requested_access() == ["camera"]
    own = content | asking_for("microphone")
    assert Page.of({"contents": [own]}, listing).requested_access() == ["microphone"]


@pytest.mark.parametrize(
    ("contents", "problem"),
    [
        ([], "no contents"),
        ("text", "no contents"),
        ([{"text": "<p>"}], "mimeType must be .* not None"),
        ([{"mimeType": MIME_TYPE}], "needs text"),
        ([{"mimeType": MIME_TYPE, "blob": "/w=="}], "UTF-8"),
    ],
)
def test_what_is_not_a_page(contents, problem):
    with pytest.raises(NotAPage, match=problem):
        Page.of({"contents": contents})
