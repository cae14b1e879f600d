"""An upstream's tools, prompts and resources as entries."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import cast

from ferrule.core.call import Call, Outcome
from ferrule.core.errors import ToolError
from ferrule.gateway import pages
from ferrule.gateway.tasks import ForwardingProvider, TaskIds
from ferrule.gateway.upstream import Upstream
from ferrule.registry.entry import Entry, ToolEntry
from ferrule.wire import headers, messages
from ferrule.wire.listings import Listing, ToolListing
from ferrule.wire.messages import LISTS, EntryKind, Json
from ferrule.wire.schemas import schema_defaults
from ferrule.wire.templates import Template


class UpstreamTool(ToolEntry):
    """The upstream checks the arguments, so `bind` does not."""

    def __init__(
        self, listing: Json, provider: ForwardingProvider, tasks: TaskIds, starts_tasks: bool
    ) -> None:
        super().__init__(cast(ToolListing, pages.linked(listing, provider)))
        self._own_listing = cast(ToolListing, listing)
        self.starts_tasks = starts_tasks
        self._provider = provider
        self._tasks = tasks

    @property
    def pinned_listing(self) -> Listing:
        return self._own_listing

    @functools.cached_property
    def mirrors(self) -> Sequence[headers.Mirror]:  # type: ignore[override]
        return headers.mirrors(self.listing["inputSchema"])

    def bind(self, call: Call) -> Json:
        return dict(messages.field(call.params, "arguments", dict, {}))

    def final_values(self, arguments: Json) -> Json:
        """The defaults are added and sent, so that the upstream runs with what was judged."""
        for name, default in schema_defaults(self.listing["inputSchema"]).items():
            arguments.setdefault(name, default)
        if len(set(map(str.casefold, arguments))) < len(arguments):
            # Some servers read keys in any letter case.
            raise ToolError("An argument is given twice, in different letter cases.")
        return arguments

    async def run(self, call: Call, arguments: Json) -> Outcome:
        changes: Json = {"name": self.name}
        if arguments:
            changes["arguments"] = arguments
        outcome = await self._provider.forward(call, changes)
        return await self._tasks.adopt(call, outcome)


class UpstreamEntry(Entry):
    """A prompt, a resource or a resource template. `offers` knows the upstream's capabilities."""

    def __init__(
        self,
        kind: EntryKind,
        name: str,
        listing: Json,
        provider: ForwardingProvider,
        offers: Callable[[str], bool] = lambda capability: False,
    ) -> None:
        self._offers = offers
        self.kind = kind
        self.name = name
        self.listing = cast(Listing, listing)
        self._provider = provider
        if kind == "template":
            # A template that we cannot match is still listed. Its URIs go by their scheme.
            with contextlib.suppress(ValueError):
                self.template = Template(name)

    async def run(self, call: Call, arguments: Json) -> Outcome:
        changes = {"name": self.name} if self.kind == "prompt" else {}
        return await self._provider.forward(call, changes)

    async def complete(self, call: Call) -> Outcome:
        if self.kind == "resource" or not self._offers("completions"):
            return await super().complete(call)
        key = "name" if self.kind == "prompt" else "uri"
        reference = {**call.params["ref"], key: self.name}
        return await self._provider.forward(call, {"ref": reference})


def entries_of(
    upstream: Upstream, method: str, provider: ForwardingProvider, tasks: TaskIds
) -> list[Entry]:
    """The items of one of an upstream's lists, as entries that run through `provider`."""
    listed, items = LISTS[method], upstream.lists[method].items
    kind = listed.entry_kind
    if kind != "tool":
        entries: list[Entry] = [
            UpstreamEntry(kind, item[listed.key], item, provider, upstream.offers) for item in items
        ]
        return entries + pages.pages_of(upstream, provider) if kind == "resource" else entries
    items = [item for item in items if not messages.searches_tools(item)]
    # Our own tools for following tasks stand in for the upstream's.
    ordinary = [item for item in items if not messages.follows_tasks(item)]
    starts_tasks = len(ordinary) < len(items)
    return [UpstreamTool(item, provider, tasks, starts_tasks) for item in ordinary]
