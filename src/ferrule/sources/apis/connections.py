"""Reaching one API: its kept connections, and the headers that each call carries."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import aiohttp
from yarl import URL

from ferrule.client.errors import TransportError
from ferrule.client.transports import web
from ferrule.core import redaction
from ferrule.core.call import Call, scope_of
from ferrule.core.errors import ToolError
from ferrule.credentials.templates import caller_headers, with_secret
from ferrule.sources.apis import media
from ferrule.sources.apis.request import Request
from ferrule.sources.apis.settings import Api
from ferrule.wire.headers import overridden

if TYPE_CHECKING:
    from ferrule.credentials.keyring import Keyring

_MOST_PERSONAL_CLIENTS = 250
# Many servers close an idle connection after 5 s. A request that meets that would be lost.
_IDLE_SECONDS = 4
ACCEPT = "application/json, */*;q=0.5"


class Connections:
    """It can be made anywhere. It belongs to an event loop only from its first call to `close`."""

    def __init__(self, settings: Api, keyring: "Keyring | None") -> None:
        self._settings = settings
        self._keyring = keyring
        self._client: web.Web | None = None
        # Those that no call is using, by their credential's id, the least recently used first.
        self._personal_clients: dict[str, web.Web] = {}

    def send(
        self, call: Call, request: Request
    ) -> contextlib.AbstractAsyncContextManager[web.Response]:
        """Send a request once. The timeout includes the block. Raises ToolError."""
        if self._keyring:
            return self._send_as_caller(self._keyring, call, request)
        # All callers share one, since it remembers nothing of a call.
        self._client = self._client or new_client()
        return self._send(self._client, request, self._headers_for(call, request, {}))

    @contextlib.asynccontextmanager
    async def _send_as_caller(
        self, keyring: "Keyring", call: Call, request: Request
    ) -> AsyncIterator[web.Response]:
        _, stored = await keyring.require(call)
        secret = stored.credential.secret or ""
        headers = self._headers_for(call, request, with_secret(keyring.settings.headers, secret))
        client = self._personal_clients.pop(stored.row.id, None) or new_client()
        advice = ""
        try:
            async with self._send(client, request, headers) as response:
                if response.status == 401:
                    advice = f" It refused your credential. {keyring.how_to_connect(call)}"
                yield response
        except ToolError as error:
            raise ToolError(redaction.without(str(error), [secret]) + advice) from None
        finally:
            await self._keep(stored.row.id, client)

    async def _keep(self, credential_id: str, client: web.Web) -> None:
        clients = self._personal_clients
        if clients.setdefault(credential_id, client) is not client:
            await client.close()
        elif len(clients) > _MOST_PERSONAL_CLIENTS:
            await clients.pop(next(iter(clients))).close()

    @contextlib.asynccontextmanager
    async def _send(
        self, client: web.Web, request: Request, headers: dict[str, str]
    ) -> AsyncIterator[web.Response]:
        timeout = self._settings.timeout
        url = without_second_login(request.url, headers)
        try:
            async with asyncio.timeout(timeout):
                async with await client.open(
                    request.method, url, headers, request.body
                ) as response:
                    yield response
        except TimeoutError:
            raise ToolError(
                f"The API did not answer within {timeout:g} s. It may have acted."
            ) from None
        except TransportError as error:
            warning = " The API may have acted, so the request was not sent again."
            raise ToolError(str(error) + warning * error.may_have_run) from None

    async def check(self, url: URL) -> None:
        """Open a new connection, with TLS for https, and send no request. Raises ToolError."""
        timeout, origin = self._settings.timeout, url.origin()
        proxy = web.proxy_for(origin)
        loop = asyncio.get_running_loop()
        request = aiohttp.ClientRequest("GET", origin, loop=loop, proxy=_parsed(proxy))
        try:
            async with asyncio.timeout(timeout), aiohttp.TCPConnector() as connector:
                with web.failures(origin):
                    connection = await connector.connect(request, [], aiohttp.ClientTimeout())
                connection.close()
        except TimeoutError:
            raise ToolError(f"Cannot reach {origin}: no connection within {timeout:g} s.") from None
        except TransportError as error:
            raise ToolError(str(error)) from None

    async def close(self) -> None:
        """Close the kept connections. A later call opens new ones."""
        client, self._client = self._client, None
        if client:
            await client.close()
        while self._personal_clients:
            await self._personal_clients.popitem()[1].close()

    def _headers_for(
        self, call: Call, request: Request, personal: dict[str, str]
    ) -> dict[str, str]:
        """Each layer replaces those before it: the model's, the caller's, the operator's."""
        settings = self._settings
        for name, text in settings.headers.items():
            if "\n" in text or "\r" in text:
                raise ToolError(f"headers.{name} has a line break. The operator must remove it.")
        forwarded = {name: call.header(name) for name in settings.forward_headers}
        headers: dict[str, tuple[str, str]] = {}
        for layer in ({"Accept": ACCEPT}, request.headers, forwarded, settings.headers):
            for name, value in layer.items():
                if value or (value == "" and layer is not forwarded):
                    headers[name.lower()] = name, value
        if settings.caller_headers or personal:
            own = caller_headers(settings.caller_headers, scope_of(call).caller)
            merged = overridden(dict(headers.values()), {**own, **personal})
            headers = {name.lower(): (name, value) for name, value in merged.items()}
        if request.cookies:
            given = [headers["cookie"][1].rstrip("; ")] if "cookie" in headers else []
            headers["cookie"] = "Cookie", "; ".join([*given, *request.cookies])
        own_type = request.headers.get("Content-Type", "")
        if own_type.startswith(media.MULTIPART):
            headers["content-type"] = "Content-Type", own_type  # It names the boundary.
        return dict(headers.values())


def without_second_login(url: URL, headers: dict[str, str]) -> URL:
    """An Authorization header replaces the URL's user. aiohttp refuses to choose between them."""
    has_both = "@" in url.raw_authority and "authorization" in map(str.lower, headers)
    return url.with_user(None) if has_both else url


def new_client() -> web.Web:
    """A client that keeps no cookie and repeats no request. Call it in the loop that uses it."""
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
        timeout=aiohttp.ClientTimeout(),
        max_field_size=64 * 1024,
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(_only_once,),
    )
    return web.Web(None, session)


class ConnectionLost(aiohttp.ClientError):
    """The connection ended before the reply came."""


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After these errors aiohttp would repeat a GET, PUT or DELETE that may have run."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise ConnectionLost from error


def _parsed(proxy: str | None) -> URL | None:
    return URL(proxy) if proxy else None
