"""From a public name or a URI to its entry. Prefixes and clashes are settled here."""

import functools
import logging
from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, cast
from urllib.parse import unquote

from ferrule.core.errors import SetupError
from ferrule.registry.entry import Entry, ToolEntry
from ferrule.registry.names import Namer
from ferrule.registry.provider import Provider
from ferrule.wire import apps, uris
from ferrule.wire.listings import Listing
from ferrule.wire.lists import CachedListing
from ferrule.wire.messages import ENTRY_KINDS, EntryKind

log = logging.getLogger("ferrule")

E = TypeVar("E", bound=Entry, covariant=True)

_LONGEST_RESPELT = 8192
_URI_KINDS: tuple[EntryKind, ...] = ("resource", "template")


@dataclass(slots=True)
class Route(Generic[E]):
    """An entry under its public name."""

    name: str
    entry: E
    provider: Provider

    @property
    def listing(self) -> Listing:
        """The entry's listing, with the public name."""
        if self.name == self.entry.name:
            return self.entry.listing
        return cast(Listing, {**self.entry.listing, "name": self.name})


class Screen(Protocol):
    """Decides what is served at all, to any caller."""

    def admits(self, route: Route[Entry]) -> bool:
        """Asked for each route whenever its table is made, in any thread."""

    def admits_instructions(self, provider: Provider, text: str) -> bool:
        """Asked at each discovery. The server's own instructions are its first provider's."""


@dataclass
class Table(Generic[E]):
    """All routes of one kind, in the order in which they are listed: the local ones first."""

    version: object = None
    routes: dict[str, Route[E]] = field(default_factory=dict)
    local_count: int = 0
    # Entries that were left out because a local one has their name.
    clashes: list[Route[E]] = field(default_factory=list)
    # Entries that the screen does not admit. They keep their names, so that no other takes one.
    withheld: dict[str, Route[E]] = field(default_factory=dict)

    def holder_of(self, name: str) -> Route[E] | None:
        """The route that has a name, whether it is served or withheld."""
        return self.routes.get(name) or self.withheld.get(name)

    @functools.cached_property
    def listings(self) -> list[Listing]:
        """What a caller who may see everything is shown."""
        return [route.listing for route in self.routes.values()]

    @functools.cached_property
    def cached_listings(self) -> list[Listing]:
        """The same, for a list's result. Each keeps its JSON for as long as this table serves."""
        return cast(list[Listing], [CachedListing(listing) for listing in self.listings])

    @functools.cached_property
    def providers(self) -> set[Provider]:
        """Those that have a route here."""
        return {route.provider for route in self.routes.values()}

    @functools.cached_property
    def by_scheme(self) -> dict[str | None, list[Route[E]]]:
        """Routes by their URI's scheme. None holds the templates whose scheme may vary."""
        found: dict[str | None, list[Route[E]]] = {None: []}
        for name, route in self.routes.items():
            scheme = _scheme(name)
            if "{" in scheme or not scheme.isascii():
                for routes in found.values():
                    routes.append(route)
            else:
                found.setdefault(scheme, list(found[None])).append(route)
        return found

    @functools.cached_property
    def by_normal_form(self) -> dict[str, str]:
        """Each resource's URI under its normal form. Of equivalent ones, the first is kept."""
        return {uris.normal_form(uri): uri for uri in reversed(self.routes)}

    @functools.cached_property
    def task_starters(self: "Table[ToolEntry]") -> list[str]:
        """The names of the tools whose calls may end in a task."""
        return [name for name, route in self.routes.items() if route.entry.starts_tasks]

    @functools.cached_property
    def by_page(self: "Table[ToolEntry]") -> dict[str, list[Route[ToolEntry]]]:
        """The tools that are Apps, by the URI of their page."""
        found: dict[str, list[Route[ToolEntry]]] = {}
        for route in self.routes.values():
            uri = apps.page_of(route.entry.listing)
            if uri:
                found.setdefault(uri, []).append(route)
        return found

    @functools.cached_property
    def app_tools(self: "Table[ToolEntry]") -> dict[str, list[Route[ToolEntry]]]:
        """The tools of each provider that has an App, by their names without a prefix."""
        with_apps = {route.provider for routes in self.by_page.values() for route in routes}
        found: dict[str, list[Route[ToolEntry]]] = {}
        for route in self.routes.values():
            if route.provider in with_apps:
                found.setdefault(route.entry.name, []).append(route)
        return found

    @functools.cached_property
    def is_all_for_models(self: "Table[ToolEntry]") -> bool:
        """Whether none of the tools is only for Apps."""
        return all(apps.is_visible(listing, "model") for listing in self.listings)


class ChangeState:
    """What has changed while serving. Around a reload two `Routes` are in use, and share this."""

    def __init__(self) -> None:
        self.versions = {kind: object() for kind in ENTRY_KINDS}
        # By the provider's name, so that it also holds for one that a reload has made anew.
        self.withdrawn: set[tuple[str, EntryKind, str]] = set()


class Routes:
    """A table for each kind of entry. It is made again at its first use after a change.

    The first provider to offer a name keeps it, and local providers come before remote ones.
    `wrap` may put another entry in place of each one.
    """

    def __init__(
        self,
        providers: Sequence[Provider],
        wrap: Callable[[Entry], Entry],
        previous: "Routes | None" = None,
    ) -> None:
        self.local = [provider for provider in providers if not provider.is_remote]
        self.remote = [provider for provider in providers if provider.is_remote]
        self.personal = [provider for provider in self.remote if provider.is_personal]
        # The names under which calls have found a tool of a personal provider.
        self.personal_tools: set[str] = set()
        self.changes: ChangeState = previous.changes if previous else ChangeState()
        self.wrap = wrap
        self.screen: Screen | None = None
        self._reserved = {name: one for one in self.local for name in one.reserved_tools}
        self._tables = {kind: Table[Any]() for kind in ENTRY_KINDS}
        self._versions = self.changes.versions
        self._withdrawn = self.changes.withdrawn
        self._warned: set[tuple[Provider, str]] = set()
        prefixes = {provider.prefix for provider in self.remote}
        self.namers = {one: Namer(one.name, one.prefix, prefixes) for one in self.remote}

    def table(self, kind: EntryKind) -> Table[Any]:
        """The current routes of one kind."""
        table = self._tables[kind]
        if table.version is not self._versions[kind]:
            table = self._tables[kind] = self._build(kind)
        return table

    def invalidate(self, kind: EntryKind) -> None:
        """Note that some provider's entries have changed. Safe from any thread."""
        self._versions[kind] = object()
        if kind == "template":
            self._versions["resource"] = object()  # A local template hides remote resources.

    def last_known(self, kind: EntryKind, name: str) -> Route[Entry] | None:
        """A route from the table as it was last made. Adding many entries thus stays cheap."""
        return self._tables[kind].holder_of(name)

    def withdraw(self, provider: Provider, kind: EntryKind, name: str) -> None:
        """Leave out an entry of a local provider from now on."""
        self._withdrawn.add((provider.name, kind, name))
        self.invalidate(kind)

    def check(self) -> None:
        """Raise `SetupError` if two local entries have one name, and neither gives way."""
        for kind in ENTRY_KINDS:
            table = self.table(kind)
            for route in table.clashes:
                holder = table.holder_of(route.name)
                if holder and not route.entry.gives_way:
                    raise SetupError(
                        f"{route.provider.name} has the {kind} {route.name!r}, but that name is "
                        f"taken by {holder.provider.name}. Rename one of them."
                    )

    def for_tool(self, name: str) -> Route[ToolEntry] | None:
        """The route of a tool: a listed one, or else one that a provider serves unlisted."""
        route = self.table("tool").routes.get(name)
        if route:
            return route
        for provider in self.local:
            tool = provider.unlisted_tool(name)
            if tool and (provider.name, "tool", name) not in self._withdrawn:
                return Route(name, tool, provider)
        return None

    def find_tool(self, name: str) -> ToolEntry | None:
        """The tool that has a public name, if there is one."""
        route = self.for_tool(name)
        return route.entry if route else None

    def follows_tasks(self, name: str) -> bool:
        """Whether a name is that of a tool which only follows tasks."""
        tool = self.find_tool(name)
        return tool is not None and tool.follows_tasks

    def provider_count(self) -> int:
        """How many providers have something to serve, or may have once they are up."""
        return len(set(self.remote).union(*(self.table(kind).providers for kind in ENTRY_KINDS)))

    def for_uri(self, uri: str) -> Route[Entry] | None:
        """The route of a resource: a listed one, else a template, else a remote fallback."""
        listed = self.table("resource").routes
        return (
            listed.get(uri)
            or listed.get(unquote(uri))
            or self._by_template(uri)
            or self._by_fallback(uri)
        )

    def spelling(self, uri: str) -> str:
        """The URI under which an equivalent one is served. An unknown one stays as it is.

        The registry resolves this spelling, so it is the one that a policy must judge.
        """
        listed = self.table("resource")
        if uri in listed.routes or unquote(uri) in listed.routes:
            return uri
        route = self._by_template(uri)
        if route and "%" not in route.name:
            return uri
        if route:
            return _respelt(uri, [route])
        if len(uri) > _LONGEST_RESPELT:
            return uri
        templates = self.table("template").by_scheme
        scheme = _scheme(uri).lower()
        similar = [
            route
            for known, routes in templates.items()
            if known is None or known.lower() == scheme
            for route in routes
        ]
        return listed.by_normal_form.get(uris.normal_form(uri)) or _respelt(uri, similar)

    def has_scheme_of(self, uri: str) -> bool:
        """Whether any resource or template, other than an App's page, has this URI's scheme."""
        found = (self.table(kind).by_scheme.get(_scheme(uri), ()) for kind in _URI_KINDS)
        return any(not route.entry.is_page for routes in found for route in routes)

    def entries_of(self, provider: Provider, kind: EntryKind) -> Iterable[Entry]:
        """The entries of a remote provider that belong in these routes."""
        return provider.entries(kind)

    def names_in_use(self, kind: EntryKind) -> MutableMapping[str, Any]:
        """The names that a remote provider cannot have, although no route here has them."""
        return self._reserved if kind == "tool" else {}

    def _by_template(self, uri: str) -> Route[Entry] | None:
        templates = self.table("template").by_scheme
        for route in templates.get(_scheme(uri), templates[None]):
            template = route.entry.template
            if template and template.match(uri) is not None:
                return route
        return None

    def _by_fallback(self, uri: str) -> Route[Entry] | None:
        """Use the only remote provider that has resources, or the first that has this scheme."""
        with_resources = [provider for provider in self.remote if provider.fallback_resource]
        candidates: Iterable[Provider] = with_resources
        if len(with_resources) > 1:
            candidates = (
                route.provider
                for kind in _URI_KINDS
                for route in self.table(kind).by_scheme.get(_scheme(uri), ())
                if not route.entry.is_page  # Its scheme says nothing: every App has that.
            )
        for provider in candidates:
            if provider.fallback_resource:
                return Route(uri, provider.fallback_resource, provider)
        return None

    def _build(self, kind: EntryKind) -> Table[Entry]:
        table = Table[Entry](self._versions[kind])
        for provider in self.local:
            for entry in provider.entries(kind):
                self._add_local(table, provider, entry)
        table.local_count = len(table.routes)
        for provider in self.remote:
            for entry in self.entries_of(provider, kind):
                self._add_remote(table, provider, entry)
        if self.screen:
            _withhold(table, self.screen)
        return table

    def _add_local(self, table: Table[Entry], provider: Provider, entry: Entry) -> None:
        name = entry.name if entry.kind in _URI_KINDS else provider.prefix + entry.name
        if (provider.name, entry.kind, name) in self._withdrawn:
            return
        route = Route(name, self.wrap(entry), provider)
        if table.routes.setdefault(name, route) is route:
            return
        table.clashes.append(route)
        if entry.gives_way and (provider, name) not in self._warned:
            self._warned.add((provider, name))
            log.warning(
                "%s: %r is left out, because that name is taken. To serve both, rename one.",
                provider.name,
                name,
            )

    def _add_remote(self, table: Table[Entry], provider: Provider, entry: Entry) -> None:
        name = entry.name
        if entry.kind not in _URI_KINDS:
            taken = ChainMap[str, Any](table.routes, self.names_in_use(entry.kind))
            name = self.namers[provider].public_name(name, taken)
        holder = table.routes.get(name)
        if holder and entry.is_page and holder.provider.is_remote:
            holder = None  # A page's URI names its provider, so another cannot take it.
        if holder or (entry.kind == "resource" and self._has_local_template(name)):
            log.debug("Upstream %s: another server has %r first", provider.name, name)
        else:
            table.routes[name] = Route(name, self.wrap(entry), provider)

    def _has_local_template(self, uri: str) -> bool:
        route = self._by_template(uri)
        return route is not None and not route.provider.is_remote


def _withhold(table: Table[Entry], screen: Screen) -> None:
    for route in list(table.routes.values()):
        if not screen.admits(route):
            table.withheld[route.name] = table.routes.pop(route.name)
            if not route.provider.is_remote:
                table.local_count -= 1


def _respelt(uri: str, templates: Iterable[Route[Entry]]) -> str:
    for route in templates:
        spelt = route.entry.template and route.entry.template.respell(uri)
        if spelt:
            return spelt
    return uri


def _scheme(uri: str) -> str:
    return uri.partition(":")[0]
