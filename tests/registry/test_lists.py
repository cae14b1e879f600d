"""What a server keeps in order to list quickly never changes what a caller is shown."""

import copy
import json
import random

import pytest

from ferrule import Call, Caller, Client, Server
from ferrule.app.running import running
from ferrule.core.call import set_scope
from ferrule.core.events import CallEnded, Events
from ferrule.core.scope import RequestScope
from ferrule.guard import policy
from ferrule.wire import downgrade, lists, messages, revisions

from support.direct import Configured

ROLES = """
roles.clerk.tools = ["{tenant}_*", "shared_*"]
roles.clerk.deny = ["*_secret"]
roles.admin.tools = ["*"]
"""
eras = pytest.mark.parametrize("revision", [revisions.MODERN, "2025-11-25", "2024-11-05"])


def work(count: int) -> int:
    """Work."""
    return count


def server_with(*names):
    server = Server("test")
    for name in names:
        server.tool(work, name=name)
    return server


async def names_in(client):
    return [one["name"] for one in await client.list_tools()]


def test_kept_items_are_sent_as_new_ones_would_be():
    draw = random.Random(0)
    fields = {
        "title": "T",
        "icons": [{"src": "a:b"}],
        "description": "名\u2028\ud800",
        "inputSchema": {"type": "object", "properties": {"any": True}},
        "outputSchema": {"type": "array"},
    }

    def sent(items, name):
        result = {"tools": items}
        if name == revisions.MODERN:
            return messages.encode(lists.with_encoded_items("tools/list", result))
        return messages.encode(downgrade.result("tools/list", result, revisions.LEGACY[name]))

    for _ in range(100):
        items = [
            {"name": f"t{index}", **dict(draw.sample(list(fields.items()), draw.randint(0, 3)))}
            for index in range(4)
        ]
        kept = [lists.CachedListing(item) if draw.random() < 0.8 else item for item in items]
        for name in draw.choices(revisions.REVISIONS, k=8):
            assert sent(kept, name) == sent(items, name)
    assert json.loads(sent([lists.CachedListing({"name": "a", "title": "A"})], "2024-11-05")) == {
        "tools": [{"name": "a"}]
    }


@eras
async def test_what_middleware_changes_in_a_list_reaches_only_that_reply(revision):
    server = server_with("first", "second")
    marks = ["one", "two"]

    @server.middleware
    async def mark(call, next):
        outcome = await next(call)
        if call.method == "tools/list" and marks:
            tool, word = outcome.result["tools"].pop(), marks.pop(0)
            tool["description"] += word
            tool["inputSchema"]["properties"][word] = {}
            outcome.result["tools"][0] = tool
        return outcome

    async with Client(server, revision=revision) as client:
        replies = [await client.list_tools() for _ in range(3)]
    shown = [
        [(one["name"], one["description"], *one["inputSchema"]["properties"]) for one in tools]
        for tools in replies
    ]
    assert shown == [
        [("second", "Work.one", "count", "one")],
        [("second", "Work.two", "count", "two")],
        [("first", "Work.", "count"), ("second", "Work.", "count")],
    ]


async def test_a_list_that_middleware_gives_in_place_of_a_call_is_observed_as_that(
    tmp_path, monkeypatch
):
    server, events = server_with("first"), []
    monkeypatch.setattr(Events, "emit", lambda _, event: events.append(event))

    @server.middleware
    async def list_instead(call, next):
        if call.method == "prompts/list":
            call = copy.copy(call)
            call.method = "tools/list"
        return await next(call)

    application = Configured(server, tmp_path, 'audit.path = "audit.jsonl"').application
    async with running(application, shared=False) as started:
        call = Call("prompts/list", {}, revisions.MODERN, {}, print, Caller("ann"))
        set_scope(call, RequestScope(call.caller))
        await started.service.handler(call)
    ended = [one for one in events if isinstance(one, CallEnded)]
    assert [(one.start.subject.method, one.is_replaced) for one in ended] == [
        ("tools/list", False),
        ("prompts/list", True),
    ]


@eras
async def test_a_list_follows_changes_to_the_tools(tmp_path, revision):
    server = server_with("shared_a", "shared_b", "other")
    target, caller = Configured(server, tmp_path, ROLES), Caller("ann", roles=("clerk",))
    async with Client(target, revision=revision, caller=caller) as client:
        assert await names_in(client) == ["shared_a", "shared_b"]
        server.remove_tool("shared_a")
        server.remove_tool("shared_b")
        for name in ("shared_b", "shared_secret", "shared_c"):
            server.tool(work, name=name, description="New.")
        tools = await client.list_tools()
    assert [(one["name"], one["description"]) for one in tools] == [
        ("shared_b", "New."),
        ("shared_c", "New."),
    ]


async def test_a_predicate_is_asked_for_every_list(tmp_path):
    server, hidden = server_with("shared_a", "shared_b", "other"), set()
    server.allow(lambda caller, kind, name: name not in hidden)
    target, caller = Configured(server, tmp_path, ROLES), Caller("ann", roles=("clerk",))
    async with Client(target, caller=caller) as client:
        assert await names_in(client) == ["shared_a", "shared_b"]
        hidden.add("shared_a")
        assert await names_in(client) == ["shared_b"]


async def test_each_of_many_tenants_sees_its_own_tools_and_few_are_kept(tmp_path):
    tenants = [f"t{index}" for index in range(policy._MOST_CACHED_GRANTS + 6)]
    server = server_with(*(f"{tenant}_work" for tenant in tenants))
    application = Configured(server, tmp_path, ROLES).application
    async with running(application, shared=False) as started:
        for tenant in [*tenants, *reversed(tenants)]:
            caller = Caller("ann", roles=("clerk",), tenant=tenant)
            call = Call("tools/list", {}, revisions.MODERN, {}, print, caller)
            set_scope(call, RequestScope(caller))
            outcome = await started.service.handler(call)
            assert [one["name"] for one in outcome.result["tools"]] == [f"{tenant}_work"]
        (judge,) = application.registry.judges
        assert len(judge.__self__._verdicts) == policy._MOST_CACHED_GRANTS
