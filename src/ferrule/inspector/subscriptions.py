"""The resources that the user has subscribed to, and their updates."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from nicegui import Event

from ferrule.client.client import Client
from ferrule.client.errors import TransportError
from ferrule.wire.errors import ProtocolError


@dataclass
class Subscription:
    """The wish to hear of one resource.

    Attributes:
        updated: The time of the last update.
        problem: Why the server refused.
        client: The last client on which the server agreed.
    """

    updates: int = 0
    updated: float | None = None
    problem: str | None = None
    client: Client | None = None


class Subscriptions:
    """The subscriptions of a session, which outlive its client. `client` returns the open one."""

    def __init__(self, client: Callable[[], Client | None]) -> None:
        self.changed: Event[[]] = Event()
        self._client = client
        self._subscriptions: dict[str, Subscription] = {}

    def get(self, uri: str) -> Subscription | None:
        """The subscription to a URI, if the user asked for one."""
        return self._subscriptions.get(uri)

    async def add(self, uri: str) -> None:
        """Subscribe, now or at the next connection."""
        subscription = self._subscriptions.setdefault(uri, Subscription())
        subscription.problem = None
        client = self._client()
        try:
            if client:
                await client.subscribe(uri)
                subscription.client = client
        except (ProtocolError, TransportError) as error:
            subscription.problem = str(error)
        self.changed.emit()

    async def remove(self, uri: str) -> None:
        """Unsubscribe."""
        self._subscriptions.pop(uri, None)
        self.changed.emit()
        client = self._client()
        if client:
            await client.unsubscribe(uri)

    async def restore(self) -> None:
        """Subscribe again on a new client."""
        for uri in list(self._subscriptions):
            if uri in self._subscriptions:
                await self.add(uri)

    def on_update(self, uri: str) -> None:
        """Count an update."""
        subscription = self._subscriptions.get(uri)
        if subscription:
            subscription.updates += 1
            subscription.updated = time.time()
            self.changed.emit()
