"""The endpoint: checks a request, reads it, and hands it to its era."""

import functools
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from ferrule.core.caller import ANONYMOUS, Caller
from ferrule.core.events import CallerRefused
from ferrule.guard.identity import CREDENTIALS_CHANGED
from ferrule.transport import modern
from ferrule.transport.http import metrics, probes
from ferrule.transport.http.access import Access
from ferrule.transport.http.bodies import Bodies
from ferrule.transport.http.credentials import Credentials
from ferrule.transport.http.reply import Reply, Waiting
from ferrule.transport.http.request import HttpRequest, Refusal
from ferrule.transport.http.streams import OpenStreams
from ferrule.transport.legacy import sse, streamable
from ferrule.transport.service import Service
from ferrule.wire import errors, messages, revisions
from ferrule.wire.errors import ProtocolError, brief
from ferrule.wire.headers import OWN_URL
from ferrule.wire.messages import Id, Malformed, Request

# Answers a request. It must make its own checks of Host, Origin and credentials.
Route = Callable[[Reply], Awaitable[None]]

_HEALTH, _READY, _SSE = "/health", "/ready", "/sse"
_MODERN = revisions.MODERN.encode()
# Any other error of a request that was run travels with status 200.
_STATUSES = {
    errors.METHOD_NOT_FOUND: 404,
    errors.HEADER_MISMATCH: 400,
    errors.MISSING_CAPABILITY: 400,
    errors.UNSUPPORTED_VERSION: 400,
    errors.UNAVAILABLE: 503,
}
# A foreign Origin or Host, and a session that is not this caller's, each with its kind.
_REPORTED_REFUSALS = {
    (403, errors.INVALID_REQUEST): "origin",
    (421, errors.INVALID_REQUEST): "host",
    (404, errors.NO_SESSION): "session",
}


class Endpoint:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._legacy = streamable.Streamable(service)
        self._open_streams = OpenStreams(self._is_current)
        service.store.subscribe(CREDENTIALS_CHANGED, lambda _: self._open_streams.check_all())
        self._waiting = Waiting(self._open_streams)
        self._bodies = Bodies(service.limits)
        self._streams = sse.Streams(service)
        self._configure()
        service.on_replace += [self._configure, self._open_streams.check_all]

    def _configure(self) -> None:
        options = self._service.setup.http
        assert options
        self._path = options.path.rstrip("/")
        self._sse_on_path = options.sse_on_path or self._path == _SSE
        self._access = Access(options.allowed_hosts, options.allowed_origins)
        self._credentials = options.authenticator and Credentials(
            options.authenticator, self._path, self._service.events
        )
        # Everything besides MCP's own endpoint, by method and path.
        self._routes: dict[tuple[str, str], Route] = {
            ("GET", _HEALTH): self._health,
            ("HEAD", _HEALTH): self._health,
            ("GET", _READY): self._ready,
            ("HEAD", _READY): self._ready,
        }
        if options.metrics:
            self._routes["GET", metrics.PATH] = functools.partial(
                metrics.serve, options.metrics, self._caller_now, self._service.events
            )
        for path in self._credentials.metadata_paths if self._credentials else ():
            self._routes["GET", path] = self._resource_metadata
        self._handover = options.handover
        if self._handover:
            self._routes["POST", f"{self._path}/credentials"] = self._hand_over

    async def serve(self, request: HttpRequest) -> None:
        """Answer one request."""
        method, path, headers, id = request.method, request.path, request.headers, None
        origin = headers.get(b"origin")
        if origin:
            request.added_headers = self._access.cors_headers(method, headers)
        reply = Reply(request, self._service.limits, self._waiting)
        try:
            if (method, path) in self._routes:
                return await self._routes[method, path](reply)
            self._access.check(headers.get(b"host"), origin)
            if method == "OPTIONS" and origin:
                return await reply.finish(None, 204)  # A browser's preflight has no credentials.
            if self._credentials and path in (self._path, _SSE):
                await self._credentials.check(reply)
                if self._handover:
                    headers[OWN_URL] = self._credentials.own_url(request, request.root + self._path)
            if method != "POST" or path != self._path:
                return await self._other(reply)

            _check_media_types(reply)
            value = messages.decode(await self._bodies.read(request), self._service.limits.nesting)
            if request.query and (stream := _stream_id(request.query)):
                return await self._streams.post(reply, stream, value)
            if type(value) is list:
                return await self._legacy.post_batch(reply, value)
            message = messages.parse(value)
            if type(message) is Request:
                id = message.id
                if modern.claims(message) or not streamable.claims(reply, message):
                    return await self._modern(reply, message)
            elif type(message) is Malformed:
                return await _refuse(reply, message.id, message.error)
            elif headers.get(b"mcp-protocol-version") == _MODERN:
                return await reply.finish(None, 202)  # No modern notification has an effect here.
            await self._legacy.post(reply, message)
        except ProtocolError as error:
            if isinstance(error, Refusal) and (error.status, error.code) in _REPORTED_REFUSALS:
                kind = _REPORTED_REFUSALS[error.status, error.code]
                self._service.events.emit(CallerRefused(reply.caller, error.message, kind))
            await _refuse(reply, id, error)

    async def _modern(self, reply: Reply, request: Request) -> None:
        exchange = reply.exchange(request, drop_cancels=True)
        call = modern.accept(exchange, reply.caller, reply.headers, mirrored=True)
        reply.expect_wait()
        data = await self._service.answer(exchange, modern.serve(self._service, call))
        ending = exchange.ending
        status = _STATUSES.get(ending.code, 200) if isinstance(ending, ProtocolError) else 200
        await reply.finish(data, status)

    async def _other(self, reply: Reply) -> None:
        method, path, root = reply.request.method, reply.request.path, reply.request.root
        real = root + (self._path or "/")
        in_session = b"mcp-session-id" in reply.headers
        takes_sse = path == _SSE or (path == self._path and self._sse_on_path)
        if method == "GET" and takes_sse and not in_session:
            await self._streams.get(reply, real)
        elif path != self._path:
            raise Refusal(
                404, f"Nothing is at {brief(root + path or '/')}. The MCP endpoint is {real}."
            )
        elif method not in ("GET", "DELETE") or (
            reply.headers.get(b"mcp-protocol-version") == _MODERN and not in_session
        ):
            reply.request.add_header(b"allow", b"GET, POST, DELETE")
            raise Refusal(405, "Send MCP requests by POST. GET and DELETE are for legacy sessions.")
        else:
            await (self._legacy.get if method == "GET" else self._legacy.delete)(reply)

    async def _resource_metadata(self, reply: Reply) -> None:
        assert self._credentials
        self._access.check(reply.headers.get(b"host"), reply.headers.get(b"origin"))
        await _document(reply, self._credentials.metadata, 200)

    async def _hand_over(self, reply: Reply) -> None:
        handover, headers = self._handover, reply.headers
        assert handover
        self._access.check(headers.get(b"host"), headers.get(b"origin"))
        if self._credentials:
            await self._credentials.check(reply)
        _check_media_types(reply)
        reply.takes_events = False
        body = await self._bodies.read(reply.request)
        answer = await handover(reply.caller, messages.decode(body, self._service.limits.nesting))
        reply.request.add_header(b"cache-control", b"no-store")
        await reply.finish(messages.encode(answer), 200)

    async def _health(self, reply: Reply) -> None:
        status, report = await probes.health(self._service, await self._may_call(reply))
        await _document(reply, messages.encode(report), status)

    async def _ready(self, reply: Reply) -> None:
        status, report = await probes.readiness(self._service, await self._may_call(reply))
        await _document(reply, messages.encode(report), status)

    async def _may_call(self, reply: Reply) -> bool:
        return await self._caller_now(reply) is not None

    async def _is_current(self, reply: Reply) -> bool:
        return await self._caller_now(reply) == reply.caller

    async def _caller_now(self, reply: Reply) -> Caller | None:
        """Whom a request would be from if it came now. None if it would be refused."""
        try:
            self._access.check(reply.headers.get(b"host"), reply.headers.get(b"origin"))
        except Refusal:
            return None
        if not self._credentials:
            return ANONYMOUS
        return await self._credentials.caller(reply.headers, reply.request.address)


def _check_media_types(reply: Reply) -> None:
    if not (reply.takes_json or reply.takes_events):
        raise Refusal(406, "Send the header Accept: application/json, text/event-stream.")
    kind = reply.headers.get(b"content-type", b"application/json")
    if (
        kind != b"application/json"
        and kind.partition(b";")[0].strip().lower() != b"application/json"
    ):
        raise Refusal(415, "Send the header Content-Type: application/json.")


async def _document(reply: Reply, data: bytes, status: int) -> None:
    reply.takes_events = False
    await reply.finish(data, status)


async def _refuse(reply: Reply, id: Id | None, error: ProtocolError) -> None:
    status = error.status if isinstance(error, Refusal) else _STATUSES.get(error.code, 400)
    if status == 408:
        reply.request.add_header(b"connection", b"close")
    await reply.finish(messages.encode(messages.response(id, error)), status)


def _stream_id(query: bytes) -> str:
    return parse_qs(query.decode("latin-1")).get(sse.QUERY, [""])[0]
