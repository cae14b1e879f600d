"""HTTP requests, with a trace, bounded bodies and errors that name their fix."""

import asyncio
import contextlib
import io
import re
import urllib.request
import weakref
from collections.abc import Iterator

import aiohttp
from yarl import URL as URL

from ferrule.client.errors import DetailedTransportError, TransportError
from ferrule.client.trace import Trace
from ferrule.core import redaction
from ferrule.core.errors import SetupError
from ferrule.wire.errors import ProtocolError
from ferrule.wire.headers import is_loopback

Response = aiohttp.ClientResponse

# aiohttp warns of a larger body unless it can send it in parts.
_LARGEST_PLAIN_BODY = 1024 * 1024
_FIXES = {
    400: "The server rejected the request itself; its own words are the best guide.",
    401: "It wants credentials: give a valid token, or log in with OAuth.",
    403: "These credentials, or this Origin or Host, are not allowed there. Ask its operator.",
    404: "Check the URL's path; MCP servers usually use /mcp or /sse.",
    405: "This path is not an MCP endpoint; MCP servers usually use /mcp or /sse.",
    406: "It refuses the Accept header, which must list application/json and text/event-stream.",
    407: "A proxy wants credentials: put them in HTTPS_PROXY, or list this host in NO_PROXY.",
    413: "The request is too large for the server or its proxy. Send less, or raise that limit.",
    421: "It does not accept this Host name: add it to the server's allowed hosts.",
    429: "Too many requests. Wait, then try again.",
    502: "A proxy could not reach the server behind it. Check that the server is running.",
    503: "The server is busy, starting or closing. Try again shortly.",
    504: "A proxy gave up waiting for the server. Raise the proxy's read timeout.",
}


class Web:
    """An HTTP client with its own connections and cookies, or those of a given session."""

    def __init__(self, trace: Trace | None, session: aiohttp.ClientSession | None = None) -> None:
        self._trace = trace
        self._exchanges: weakref.WeakKeyDictionary[Response, int] = weakref.WeakKeyDictionary()
        self._proxies: dict[str | None, str | None] = {}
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
        await self._session.close()

    async def open(
        self,
        method: str,
        url: URL,
        headers: dict[str, str],
        body: bytes | None,
        traces_body: bool = False,
    ) -> Response:
        """Send a request, and return the response with its body unread. Follows no redirect."""
        exchange = 0
        if self._trace:
            exchange = self._trace.http_request(f"{method} {shown(url)}", headers.items())
            if body and traces_body:
                self._trace.data("client", body, exchange)
        idle, self._last_used = self._loop.time() - self._last_used, self._loop.time()
        if idle > 0.05:
            # Let the loop notice kept connections that a restarted server has closed.
            await asyncio.sleep(0.001)
        data = io.BytesIO(body) if body and len(body) > _LARGEST_PLAIN_BODY else body
        with failures(url):
            response = await self._session.request(
                method,
                url,
                headers=headers,
                data=data,
                allow_redirects=False,
                proxy=self._proxy(url),
            )
        if self._trace:
            self._exchanges[response] = exchange
            status = f"{response.status} {response.reason}"
            self._trace.http_response(exchange, status, response.headers.items())
        return response

    def exchange_of(self, response: Response) -> int | None:
        """The number that a response has in the trace."""
        return self._exchanges.get(response) if self._trace else None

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
        if url.host and url.scheme in ("http", "https") and url.port:
            return url
    raise SetupError(f"{redaction.url(text)!r} is not a valid URL. Write http://HOST:PORT/PATH.")


def shown(url: URL) -> str:
    """The URL without its secrets."""
    return redaction.url(str(url))


async def read(response: Response, limit: int) -> bytes:
    """The body, or if it is too long, a little more than `limit` bytes of it."""
    parts, size, content = [], 0, response.content
    with failures(response.url):
        while size <= limit and not content.at_eof():
            parts.append(await content.readany())
            size += len(parts[-1])
    return b"".join(parts)


@contextlib.contextmanager
def failures(url: URL) -> Iterator[None]:
    """Turn the block's network errors into a TransportError that names the fix."""
    try:
        yield
    except aiohttp.ClientConnectorError as error:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            fix = "Its certificate is not trusted: name your authority's in SSL_CERT_FILE."
        elif isinstance(error, aiohttp.ClientSSLError):
            fix = "TLS failed. If the server speaks plain HTTP, use http://."
        elif isinstance(error, aiohttp.ClientConnectorDNSError):
            fix = "The host name does not resolve. Check its spelling."
        else:
            fix = "Check that the server is running, and its host and port."
        is_refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "connection refused" if is_refused else error.os_error
        message = f"Cannot reach {shown(url)} ({cause}). {fix}"
        raise DetailedTransportError(message, kind="reach", may_have_run=False) from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise TransportError(
            f"The connection to {shown(url)} broke, or what came was not HTTP "
            f"({type(error).__name__}). Check the server's log, and whether it needs https://."
        ) from None


def refusal(response: Response, body: bytes, rpc_error: ProtocolError | None) -> TransportError:
    """The error for a reply that is not what MCP calls for."""
    status = response.status
    if status < 300:
        what = "an HTML page" if "html" in response.content_type else "no JSON-RPC reply"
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
