"""Middleware that serves the upstreams beside the server's own tools, resources and prompts."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable, Mapping

from ferrule.core import paging
from ferrule.core.call import Call, Finished, Handler, Kind, Outcome
from ferrule.core.errors import ToolError, tool_error
from ferrule.core.limits import Limits
from ferrule.core.listeners import Listeners
from ferrule.core.store import Store
from ferrule.gateway import settings, tasks
from ferrule.gateway.forwarding import forward
from ferrule.gateway.holding import Holding
from ferrule.gateway.lane import party_of
from ferrule.gateway.routes import Route, Routes
from ferrule.gateway.upstream import Upstream
from ferrule.wire import capabilities, headers, messages
from ferrule.wire.errors import UNAVAILABLE, ProtocolError
from ferrule.wire.messages import LISTS, Json
from ferrule.wire.schemas import schema_defaults

_CURSOR = "upstreams:"
_RESOURCES_ON_A_PAGE = 1000
# How long after the start an upstream is waited for. Clients give a handshake less time.
_START_SECONDS = 10
_GREETING_SECONDS = 3


class Router:
    def __init__(
        self,
        tables: Mapping[str, settings.Upstream],
        is_local: Callable[[Kind, str], bool],
        store: Store,
        limits: Limits,
        keep_tasks: float,
    ) -> None:
        self.upstreams = [
            Upstream(name, table, limits, self._relisted, self._updated)
            for name, table in tables.items()
        ]
        self.routes = Routes(self.upstreams, is_local)
        self._is_local = is_local
        self._limits = limits
        self._began = time.monotonic()
        self._holding = Holding(store)
        self._tasks = tasks.Tasks(self.upstreams, self._forward, store, keep_tasks)
        self._listeners = Listeners()

    def wind_down(self) -> None:
        """No answer to a question can come any more."""
        self._holding.close()

    async def close(self) -> None:
        self.wind_down()
        await asyncio.gather(*(upstream.close() for upstream in self.upstreams))

    async def started(self, seconds: float = _START_SECONDS) -> None:
        """Wait until each upstream has had its first try."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._began + seconds - time.monotonic()):
                for upstream in self.upstreams:
                    if upstream.health == "starting":
                        await upstream.settled.wait()

    def health(self) -> dict[str, str]:
        return {upstream.name: upstream.health for upstream in self.upstreams}

    async def __call__(self, call: Call, next: Handler) -> Outcome:
        try:
            return await (self._call_tool if call.method == "tools/call" else self._other)(
                call, next
            )
        except ToolError as error:
            if call.method != "tools/call":
                raise ProtocolError(UNAVAILABLE, str(error)) from None
            return Finished(tool_error(str(error)))

    async def _other(self, call: Call, next: Handler) -> Outcome:
        params = call.params
        match call.method:
            case method if method in LISTS:
                return await self._list(call, next)
            case "prompts/get":
                if route := await self._find("prompts/list", messages.field(params, "name", str)):
                    return await self._forward(route.upstream, call, {"name": route.key})
            case "resources/read":
                if upstream := await self._for_uri(messages.field(params, "uri", str)):
                    return await self._forward(upstream, call, {})
            case "completion/complete":
                return await self._complete(call, messages.field(params, "ref", dict), next)
            case method if method in messages.TASK_METHODS and tasks.is_ours(params.get("taskId")):
                return await self._tasks.handle(call)
            case messages.LISTEN:
                return await self._listen(call, messages.field(params, "notifications", dict), next)
            case "server/discover":
                return await self._discover(call, next)
        return await next(call)

    async def _call_tool(self, call: Call, next: Handler) -> Outcome:
        name = messages.field(call.params, "name", str)
        arguments = messages.field(call.params, "arguments", dict, {})
        if name in messages.TASK_TOOLS and tasks.is_ours(arguments.get("task_id")):
            return await self._tasks.call_tool(call, arguments)
        if not (route := await self._find("tools/list", name)):
            return await next(call)
        if messages.follows_tasks(route.listing):
            return await self._tasks.call_tool(call, arguments)
        if call._mirrored and route.mirrors:
            headers.check_arguments(call._headers or {}, route.mirrors, arguments)
        changes: Json = {"name": route.key}
        if call._admit:
            # The defaults are sent, so that the upstream runs with what the rules have seen.
            changes["arguments"] = schema_defaults(route.listing["inputSchema"]) | arguments
            if len(set(map(str.casefold, changes["arguments"]))) < len(changes["arguments"]):
                call._refused = True  # Some servers read keys in any letter case.
                raise ToolError("An argument is given twice, in different letter cases.")
            if obstacle := call._admit(changes["arguments"]):
                return obstacle
        outcome = await self._forward(route.upstream, call, changes)
        return await self._tasks.adopt(route.upstream, call, outcome)

    async def _forward(self, upstream: Upstream, call: Call, changes: Json) -> Outcome:
        return await forward(upstream, self._holding, call, changes)

    async def _find(self, method: str, name: str) -> Route | None:
        if self._is_local(LISTS[method].kind, name):
            return None
        if name not in self.routes.tables[method]:
            await self._refresh(
                method, [one for one in self.upstreams if name.startswith(one.prefix)]
            )
        return self.routes.tables[method].get(name)

    async def _for_uri(self, uri: str) -> Upstream | None:
        if self._is_local("resource", uri):
            return None
        await self.started()
        if not self.routes.for_uri(uri):
            await self._refresh("resources/list", self.upstreams)
        return self.routes.for_uri(uri)

    async def _refresh(self, method: str, upstreams: list[Upstream]) -> None:
        if upstreams:
            await self.started()
            await asyncio.gather(*(upstream.refresh(method) for upstream in upstreams))

    async def _list(self, call: Call, next: Handler) -> Outcome:
        """The upstreams' items come after the server's own."""
        if not isinstance(found := await paging.inner_page(call, next, _CURSOR), tuple):
            return found
        (result, start), field = found, LISTS[call.method].field
        if not start:
            await self._refresh(call.method, self.upstreams)
        routes = self.routes.tables[call.method].values()
        end = start + _RESOURCES_ON_A_PAGE if call.method == "resources/list" else len(routes)
        items = [route.listing for route in itertools.islice(routes, start, max(start, end))]
        more = {"nextCursor": f"{_CURSOR}{end}"} if end < len(routes) else {}
        return Finished({**result, field: result[field] + items, **more})

    async def _complete(self, call: Call, reference: Json, next: Handler) -> Outcome:
        is_prompt = reference.get("type") == "ref/prompt"
        field = "name" if is_prompt else "uri"
        key = messages.field(reference, field, str)
        route = await self._find("prompts/list" if is_prompt else "resources/templates/list", key)
        if not route:
            return await next(call)
        if "completions" not in route.upstream.discovered.get("capabilities", ()):
            return Finished({"completion": {"values": []}})
        return await self._forward(route.upstream, call, {"ref": {**reference, field: route.key}})

    async def _discover(self, call: Call, next: Handler) -> Outcome:
        await self.started(_GREETING_SECONDS)
        if not isinstance(outcome := await next(call), Finished):
            return outcome
        result = dict(outcome.result)
        result["capabilities"] = capabilities.with_tasks(result["capabilities"])
        parts = [result.get("instructions")] + [
            f"For the tools named {one.prefix}*:\n{text}" if one.prefix else text
            for one in self.upstreams
            if (text := one.discovered.get("instructions")) and isinstance(text, str)
        ]
        instructions = "\n\n".join(filter(None, parts))
        return Finished(result | ({"instructions": instructions} if instructions else {}))

    async def _listen(self, call: Call, wanted: Json, next: Handler) -> Outcome:
        uris, ids = (
            messages.strings(wanted, name, self._limits.subscriptions)
            for name in ("resourceSubscriptions", "taskIds")
        )
        if ours := list(filter(tasks.is_ours, ids)):
            ours = await self._tasks.known(call, ours)
        await self.started(_GREETING_SECONDS)
        async with contextlib.AsyncExitStack() as stack:
            for uri in (one for one in uris if not self._is_local("resource", one)):
                # It may be on an upstream that has yet to list anything.
                unknown = [one for one in self.upstreams if not one.discovered]
                for upstream in [found] if (found := self.routes.for_uri(uri)) else unknown:
                    await stack.enter_async_context(upstream.subscribed(uri, party_of(call)))
            notify = call.notify

            def with_our_tasks(method: str, params: Json) -> None:
                if method == messages.ACKNOWLEDGED and ours:
                    params["notifications"]["taskIds"] += ours
                    for id in ours:
                        stack.callback(asyncio.create_task(self._tasks.report(call, id)).cancel)
                notify(method, params)

            call.notify = with_our_tasks
            stack.enter_context(self._listeners.joined(call))
            return await next(call)

    def _relisted(self, method: str) -> None:
        self.routes.rebuild(method)
        change = LISTS[method].change
        for call, agreed in self._listeners:
            if agreed.get(change):
                call.notify(messages.LIST_CHANGES[change], {})

    def _updated(self, upstream: Upstream, uri: str) -> None:
        if self.routes.for_uri(uri) is upstream:
            for call, agreed in self._listeners:
                if uri in agreed.get("resourceSubscriptions", ()):
                    call.notify(messages.RESOURCE_UPDATED, {"uri": uri})
