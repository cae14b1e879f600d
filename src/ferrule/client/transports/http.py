"""Streamable HTTP, and the 2024 transport that came before it."""

import asyncio
import base64
import contextlib
from collections.abc import Callable

from ferrule.client.auth.options import Auth
from ferrule.client.auth.tokens import Tokens
from ferrule.client.errors import NO_SESSION, DetailedTransportError, TransportError
from ferrule.client.pending_request import CallWithHeaders, PendingRequest, wait_for_either
from ferrule.client.targets import Remote
from ferrule.client.trace import Trace
from ferrule.client.transports import web
from ferrule.client.transports.base import Channel, Reply, Transport
from ferrule.core import telemetry
from ferrule.core.errors import SetupError
from ferrule.core.limits import Limits
from ferrule.wire import errors
from ferrule.wire.errors import ProtocolError
from ferrule.wire.framing import Events
from ferrule.wire.headers import overridden
from ferrule.wire.messages import Malformed, Response

_EVENTS = "text/event-stream"
_POST = {"Content-Type": "application/json", "Accept": f"application/json, {_EVENTS}"}
_GET = {"Accept": _EVENTS}
_MODERN_ERRORS = (errors.HEADER_MISMATCH, errors.MISSING_CAPABILITY, errors.UNSUPPORTED_VERSION)
# Attempts at one request, over redirects and new tokens.
_MOST_ATTEMPTS = 6
_MOST_FRUITLESS_RESUMPTIONS = 5


class Http(Transport):
    """Streamable HTTP: a POST for each message."""

    streams = True

    def __init__(
        self, remote: Remote, auth: Auth | None, limits: Limits, trace: Trace | None
    ) -> None:
        super().__init__(limits, trace)
        self.url = web.parse_url(remote.url)
        self.label = web.shown(self.url)
        place: telemetry.Attributes = {
            "server.address": self.url.host or "",
            "server.port": self.url.port or 0,
        }
        self.network = telemetry.over_http("1.1") | place
        self._headers = {name.title(): value for name, value in remote.headers.items()}
        if isinstance(auth, str):
            self._headers["Authorization"] = f"Bearer {auth.strip().removeprefix('Bearer ')}"
        if self.url.user and "Authorization" not in self._headers:
            pair = f"{self.url.user}:{self.url.password or ''}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        self.url = self.url.with_user(None)
        for name, value in self._headers.items():
            if not (name + value).isprintable():
                raise SetupError(f"The header {name!r} holds a line break or control character.")
        self._web = web.Web(self.trace)
        self._tokens = remote.tokens
        if auth is not None and not isinstance(auth, str):
            self._tokens = Tokens(auth, self.url, self._web)

    @property
    def sends_token(self) -> bool:
        """Whether requests now carry a token that came from a login."""
        return bool(self._tokens and self._tokens.current)

    async def open(self, pending: PendingRequest) -> None:
        """Do nothing, because each request connects by itself."""

    async def close(self) -> None:
        """Close the HTTP connections."""
        await self._web.close()

    async def request(self, data: bytes, headers: dict[str, str], pending: PendingRequest) -> Reply:
        """POST a request, and read its reply from the body or the event stream."""
        async with await self.exchange("POST", _POST | headers, data, pending) as response:
            pending.session = response.headers.get("Mcp-Session-Id")
            if response.status != 200 or not _is_stream(response):
                return await self._read_reply(response, pending, "Mcp-Session-Id" in headers)
            events = Events(self.limits.message_bytes)
            reply = await self._read_stream(response, events, pending)
            response.release()
        if reply is None and events.last_id and "Mcp-Method" not in headers:
            session = {"Mcp-Session-Id": pending.session} if pending.session else {}
            reply = await self._resume(headers | session, events, pending)
        if reply is None:
            raise DetailedTransportError(
                f"{self.label} closed the stream before it answered, so the request may have run. "
                "Check the server's log, and any proxy's timeout.",
                kind="dropped",
            )
        return reply

    async def send(self, data: bytes, headers: dict[str, str], pending: PendingRequest) -> None:
        """POST a message that has no reply."""
        await self.post(self.url, data, headers, pending)

    async def post(
        self, url: web.URL, data: bytes, headers: dict[str, str], pending: PendingRequest
    ) -> None:
        """POST a message to `url`, and raise if it is refused."""
        async with await self.exchange("POST", _POST | headers, data, pending, url) as response:
            if response.status >= 300:
                raise await self._refusal(response)

    async def delete(self, headers: dict[str, str], pending: PendingRequest) -> None:
        """End the session. This never starts a login."""
        (await self.exchange("DELETE", headers, None, pending, log_in=False)).release()

    async def get(
        self, headers: dict[str, str], pending: PendingRequest, last_id: str = ""
    ) -> web.AnyResponse:
        """Open an event stream, or resume it after `last_id`."""
        resumed = {"Last-Event-ID": last_id} if last_id else {}
        response = await self.exchange("GET", _GET | headers | resumed, None, pending)
        if response.status == 200 and _is_stream(response):
            return response
        async with response:
            raise await self._refusal(response)

    async def listen(
        self,
        headers: dict[str, str],
        events: Events,
        pending: PendingRequest,
        opened: Callable[[], None],
    ) -> None:
        """Pass on what a session's GET stream brings, until it ends."""
        async with await self.get(headers, pending, events.last_id) as response:
            opened()
            await self._read_stream(response, events, None)

    async def exchange(
        self,
        method: str,
        headers: dict[str, str],
        body: bytes | None,
        pending: PendingRequest,
        url: web.URL | None = None,
        log_in: bool = True,
    ) -> web.AnyResponse:
        """A response, after following redirects within the origin and meeting challenges."""
        url = url or self.url
        tokens = self._tokens
        tried: set[str] = set()
        for attempts_left in reversed(range(_MOST_ATTEMPTS)):
            token = tokens.current if tokens else None
            sent = headers | self._headers
            if isinstance(pending.call, CallWithHeaders) and pending.call.headers:
                sent = overridden(sent, pending.call.headers)
            if tokens:
                sent |= tokens.headers(method, url)
            if body is None:
                response: web.AnyResponse = await self._web.open(method, url, sent, None)
            else:
                response = await self._web.post_message(url, sent, body)
            if response.status < 300 or not attempts_left:
                break
            moved = _same_origin(url, response) if response.status in (307, 308) else None
            if moved:
                if url == self.url:
                    self.url = moved
                url = moved
            elif response.status in (401, 403) and tokens and log_in:
                try:
                    with pending.paused():
                        if not await tokens.handle_challenge(response, token, tried):
                            break
                except BaseException:
                    response.close()
                    raise
            else:
                break
            response.release()
        return response

    async def _read_reply(
        self, response: web.AnyResponse, pending: PendingRequest, in_session: bool
    ) -> Reply:
        body, answer = await self._read(response, pending)
        status = response.status
        outcome = answer.outcome if answer else None
        if isinstance(outcome, ProtocolError):
            ours = answer and answer.id == pending.id
            if status == 200 or outcome.code in _MODERN_ERRORS:
                return outcome
            is_own_refusal = bool(ours) and not (in_session and NO_SESSION.search(outcome.message))
            if is_own_refusal and (status in (400, 500, 503) or (status == 404 and not in_session)):
                return outcome
            error = web.refusal(response, body, outcome)
            error.may_have_run |= is_own_refusal and status == 404
            raise error
        if outcome is not None and status < 300:
            return outcome
        raise web.refusal(response, body, None)

    async def _refusal(self, response: web.AnyResponse) -> TransportError:
        body, answer = await self._read(response, None)
        outcome = answer.outcome if answer and isinstance(answer.outcome, ProtocolError) else None
        return web.refusal(response, body, outcome)

    async def _read(
        self, response: web.AnyResponse, pending: PendingRequest | None
    ) -> tuple[bytes, Response | None]:
        body = b"" if _is_stream(response) else await web.read(response, self.limits.message_bytes)
        if len(body) > self.limits.message_bytes:
            raise self.too_large()
        reply = self._dispatch(body, response, pending) if body else None
        return body, reply

    def _dispatch(
        self, data: bytes, response: web.AnyResponse, pending: PendingRequest | None
    ) -> Response | None:
        """Pass on what `data` holds, and return the reply if that is among it."""
        try:
            found = self.parse(data, self._web.exchange_of(response))
        except ProtocolError as error:
            if pending and b'"jsonrpc"' in data:
                raise self.undecodable(error) from None
            return None
        reply = None
        for message in found:
            if isinstance(message, Response):
                # Servers put any id on an error that they raise before reading the request.
                if isinstance(message.outcome, ProtocolError) or (
                    pending and message.id == pending.id
                ):
                    reply = message
            elif not isinstance(message, Malformed):
                self.on_message(message, pending)
        return reply

    async def _read_stream(
        self, response: web.AnyResponse, events: Events, pending: PendingRequest | None
    ) -> Reply | None:
        """The reply, or None if the stream ends without one."""
        events.restart()
        while chunk := await _next_chunk(response):
            for event in events.feed(chunk):
                if event is None:
                    raise self.too_large()
                if event.name != "message":
                    continue
                reply = self._dispatch(event.data, response, pending)
                if reply and pending:
                    return reply.outcome
        return None

    async def _resume(
        self, headers: dict[str, str], events: Events, pending: PendingRequest
    ) -> Reply | None:
        fruitless = 0
        while fruitless < _MOST_FRUITLESS_RESUMPTIONS:
            await asyncio.sleep(events.retry)
            try:
                response = await self.get(headers, pending, events.last_id)
            except TransportError as error:
                if error.status and error.status < 500:
                    break
                fruitless += 1
                continue
            async with response:  # A server may make us poll for as long as the timeout allows.
                reply = await self._read_stream(response, events, pending)
                if reply is not None:
                    return reply
        return None


class Sse(Channel):
    """The 2024 transport: one event stream in, and POSTs out to the URL that it names."""

    def __init__(self, http: Http) -> None:
        super().__init__(http.limits, None)
        self.trace = http.trace  # The POSTs and the stream are one connection.
        self.label = http.label
        self.network = http.network
        self._http = http
        self._reader: asyncio.Task[None] | None = None
        self._endpoint: asyncio.Future[web.URL] = asyncio.Future()

    async def open(self, pending: PendingRequest) -> None:
        """Open the event stream, and wait until it names the endpoint."""
        self._reader = asyncio.create_task(self._read(await self._http.get({}, pending)))
        await wait_for_either(self._endpoint, self._reader)
        if self.failure:
            raise self.failure

    async def write(self, data: bytes, pending: PendingRequest) -> None:
        """POST a message to the endpoint."""
        await self._http.post(self._endpoint.result(), data, {}, pending)

    async def close(self) -> None:
        """Close the event stream and the HTTP connections."""
        await super().close()
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])
        await self._http.close()

    async def _read(self, response: web.AnyResponse) -> None:
        events = Events(self.limits.message_bytes, self.receive_oversized)
        events.restart()
        async with response:
            while not self.failure and (chunk := await _next_chunk(response)):
                for event in filter(None, events.feed(chunk)):
                    if event.name == "message":
                        self.receive(event.data)
                    elif event.name == "endpoint" and not self._endpoint.done():
                        self._set_endpoint(event.data.decode(errors="replace").strip())
        self.fail(
            DetailedTransportError(
                f"{self.label} closed its event stream. Check the server's log.", kind="exit"
            )
        )

    def _set_endpoint(self, location: str) -> None:
        endpoint = _within(self._http.url, location)
        if endpoint:
            self._endpoint.set_result(endpoint)
        else:
            self.fail(
                TransportError(
                    f"{self.label} names an endpoint on another origin, which must not get the "
                    "credentials. The server must name a relative endpoint."
                )
            )


async def _next_chunk(response: web.AnyResponse) -> bytes:
    """Empty at the stream's end, whether that was clean or not."""
    with contextlib.suppress(TransportError), web.failures(response.url):
        return await response.content.readany()
    return b""


def _is_stream(response: web.AnyResponse) -> bool:
    return response.headers.get("Content-Type", "").lower().startswith(_EVENTS)


def _same_origin(url: web.URL, response: web.AnyResponse) -> web.URL | None:
    return _within(url, response.headers["Location"]) if "Location" in response.headers else None


def _within(url: web.URL, location: str) -> web.URL | None:
    with contextlib.suppress(ValueError):
        joined = url.join(web.URL(location))
        if joined.origin() == url.origin():
            return joined
    return None
