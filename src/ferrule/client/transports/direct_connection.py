"""One connection of a `DirectPool`, and the response that it is receiving."""

import asyncio
import zlib
from collections.abc import Callable
from typing import Any, Self, cast

import httptools
from multidict import CIMultiDict
from yarl import URL

# httptools would buffer a response's head, or its trailers, without end.
_MOST_HEAD_BYTES = 256 * 1024
# Reading pauses while this much of a body is unread. It is also the most that is unpacked at once.
_WAITING_BODY_BYTES = 1024 * 1024
# A stream's end often comes just after its last event. Waiting for it saves the connection.
_END_SECONDS = 0.1
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class BrokenResponse(OSError):
    """The connection ended too soon, or what came was not HTTP."""


class DirectResponse:
    """Its names are those of aiohttp's response, so that the same code can read either."""

    status = 0
    reason = ""

    def __init__(self, url: URL, connection: "DirectConnection") -> None:
        self.url = url
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.content = Body(connection.transport)
        self._connection: DirectConnection | None = connection

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.close()

    async def wait_for_head(self) -> None:
        """Wait until the status and the headers have come."""
        while not self.status:
            await self.content.wait()

    def close(self) -> None:
        """Give the connection back. If the body is still coming, end the connection."""
        connection, self._connection = self._connection, None
        if connection:
            connection.release()

    def release(self) -> None:
        """The same, but the end of the body has a moment in which to come. This does not wait."""
        connection, self._connection = self._connection, None
        if connection:
            connection.release_at_end()


class Body:
    """A response's body, as it comes."""

    is_whole = False
    failure: str | None = None
    unpacker: Any = None

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._parts: list[bytes] = []
        self._size = 0
        self._waiter: asyncio.Future[None] | None = None

    def at_eof(self) -> bool:
        """Whether all of it has been read."""
        return self.is_whole and not self._parts

    async def readany(self) -> bytes:
        """What has come, after waiting for some. Empty at the end."""
        data = b""
        while not data and not self.at_eof():
            if not self._parts:
                self._transport.resume_reading()
                await self.wait()
            data = b"".join(self._parts)
            self._parts, self._size = [], 0
            if self.unpacker:
                data = self._unpack(data)
        return data

    def wait(self) -> asyncio.Future[None]:
        """Wait for the next news from the connection. Raises BrokenResponse if none can come."""
        if self.failure:
            raise BrokenResponse(self.failure)
        self._waiter = asyncio.Future()
        return self._waiter

    def add(self, part: bytes) -> None:
        """Take a part from the connection."""
        self._parts.append(part)
        self._size += len(part)
        if self._size > _WAITING_BODY_BYTES:
            self._transport.pause_reading()

    def wake(self) -> None:
        """Let the reader look again."""
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _unpack(self, data: bytes) -> bytes:
        try:
            unpacked: bytes = self.unpacker.decompress(data, _WAITING_BODY_BYTES)
        except zlib.error as error:
            raise BrokenResponse(error) from None
        if self.unpacker.unused_data:  # A gzip stream may have several members.
            self._parts.append(self.unpacker.unused_data)
            self.unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
        elif len(unpacked) == _WAITING_BODY_BYTES:
            self._parts.append(self.unpacker.unconsumed_tail)
        return unpacked


class DirectConnection(asyncio.Protocol):
    """It is in `opened` while it is open. `on_free` is called when it can carry another request."""

    transport: asyncio.Transport
    _end_timer: asyncio.TimerHandle | None = None

    def __init__(
        self, opened: set["DirectConnection"], on_free: Callable[["DirectConnection"], None]
    ) -> None:
        self._opened = opened
        self._on_free = on_free
        self._response: DirectResponse | None = None
        self.is_reusable = False
        self._head_bytes = 0
        self._parser = httptools.HttpResponseParser(self)
        # Small faults that real servers have, and that aiohttp passes over too.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def send(self, url: URL, request: bytes) -> DirectResponse:
        """Write a whole request. The response is filled in as it comes."""
        response = self._response = DirectResponse(url, self)
        self.is_reusable = False
        self._head_bytes = 0
        if self.transport.is_closing():
            response.content.failure = "closed"
        else:
            self.transport.write(request)
        return response

    def release(self) -> None:
        """The response is no longer wanted."""
        self._response = self._end_timer = None
        # A server may answer before it has read the whole request.
        if self.is_reusable and not self.transport.get_write_buffer_size():
            self.transport.resume_reading()
            self._on_free(self)
        else:
            self.transport.abort()

    def release_at_end(self) -> None:
        """The rest of the response is not wanted, but the connection is, if the rest comes soon."""
        if self._response and self._response.content.is_whole:
            self.release()
        else:
            self._end_timer = asyncio.get_running_loop().call_later(_END_SECONDS, self.release)

    # The event loop calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._opened.add(self)

    def eof_received(self) -> None:
        self.is_reusable = False

    def connection_lost(self, error: Exception | None) -> None:
        self._opened.discard(self)
        self.is_reusable = False
        del self._parser  # It points back here, and would wait for the collector.
        response = self._response
        if response and not response.content.is_whole:
            has_length = any(map(response.headers.get, ("Content-Length", "Transfer-Encoding")))
            if response.status and not (has_length or error or response.content.failure):
                response.content.is_whole = True
            else:
                response.content.failure = "closed"
            response.content.wake()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        try:
            self._parser.feed_data(data)
            is_sound = self._head_bytes <= _MOST_HEAD_BYTES
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            is_sound = False
        if not is_sound:
            self.is_reusable = False
            self.transport.abort()
        if self._response:
            if not is_sound:
                self._response.content.failure = "not HTTP"
            self._response.content.wake()
            if self._end_timer and self._response.content.is_whole:
                self._end_timer.cancel()
                self.release()

    # The parser calls these.

    def on_message_begin(self) -> None:
        if not self._response or self._response.status:
            raise BrokenResponse("a response to no request")

    def on_status(self, part: bytes) -> None:
        assert self._response
        self._response.reason += part.decode(errors="replace")

    def on_header(self, name: bytes, value: bytes) -> None:
        response = self._response
        if response and not response.status:  # Otherwise it is a trailer.
            response.headers.add(name.decode("latin-1"), value.rstrip().decode(errors="replace"))

    def on_headers_complete(self) -> None:
        response, status = self._response, self._parser.get_status_code()
        assert response
        if status < 200:  # The real response follows.
            response.reason = ""
            response.headers.clear()
            return
        response.status = status
        self._head_bytes = 0
        if response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate"):
            response.content.unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)

    def on_body(self, part: bytes) -> None:
        assert self._response
        self._head_bytes = 0
        self._response.content.add(part)

    def on_message_complete(self) -> None:
        if self._response and self._response.status:
            self._response.content.is_whole = True
            self.is_reusable = self._parser.should_keep_alive()
