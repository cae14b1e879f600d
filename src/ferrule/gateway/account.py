"""A personal upstream as one caller has it: connections and lists that no other caller uses."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from ferrule.gateway import settings
from ferrule.gateway.access import Access
from ferrule.gateway.forwarder import Forwarder
from ferrule.gateway.upstream import Upstream
from ferrule.registry.entry import Entry
from ferrule.registry.provider import Environment, Offer
from ferrule.wire.messages import LIST_METHODS, LISTS, EntryKind

# For this long after a refusal, the same credential is not tried again.
_REFUSED_SECONDS = 5


class CallerListeners(Protocol):
    """The listeners of the account's owner."""

    def list_changed(self, kind: EntryKind) -> None: ...

    def resource_updated(self, uri: str) -> None: ...


class Account:
    """It starts to connect when it is made. `make_entries` is given the method of a list."""

    def __init__(
        self,
        name: str,
        table: settings.Upstream,
        environment: Environment,
        access: Access,
        make_entries: Callable[[Upstream, str], list[Entry]],
        fallback_resource: Entry,
        listeners: CallerListeners,
    ) -> None:
        self.credential_id = access.credential_id
        self.upstream = Upstream(name, table, environment.limits, self, access)
        self.forwarder = Forwarder(self.upstream, environment.store)
        self.last_used = time.monotonic()
        self.is_unused = asyncio.Event()
        self.is_unused.set()
        self.is_retired = asyncio.Event()
        self._access = access
        self._make_entries = make_entries
        self._fallback_resource = fallback_resource
        self._listeners = listeners
        self._offer = Offer({}, None, None)
        self._user_count = 0
        self._down_since = 0.0
        # The first lists are no news, unless a caller was answered without them.
        self._announces = False

    @property
    def is_busy(self) -> bool:
        """Whether closing it would harm a call or a subscription."""
        return bool(self._user_count) or self.forwarder.held_calls.is_busy

    @property
    def should_try_again(self) -> bool:
        """Whether its credential was refused a while ago. It does not retry by itself."""
        return self.upstream.is_refused and time.monotonic() > self._down_since + _REFUSED_SECONDS

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep it open for the length of a block."""
        self._user_count += 1
        self.is_unused.clear()
        try:
            yield
        finally:
            self._user_count -= 1
            self.last_used = time.monotonic()
            if not self._user_count:
                self.is_unused.set()

    async def offer(self, stale: EntryKind | None) -> Offer:
        """What it lists. That stays while it is down. Raises ToolError if it has never been up."""
        try:
            if not self.upstream.discovered:
                await self.upstream.wait_until_connected()
        finally:
            self._announces = True
        if stale:
            await self.upstream.refresh(LIST_METHODS[stale])
        return self._offer

    def retire(self) -> None:
        """It will be given no further call, and so no answer to a question."""
        self.is_retired.set()
        self.forwarder.held_calls.close()

    async def close(self) -> None:
        """Disconnect, and end any child processes."""
        await self.upstream.close()
        if self._access.tokens:
            await self._access.tokens.close()

    def list_changed(self, method: str) -> None:
        """Make entries of one of the upstream's lists."""
        kind = LISTS[method].entry_kind
        entries = {**self._offer.entries, kind: self._make_entries(self.upstream, method)}
        self._offer = Offer(entries, self._offer.instructions, self._offer.fallback_resource)
        if self._announces:
            self._listeners.list_changed(kind)

    def resource_updated(self, uri: str) -> None:
        """Pass on the upstream's notice."""
        self._listeners.resource_updated(uri)

    def state_changed(self) -> None:
        """Take over what the upstream says about itself. Its health concerns no other caller."""
        upstream, offer = self.upstream, self._offer
        self._down_since = time.monotonic()
        fallback = self._fallback_resource if upstream.offers("resources") else None
        instructions = upstream.instructions and self._access.hide_whole(upstream.instructions)
        if (instructions, fallback) != (offer.instructions, offer.fallback_resource):
            self._offer = Offer(offer.entries, instructions, fallback)
