"""What workers share: a secret, small records and events."""

import abc
import logging
from collections.abc import Callable
from typing import Any

from ferrule.wire.errors import UNAVAILABLE, ProtocolError

log = logging.getLogger("ferrule")

Listener = Callable[[Any], None]


class StoreError(ProtocolError):
    """The store cannot be used at the moment. `detail` is for the operator alone."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(
            UNAVAILABLE,
            f"The server's store is unavailable ({cause}). Try again shortly; "
            "the server's log has the details.",
        )
        self.detail = detail


class Store(abc.ABC):
    """Values and events are JSON. Every method is for the event loop's thread."""

    # The time within which other workers hear an event, when all is well.
    lag: float

    def __init__(self) -> None:
        self._listeners: dict[str, dict[Listener, None]] = {}

    @abc.abstractmethod
    async def join(self) -> None:
        """Start to exchange events with other workers. Until then events stay in this one."""

    @abc.abstractmethod
    async def close(self) -> None: ...

    @abc.abstractmethod
    async def secret(self) -> bytes:
        """Random bytes, made once and the same for all workers."""

    @abc.abstractmethod
    async def read(self, record: str) -> dict[str, Any]:
        """A record's fields. A missing or expired record has none."""

    @abc.abstractmethod
    async def write(self, record: str, field: str, value: Any, expires: float) -> None:
        """Set one field, or delete it if `value` is None."""

    @abc.abstractmethod
    async def _broadcast(self, channel: str, event: Any) -> None:
        """Have every other worker that has joined call `_deliver`, in order."""

    async def publish(self, channel: str, event: Any) -> None:
        self._deliver(channel, event)
        await self._broadcast(channel, event)

    def subscribe(self, channel: str, listener: Listener) -> None:
        self._listeners.setdefault(channel, {})[listener] = None

    def unsubscribe(self, channel: str, listener: Listener) -> None:
        listeners = self._listeners[channel]
        del listeners[listener]
        if not listeners:
            del self._listeners[channel]

    def _deliver(self, channel: str, event: Any) -> None:
        for listener in list(self._listeners.get(channel, ())):
            try:
                listener(event)
            except Exception:
                log.exception("A listener to %s failed", channel)
