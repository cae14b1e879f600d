"""Routing a call to the tool, resource or prompt that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import unquote

from ferrule.core import paging
from ferrule.core.call import Call, Finished, Kind, Outcome
from ferrule.core.errors import ToolError, not_found, unknown
from ferrule.server.prompts import Prompt
from ferrule.server.resources import Readable
from ferrule.server.runtime import Runtime
from ferrule.server.tools import Tool, explain
from ferrule.wire import capabilities, messages
from ferrule.wire.errors import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, brief
from ferrule.wire.messages import LISTS, Json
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

    def readable(self, uri: str) -> tuple[Readable, Json] | None:
        """What serves a URI, and the values of its template's variables."""
        if fixed := self.resources.get(uri) or self.resources.get(unquote(uri)):
            return fixed, {}
        for templated in list(self.templates.values()):
            if (values := templated.template.match(uri)) is not None:
                return templated, values
        return None

    def has(self, kind: Kind, name: str) -> bool:
        if kind == "resource":
            return name in self.templates or self.readable(name) is not None
        return name in (self.tools if kind == "tool" else self.prompts)


class Dispatcher:
    def __init__(self, catalog: Catalog, runtime: Runtime) -> None:
        self._catalog = catalog
        self._runtime = runtime
        self._lists: dict[str, Mapping[str, Tool | Prompt | Readable]] = {
            "tools/list": catalog.tools,
            "prompts/list": catalog.prompts,
            "resources/list": catalog.resources,
            "resources/templates/list": catalog.templates,
        }

    async def handle(self, call: Call) -> Outcome:
        if call.method == "tools/call":
            name = messages.field(call.params, "name", str)
            if not (tool := self._catalog.tools.get(name)):
                raise unknown("tool", name)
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
                return self._list(LISTS[method].field, self._lists[method], params)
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
        entries = list(table.values())
        start = paging.position(messages.field(params, "cursor", str, "") or "0")
        end = start + (self._catalog.page_size or len(entries))
        page: Json = {name: [entry.listing for entry in entries[start:end]]}
        if end < len(entries):
            page["nextCursor"] = str(end)
        return Finished(page | self._catalog.hints)

    async def _read(self, uri: str, call: Call) -> Outcome:
        if not (found := self._catalog.readable(uri)):
            raise not_found(uri)
        return await found[0].read(uri, found[1], call, self._runtime)

    def _referred(self, reference: Json) -> Prompt | Readable:
        catalog = self._catalog
        if reference.get("type") == "ref/prompt":
            return _find("prompt", catalog.prompts, messages.field(reference, "name", str))
        uri = messages.field(reference, "uri", str)
        return (
            catalog.resources.get(unquote(uri))
            or catalog.resources.get(uri)
            or _find("resource template", catalog.templates, uri)
        )


def _find(kind: str, table: dict[str, T], name: str) -> T:
    if (found := table.get(name)) is None:
        raise unknown(kind, name)
    return found
