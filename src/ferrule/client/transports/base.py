"""What every transport offers, and what those with one two-way channel share."""

import abc
import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from ferrule.client.errors import TransportError, closed, copy_of
from ferrule.client.pending_request import PendingRequest
from ferrule.client.trace import Trace
from ferrule.core.limits import Limits
from ferrule.wire import excerpts, messages
from ferrule.wire.errors import ProtocolError, brief
from ferrule.wire.messages import Json, Malformed, Message, Notification, Request, Response

log = logging.getLogger("ferrule.client")

Reply = Json | ProtocolError
# Takes what the server sends of its own accord, and the request on whose stream it came.
OnMessage = Callable[[Request | Notification, PendingRequest | None], None]
# Takes a message's bytes, and how deeply it may nest.
Decode = Callable[[bytes, int], Any]

# The id of a reply that is too damaged to decode, which SDKs write first or last.
_ID = re.compile(rb'^[^\[]{0,40}"id": ?(\d{1,18})\b|"id": ?(\d{1,18})}\s*$')


class Transport(abc.ABC):
    """Carries encoded messages to and from one server."""

    # Names the server in errors. Holds no secret.
    label: str
    # Whether each request has a stream of its own, and so headers.
    streams = False
    # For spans: how the server is reached.
    network: Mapping[str, str | int] = MappingProxyType({})

    def __init__(self, limits: Limits, trace: Trace | None) -> None:
        self.limits = limits
        self.trace = trace.for_new_connection() if trace else None
        self.decode: Decode = messages.decode
        self.on_message: OnMessage = lambda message, pending: None
        self.on_oversized_request: Callable[[messages.Id], None] = lambda id: None
        # Set once the transport can carry nothing more.
        self.failure: TransportError | None = None
        self.on_failure: Callable[[], None] = lambda: None
        # Whether a result has come for a request that no longer waited.
        self.has_late_result = False

    @abc.abstractmethod
    async def open(self, pending: PendingRequest) -> None:
        """Get ready to carry messages."""

    @abc.abstractmethod
    async def request(self, data: bytes, headers: dict[str, str], pending: PendingRequest) -> Reply:
        """Send a request, and return its result or its JSON-RPC error."""

    @abc.abstractmethod
    async def send(self, data: bytes, headers: dict[str, str], pending: PendingRequest) -> None:
        """Send a message that has no reply."""

    @abc.abstractmethod
    async def close(self) -> None:
        """Release the connection or the subprocess."""

    def diagnostics(self) -> str:
        """What else is known that may explain a silence."""
        return ""

    def parse(self, data: bytes, exchange: int | None = None) -> list[Message]:
        """Raises ProtocolError for what is not JSON."""
        if self.trace:
            self.trace.data("server", data, exchange)
        value = self.decode(data, self.limits.nesting)
        batch = value if type(value) is list else [value]
        return [messages.parse(one) for one in batch]

    def undecodable(self, error: ProtocolError) -> TransportError:
        """The error for a reply that cannot be decoded."""
        return TransportError(f"{self.label} sent a reply that cannot be read. {error.message}")

    def too_large(self) -> TransportError:
        """The error for a message over the size limit."""
        return TransportError(
            f"{self.label} sent a message of over {self.limits.message_bytes} bytes. "
            "Request less data, or raise limits.message_bytes."
        )


class Channel(Transport):
    """Replies come on one shared stream, and find their request by id."""

    def __init__(self, limits: Limits, trace: Trace | None) -> None:
        super().__init__(limits, trace)
        self.junk: bytes | None = None
        self._waiting: dict[messages.Id | None, asyncio.Future[Reply | TransportError]] = {}

    async def request(self, data: bytes, headers: dict[str, str], pending: PendingRequest) -> Reply:
        """Send a request, and wait for the reply with its id."""
        waiting = self._waiting[pending.id] = asyncio.get_running_loop().create_future()
        try:
            await self.send(data, headers, pending)
            reply: Reply | TransportError = await waiting
        finally:
            del self._waiting[pending.id]
        if isinstance(reply, TransportError):
            raise copy_of(reply, may_have_run=True)
        return reply

    async def send(self, data: bytes, headers: dict[str, str], pending: PendingRequest) -> None:
        """Send a message, unless the channel has failed."""
        self.raise_if_failed()
        await self.write(data, pending)

    def raise_if_failed(self) -> None:
        """Raise the channel's failure, for a message that has not been sent."""
        if self.failure:
            raise copy_of(self.failure, may_have_run=False)

    @abc.abstractmethod
    async def write(self, data: bytes, pending: PendingRequest) -> None:
        """Put one message on the channel."""

    async def close(self) -> None:
        """Fail the requests that are waiting."""
        self.fail(closed(may_have_run=True))

    def diagnostics(self) -> str:
        """The first output that was not JSON-RPC, if there was any."""
        if self.junk is None:
            return ""
        sample = brief(self.junk.decode(errors="replace"))
        return f" It wrote something that is not JSON-RPC: {sample}."

    def receive(self, data: bytes) -> None:
        """Route one message or batch from the server."""
        try:
            found = self.parse(data)
        except ProtocolError as error:
            found = [Malformed(None, error)]
            named = _ID.search(data)
            if named and data.startswith(b"{") and b'"jsonrpc"' in data:
                self._settle(int(named[1] or named[2]), self.undecodable(error))
        for message in found:
            if isinstance(message, Response):
                self._settle(message.id, message.outcome)
            elif isinstance(message, Malformed):
                self.junk = self.junk or data[:200]
            else:
                self.on_message(message, None)

    def receive_oversized(self, excerpt: excerpts.Excerpt) -> None:
        """Drop a message that is too large. It fails no request but the one that it answers."""
        kind, id = excerpts.envelope(excerpt)
        has_ended = excerpt.tail is not None
        if kind == "reply" and id is not None:
            self._settle(id, self.too_large())
        elif has_ended:
            log.warning("A message was dropped. %s", self.too_large())
            if kind == "reply":
                self._settle(None, self.too_large())
            elif id is not None:
                self.on_oversized_request(id)

    def fail(self, error: TransportError) -> None:
        """Fail the waiting requests, and all later ones."""
        self.failure = self.failure or error
        for id in self._waiting:
            self._settle(id, error)
        self.on_failure()

    def _settle(self, id: messages.Id | None, reply: Reply | TransportError) -> None:
        # A reply with no id can only be placed when one request is waiting.
        if id is None and len(self._waiting) == 1:
            id = next(iter(self._waiting))
        waiting = self._waiting.get(id)
        if waiting and not waiting.done():
            waiting.set_result(reply)
        elif not isinstance(reply, Exception):
            self.has_late_result = True
