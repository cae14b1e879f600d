"""The only dispatcher: it finds the entry that a call names, and runs it."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any
from urllib.parse import unquote

from ferrule.core.call import Call, Finished, Handler, Outcome, scope_of
from ferrule.core.errors import ToolError, explain, not_found, report_crash, tool_error, unknown
from ferrule.core.events import Events
from ferrule.core.limits import Limits
from ferrule.registry import discovery, paging
from ferrule.registry.changes import ProviderChanges
from ferrule.registry.entry import Entry, ToolEntry
from ferrule.registry.lifetimes import HANDOVER_SECONDS
from ferrule.registry.listener import Listener
from ferrule.registry.notices import Notices
from ferrule.registry.personal import PersonalRoutes
from ferrule.registry.probes import Probes
from ferrule.registry.provider import Provider
from ferrule.registry.routes import Route, Routes
from ferrule.registry.shares import Shares
from ferrule.wire import apps, headers, messages
from ferrule.wire.errors import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, brief
from ferrule.wire.messages import LISTS, EntryKind, Json

# Is given a tool's route and bound arguments. It returns an outcome in place of a run, or None.
Verdict = Outcome | Awaitable[Outcome | None] | None
Judge = Callable[[Call, Route[ToolEntry], Json], Verdict]

# How long after the start a remote provider is waited for. Clients give a handshake less time.
_START_SECONDS = 10
_HANDSHAKE_SECONDS = 3


class Registry:
    """Serves the entries of its providers as one handler."""

    def __init__(
        self,
        about: discovery.About,
        providers: Sequence[Provider],
        limits: Limits,
        wrap: Callable[[Entry], Entry],
        previous: "Registry | None" = None,
    ) -> None:
        """Providers that `previous` has too go on answering to it, until `activate`."""
        # The first has the server's own functions.
        self.providers: Sequence[Provider] = providers
        self.routes: Routes = Routes(providers, wrap, previous.routes if previous else None)
        self.shares: Shares = previous.shares if previous else Shares(limits.calls)
        self.personal = PersonalRoutes(self.routes, self.shares) if self.routes.personal else None
        self.probes = Probes(providers)
        # Each may stop a tool's call just before it runs.
        self.judges: Sequence[Judge] = ()
        self.about = about
        self._limits = limits
        self._changes = {one: ProviderChanges(one, self.routes) for one in providers}
        self._methods: dict[str, Handler] = {
            "prompts/get": self._get_prompt,
            "resources/read": self._read_resource,
            "completion/complete": self._complete,
            "server/discover": self._discover,
            messages.LISTEN: self._listen,
            **dict.fromkeys(LISTS, self._list),
        }
        if self.probes.providers or self.routes.remote:
            self._methods[messages.HEALTH] = self._report_health
        shared = set(previous.providers) if previous else set()
        for provider, changes in self._changes.items():
            if provider not in shared:
                provider.attach(changes)
            self._methods.update(provider.methods)

    def activate(self, notices: Notices, events: Events) -> None:
        """From now on, the providers' changes are announced, and concern this registry."""
        self._notices = notices
        self.shares.divide_among(self.providers, self.routes)
        for provider, changes in self._changes.items():
            changes.notices = notices
            changes.events = events
            provider.attach(changes)

    def deactivate(self, providers: Iterable[Provider] | None = None) -> None:
        """Announce nothing more for some of the providers, or for all."""
        self.probes.cancel()
        for provider in self.providers if providers is None else providers:
            self._changes[provider].notices = None
            self._changes[provider].events = Events()
            self.shares.forget(provider)

    def note_start(self) -> None:
        """Call this once all providers are started. The wait for remote ones counts from here."""
        self._started_at = time.monotonic()
        self._starting = list(self.routes.remote)

    def health(self, provider: Provider) -> str:
        """A provider's own health, or "saturated" while it has no share left."""
        return "saturated" if self.shares.is_full(provider) else provider.health

    def begin_closing(self, seconds: float = HANDOVER_SECONDS) -> None:
        """Tell the providers that a shutdown has begun."""
        for provider in self.providers:
            provider.begin_closing(seconds)

    async def wait_until_started(self, seconds: float = _START_SECONDS) -> None:
        """Wait for each remote provider's first attempt, until `seconds` after the start."""
        if not self._starting:
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._started_at + seconds - time.monotonic()):
                for provider in self._starting:
                    await provider.wait_until_started()
                self._starting = []

    def handle(self, call: Call) -> Awaitable[Outcome]:
        """Serve a call."""
        if call.method == "tools/call":
            return self._call_tool(call, is_request=True)
        return self._call_method(call)

    def run_accepted(self, call: Call) -> Awaitable[Outcome]:
        """Run a tool's call that the policy judged earlier, such as a task's."""
        return self._call_tool(call, is_request=False)

    async def _call_tool(self, call: Call, is_request: bool) -> Outcome:
        name = messages.field(call.params, "name", str)
        try:
            route = self.routes.table("tool").routes.get(name) or await self.find(
                call, "tool", name
            )
        except ToolError as error:
            return Finished(tool_error(str(error)))
        tool: ToolEntry = route.entry
        if is_request:
            self.shares.enter(route.provider)
        try:
            if tool.mirrors:
                _check_mirrored_headers(call, route)
            arguments = tool.bind(call)
            for judge in self.judges if is_request else ():
                obstacle = judge(call, route, arguments)
                if obstacle is None:
                    continue
                if isinstance(obstacle, Awaitable):
                    obstacle = await obstacle
                if obstacle:
                    return obstacle
            return await tool.run(call, arguments)
        except (asyncio.CancelledError, GeneratorExit, ProtocolError):
            raise
        except BaseException as error:
            return Finished(tool_error(explain(error) or report_crash(f"tool {name}", error)))
        finally:
            if is_request:
                self.shares.running[route.provider] -= 1

    async def _call_method(self, call: Call) -> Outcome:
        if call.method not in self._methods:
            raise ProtocolError(METHOD_NOT_FOUND, f"Method not found: {brief(call.method)}.")
        try:
            return await self._methods[call.method](call)
        except (ToolError, ExceptionGroup) as error:
            text = explain(error)
            if text is None:
                raise
            raise ProtocolError(INVALID_PARAMS, text) from None  # Only tools have error results.

    async def _get_prompt(self, call: Call) -> Outcome:
        route = await self.find(call, "prompt", messages.field(call.params, "name", str))
        return await self._run(route, call)

    async def _read_resource(self, call: Call) -> Outcome:
        uri = asked = messages.field(call.params, "uri", str)
        route = self.routes.for_uri(uri)
        if route is None or route.provider.is_remote:
            # Before any wait, so that this is the spelling which the policy has judged.
            uri = self.routes.spelling(uri)
            call = dataclasses.replace(call, params={**call.params, "uri": uri})
            route = self.routes.for_uri(uri)
        page = await self.personal.page(call, asked) if self.personal else None
        if page:
            return await self._run(page.route, call)
        if route is None or route.provider.is_remote:
            await self.wait_until_started()  # One that is still starting may list this very URI.
            if self.routes.for_uri(uri) is None:
                await self._refresh("resource", self.routes.remote)
            route = self.routes.for_uri(uri)
            if self.personal:
                route = (await self.personal.for_uris(call, [uri]))[uri]
        if route is None:
            raise await self.personal.not_found(call, uri) if self.personal else not_found(uri)
        return await self._run(route, call)

    async def _complete(self, call: Call) -> Outcome:
        reference = messages.field(call.params, "ref", dict)
        route: Route[Entry]
        if reference.get("type") == "ref/prompt":
            route = await self.find(call, "prompt", messages.field(reference, "name", str))
        else:
            uri = messages.field(reference, "uri", str)
            listed = self.routes.table("resource").routes
            resource = listed.get(unquote(uri)) or listed.get(uri)
            route = resource or await self.find(call, "template", uri)
        with self.shares.counted(route.provider):
            return await route.entry.complete(call)

    async def _run(self, route: Route[Entry], call: Call) -> Outcome:
        with self.shares.counted(route.provider):
            return await route.entry.run(call, route.entry.bind(call))

    async def _list(self, call: Call) -> Outcome:
        listed = LISTS[call.method]
        cursor = messages.field(call.params, "cursor", str, "")
        if not cursor:
            await self._refresh(listed.entry_kind, self.routes.remote)
        if not cursor and listed.entry_kind == "tool":
            for provider in self.providers:
                provider.tools_listed(call)
        # First, because it may bring the tools that follow tasks into the table.
        own = await self.personal.listings(call, listed.entry_kind) if self.personal else []
        table = self.routes.table(listed.entry_kind)
        page_size = self.about.page_size
        if listed.entry_kind == "resource":
            listers = [provider for provider in self.providers if provider.lists_resources]
            items, next_cursor = await paging.resource_page(table, cursor, page_size, listers, call)
        else:
            items, next_cursor = paging.table_page(table, cursor, page_size, len(table.routes))
        result: Json = {listed.field: items}
        if next_cursor:
            result["nextCursor"] = next_cursor
        elif own:
            result[listed.field] = [*items, *own]
        result |= self.about.cache_hints
        if listed.entry_kind == "tool" and (own or not table.is_all_for_models):
            result["cacheScope"] = "private"  # The list depends on the client.
            if not apps.shows_apps(call.capabilities):
                result["tools"] = [one for one in result["tools"] if apps.is_visible(one, "model")]
        return Finished(result)

    async def _discover(self, call: Call) -> Outcome:
        await self.wait_until_started(_HANDSHAKE_SECONDS)
        # A tool that was just added may bring an extension with it.
        tools = self.routes.table("tool")
        own_extensions = list(self._methods.keys() & {messages.HEALTH})
        if tools.by_page:
            own_extensions.append(apps.EXTENSION)
        instructions = {provider: provider.instructions for provider in self.providers}
        advice = {}
        if self.personal:
            instructions |= await self.personal.instructions(call, _HANDSHAKE_SECONDS)
            advice = await self.personal.advice(call)
        screen = self.routes.screen
        return Finished(
            discovery.discover(self.about, instructions, advice.values(), own_extensions, screen)
        )

    async def _report_health(self, call: Call) -> Outcome:
        await asyncio.gather(self.wait_until_started(), self.probes.update())
        states = {provider.label: self.health(provider) for provider in self.providers}
        return Finished({"notUp": {name: one for name, one in states.items() if one != "up"}})

    async def _listen(self, call: Call) -> Outcome:
        """This call ends only by cancellation."""
        listener = Listener(call, self._limits.subscriptions, self.routes.spelling)
        await self.wait_until_started(_HANDSHAKE_SECONDS)
        uris = listener.uris if self.routes.remote else []
        if self.personal:
            routes = await self.personal.for_uris(call, uris)
        else:
            routes = {uri: self.routes.for_uri(self.routes.spelling(uri)) for uri in uris}
        for uri, route in routes.items():
            listener.owners[uri] = route.provider if route else None
        async with listener.cleanup:
            listener.cleanup.enter_context(self._notices.delivered_to(listener))
            for provider in self.providers:
                await provider.add_listener(listener)
            listener.acknowledge()
            await asyncio.gather(*(job() for job in listener.jobs))
            return await asyncio.Future[Outcome]()

    async def find(self, call: Call, kind: EntryKind, name: str) -> Route[Any]:
        """Resolve a name. If it is unknown, ask the remote providers that could have it.

        Raises ToolError if it may be that of a personal provider which the caller cannot use now.
        """
        if name not in self.routes.table(kind).routes:
            providers = [one for one in self.routes.remote if not one.is_personal]
            if kind != "template":
                providers = [one for one in providers if name.startswith(one.prefix)]
            await self._refresh(kind, providers)
        route = self.routes.table(kind).routes.get(name)
        if route is None and kind == "tool":
            route = self.routes.for_tool(name)
        if route is None and self.personal:
            route = await self.personal.find(call, kind, name)
        if route is None:
            raise unknown("resource template" if kind == "template" else kind, name)
        return route

    async def _refresh(self, kind: EntryKind, providers: Sequence[Provider]) -> None:
        if providers:
            await self.wait_until_started()
            await asyncio.gather(*(provider.refresh(kind) for provider in providers))


def _check_mirrored_headers(call: Call, route: Route[ToolEntry]) -> None:
    """Compare the headers with the arguments that the client sent, not with middleware's."""
    scope = scope_of(call)
    if scope.mirrored_params is None or scope.headers is None:
        return
    sent = messages.restore(scope.mirrored_params)
    mirrors = list(route.entry.mirrors)
    if sent.get("name") != route.name:
        # Middleware chose this tool, so the client may not know which headers it takes.
        mirrors = [mirror for mirror in mirrors if call.header(mirror[0]) is not None]
    headers.check_arguments(scope.headers, mirrors, sent.get("arguments") or {})
