"""Routes that differ by caller. They are added to the shared ones, and never replace one."""

import asyncio
import contextlib
import weakref
from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any, NamedTuple

from ferrule.core.call import Call
from ferrule.core.errors import ToolError, not_found
from ferrule.registry.entry import Entry
from ferrule.registry.provider import CallShares, Offer, Provider
from ferrule.registry.routes import Route, Routes
from ferrule.wire import apps
from ferrule.wire.errors import ProtocolError
from ferrule.wire.listings import Listing
from ferrule.wire.messages import EntryKind

# After this long, a list is given without the provider's part.
_LIST_SECONDS = 10
_MOST_REMEMBERED = 10_000


class _OwnRoutes(Routes):
    """What one provider offers to one caller. It is named and screened like all the rest."""

    def __init__(
        self, shared: Routes, provider: Provider, entries: Mapping[EntryKind, Iterable[Entry]]
    ) -> None:
        super().__init__([provider], shared.wrap, shared)
        self.screen = shared.screen
        self.namers = shared.namers
        self._shared = shared
        self._entries = entries

    def entries_of(self, provider: Provider, kind: EntryKind) -> Iterable[Entry]:
        return self._entries.get(kind, ())

    def names_in_use(self, kind: EntryKind) -> MutableMapping[str, Any]:
        return ChainMap(self._shared.table(kind).routes, self._shared.names_in_use(kind))


class _Part(NamedTuple):
    provider: Provider
    offer: Offer
    routes: Routes


class PersonalPage(NamedTuple):
    """An App's page, and the caller's own tools that name it."""

    route: Route[Entry]
    tools: list[Route[Any]]


class PersonalRoutes:
    """Asks the personal providers what they offer to a call's caller."""

    def __init__(self, shared: Routes, shares: CallShares) -> None:
        self.providers = shared.personal
        self._shared = shared
        self._shares = shares
        self._routes = weakref.WeakKeyDictionary[Offer, Routes]()

    async def routes(self, call: Call, kind: EntryKind) -> list[Route[Any]]:
        """The caller's own routes. A provider that it cannot use now has none."""
        found: dict[str, Route[Any]] = {}
        for part in await self._parts(call, kind, _LIST_SECONDS):
            for name, route in part.routes.table(kind).routes.items():
                found.setdefault(name, route)
        return list(found.values())

    async def listings(self, call: Call, kind: EntryKind) -> list[Listing]:
        """The listings of `routes`."""
        return [route.listing for route in await self.routes(call, kind)]

    async def instructions(self, call: Call, seconds: float) -> dict[Provider, str | None]:
        """Those of each provider that the caller can use now."""
        parts = await self._parts(call, None, seconds)
        return {part.provider: part.offer.instructions for part in parts}

    async def find(self, call: Call, kind: EntryKind, name: str) -> Route[Any] | None:
        """Raises ToolError if the name may belong to a provider that the caller cannot use now."""
        problem = None
        for provider in self.providers if kind == "template" else self.owners_of(name):
            try:
                for stale in (None, kind):
                    part = await self._part(provider, call, stale)
                    route = part.routes.table(kind).routes.get(name)
                    if route:
                        self._remember(route)
                        return route
            except ToolError as error:
                problem = problem or error
        if problem:
            raise problem
        return None

    async def for_uris(self, call: Call, uris: Iterable[str]) -> dict[str, Route[Entry] | None]:
        """The route of each resource, shared or not. Any listed one goes before a fallback."""
        found = {uri: self._shared.for_uri(uri) for uri in uris}
        unsure = [uri for uri, route in found.items() if not route or _is_fallback(route)]
        parts = await self._parts(call, "resource", _LIST_SECONDS) if unsure else []
        for uri in unsure:
            listed = (part.routes.for_uri(uri) for part in parts)
            own = next(filter(None, listed), None) or _by_fallback(uri, parts, bool(found[uri]))
            found[uri] = own or found[uri]
        return found

    async def page(self, call: Call, uri: str) -> PersonalPage | None:
        """The caller's own page with exactly this URI. Only a local resource goes before it."""
        owners = [one for one in self.providers if uri.startswith(apps.root_of(one.name))]
        shared = self._shared.for_uri(uri) if owners else None
        if not owners or (shared and not shared.provider.is_remote):
            return None
        part = await self._usable_part(owners[0], call, "tool", _LIST_SECONDS)
        route = part.routes.table("resource").routes.get(uri) if part else None
        if not (part and route and route.entry.is_page):
            return None
        return PersonalPage(route, part.routes.table("tool").by_page.get(uri, []))

    async def not_found(self, call: Call, uri: str) -> ProtocolError:
        """The error for a URI without a route. It says what the caller has yet to connect."""
        return not_found(uri, "".join(f" {note}" for note in (await self.advice(call)).values()))

    async def advice(self, call: Call) -> dict[Provider, str]:
        """What the caller must do before it can use each provider, if anything."""
        notes = {provider: await provider.advice_for(call) for provider in self.providers}
        return {provider: note for provider, note in notes.items() if note}

    def owners_of(self, name: str) -> list[Provider]:
        """The personal providers that a tool or a prompt of this name could come from."""
        prefixes = [one.prefix for one in self._shared.remote if name.startswith(one.prefix)]
        longest = max(prefixes, key=len, default=None)
        return [provider for provider in self.providers if provider.prefix == longest]

    def _remember(self, route: Route[Entry]) -> None:
        names = self._shared.personal_tools
        if route.entry.kind == "tool" and len(names) < _MOST_REMEMBERED:
            names.add(route.name)

    async def _parts(self, call: Call, stale: EntryKind | None, seconds: float) -> list[_Part]:
        parts = (self._usable_part(one, call, stale, seconds) for one in self.providers)
        return list(filter(None, await asyncio.gather(*parts)))

    async def _usable_part(
        self, provider: Provider, call: Call, stale: EntryKind | None, seconds: float
    ) -> _Part | None:
        with contextlib.suppress(ToolError, ProtocolError, TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._part(provider, call, stale)
        return None

    async def _part(self, provider: Provider, call: Call, stale: EntryKind | None) -> _Part:
        with self._shares.counted(provider):
            offer = await provider.offer_for(call, stale)
        if offer not in self._routes:
            self._routes[offer] = _OwnRoutes(self._shared, provider, offer.entries)
        return _Part(provider, offer, self._routes[offer])


def _is_fallback(route: Route[Entry]) -> bool:
    return route.entry is route.provider.fallback_resource


def _by_fallback(uri: str, parts: list[_Part], has_shared: bool) -> Route[Entry] | None:
    """Use the only provider that has resources, or the first that has this scheme."""
    with_resources = [part for part in parts if part.offer.fallback_resource]
    is_only = len(with_resources) == 1 and not has_shared
    for part in with_resources:
        if part.offer.fallback_resource and (is_only or part.routes.has_scheme_of(uri)):
            return Route(uri, part.offer.fallback_resource, part.provider)
    return None
