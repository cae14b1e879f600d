"""A request on a connection of our own listener, and the writing of its response."""

import asyncio
import contextvars
import email.utils
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Protocol

from ferrule.transport.http.request import HeaderList, HttpRequest, cut_short

log = logging.getLogger("ferrule")

_STATUS_LINES = {int(one): f"HTTP/1.1 {one:d} {one.phrase}\r\n".encode() for one in HTTPStatus}
_CLOSE = b"connection", b"close"
# Reading pauses while this much of a body waits for the endpoint.
_WAITING_BODY_BYTES = 64 * 1024


class ServerState:
    """What all connections to one port share. `serve` answers a request."""

    def __init__(self, serve: Callable[[HttpRequest], Awaitable[None]]) -> None:
        self.serve = serve
        self.loop = asyncio.get_running_loop()
        # Each request starts from a copy, so that it sees no variable that another has set.
        self.context = contextvars.copy_context()
        self.tasks: dict[SocketRequest, asyncio.Task[None]] = {}
        # If false, each response tells its client not to use the connection again.
        self.keeps_alive = True
        self._unflushed: deque[SocketRequest] = deque()
        self.update_date()

    def update_date(self) -> None:
        """Call this once a second."""
        self.date_line = f"date: {email.utils.formatdate(usegmt=True)}\r\n".encode()

    def flush_soon(self, request: "SocketRequest") -> None:
        """One turn's responses are written together. A write between calls slows the next call."""
        if not self._unflushed:
            self.loop.call_soon(self._flush)
        self._unflushed.append(request)

    def _flush(self) -> None:
        while self._unflushed:
            self._unflushed.popleft().flush()


class Connection(Protocol):
    """What a request needs of its connection."""

    state: ServerState
    transport: asyncio.Transport
    # Set unless the client is behind in reading.
    is_writable: asyncio.Event

    def start_next_request(self) -> None:
        """A response has ended, so the next request may have its turn."""


class SocketRequest(HttpRequest):
    """`HttpRequest` describes most methods. The connection fills in its attributes.

    Attributes:
        has_begun: Whether the response's head has been written.
        is_answered: Whether the whole response has been written.
    """

    # What has come of a body that did not come with its head, and has not been read.
    _unread: bytearray | None = None
    _was_asked_for_body = False
    _waiter: asyncio.Future[None] | None = None

    def __init__(self, connection: Connection, keeps_alive: bool) -> None:
        self.has_begun = self.is_answered = self._has_whole_body = False
        self._response = b""
        self._connection = connection
        self._keeps_alive = keeps_alive

    async def run(self) -> None:
        """Have the endpoint answer it."""
        state = self._connection.state
        try:
            await state.serve(self)
        except Exception:
            log.exception("An HTTP request failed")
        finally:
            del state.tasks[self]
            if not (self._response or self.is_answered):
                refusal = last_response(500, "The request failed. The server's log has the cause.")
                self._write(b"" if self.has_begun else refusal)
                self._connection.transport.close()

    def add_body(self, part: bytes, is_last: bool) -> None:
        """Take what one read has brought of the body. What comes after the response is dropped."""
        self._has_whole_body = is_last
        if is_last and self._unread is None:
            self.body = part
        elif not self.is_answered:
            self._unread = (self._unread or bytearray()) + part
            if len(self._unread) > _WAITING_BODY_BYTES and not is_last:
                self._connection.transport.pause_reading()
            self.wake()

    def wake(self) -> None:
        """Let whoever waits for the client look again."""
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def read(self) -> tuple[bytes, bool]:
        transport = self._connection.transport
        while not (self._unread or self._has_whole_body):
            if transport.is_closing():
                raise cut_short()
            transport.resume_reading()
            if self._awaits_continue():
                self._was_asked_for_body = True
                self._write(b"HTTP/1.1 100 Continue\r\n\r\n")
            await self._wait()
        part, self._unread = bytes(self._unread or b""), bytearray()
        return part, self._has_whole_body

    async def wait_until_gone(self) -> None:
        while not self._connection.transport.is_closing():
            await self._wait()

    async def respond(self, status: int, content_type: bytes = b"", body: bytes = b"") -> None:
        lines = b"" if status == 204 else b"content-length: %d\r\n" % len(body)
        if content_type:
            lines += b"content-type: %s\r\n" % content_type
        head = self._head(status, lines)
        self._response = head if self.method == "HEAD" else head + body
        self._connection.state.flush_soon(self)

    def flush(self) -> None:
        """Write what `respond` has made."""
        self._write(self._response)
        self._response = b""
        self._end()

    async def begin_stream(self, headers: HeaderList) -> None:
        # For HTTP/1.0, the end of the connection is the end of the stream.
        self._is_chunked = self.http_version == "1.1"
        framing = b"transfer-encoding: chunked\r\n" if self._is_chunked else b""
        self._write(self._head(200, _lines(headers) + framing))

    async def write(self, data: bytes, is_last: bool) -> None:
        await self._connection.is_writable.wait()
        if self._is_chunked:
            data = b"%x\r\n%s\r\n" % (len(data), data) if data else b""
            data += b"0\r\n\r\n" if is_last else b""
        self._write(data)
        if is_last:
            self._end()

    async def _wait(self) -> None:
        self._waiter = self._connection.state.loop.create_future()
        await self._waiter

    def _awaits_continue(self) -> bool:
        is_expected = self.headers.get(b"expect", b"").lower() == b"100-continue"
        return is_expected and self.http_version == "1.1" and not self._was_asked_for_body

    def _head(self, status: int, lines: bytes) -> bytes:
        state = self._connection.state
        # A client that was never asked for its body may send it, or may send its next request.
        is_unclear = not self._has_whole_body and self._awaits_continue()
        if is_unclear or not (self._keeps_alive and state.keeps_alive):
            self.add_header(*_CLOSE)
        if self.added_headers:
            lines += _lines(self.added_headers)
            self._keeps_alive = _CLOSE not in self.added_headers
        self.has_begun = True
        return b"".join((_STATUS_LINES[status], state.date_line, lines, b"\r\n"))

    def _write(self, data: bytes) -> None:
        transport = self._connection.transport
        if not transport.is_closing():
            transport.write(data)

    def _end(self) -> None:
        self.is_answered = True
        self.body = None
        if self._keeps_alive:
            self._connection.start_next_request()
        else:
            self._connection.transport.close()


def last_response(status: int, reason: str) -> bytes:
    """A response in plain text, after which the connection is closed."""
    text = f"{reason}\n".encode()
    headers = b"content-type: text/plain\r\ncontent-length: %d\r\nconnection: close" % len(text)
    return b"%s%s\r\n\r\n%s" % (_STATUS_LINES[status], headers, text)


def _lines(headers: HeaderList) -> bytes:
    lines = b"".join([b"%s: %s\r\n" % pair for pair in headers])
    if not lines.count(b"\n") == lines.count(b"\r") == len(headers):
        raise ValueError("A header of the response holds a line break.")
    return lines
