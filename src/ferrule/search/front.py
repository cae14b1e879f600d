"""The short list of tools that stands in front of all the others, and calls made through it."""

import contextlib
import contextvars
import dataclasses
import logging
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from typing import cast

import msgspec

from ferrule.core.call import Call, Finished, Handler, Outcome, new_request, scope_of
from ferrule.core.errors import ToolError, suggest, tool_error, unknown
from ferrule.guard.patterns import Patterns
from ferrule.registry.entry import ToolEntry
from ferrule.registry.routes import Route
from ferrule.search import provider, summary
from ferrule.server import validation
from ferrule.wire import apps, messages
from ferrule.wire.errors import INVALID_PARAMS, ProtocolError, brief
from ferrule.wire.listings import ToolListing
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

_CALL, _CALL_READ_ONLY = provider.CALL, provider.CALL_READ_ONLY
_OUR_NAMES = (provider.NAME, _CALL, _CALL_READ_ONLY)
_CALL_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The tool's name."},
        "arguments": {
            "type": "object",
            "description": "Its arguments, as its input schema describes them.",
            "additionalProperties": True,
        },
    },
    "required": ["name"],
}
_LISTINGS: list[ToolListing] = [
    {
        "name": _CALL,
        "description": f"Call a tool that {provider.NAME} has found.",
        "inputSchema": _CALL_SCHEMA,
    },
    {
        "name": _CALL_READ_ONLY,
        "description": f"Like {_CALL}, but only for a tool with readOnlyHint. Prefer it for those.",
        "inputSchema": _CALL_SCHEMA,
        "annotations": {"readOnlyHint": True},
    },
]
_MOST_PAGES = 100_000
_MOST_SUGGESTED = 5


class SearchFront:
    """The outermost middleware. It turns a call through `call_tool` into the inner tool's call.

    Observers, the policy and the author's middleware therefore see only that call.
    """

    def __init__(
        self, search: provider.SearchProvider, listed: Sequence[str], ignored: frozenset[str]
    ) -> None:
        self._search = search
        self._routes = search.registry.routes
        self._listed = Patterns(listed)
        self._known_arguments = ignored | _CALL_SCHEMA["properties"].keys()
        self._is_read_only = contextvars.ContextVar("read only", default=False)
        names = self._routes.table("tool").routes
        for name in () if self._routes.remote else listed:
            if not any(map(Patterns([name]).match, names)):
                log.warning(
                    "search.listed has %r, but no tool has that name.%s", name, suggest(name, names)
                )

    def __call__(self, call: Call, next: Handler) -> Awaitable[Outcome]:
        if call.method == "tools/list" and not _wants_all_tools(call):
            return self._list(call, next)
        if call.method == "tools/call" and self._is_ours(call.params.get("name")):
            return self._call_inner_tool(call, next)
        return next(call)

    def check_read_only(self, call: Call, next: Handler) -> Awaitable[Outcome]:
        """Goes before the author's middleware, which may serve a tool's call by itself."""
        if call.method == "tools/call" and self._is_read_only.get():
            return self._call_read_only(call, next)
        return next(call)

    def judge(self, call: Call, route: Route[ToolEntry], arguments: Json) -> Outcome | None:
        """For the registry: whatever runs within `call_read_only_tool` must be read-only."""
        if not self._is_read_only.get() or route.entry.is_read_only:
            return None
        text = f"{route.name} is not marked read-only, so it did not run. Use {_CALL}."
        scope_of(call).refusal = text
        return Finished(tool_error(text))

    async def _call_read_only(self, call: Call, next: Handler) -> Outcome:
        try:
            route = await self._search.registry.find(call, "tool", call.params["name"])
        except ToolError as error:
            return Finished(tool_error(str(error)))
        return self.judge(call, route, {}) or await next(call)

    def _is_ours(self, name: object) -> bool:
        """If a local tool has one of our names, that tool keeps it."""
        return name in (_CALL, _CALL_READ_ONLY) and name not in self._routes.table("tool").routes

    async def _list(self, call: Call, next: Handler) -> Outcome:
        self._search.prepare()
        outcome = await next(call)
        if not isinstance(outcome, Finished):
            return outcome
        result = dict(outcome.result)
        tools: list[ToolListing] = list(result["tools"])
        cursor = result.pop("nextCursor", None)
        for _ in range(_MOST_PAGES):
            page = (
                await next(new_request(call, call.method, {"cursor": cursor})) if cursor else None
            )
            if not isinstance(page, Finished):
                break
            tools += page.result["tools"]
            cursor = page.result.get("nextCursor")
        return Finished({**result, "tools": self._short_list(tools)})

    def _short_list(self, tools: list[ToolListing]) -> list[ToolListing]:
        """`tools` are all that the caller may see. One without a role sees none."""
        if not tools:
            return []
        routes = self._routes.table("tool").routes
        first: list[ToolListing] = []
        listed: list[ToolListing] = []
        groups: defaultdict[str, list[ToolListing]] = defaultdict(list)
        for tool in tools:
            route = routes.get(tool["name"])
            if route and route.provider is self._search:
                first.append(tool)
            elif self._listed.match(tool["name"]) or tool["name"] in _OUR_NAMES:
                listed.append(tool)
            elif not apps.is_visible(tool, "model"):
                listed.append(tool)  # The host keeps it from the model, and needs it for its Apps.
            else:
                groups[self._group_of(tool["name"], route)].append(tool)
        count = sum(map(len, groups.values()))
        if count:
            more = "There is 1 more tool" if count == 1 else f"There are {count} more tools"
            about = f" {more}, about: {summary.summarise(groups)}."
            first = [tool | {"description": tool.get("description", "") + about} for tool in first]
        return [*first, *(tool for tool in _LISTINGS if self._is_ours(tool["name"])), *listed]

    def _group_of(self, name: str, route: Route[ToolEntry] | None) -> str:
        registry = self._search.registry
        if route is None:
            owners = registry.personal.owners_of(name) if registry.personal else []
            return owners[0].name if owners else ""
        return "" if route.provider is registry.providers[0] else route.provider.name.strip("[]")

    async def _call_inner_tool(self, call: Call, next: Handler) -> Outcome:
        name, arguments = call.params["name"], messages.field(call.params, "arguments", dict, {})
        is_read_only = False
        try:
            while self._is_ours(name):
                is_read_only |= name == _CALL_READ_ONLY
                name, arguments = self._unwrap(name, arguments)
        except ToolError as error:
            return Finished(tool_error(str(error)))
        inner = dataclasses.replace(
            call, params={**call.params, "name": name, "arguments": arguments}
        )
        token = self._is_read_only.set(is_read_only)
        try:
            tool = self._routes.find_tool(name)
            if tool and not apps.is_visible(tool.listing, "model"):
                raise unknown("tool", name)
            outcome = await next(inner)
        except ProtocolError as error:
            advice = await self._advice_on_error(call, name, arguments, error)
            if advice is None:
                raise
            return Finished(tool_error(advice))
        finally:
            self._is_read_only.reset(token)
        if isinstance(outcome, Finished):
            advice = await self._advice_on_result(call, name, arguments, outcome.result)
            if advice:
                content = [*outcome.result.get("content", ()), {"type": "text", "text": advice}]
                return Finished({**outcome.result, "content": content})
        return outcome

    def _unwrap(self, wrapper: str, given: Json) -> tuple[str, Json]:
        name, arguments = given.get("name"), given.get("arguments")
        if isinstance(arguments, str):  # Models often send an object as its JSON text.
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                arguments = msgspec.json.decode(arguments or "{}")
        if arguments is None:
            arguments = {}
        is_valid = self._known_arguments.issuperset(given)
        if is_valid and isinstance(name, str) and isinstance(arguments, dict):
            return name, arguments
        raise ToolError(
            f"{wrapper} takes a tool's \"name\", and all that tool's arguments in one object, "
            '"arguments".'
        )

    async def _advice_on_error(
        self, call: Call, name: str, arguments: Json, error: ProtocolError
    ) -> str | None:
        """A text that helps a model more than this error would."""
        if error.code != INVALID_PARAMS:
            return None
        if error.message.startswith("Unknown tool"):
            nearest = await self._search.nearest_names(call, name, _MOST_SUGGESTED)
            hint = f" The nearest are: {', '.join(nearest)}." if nearest else ""
            return f"Unknown tool {brief(name)}.{hint} Use {provider.NAME} to find tools."
        schema = await self._schema_if_at_fault(call, name, arguments, error.message)
        return schema and f"{error.message}\n{schema}"

    async def _advice_on_result(
        self, call: Call, name: str, arguments: Json, result: Json
    ) -> str | None:
        if messages.UNFINISHED_TASK in result.get("_meta", ()):
            if self._listed.match("task_status"):
                return None
            return f"Call task_status and task_cancel through {_CALL}."
        if not result.get("isError"):
            return None
        return await self._schema_if_at_fault(call, name, arguments, str(result.get("content")))

    async def _schema_if_at_fault(
        self, call: Call, name: str, arguments: Json, error_text: str
    ) -> str | None:
        route = self._routes.table("tool").routes.get(name)
        if route:
            candidates = [cast(ToolListing, route.listing)]
        else:
            candidates = [one for one in await self._search.own_tools(call) if one["name"] == name]
        visible = await self._search.visible(call, candidates) if candidates else []
        schemas = [tool["inputSchema"] for tool in visible if tool["name"] == name]
        if not schemas or ("Invalid arguments" not in error_text and _fits(arguments, schemas[0])):
            return None
        return f"The input schema of {name} is: {messages.encode(schemas[0]).decode()}"


def _wants_all_tools(call: Call) -> bool:
    meta = call.params.get("_meta")
    return isinstance(meta, dict) and meta.get(messages.ALL_TOOLS) is True


def _fits(arguments: Json, schema: Json) -> bool:
    """An upstream's words for wrong arguments are unknown, so they are checked here."""
    try:
        validation.by_schema(schema)(arguments)
    except (validation.Invalid, ValueError):
        return False
    return True
