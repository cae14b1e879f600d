"""A client for each server, and one table of all their tools."""

import asyncio
import contextlib
import dataclasses
import functools
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from ferrule.client import resolver, settings, targets
from ferrule.client.auth.options import OAuth
from ferrule.client.client import Client
from ferrule.client.errors import Silence, TransportError
from ferrule.client.results import Item
from ferrule.core.errors import SetupError
from ferrule.registry import names
from ferrule.wire import apps
from ferrule.wire.errors import ProtocolError
from ferrule.wire.listings import ToolListing

ServerTargets = str | os.PathLike[str] | Mapping[str, Any]

# How long a turn waits for a server: when it first starts or lists, and when it is tried again.
_WAIT_SECONDS = 15
_RETRY_SECONDS = 3


class Tool(NamedTuple):
    """A tool, and the server that offers it."""

    server: str
    client: Client
    # Only its name has been checked.
    listing: ToolListing


class Servers:
    """`callbacks` gives a server's Client options. `report` hears why one cannot be used."""

    def __init__(
        self,
        given: ServerTargets,
        callbacks: Callable[[str], dict[str, Any]],
        report: Callable[[str, str], Awaitable[None]],
    ) -> None:
        self.tools: dict[str, Tool] = {}
        # The same tools, under the names that the model sees.
        self.functions: dict[str, Tool] = {}
        self._names_by_function: dict[str, str] = {}
        self.instructions: dict[str, str] = {}
        self._targets = _targets(given)
        self._callbacks = callbacks
        self._report = report
        # Each server's attempt to connect, and until when it is waited for.
        self._opening: dict[str, tuple[asyncio.Task[Client], float]] = {}
        self._problems: dict[str, str | None] = {}

    def start(self) -> None:
        """Begin to connect to every server, without waiting."""
        for name in self._targets:
            self._open(name, _WAIT_SECONDS)

    async def close(self) -> None:
        """Close every client."""
        await asyncio.gather(*map(self._close, list(self._opening)))

    async def refresh(self) -> None:
        """List every server's tools again, and rebuild the table."""
        found = await asyncio.gather(*map(self._tools_of, self._targets))
        prefixes = list(map(names.prefix_for, self._targets))
        table: dict[str, Tool] = {}
        for tool in (tool for tools in found for tool in tools):
            own, prefix = tool.listing["name"], names.prefix_for(tool.server)
            name = names.Namer(tool.server, prefix, prefixes).public_name(
                own, table, for_model=True
            )
            table.setdefault(name, tool)
        self.tools = table
        self._names_by_function = _function_names(table)
        self.functions = {shown: table[name] for shown, name in self._names_by_function.items()}

    def find(self, name: str) -> str | None:
        """A tool's name in the table. Its server's own name for it will do, if that is unique."""
        if name in self.tools:
            return name
        if name in self._names_by_function:
            return self._names_by_function[name]
        fitting = [key for key, tool in self.tools.items() if tool.listing["name"] == name]
        return fitting[0] if len(fitting) == 1 else None

    async def _tools_of(self, name: str) -> list[Tool]:
        tools, problem = [], None
        self.instructions.pop(name, None)
        try:
            client, listed = await self._list(name)
            named = [cast(ToolListing, one) for one in listed if isinstance(one.get("name"), str)]
            tools = [
                Tool(name, client, listing)
                for listing in named
                if apps.is_visible(listing, "model")
            ]
            text = client.info.instructions
            if isinstance(text, str):
                self.instructions[name] = text
        except (TransportError, ProtocolError, SetupError) as error:
            problem = str(error)
        except TimeoutError:
            problem = "It has not answered yet."
        if problem and problem != self._problems.get(name):
            await self._report(name, problem)
        self._problems[name] = problem
        return tools

    async def _list(self, name: str) -> tuple[Client, list[Item]]:
        """A client that has failed since the last turn is replaced."""
        while True:
            is_new = name not in self._opening
            opening, deadline = self._open(name, _RETRY_SECONDS) if is_new else self._opening[name]
            await asyncio.wait([opening], timeout=deadline - time.monotonic())
            if not opening.done():
                raise TimeoutError
            try:
                client = opening.result()
                return client, await asyncio.wait_for(client.list_tools(), _WAIT_SECONDS)
            except Silence:
                await self._close(name)
                raise
            except (TransportError, SetupError, ProtocolError):
                await self._close(name)
                if is_new or opening.exception():
                    raise

    def _open(self, name: str, seconds: float) -> tuple[asyncio.Task[Client], float]:
        async def connect() -> Client:
            target, auth = self._targets[name](), None
            if isinstance(target, targets.Command):
                target = dataclasses.replace(target, sheltered=True)  # The model's key is ours.
            elif isinstance(target, targets.Remote):
                has_own = "authorization" in map(str.lower, target.headers)
                auth = None if has_own else OAuth(open_url=None)
            # Subscription for changes keeps a cached list from going stale.
            client = Client(target, auth=auth, on_change=lambda *_: None, **self._callbacks(name))
            return await client.__aenter__()

        self._opening[name] = asyncio.create_task(connect()), time.monotonic() + seconds
        return self._opening[name]

    async def _close(self, name: str) -> None:
        opening, _ = self._opening.pop(name)
        opening.cancel()
        await asyncio.wait([opening])
        with contextlib.suppress(asyncio.CancelledError):
            if not opening.exception():
                await opening.result().close()


def _function_names(table: Mapping[str, Tool]) -> dict[str, str]:
    """Each tool's name, by the model's name for it. Gemini's must start with a letter or _."""
    found: dict[str, str] = {}
    for name in table:
        shown = name
        if not (name[0].isalpha() or name[0] == "_"):
            while shown in table or shown in found:
                shown = f"_{shown}"
        found[shown] = name
    return found


def _targets(given: ServerTargets) -> Mapping[str, Callable[[], targets.Resolved]]:
    """Each is resolved when it is used, so that a faulty entry harms only itself."""
    if not isinstance(given, Mapping):
        text = os.fspath(given)
        if targets.is_url(text) or not text.lower().endswith(settings.SUFFIXES):
            found = resolver.resolve(given)
            return {"server": lambda: found}
        return settings.HostFile.load(Path(text)).each()
    if settings.lists_servers(given):
        return settings.HostFile(given).each()
    return {name: functools.partial(resolver.resolve, target) for name, target in given.items()}
