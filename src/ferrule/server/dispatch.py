"""Routing a call to the tool, resource or prompt that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import unquote

from ferrule.core.call import Call, Finished, Outcome
from ferrule.core.errors import ToolError
from ferrule.server.prompts import Prompt
from ferrule.server.resources import Readable, not_found
from ferrule.server.runtime import Runtime
from ferrule.server.tools import Tool, explain
from ferrule.wire import capabilities, messages
from ferrule.wire.errors import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, brief
from ferrule.wire.messages import Json
from ferrule.wire.revisions import REVISIONS

T = TypeVar("T")

# Everything is always declared, because anything can be added while the server runs.
_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


@dataclass
class Catalog:
    """What a server offers. Other threads change it, so copy a table before walking it."""

    info: Json
    instructions: str | None
    hints: Json
    page_size: int | None
    has_tasks: bool = False
    tools: dict[str, Tool] = field(default_factory=dict)
    prompts: dict[str, Prompt] = field(default_factory=dict)
    resources: dict[str, Readable] = field(default_factory=dict)
    templates: dict[str, Readable] = field(default_factory=dict)


class Dispatcher:
    def __init__(self, catalog: Catalog, runtime: Runtime) -> None:
        self._catalog = catalog
        self._runtime = runtime
        self._lists: dict[str, tuple[str, Mapping[str, Tool | Prompt | Readable]]] = {
            "tools/list": ("tools", catalog.tools),
            "prompts/list": ("prompts", catalog.prompts),
            "resources/list": ("resources", catalog.resources),
            "resources/templates/list": ("resourceTemplates", catalog.templates),
        }

    async def handle(self, call: Call) -> Outcome:
        if call.method == "tools/call":
            tool = _find("tool", self._catalog.tools, messages.field(call.params, "name", str))
            return await tool.call(call, self._runtime)
        try:
            return await self._other(call)
        except (ToolError, ExceptionGroup) as error:
            if text := explain(error):  # Only tools have an error result.
                raise ProtocolError(INVALID_PARAMS, text) from None
            raise

    async def _other(self, call: Call) -> Outcome:
        catalog, runtime, params = self._catalog, self._runtime, call.params
        match call.method:
            case method if method in self._lists:
                return self._list(*self._lists[method], params)
            case "resources/read":
                return await self._read(messages.field(params, "uri", str), call)
            case "prompts/get":
                prompt = _find("prompt", catalog.prompts, messages.field(params, "name", str))
                return await prompt.get(call, runtime)
            case "completion/complete":
                owner = self._referred(messages.field(params, "ref", dict))
                return await owner.completions.complete(call, runtime)
            case messages.LISTEN:
                return await runtime.listen(call)
            case method if method in messages.TASK_METHODS:
                return await runtime.desk.handle(call)
            case "server/discover":
                return self._discover()
        raise ProtocolError(METHOD_NOT_FOUND, f"Method not found: {brief(call.method)}.")

    def _discover(self) -> Finished:
        catalog = self._catalog
        offered = capabilities.with_tasks(_CAPABILITIES) if catalog.has_tasks else _CAPABILITIES
        result = {"supportedVersions": list(REVISIONS), "capabilities": offered}
        instructions = {"instructions": catalog.instructions} if catalog.instructions else {}
        meta = {"_meta": {messages.SERVER_INFO: catalog.info}}
        return Finished({**result, **instructions, **meta, **catalog.hints})

    def _list(
        self, name: str, table: Mapping[str, Tool | Prompt | Readable], params: Json
    ) -> Finished:
        entries = dict(table)
        keys, size = list(entries), self._catalog.page_size or len(entries)
        # A cursor is the key of the page's first item, so it means the same on every worker.
        cursor = messages.field(params, "cursor", str, "")
        if cursor and cursor not in entries:
            raise ProtocolError(INVALID_PARAMS, "The cursor is not valid. List again without one.")
        start = keys.index(cursor) if cursor else 0
        page: Json = {name: [entries[key].listing for key in keys[start : start + size]]}
        if start + size < len(keys):
            page["nextCursor"] = keys[start + size]
        return Finished(page | self._catalog.hints)

    async def _read(self, uri: str, call: Call) -> Outcome:
        resources = self._catalog.resources
        if fixed := resources.get(uri) or resources.get(unquote(uri)):
            return await fixed.read(uri, {}, call, self._runtime)
        for templated in list(self._catalog.templates.values()):
            if (values := templated.template.match(uri)) is not None:
                return await templated.read(uri, values, call, self._runtime)
        raise not_found(uri)

    def _referred(self, reference: Json) -> Prompt | Readable:
        catalog = self._catalog
        if reference.get("type") == "ref/prompt":
            return _find("prompt", catalog.prompts, messages.field(reference, "name", str))
        uri = messages.field(reference, "uri", str)
        return catalog.resources.get(uri) or _find("resource template", catalog.templates, uri)


def _find(kind: str, table: dict[str, T], name: str) -> T:
    if (found := table.get(name)) is None:
        # No suggestion: it could name something that middleware hides from this caller.
        raise ProtocolError(
            INVALID_PARAMS, f"Unknown {kind} {brief(name)}. List them to see the names."
        )
    return found
