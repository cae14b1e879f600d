"""What a server offers now, in the form in which it is pinned."""

import json
import re
from collections.abc import Collection
from typing import Any, cast

from ferrule.core import redaction
from ferrule.core.call import Call
from ferrule.core.errors import SetupError
from ferrule.pins.file import Key, Kind, Pins, parse_number
from ferrule.registry.entry import Entry
from ferrule.registry.personal import PersonalRoutes
from ferrule.registry.provider import Provider
from ferrule.registry.registry import Registry
from ferrule.registry.routes import Route
from ferrule.wire import messages
from ferrule.wire.messages import EntryKind

PINNED_KINDS: tuple[EntryKind, ...] = ("tool", "prompt")

# Their tools only lead to other tools, and come and go with those.
_UNRECORDED = ("tasks", "search")
_DEEPEST = 100


class TooDeep(Exception):
    """A listing is nested too deeply to be pinned."""


def source_of(provider: Provider) -> str:
    """A provider's name in the pins file."""
    if provider.is_remote:
        return f"upstreams.{provider.name}"
    return provider.name.strip("[]").removeprefix("the ")


def key_of(route: Route[Entry]) -> Key | None:
    """None for what is never pinned."""
    source = source_of(route.provider)
    if route.entry.kind not in PINNED_KINDS or source in _UNRECORDED:
        return None
    return Key(source, cast(Kind, route.entry.kind), route.name)


def instructions_of(registry: Registry) -> list[tuple[Provider, str]]:
    """Each text of instructions, with the provider that it comes from."""
    texts = [(registry.providers[0], registry.about.instructions)]
    texts += [(provider, provider.instructions) for provider in registry.providers]
    return [(provider, text) for provider, text in texts if text]


class Recorder:
    """Makes pins. None of `secrets` is in them."""

    def __init__(self, secrets: Collection[str]) -> None:
        self._texts = secrets
        longest_first = sorted(secrets, key=lambda secret: (-len(secret), secret))
        self._secrets = re.compile("|".join(map(re.escape, longest_first))) if secrets else None

    def everything(self, registry: Registry) -> Pins:
        """A pin for all that a registry offers, whoever may see it."""
        tables = (registry.routes.table(kind) for kind in PINNED_KINDS)
        routes = [route for table in tables for route in table.routes.values()]
        return self._pins(instructions_of(registry), routes)

    async def personal(self, personal: PersonalRoutes, provider: Provider, call: Call) -> Pins:
        """A pin for all that a personal provider offers to a call's caller. Raises ToolError."""
        offer = await provider.offer_for(call, None)
        routes = [route for kind in PINNED_KINDS for route in await personal.routes(call, kind)]
        instructions = [(provider, offer.instructions)] if offer.instructions else []
        return self._pins(instructions, [one for one in routes if one.provider is provider])

    def _pins(self, instructions: list[tuple[Provider, str]], routes: list[Route[Entry]]) -> Pins:
        pins: Pins = {}
        for provider, text in instructions:
            pins[Key(source_of(provider), "instructions")] = self.text(text)
        for route in routes:
            key = key_of(route)
            try:
                if key:
                    pins[key] = self.listing(route)
            except TooDeep:
                raise SetupError(
                    f"The {key} is nested more than {_DEEPEST} levels deep, so it cannot be "
                    "pinned. Make its schemas flatter."
                ) from None
        return pins

    def listing(self, route: Route[Entry]) -> Any:
        """Every field but the name, also those that Ferrule does not know. Raises TooDeep."""
        listing = route.entry.pinned_listing
        fields = {name: value for name, value in listing.items() if name != "name"}
        try:
            as_sent = json.loads(messages.encode(fields), parse_float=parse_number)
        except RecursionError:
            raise TooDeep from None
        own = route.entry.secrets
        recorder = Recorder([*self._texts, *own]) if own else self
        return recorder.tidy(as_sent, _DEEPEST)

    def text(self, text: str) -> str:
        """The text without the secrets."""
        return self._secrets.sub(redaction.HIDDEN, text) if self._secrets else text

    def tidy(self, value: Any, levels: int) -> Any:
        """A JSON value without the secrets. Raises TooDeep if it has more `levels`."""
        if not levels:
            raise TooDeep
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.tidy(item, levels - 1) for item in value]
        if not isinstance(value, dict):
            return value
        tidied = {self.text(name): self.tidy(item, levels - 1) for name, item in value.items()}
        if isinstance(tidied.get("required"), list):
            tidied["required"].sort(key=str)  # Some servers take it from a set.
        return tidied
