"""POSTs on kept connections, parsed by httptools.

Every call is one, and aiohttp would take longer over it than all the rest of a gateway.
"""

import asyncio
import functools
import re
import socket
import ssl
from collections.abc import Sequence

import aiohappyeyeballs
from aiohttp.abc import AbstractCookieJar
from multidict import CIMultiDict
from yarl import URL

from ferrule.client.transports.direct_connection import DirectConnection, DirectResponse
from ferrule.core.version import VERSION

# A server may close an idle connection just as it is used. Most wait longer than this.
_IDLE_SECONDS = 15
_ADDRESS_SECONDS = 10
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class CannotConnect(OSError):
    """Nothing was sent. `os_error` is the cause."""

    def __init__(self, os_error: OSError) -> None:
        super().__init__(str(os_error))
        self.os_error = os_error


class DirectPool:
    """Connections to one origin, with no proxy between. Each carries one request at a time."""

    def __init__(self, origin: URL, cookies: AbstractCookieJar) -> None:
        self._origin = origin
        self._cookies = cookies
        self._usual_headers = CIMultiDict(
            {
                "Host": origin.host_port_subcomponent or "",
                "User-Agent": f"ferrule/{VERSION}",
                "Accept-Encoding": "gzip",
            }
        )
        self._loop = asyncio.get_running_loop()
        self._open: set[DirectConnection] = set()
        # When each became idle, the latest last.
        self._idle: dict[DirectConnection, float] = {}
        self._sweep: asyncio.TimerHandle | None = None
        self._is_closed = False
        self._found: Sequence[aiohappyeyeballs.AddrInfoType] = ()
        self._found_until = 0.0

    async def post(self, url: URL, headers: dict[str, str], body: bytes) -> DirectResponse:
        """Send a request, and return the response with its body unread. Raises OSError."""
        head = self._head(url, headers, len(body))
        connection = self._idle_connection() or await self._connect()
        response = connection.send(url, head + body)
        try:
            await response.wait_for_head()
        except BaseException:
            response.close()
            raise
        if "Set-Cookie" in response.headers:
            self._cookies.update_cookies_from_headers(response.headers.getall("Set-Cookie"), url)
        return response

    def close(self) -> None:
        """Close every connection, also those that are in use."""
        self._is_closed = True
        if self._sweep:
            self._sweep.cancel()
        for connection in list(self._open):
            connection.transport.abort()

    def _head(self, url: URL, headers: dict[str, str], length: int) -> bytes:
        fields = self._usual_headers.copy()
        fields.update(headers)
        fields["Content-Length"] = str(length)
        cookies = self._cookies.filter_cookies(url) if len(self._cookies) else None
        if cookies:
            pairs = [f"{one.key}={one.coded_value}" for one in cookies.values()]
            fields["Cookie"] = "; ".join([*fields.getall("Cookie", []), *pairs])
        lines = [f"POST {url.raw_path_qs} HTTP/1.1", *map(": ".join, fields.items()), "", ""]
        if _CONTROL_CHARACTERS.search("".join(lines)):
            raise ValueError("A header holds a line break or control character.")
        return "\r\n".join(lines).encode()

    def _idle_connection(self) -> DirectConnection | None:
        while self._idle:
            connection, _ = self._idle.popitem()
            if connection.is_reusable:
                return connection
        return None

    async def _connect(self) -> DirectConnection:
        host, is_secure = self._origin.raw_host or "", self._origin.scheme == "https"
        try:
            found = await self._addresses(host)
            opened = await aiohappyeyeballs.start_connection(found, happy_eyeballs_delay=0.25)
            _, connection = await self._loop.create_connection(
                lambda: DirectConnection(self._open, self._keep),
                sock=opened,
                ssl=_tls_context() if is_secure else None,
                server_hostname=host.rstrip(".") if is_secure else None,
            )
        except OSError as error:
            raise CannotConnect(error) from None
        if self._is_closed:
            connection.transport.abort()
            raise CannotConnect(OSError("the client is closed"))
        return connection

    async def _addresses(self, host: str) -> Sequence[aiohappyeyeballs.AddrInfoType]:
        if self._loop.time() >= self._found_until:
            # Windows leaves the protocol out unless asked, and asyncio then sets no TCP_NODELAY.
            self._found = await self._loop.getaddrinfo(
                host, self._origin.port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP
            )
            self._found_until = self._loop.time() + _ADDRESS_SECONDS
        return self._found

    def _keep(self, connection: DirectConnection) -> None:
        self._idle[connection] = self._loop.time()
        self._sweep = self._sweep or self._loop.call_later(_IDLE_SECONDS, self._close_idle)

    def _close_idle(self) -> None:
        self._sweep = None
        for connection, since in list(self._idle.items()):
            left = since + _IDLE_SECONDS - self._loop.time()
            if left > 0:
                self._sweep = self._loop.call_later(left, self._close_idle)
                return
            del self._idle[connection]
            connection.transport.abort()


@functools.cache
def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context
