"""One HTTP request's reply: plain JSON until there is a reason to stream."""

import asyncio
import contextlib
import functools
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from ferrule.core.caller import ANONYMOUS
from ferrule.core.limits import Limits
from ferrule.transport.exchange import Exchange
from ferrule.transport.http.request import HttpRequest, Refusal
from ferrule.transport.service import Service
from ferrule.wire import framing, messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json, Request

_JSON = b"application/json"
_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
# A call that ends sooner than this never pays for the tasks that watch its connection.
_WATCH_AFTER_SECONDS = 0.05
_LONGEST_STREAM_SECONDS = 365 * 86400


class Streams(Protocol):
    """Is told of the replies that are notification streams."""

    def add(self, reply: "Reply") -> None: ...

    def discard(self, reply: "Reply") -> None: ...


class Waiting:
    """The replies whose calls are running. One timer for all is far cheaper than one each."""

    def __init__(self, streams: Streams) -> None:
        self.streams = streams
        self.replies: dict[Reply, bool] = {}
        self._ticking = False

    def add(self, reply: "Reply") -> None:
        self.replies[reply] = False
        if not self._ticking:
            self._tick()

    def _tick(self) -> None:
        for reply, seen_before in list(self.replies.items()):
            self.replies[reply] = True
            if seen_before:
                del self.replies[reply]
                reply.watch()
        self._ticking = bool(self.replies)
        if self._ticking:
            asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, self._tick)


class Reply:
    """What the endpoint knows of a request, and what it sends back."""

    caller = ANONYMOUS
    # When the caller's credentials run out, and with them any stream of notifications.
    expires = math.inf
    _expiry: asyncio.TimerHandle | None = None
    _stream: "_Stream | None" = None
    _drop_cancels = False

    def __init__(self, request: HttpRequest, limits: Limits, waiting: Waiting) -> None:
        self.request = request
        self.headers = request.headers
        self.takes_json, self.takes_events = _accepted(request.headers.get(b"accept", b""))
        self._limits = limits
        self._waiting = waiting
        self._exchanges: list[Exchange] = []

    def exchange(self, request: Request, drop_cancels: bool) -> Exchange:
        exchange = Exchange(request, self.write, self.request)
        if not self.takes_events:
            exchange.unreachable = "its Accept header does not list text/event-stream"
            if exchange.listens:
                raise Refusal(406, "This is a stream. Send Accept: text/event-stream.")
        if exchange.listens:
            left = min(self.expires - time.time(), _LONGEST_STREAM_SECONDS)
            self._expiry = asyncio.get_running_loop().call_later(left, exchange.end_listening)
            self._waiting.streams.add(self)
        self._exchanges.append(exchange)
        self._drop_cancels = drop_cancels
        return exchange

    def end_listening(self) -> None:
        """End its stream of notifications."""
        for exchange in self._exchanges:
            if exchange.listens:
                exchange.end_listening()

    def listener(self) -> Exchange:
        """The exchange of a GET, which counts as a stream and has no reply of its own."""
        return self.exchange(Request(0, messages.LISTEN, {}), drop_cancels=True)

    async def hold(
        self, service: Service, exchange: Exchange, work: Coroutine[Any, Any, Json]
    ) -> None:
        await service.answer(exchange, work)
        if isinstance(exchange.ending, ProtocolError) and not self._stream:
            raise exchange.ending
        await self.finish(None, 200)

    def expect_wait(self) -> None:
        self._waiting.add(self)

    def write(self, data: bytes) -> bool:
        """Send a message ahead of the reply. A caller that takes only JSON misses it."""
        return not self.takes_events or self.write_frame(framing.event(data))

    def write_frame(self, frame: bytes) -> bool:
        return self.watch().offer(frame)

    async def finish(self, data: bytes | None, status: int, content_type: bytes = _JSON) -> None:
        self._waiting.replies.pop(self, None)
        if self._expiry:
            self._expiry.cancel()
            self._waiting.streams.discard(self)
        self._exchanges.clear()  # They point back here, and a cycle would wait for the collector.
        if status == 200 and self.takes_events and not (data and self.takes_json):
            self.watch().begin()
        if self._stream and await self._stream.close(data):
            return
        if data:
            await self.request.respond(status, content_type, data)
        else:
            await self.request.respond(202 if status == 200 else status)  # Cancelled: no reply.

    def watch(self) -> "_Stream":
        if not self._stream:
            dropped = functools.partial(_dropped, self._exchanges, self._drop_cancels)
            self._stream = _Stream(self.request, self.takes_events, self._limits, dropped)
        return self._stream


class _Stream:
    """Watches for a disconnect, and turns into an event stream at its first frame."""

    def __init__(
        self,
        request: HttpRequest,
        takes_events: bool,
        limits: Limits,
        on_drop: Callable[[], None],
    ) -> None:
        self._request = request
        self._limits = limits
        self._frames: list[bytes] = []
        self._queued = 0
        self._begun = self._closing = self._dropped = False
        self._wake = asyncio.Event()
        self._pump = asyncio.create_task(self._run()) if takes_events else None
        self._watcher: asyncio.Task[None] | None
        self._watcher = asyncio.create_task(self._watch(on_drop))

    def begin(self) -> None:
        self._begun = True
        self._wake.set()

    def offer(self, frame: bytes) -> bool:
        if self._dropped:
            return True
        if self._queued >= self._limits.queued_bytes:
            return False
        self._frames.append(frame)
        self._queued += len(frame)
        self.begin()
        return True

    async def close(self, data: bytes | None) -> bool:
        """End the stream with `data`. False if it never began, so that JSON is still possible."""
        try:
            if self._begun and self._pump:
                self._frames += [framing.event(data)] if data else []
                self._closing = True
                self._wake.set()
                await asyncio.wait([self._pump], timeout=self._limits.drain_seconds)
            return self._begun
        finally:
            for task in filter(None, (self._watcher, self._pump)):
                task.cancel()
            self._watcher = self._pump = None  # A cancelled task's traceback points back here.

    async def _watch(self, on_drop: Callable[[], None]) -> None:
        await self._request.wait_until_gone()
        if self._closing:
            return  # It was the end of the response.
        self._dropped = True
        self._frames.clear()
        if self._pump:
            self._pump.cancel()
        on_drop()

    async def _run(self) -> None:
        with contextlib.suppress(OSError):  # How some servers report a disconnect.
            await self._pause(self._limits.stream_after_seconds)
            await self._request.begin_stream(_STREAM)
            while True:
                body, is_last = b"".join(self._frames), self._closing
                self._frames.clear()
                self._wake.clear()
                await self._request.write(body, is_last)
                self._queued -= len(body)
                if is_last:
                    return
                await self._pause(self._limits.keepalive_seconds)

    async def _pause(self, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self.offer, framing.KEEPALIVE)
        try:
            await self._wake.wait()
        finally:
            timer.cancel()


def _dropped(exchanges: list[Exchange], cancels: bool) -> None:
    for exchange in exchanges:
        exchange.cut_off("it has closed the stream")
        if cancels:
            exchange.stop()


@functools.lru_cache(maxsize=64)
def _accepted(header: bytes) -> tuple[bool, bool]:
    """Whether the caller takes JSON, and whether it takes an event stream."""
    allowed = {}
    for item in (header.strip() or b"*/*").lower().translate(None, b" \t").split(b","):
        kind, *options = item.split(b";")
        allowed[kind] = not any(
            one.startswith(b"q=") and not one[2:].strip(b"0.") for one in options
        )
    anything = allowed.get(b"*/*", False)
    return (
        allowed.get(b"application/json", allowed.get(b"application/*", anything)),
        allowed.get(b"text/event-stream", allowed.get(b"text/*", anything)),
    )
