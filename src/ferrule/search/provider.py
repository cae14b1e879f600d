"""The tool `search_tools`."""

import asyncio
import contextlib
import difflib
import secrets
from collections.abc import AsyncIterator, Awaitable, Iterable
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field

from ferrule.core.call import Call, Finished, Handler, Outcome, new_request
from ferrule.registry.entry import Entry
from ferrule.registry.provider import Environment, Provider
from ferrule.registry.registry import Registry
from ferrule.search.index import LONGEST_QUERY
from ferrule.search.personal_finders import PersonalFinders
from ferrule.search.tool_finder import Meaning, ToolFinder
from ferrule.server.catalog import Catalog
from ferrule.server.context import Context
from ferrule.server.runtime import Runtime
from ferrule.wire import apps
from ferrule.wire.listings import Listing, ToolListing
from ferrule.wire.messages import TOOL_SEARCH, EntryKind, Json

if TYPE_CHECKING:
    from ferrule.search.embeddings import Embedder

NAME = "search_tools"
CALL = "call_tool"
CALL_READ_ONLY = "call_read_only_tool"

_FIRST_CANDIDATES = 100
_NOTHING_FOUND = "No tool matches. Try other words, or the language of the tools' descriptions."


class SearchProvider(Provider):
    """It ranks all tools, and lets the policy and the middleware filter them like a list's page.

    So a search finds exactly what its caller would have been listed.
    """

    name = "[search]"
    reserved_tools = (CALL, CALL_READ_ONLY)
    # These are set when the application is put together.
    registry: Registry
    # What a request passes before `serve_candidates`: the policy, and the author's middleware.
    handler: Handler

    def __init__(self, embedder: "Embedder | None") -> None:
        self._embedder = embedder
        self._runtime = Runtime()
        # The candidates of the searches under way, by a cursor that no client is given.
        self._pages: dict[str, list[ToolListing]] = {}
        self._all_listings: list[Listing] | None = None
        self._searchable: list[ToolListing] = []
        tool = Catalog().add_tool(
            self.search_tools, read_only=True, open_world=False, meta={TOOL_SEARCH: True}
        )
        tool.gives_way = tool.comes_with_every_role = True
        self._tool = tool.with_runtime(self._runtime)

    def entries(self, kind: EntryKind) -> Iterable[Entry]:
        return [self._tool] if kind == "tool" else []

    async def start(self, environment: Environment) -> None:
        self._runtime.ignored_arguments = environment.ignored_arguments
        self._finder = ToolFinder(self._current_tools, self._embedder)
        self._personal_finders = PersonalFinders(self._current_tools, self._embedder)
        self._preparing: asyncio.Task[None] | None = None

    async def close(self) -> None:
        if self._preparing:
            await asyncio.wait([self._preparing])
        await self._finder.close()
        await self._personal_finders.close()
        if self._embedder:
            await self._embedder.close()

    def prepare(self) -> None:
        """Index the tools in the background, because a search is likely to follow."""
        if not self._preparing or self._preparing.done():
            self._preparing = asyncio.create_task(self._finder.update())

    def serve_candidates(self, call: Call, next: Handler) -> Awaitable[Outcome]:
        """The innermost middleware. It answers the `tools/list` that `visible` has sent."""
        if call.method == "tools/list" and str(call.params.get("cursor")) in self._pages:
            return self._page(call.params["cursor"])
        return next(call)

    async def search_tools(
        self,
        ctx: Context,
        query: Annotated[str, Field(max_length=LONGEST_QUERY)],
        limit: Annotated[int, Field(ge=1, le=100)] = 5,
    ) -> Json:
        """Find tools for a job. Returns their names and input schemas, best first.

        Args:
            query: What you want to do, in a few words.
            limit: The most tools to return.
        """
        async with self._finder_with(await self.own_tools(ctx.call)) as finder:
            meaning = await finder.meaning(query)
            tools = await self._best_visible(ctx.call, finder, query, meaning, limit)
        notes = [meaning.note, None if tools else _NOTHING_FOUND]
        if any(notes):
            return {"tools": tools, "note": " ".join(filter(None, notes))}
        return {"tools": tools}

    async def nearest_names(self, call: Call, name: str, limit: int) -> list[str]:
        """The tools that a caller may have meant: those spelt alike, then those with its words."""
        own = await self.own_tools(call)
        async with self._finder_with(own) as finder:
            by_words = await self._best_visible(call, finder, name, Meaning([]), limit)
        by_name = {tool["name"]: tool for tool in (*self._current_tools(), *own)}
        close = await asyncio.to_thread(difflib.get_close_matches, name[:128], by_name, 100, 0.75)
        tools = await self.visible(call, [by_name[one] for one in close])
        return list(dict.fromkeys(tool["name"] for tool in (*tools, *by_words)))[:limit]

    async def own_tools(self, call: Call) -> list[ToolListing]:
        """The tools that the caller of `call` has through credentials of its own."""
        personal = self.registry.personal
        return _for_models(await personal.listings(call, "tool")) if personal else []

    async def visible(self, call: Call, candidates: list[ToolListing]) -> list[ToolListing]:
        """Those of some tools that the caller of `call` may see, in the same order."""
        cursor = f"search:{secrets.token_hex(16)}"
        self._pages[cursor] = candidates
        try:
            outcome = await self.handler(new_request(call, "tools/list", {"cursor": cursor}))
        finally:
            del self._pages[cursor]
        if not isinstance(outcome, Finished):
            return []
        # Middleware may have sorted the page, renamed its tools, or given a list of its own.
        routes = self.registry.routes.table("tool").routes
        places = {tool["name"]: place for place, tool in enumerate(candidates)}
        shown: list[ToolListing] = outcome.result["tools"]
        tools = [tool for tool in shown if tool["name"] in places or tool["name"] not in routes]
        return sorted(tools, key=lambda tool: places.get(tool["name"], len(places)))

    async def _page(self, cursor: str) -> Outcome:
        return Finished({"tools": list(self._pages[cursor])})

    @contextlib.asynccontextmanager
    async def _finder_with(self, own: list[ToolListing]) -> AsyncIterator[ToolFinder]:
        """One that is up to date, and has the shared tools and these."""
        await self.registry.wait_until_started()
        shared = contextlib.nullcontext(self._finder)
        async with self._personal_finders.finder_with(own) if own else shared as finder:
            await finder.update()
            yield finder

    async def _best_visible(
        self, call: Call, finder: ToolFinder, query: str, meaning: Meaning, limit: int
    ) -> list[ToolListing]:
        """A caller may see few of the best tools, so this looks ever deeper."""
        count = _FIRST_CANDIDATES
        while True:
            candidates = await finder.best(query, meaning, count)
            tools = await self.visible(call, candidates)
            if len(tools) >= limit or len(candidates) < count:
                return tools[:limit]
            count *= 10

    def _current_tools(self) -> list[ToolListing]:
        listings = self.registry.routes.table("tool").listings
        if listings is not self._all_listings:
            self._all_listings = listings
            others = [listing for listing in listings if listing is not self._tool.listing]
            self._searchable = _for_models(others)
        return self._searchable


def _for_models(tools: list[Listing]) -> list[ToolListing]:
    return cast(list[ToolListing], [tool for tool in tools if apps.is_visible(tool, "model")])
