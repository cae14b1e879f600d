"""One HTTP/1.1 connection. httptools parses it, and each request goes to an ASGI application."""

import asyncio
from collections import deque
from typing import cast
from urllib.parse import unquote

import httptools

from ferrule.transport.http.cycle import Cycle, Site, last_response

# httptools would buffer a request's head, or its trailers, without end.
_MOST_HEAD_BYTES = 256 * 1024
_NOT_HTTP = "This is not a valid HTTP/1.1 request. This port does not speak TLS or HTTP/2."


class Protocol(asyncio.Protocol):
    """Requests are answered one at a time, in the order in which they came.

    Attributes:
        cycle: The request that is being answered, or else the one that was answered last.
        is_in_head: Whether a request has begun, and its head has not ended.
        is_idle: Whether a response has ended, and no byte has come since.
    """

    transport: asyncio.Transport

    def __init__(self, site: Site, connections: set["Protocol"]) -> None:
        """It is in `connections` while it is open."""
        self.cycle: Cycle | None = None
        self.is_in_head = False
        self.is_idle = False
        self._site = site
        self._connections = connections
        self._is_writable = asyncio.Event()
        self._is_writable.set()
        self._parser = self._new_parser()
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        # The request whose body is arriving.
        self._incoming: Cycle | None = None
        self._pipeline: deque[Cycle] = deque()
        self._head_bytes = 0

    @property
    def is_answering(self) -> bool:
        """Whether the application has a request whose response has not ended."""
        return self.cycle is not None and not self.cycle.is_answered

    @property
    def is_in_body(self) -> bool:
        """Whether the body of the request that is being answered is still arriving."""
        return self.cycle is not None and self.cycle is self._incoming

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
        self._pipeline.clear()
        self._is_writable.set()
        if self.cycle:
            self.cycle.wake()
        # These point back here, and would wait for the collector.
        self.cycle = self._incoming = None
        del self._parser

    def pause_writing(self) -> None:
        self._is_writable.clear()

    def resume_writing(self) -> None:
        self._is_writable.set()

    def data_received(self, data: bytes) -> None:
        self.is_idle = False
        self._head_bytes += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if b"upgrade" not in dict(self._headers):
                    return self._refuse(405, "This is an MCP server, not a proxy.")  # CONNECT
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self._parser = self._new_parser()
            except httptools.HttpParserError:
                return self._refuse(400, _NOT_HTTP)
        if self._head_bytes > _MOST_HEAD_BYTES:
            self._refuse(431, "The request's headers are larger than 256 KiB. Send fewer.")

    # The parser calls these.

    def on_message_begin(self) -> None:
        self.is_in_head = True
        self._url = b""
        self._headers = []

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        # A trailer must not pass for a header, which a proxy in front may have checked.
        if self.is_in_head:
            self._headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        parser = self._parser
        self.is_in_head = False
        if parser.should_upgrade():
            return
        self._head_bytes = 0
        url = httptools.parse_url(self._url)
        path = (url.path or b"/").decode("ascii")
        version = parser.get_http_version()
        scope = {
            "type": "http",
            "http_version": version,
            "method": parser.get_method().decode(),
            "path": unquote(path) if "%" in path else path,
            "query_string": url.query or b"",
            "headers": self._headers,
            "client": self._client,
        }
        keeps_alive = version == "1.1" and parser.should_keep_alive()
        cycle = Cycle(self._site, self.transport, self._is_writable, scope, keeps_alive)
        self._incoming = cycle
        if self.cycle is None or self.cycle.is_answered:
            self._start(cycle)
        else:
            self._pipeline.append(cycle)
            self.transport.pause_reading()

    def on_body(self, part: bytes) -> None:
        self._head_bytes = 0
        if self._incoming:
            self._incoming.add_body(part)

    def on_message_complete(self) -> None:
        if self._incoming:
            self._head_bytes = 0
            self._incoming.end_body()
            self._incoming = None

    def _start(self, cycle: Cycle) -> None:
        self.cycle = cycle
        cycle.start(self._on_answered)

    def _on_answered(self) -> None:
        if self._pipeline:
            self._start(self._pipeline.popleft())
        else:
            self.is_idle = not self.is_in_head
        if not self._pipeline:
            self.transport.resume_reading()

    def _new_parser(self) -> httptools.HttpRequestParser:
        parser = httptools.HttpRequestParser(self)
        # Otherwise bytes after a request with "Connection: close" would cost it its response.
        parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return parser

    def _head_without_upgrade(self) -> bytes:
        """Some clients offer HTTP/2 with every request, and httptools then drops its body.

        So the request is read again without the offer.
        """
        version = self._parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self._parser.get_method(), self._url, version)]
        lines += [b"%s: %s" % pair for pair in self._headers if pair[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def _refuse(self, status: int, reason: str) -> None:
        """End the connection. The client is told why, unless that would pass for another answer."""
        if self.cycle and self.is_in_body:
            is_its_turn = not self.cycle.has_begun
        else:
            is_its_turn = not self.is_answering
        if is_its_turn and not self.transport.is_closing():
            self.transport.write(last_response(status, reason))
        self.transport.close()
