"""All that one client is subscribed to: the server's lists, and single resources."""

import asyncio
import contextlib

from ferrule.client import cache
from ferrule.client.connection import Connection
from ferrule.client.errors import TransportError
from ferrule.client.notifications import Notifications
from ferrule.client.subscription import Subscription
from ferrule.wire.errors import METHOD_NOT_FOUND, ProtocolError
from ferrule.wire.messages import Json

_KINDS = ("tools", "prompts", "resources")


class Subscriptions:
    """Keeps one subscription for each resource's URI, and one for all lists."""

    def __init__(self, notifications: Notifications) -> None:
        self._notifications = notifications
        # The lists' key is None.
        self._active: dict[str | None, Subscription] = {}

    def __contains__(self, uri: str) -> bool:
        return uri in self._active

    async def add_lists(self, connection: Connection) -> None:
        """Subscribe to the lists, if a callback or the cache needs to know of their changes."""
        if not self._notifications.on_change and not cache.lifetime(connection.discovered):
            return
        kinds = [kind for kind in _KINDS if connection.offers(kind, "listChanged")]
        if kinds:
            wanted = {f"{kind}ListChanged": True for kind in kinds}
            with contextlib.suppress(ProtocolError, TransportError):  # Calls work without it.
                await self._listen(connection, None, wanted, kinds)

    async def add_resource(self, connection: Connection, uri: str) -> None:
        """Subscribe to a resource. Raises ProtocolError if the server does not agree."""
        agreed = await self._listen(connection, uri, {"resourceSubscriptions": [uri]}, ["resource"])
        if not agreed.get("resourceSubscriptions"):
            await self.remove(uri)
            raise ProtocolError(
                METHOD_NOT_FOUND, "This server offers no subscriptions to resources."
            )

    async def remove(self, uri: str) -> None:
        """End the subscription to a resource, if there is one."""
        subscription = self._active.pop(uri, None)
        if subscription:
            await subscription.stop()

    async def resume(self, connection: Connection) -> None:
        """Subscribe again on a new connection."""
        await asyncio.gather(*(one.resume(connection) for one in self._active.values()))
        if None not in self._active:
            await self.add_lists(connection)

    async def close(self) -> None:
        """End all subscriptions."""
        while self._active:
            _, subscription = self._active.popitem()
            await subscription.stop()

    async def _listen(
        self, connection: Connection, uri: str | None, wanted: Json, kinds: list[str]
    ) -> Json:
        def missed() -> None:
            for kind in kinds:
                self._notifications.changed(kind, uri)

        subscription = Subscription(connection, wanted, self._notifications.notify, missed)
        self._active[uri] = subscription
        try:
            return await subscription.agreed()
        except BaseException:
            self._active.pop(uri, None)
            await subscription.stop()
            raise
