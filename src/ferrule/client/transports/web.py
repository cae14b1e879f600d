"""HTTP requests, with a trace, bounded bodies and errors that name their fix."""

import asyncio
import contextlib
import io
import re
import socket
import ssl
import urllib.request
import weakref
from collections.abc import Iterator

import aiohttp
from yarl import URL as URL

from ferrule.client.errors import DetailedTransportError, TransportError
from ferrule.client.trace import Trace
from ferrule.client.transports.direct import CannotConnect, DirectPool
from ferrule.client.transports.direct_connection import DirectResponse
from ferrule.core import redaction
from ferrule.core.errors import SetupError
from ferrule.wire.errors import ProtocolError
from ferrule.wire.headers import is_loopback

Response = aiohttp.ClientResponse
AnyResponse = Response | DirectResponse

_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
# After idle time, the loop gets this long to notice connections that a restarted server has closed.
_NOTICE_SECONDS = 0.001
# aiohttp warns of a larger body unless it can send it in parts.
_LARGEST_PLAIN_BODY = 1024 * 1024
_FIXES = {
    400: "The server found the request invalid. See its message, or its log.",
    401: "It needs credentials. Give a valid token, or log in with OAuth.",
    403: "It does not allow these credentials, this Origin or this Host. Ask its operator.",
    404: "Check the URL's path. MCP servers usually use /mcp or /sse.",
    405: "This path is not an MCP endpoint. MCP servers usually use /mcp or /sse.",
    406: "It refuses the Accept header, which must list application/json and text/event-stream.",
    407: "A proxy needs credentials. Put them in HTTPS_PROXY, or list this host in NO_PROXY.",
    413: "The request is too large for the server or its proxy. Send less, or raise that limit.",
    421: "It does not accept this Host name. Add it to the server's allowed hosts.",
    429: "Too many requests. Wait, then try again.",
    502: "A proxy could not reach the server behind it. Check that the server is running.",
    503: "The server is busy, starting or closing. Try again shortly.",
    504: "A proxy gave up waiting for the server. Raise the proxy's read timeout.",
}


class Web:
    """An HTTP client with its own connections and cookies, or those of a given session."""

    def __init__(self, trace: Trace | None, session: aiohttp.ClientSession | None = None) -> None:
        self._trace = trace
        self._exchanges: weakref.WeakKeyDictionary[AnyResponse, int] = weakref.WeakKeyDictionary()
        self._proxies: dict[str | None, str | None] = {}
        self._pools: dict[tuple[str, str], DirectPool] = {}
        self._last_used = 0.0
        self._loop = asyncio.get_running_loop()
        self._session = session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),  # Callers bound their own waits.
            max_field_size=64 * 1024,
            cookie_jar=aiohttp.CookieJar(unsafe=True),  # Load balancers route sessions by cookie.
        )

    async def close(self) -> None:
        """Close the connections."""
        for pool in self._pools.values():
            pool.close()
        await self._session.close()
        if self._pools:
            await asyncio.sleep(0)  # The loop closes their sockets in its next turn.

    async def open(
        self,
        method: str,
        url: URL,
        headers: dict[str, str],
        body: bytes | None,
        traces_body: bool = False,
    ) -> Response:
        """Send a request, and return the response with its body unread. Follows no redirect."""
        data = io.BytesIO(body) if body and len(body) > _LARGEST_PLAIN_BODY else body
        exchange = self._trace_request(method, url, headers, body if traces_body else None)
        if self._was_idle():
            await asyncio.sleep(_NOTICE_SECONDS)
        with failures(url):
            response = await self._session.request(
                method,
                url,
                headers=headers,
                data=data,
                allow_redirects=False,
                proxy=self._proxy(url),
            )
        self._trace_response(response, exchange)
        return response

    async def post_message(self, url: URL, headers: dict[str, str], body: bytes) -> AnyResponse:
        """The same for an MCP message. Unless there is a proxy, it goes by a quicker way."""
        if self._proxy(url):
            return await self.open("POST", url, headers, body, traces_body=True)
        origin = url.scheme, url.raw_authority
        if origin not in self._pools:
            self._pools[origin] = DirectPool(url.origin(), self._session.cookie_jar)
        exchange = self._trace_request("POST", url, headers, body)
        if self._was_idle():
            await asyncio.sleep(_NOTICE_SECONDS)
        try:
            response = await self._pools[origin].post(url, headers, body)
        except OSError as error:
            raise _failure(url, error) from None
        self._trace_response(response, exchange)
        return response

    def exchange_of(self, response: AnyResponse) -> int | None:
        """The number that a response has in the trace."""
        return self._exchanges.get(response) if self._trace else None

    def _trace_request(
        self, method: str, url: URL, headers: dict[str, str], body: bytes | None
    ) -> int:
        if not self._trace:
            return 0
        exchange = self._trace.http_request(f"{method} {shown(url)}", headers.items())
        if body:
            self._trace.data("client", body, exchange)
        return exchange

    def _trace_response(self, response: AnyResponse, exchange: int) -> None:
        if self._trace:
            self._exchanges[response] = exchange
            status = f"{response.status} {response.reason}"
            self._trace.http_response(exchange, status, response.headers.items())

    def _was_idle(self) -> bool:
        before, self._last_used = self._last_used, self._loop.time()
        return self._last_used - before > 0.05

    def _proxy(self, url: URL) -> str | None:
        # aiohttp's trust_env would read the environment, in a thread, for every request.
        host = url.raw_host
        if host not in self._proxies:
            self._proxies[host] = proxy_for(url)
        return self._proxies[host]


def proxy_for(url: URL) -> str | None:
    """The proxy that the environment names for a URL."""
    host = url.raw_host
    direct = not host or is_loopback(host) or urllib.request.proxy_bypass(host)
    return None if direct else urllib.request.getproxies().get(url.scheme)


def parse_url(text: str) -> URL:
    """Parse an http or https URL, or raise SetupError."""
    with contextlib.suppress(ValueError):
        url = URL(text)
        if url.raw_host and url.scheme in ("http", "https") and url.port:
            url.raw_host.encode("idna")  # A lookup would fail at an empty or overlong label.
            return url
    raise SetupError(f"{redaction.url(text)!r} is not a valid URL. Write http://HOST:PORT/PATH.")


def shown(url: URL) -> str:
    """The URL without its secrets."""
    return redaction.url(str(url))


async def read(response: AnyResponse, limit: int) -> bytes:
    """The body, or if it is too long, a little more than `limit` bytes of it."""
    parts, size, content = [], 0, response.content
    try:
        while size <= limit and not content.at_eof():
            parts.append(await content.readany())
            size += len(parts[-1])
    except _NETWORK_ERRORS as error:
        raise _failure(response.url, error) from None
    return b"".join(parts)


@contextlib.contextmanager
def failures(url: URL) -> Iterator[None]:
    """Turn the block's network errors into a TransportError that names the fix."""
    try:
        yield
    except _NETWORK_ERRORS as error:
        raise _failure(url, error) from None


def _failure(url: URL, error: Exception) -> TransportError:
    if not isinstance(error, aiohttp.ClientConnectorError | CannotConnect):
        return TransportError(
            f"The connection to {shown(url)} broke, or the reply was not HTTP "
            f"({type(error).__name__}). Check the server's log, and whether it needs https://."
        )
    is_distrusted = isinstance(error, aiohttp.ClientConnectorCertificateError)
    cause = error.os_error
    if is_distrusted or isinstance(cause, ssl.SSLCertVerificationError):
        fix = "Its certificate is not trusted. Set SSL_CERT_FILE to your CA's certificate file."
    elif isinstance(cause, ssl.SSLError):
        fix = "TLS failed. If the server uses plain HTTP, use http://."
    elif isinstance(error, aiohttp.ClientConnectorDNSError) or isinstance(cause, socket.gaierror):
        fix = "The host name does not resolve. Check its spelling."
    else:
        fix = "Check that the server is running, and its host and port."
    shown_cause = "connection refused" if isinstance(cause, ConnectionRefusedError) else cause
    message = f"Cannot reach {shown(url)} ({shown_cause}). {fix}"
    return DetailedTransportError(message, kind="reach", may_have_run=False)


def refusal(response: AnyResponse, body: bytes, rpc_error: ProtocolError | None) -> TransportError:
    """The error for a reply that is not what MCP calls for."""
    status = response.status
    if status < 300:
        is_page = "html" in response.headers.get("Content-Type", "").lower()
        what = "an HTML page" if is_page else "no JSON-RPC reply"
        fix = f"It sent {what}. Check the path, and any login page or proxy in front of it."
    elif status < 400:
        location = redaction.url(response.headers.get("Location", "nowhere"))
        fix = f"It redirects to {location}. Use that URL if you trust it."
    else:
        fix = _FIXES.get(status, "Check the server's log.")
    server_text = rpc_error.message if rpc_error else _summary(body)
    status_line = f"HTTP {status} {response.reason or ''}".rstrip()
    quote = f", saying {server_text[:400]!r}" if server_text else ""
    return DetailedTransportError(
        f"{shown(response.url)} answered {status_line}{quote}. {fix}",
        kind="status",
        may_have_run=status < 300 or status >= 500,
        status=status,
        server_text=server_text,
        rpc_error=rpc_error,
    )


def _summary(body: bytes) -> str:
    text = body[:4000].decode(errors="replace")
    title = re.search(r"<title>([^<]*)", text, re.IGNORECASE)
    plain = title[1] if title else re.sub(r"<[^<>]*>", " ", text)
    return " ".join(plain.split())[:200]
