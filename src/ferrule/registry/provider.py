"""What offers entries: a server's functions, a source, an upstream, or the task tools."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Protocol

from ferrule.core.call import Call, Handler
from ferrule.core.events import Events
from ferrule.core.limits import Limits
from ferrule.core.store import Store
from ferrule.core.threads import ThreadPool
from ferrule.registry.entry import Entry, ToolEntry
from ferrule.registry.listener import Listener
from ferrule.wire.listings import ResourceListing
from ferrule.wire.messages import EntryKind

log = logging.getLogger("ferrule")


class CallShares(Protocol):
    """For work that does not count against the provider whose entry was called."""

    def counted(self, provider: "Provider") -> contextlib.AbstractContextManager[None]:
        """Count a call against a provider for the length of a block, or refuse it."""

    def uncounted(self, provider: "Provider") -> contextlib.AbstractContextManager[None]:
        """Give a running call's place back for the length of a block."""


@dataclass(frozen=True)
class Environment:
    """What a running application gives to its providers."""

    store: Store
    limits: Limits
    events: Events
    shares: CallShares
    # Argument names that a host adds by itself.
    ignored_arguments: frozenset[str]
    # Runs a call that the policy has already accepted, without judging it again.
    run_accepted: Handler
    # The tool that has a public name, if this worker has one. Safe from any thread.
    find_tool: Callable[[str], ToolEntry | None]
    # This provider's own. It is closed after the provider itself.
    cleanup: contextlib.AsyncExitStack
    # What tests have put in the place of functions that `Depends` names.
    dependency_overrides: Mapping[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Offer:
    """What a personal provider has for one caller. After a change, it gives another object."""

    entries: Mapping[EntryKind, Sequence[Entry]]
    instructions: str | None
    fallback_resource: Entry | None


class Changes(Protocol):
    """Where a provider announces its changes. All but `health_changed` are safe from any thread."""

    def entries_changed(self, kind: EntryKind, *, everywhere: bool = False) -> None:
        """Have `entries` read again, and tell clients. `everywhere` includes other workers'."""

    def resource_updated(
        self, uri: str, *, tenant: str | None = None, everywhere: bool = False
    ) -> None:
        """Tell the subscribers of a resource, or only those of one tenant."""

    def is_taken(self, kind: EntryKind, name: str) -> bool:
        """Whether another local provider serves this name, and does not give way."""

    def health_changed(self, health: str) -> None:
        """Set the provider's `health`, and tell the observers if that changes it."""

    def withdraw(self, kind: EntryKind, name: str) -> bool:
        """Stop serving an entry of another local provider. False if there is no such entry."""


class Provider:
    """Offers entries. A subclass overrides `entries`, and whatever else it needs."""

    # For logs and errors.
    name: str
    # Goes before the names of its tools and prompts. URIs stay as they are.
    prefix = ""
    # Its entries come from another server. They are renamed if they clash, and may come late.
    is_remote = False
    # It is remote, and has no `entries` but those of `offer_for`, which differ by caller.
    is_personal = False
    # For a personal provider: some caller has been offered a tool that starts tasks.
    starts_tasks = False
    # It has resources that only `list_resources` gives.
    lists_resources = False
    # The protocol extensions that it offers, and the methods that they add.
    extensions: Iterable[str] = ()
    methods: Mapping[str, Handler] = MappingProxyType({})
    # Names that it answers to without an entry. A remote provider's tool cannot take them.
    reserved_tools: Iterable[str] = ()
    # Added to the server's instructions.
    instructions: str | None = None
    # Reads a URI that no list has, because a result may link to one.
    fallback_resource: Entry | None = None
    # "up", or one word for what is wrong.
    health = "up"
    # It has calls that wait between two requests, so a reload must not close it yet.
    holds_calls = False
    # Set by `thread_pool`.
    pool: ThreadPool | None = None
    changes: Changes

    def attach(self, changes: Changes) -> None:
        """A registry calls this before anything else, and again when it takes over."""
        self.changes = changes

    @property
    def label(self) -> str:
        """Its name at the start of a log line."""
        return f"Upstream {self.name}" if self.is_remote else self.name[:1].upper() + self.name[1:]

    def thread_pool(self, size: int, setting: str) -> ThreadPool:
        """Threads for this provider alone. Its health says when they are all stuck."""

        def on_stuck(is_stuck: bool) -> None:
            self.changes.health_changed("stuck" if is_stuck else "up")
            if is_stuck:
                log.error(
                    "%s has no free thread: all %d (%s) still run calls that were cancelled. "
                    "Give their blocking operations a timeout, or restart this worker.",
                    self.label,
                    size,
                    setting,
                )
            else:
                log.info("%s has a free thread again", self.label)

        self.pool = ThreadPool(size, on_stuck)
        return self.pool

    def entries(self, kind: EntryKind) -> Iterable[Entry]:
        """Its entries of one kind, in order. The registry keeps them until they change."""
        return ()

    def unlisted_tool(self, name: str) -> ToolEntry | None:
        """For a local provider: a tool that it serves only if no list has this name."""
        return None

    async def list_resources(
        self, call: Call, cursor: str | None
    ) -> tuple[list[ResourceListing], str | None]:
        """A page of resources that are too many to be entries, and the next page's cursor."""
        return [], None

    async def start(self, environment: Environment) -> None:
        """Begin to serve. It may be called again after `close`."""

    async def wait_until_started(self) -> None:
        """For a remote provider: return once its first attempt to connect has ended."""

    async def refresh(self, kind: EntryKind) -> None:
        """For a remote provider: bring `entries` up to date."""

    async def has_current_lists(self) -> bool:
        """Wait for its tools and prompts. False if it has only earlier ones, or none."""
        return True

    async def offer_for(self, call: Call, stale: EntryKind | None) -> Offer:
        """For a personal provider: what a call's caller may use. Raises ToolError if nothing.

        The entries of the kind `stale` are first brought up to date.
        """
        raise NotImplementedError

    async def advice_for(self, call: Call) -> str | None:
        """For a personal provider: what a call's caller must do to be offered anything."""
        return None

    async def check(self) -> None:
        """For a source that another program serves: raise ToolError unless it can be reached."""

    def tools_listed(self, call: Call) -> None:
        """A caller is listing the tools, and may soon use them. This must not block."""

    async def add_listener(self, listener: Listener) -> None:
        """Prepare for a new `subscriptions/listen`, before it is acknowledged."""

    def begin_closing(self, seconds: float) -> None:
        """It will soon be closed. Hand long work over within about this many seconds."""

    async def finish_work(self) -> None:
        """Wait for what `begin_closing` began. All providers do this before any is closed."""

    async def close(self) -> None:
        """Release everything. Providers are closed at the same time."""
