"""A catalog of Python functions as a provider."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ferrule.registry.entry import Entry
from ferrule.registry.provider import Changes, Environment, Provider
from ferrule.server.catalog import Catalog
from ferrule.server.entry import FunctionEntry
from ferrule.server.runtime import Runtime
from ferrule.server.tools import FunctionTool
from ferrule.wire.messages import EntryKind

Lifespan = Callable[[], contextlib.AbstractAsyncContextManager[Any]]


class FunctionProvider(Provider):
    """Serves a catalog in one application, with its own threads and lifespan state."""

    def __init__(self, name: str, catalog: Catalog, lifespan: Lifespan | None = None) -> None:
        self.name = name
        self.catalog = catalog
        self._lifespan = lifespan
        self.runtime = Runtime()

    def attach(self, changes: Changes) -> None:
        super().attach(changes)
        self.catalog.announce_through(self)

    def entries(self, kind: EntryKind) -> Iterable[Entry]:
        served: list[Entry] = [self._served(entry) for entry in self.catalog.entries(kind)]
        return [*served, *self._pages()] if kind == "resource" else served

    def is_taken(self, kind: EntryKind, name: str) -> bool:
        """Whether another local provider has a name that the catalog wants."""
        return self.changes.is_taken(kind, name)

    def withdraw(self, kind: EntryKind, name: str) -> bool:
        """Stop serving an entry of another local provider. False if there is none."""
        return self.changes.withdraw(kind, name)

    async def start(self, environment: Environment) -> None:
        self.runtime.threads = self.thread_pool(environment.limits.threads, "limits.threads")
        self.runtime.ignored_arguments = environment.ignored_arguments
        self.runtime.dependency_overrides = environment.dependency_overrides
        await self._enter_lifespan(environment)

    async def close(self) -> None:
        await self.runtime.threads.close(seconds=1)

    def _served(self, entry: FunctionEntry) -> FunctionEntry:
        if isinstance(entry, FunctionTool) and entry.page:
            entry = entry.with_page_uri(self.prefix)
        return entry.with_runtime(self.runtime)

    def _pages(self) -> Iterator[Entry]:
        for tool in self.catalog.entries("tool"):
            if isinstance(tool, FunctionTool) and tool.page:
                from ferrule.server.pages import PageResource

                yield PageResource(tool.page, self.prefix + tool.name)

    async def _enter_lifespan(self, environment: Environment) -> None:
        if self._lifespan:
            self.runtime.state = await environment.cleanup.enter_async_context(self._lifespan())
