"""One HTTP/1.1 connection. httptools parses it, and each request becomes a `SocketRequest`."""

import asyncio
import functools
from collections import deque
from typing import cast
from urllib.parse import unquote

import httptools

from ferrule.transport.http.request import headers_of
from ferrule.transport.http.socket_request import ServerState, SocketRequest, last_response

# httptools would buffer a request's head, or its trailers, without end.
_MOST_HEAD_BYTES = 256 * 1024
_NOT_HTTP = "This is not a valid HTTP/1.1 request. This port does not speak TLS or HTTP/2."


class Protocol(asyncio.Protocol):
    """Requests are answered one at a time, in the order in which they came.

    Attributes:
        request: The request that is being answered, or else the one that was answered last.
        is_idle: Whether a response has ended, and no byte has come since.
    """

    transport: asyncio.Transport

    def __init__(self, state: ServerState, connections: set["Protocol"]) -> None:
        """It is in `connections` while it is open."""
        self.state = state
        self.request: SocketRequest | None = None
        self.is_idle = False
        self.is_writable = asyncio.Event()
        self.is_writable.set()
        self._connections = connections
        self._url = bytearray()
        self._headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        # The parser calls these two as well.
        self.on_url = self._url.extend
        self.on_body = self._body.append
        self._parser = self._new_parser()
        # The request whose body is arriving.
        self._incoming: SocketRequest | None = None
        self._waiting: deque[SocketRequest] = deque()
        self._head_bytes = 0

    @property
    def is_in_head(self) -> bool:
        """Whether a request has begun, and its head has not ended."""
        return bool(self._url)

    @property
    def is_in_body(self) -> bool:
        """Whether the body of `request` is still arriving."""
        return self.request is not None and self.request is self._incoming

    @property
    def is_answering(self) -> bool:
        """Whether a request has come whose response has not ended."""
        return bool(self._waiting or (self.request and not self.request.is_answered))

    def start_next_request(self) -> None:
        """Begin the next request, unless the client has yet to read the responses before it."""
        if not self._waiting:
            self.is_idle = not self._url
        elif self._is_free() and not self.transport.is_closing():
            self._start(self._waiting.popleft())
        if not self._waiting:
            self.transport.resume_reading()

    def time_out(self) -> None:
        """Close a connection on which no whole head has come."""
        if self.is_in_head:
            self._refuse(408, "The request's head came too slowly. Send it again without pauses.")
        self.transport.close()

    # The event loop calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        self._client = peer[:2] if peer else None  # A peer that has already gone has no name.
        self._connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        self.is_writable.set()
        if self.request:
            self.request.wake()
        # These point back here, and would wait for the collector.
        self._waiting.clear()
        self.request = self._incoming = None
        del self._parser

    def pause_writing(self) -> None:
        self.is_writable.clear()

    def resume_writing(self) -> None:
        self.is_writable.set()
        if self._waiting:
            self.start_next_request()

    def data_received(self, data: bytes) -> None:
        self.is_idle = False
        self._head_bytes += len(data)
        while True:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if b"upgrade" not in dict(self._headers):
                    return self._refuse(405, "This is an MCP server, not a proxy.")  # CONNECT
                data = self._take_head_without_upgrade() + data[upgrade.args[0] :]
                self._parser = self._new_parser()
            except httptools.HttpParserError:
                return self._refuse(400, _NOT_HTTP)
        if self._incoming:
            if self._body:
                self._head_bytes = 0
            self._incoming.add_body(b"".join(self._body), False)
            self._body.clear()
        if self._head_bytes > _MOST_HEAD_BYTES:
            self._refuse(431, "The request's headers are larger than 256 KiB. Send fewer.")

    # The parser calls these.

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.lower(), value.rstrip()))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if parser.should_upgrade():
            return
        version = parser.get_http_version()
        request = SocketRequest(self, version == "1.1" and parser.should_keep_alive())
        request.method = parser.get_method().decode()
        request.path, request.query = _path_and_query(bytes(self._url))
        request.headers = headers_of(self._headers)
        request.http_version = version
        request.client = self._client
        self._url.clear()
        self._head_bytes = 0
        self._incoming = request
        if not self._waiting and self._is_free():
            self._start(request)
        else:
            self._waiting.append(request)
            self.transport.pause_reading()

    def on_message_complete(self) -> None:
        if self._incoming:
            self._incoming.add_body(b"".join(self._body), True)
            self._incoming = None
            self._body.clear()
            self._headers.clear()  # With any trailers, which a proxy in front has not checked.
            self._head_bytes = 0

    def _is_free(self) -> bool:
        return (self.request is None or self.request.is_answered) and self.is_writable.is_set()

    def _start(self, request: SocketRequest) -> None:
        state = self.state
        self.request = request
        state.tasks[request] = state.loop.create_task(request.run(), context=state.context.copy())

    def _new_parser(self) -> httptools.HttpRequestParser:
        parser = httptools.HttpRequestParser(self)
        # Otherwise bytes after a request with "Connection: close" would cost it its response.
        parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return parser

    def _take_head_without_upgrade(self) -> bytes:
        """Some clients offer HTTP/2 with every request, and httptools then drops its body.

        So the request is read again without the offer.
        """
        version = self._parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self._parser.get_method(), self._url, version)]
        lines += [b"%s: %s" % pair for pair in self._headers if pair[0] != b"upgrade"]
        self._url.clear()
        self._headers.clear()
        return b"\r\n".join([*lines, b"", b""])

    def _refuse(self, status: int, reason: str) -> None:
        """End the connection. The client is told why, unless that would pass for another answer."""
        if self.request and self.is_in_body:
            is_its_turn = not self.request.has_begun
        else:
            is_its_turn = not self.is_answering
        if is_its_turn and not self.transport.is_closing():
            self.transport.write(last_response(status, reason))
        self.transport.close()


@functools.lru_cache(maxsize=16)
def _path_and_query(target: bytes) -> tuple[str, bytes]:
    url = httptools.parse_url(target)
    return unquote((url.path or b"").decode("ascii")).rstrip("/"), url.query or b""
