"""A connected server, of either era, as a handler."""

import abc
import functools
from collections.abc import Awaitable, Callable

from ferrule.client.errors import TransportError
from ferrule.client.link import Link
from ferrule.core import telemetry
from ferrule.core.call import Call, Outcome
from ferrule.core.events import Events
from ferrule.wire.errors import brief
from ferrule.wire.messages import ALL_TOOLS, LISTS, Json, searches_tools

_MOST_PAGES = 1000


class Connection(abc.ABC):
    revision: str
    # The server's account of itself, in the shape of a `server/discover` result.
    discovered: Json
    # The server asks its questions while a call is open, and does not end the call with them.
    asks_during_calls: bool

    def __init__(self, link: Link) -> None:
        self.link = link
        self.label = link.transport.label
        self._events = None
        if telemetry.is_on():
            credentials = () if link.options.records_errors else None
            observer = telemetry.Telemetry("client", link.transport.network, credentials)
            self._events = Events([observer])

    def observed(self, call: Call, timeout: float | None = None) -> Awaitable[Outcome]:
        """`handle`, in a span if the program keeps traces."""
        if self._events:
            return self._events.observe(call, functools.partial(self.handle, timeout=timeout))
        return self.handle(call, timeout)

    @abc.abstractmethod
    async def handle(self, call: Call, timeout: float | None = None) -> Outcome: ...

    @abc.abstractmethod
    async def ping(self, timeout: float) -> None:
        """Send a request that has no effect, to learn whether the server answers."""

    @property
    def has_failed(self) -> bool:
        """Whether it can carry no more calls."""
        return self.link.transport.failure is not None

    @property
    def has_stream_per_call(self) -> bool:
        """Whether what the server sends during a call comes apart from other calls' messages."""
        return self.link.transport.streams

    def on_failure(self, callback: Callable[[], None]) -> None:
        """Have `callback` called when the connection fails."""
        self.link.transport.on_failure = callback

    async def close(self) -> None:
        await self.link.close()

    def offers(self, capability: str, feature: str | None = None) -> bool:
        declared = self.discovered["capabilities"].get(capability)
        return isinstance(declared, dict) and (feature is None or bool(declared.get(feature)))

    async def pages(self, method: str, fetch: Callable[[Json], Awaitable[Json]]) -> list[Json]:
        pages: list[Json] = []
        cursors: set[str] = set()
        while len(pages) < _MOST_PAGES:
            page = await fetch({"cursor": pages[-1]["nextCursor"]} if pages else {})
            items, cursor = page.get(LISTS[method].field), page.get("nextCursor")
            if not isinstance(items, list) or not all(isinstance(one, dict) for one in items):
                raise self.garbled(method, f"has no list of {LISTS[method].field}")
            pages.append(page)
            if not isinstance(cursor, str) or (not cursor and cursor in cursors):
                return pages
            if cursor in cursors:
                raise self.garbled(method, f"repeats the cursor {brief(cursor)}")
            cursors.add(cursor)
        raise self.garbled(method, f"has over {_MOST_PAGES} pages")

    async def whole_list(self, method: str, fetch: Callable[[Json], Awaitable[Json]]) -> list[Json]:
        """The same pages, but also with the tools that a server keeps behind its search."""
        pages = await self.pages(method, fetch)
        if any(searches_tools(tool) for page in pages for tool in page[LISTS[method].field]):
            return await self.pages(method, lambda page: fetch(page | {"_meta": {ALL_TOOLS: True}}))
        return pages

    def garbled(self, method: str, problem: str) -> TransportError:
        return TransportError(f"{self.label} is at fault: its reply to {method} {problem}.")
