"""A server that opens with `initialize`, made to look like a modern one."""

import asyncio
import contextlib
import logging
from collections import Counter
from typing import TYPE_CHECKING, cast

from ferrule.client.connection import Connection
from ferrule.client.errors import NO_SESSION, DetailedTransportError, TransportError, details
from ferrule.client.link import CLOSE_SECONDS, Link
from ferrule.core.call import Call, Finished, Outcome
from ferrule.wire import downgrade, messages, revisions
from ferrule.wire.errors import METHOD_NOT_FOUND, ProtocolError, brief
from ferrule.wire.framing import Events
from ferrule.wire.messages import Json

if TYPE_CHECKING:
    from ferrule.client.transports.http import Http

log = logging.getLogger("ferrule.client")

_SESSION = "Mcp-Session-Id"
_MOST_FAILED_STREAMS = 20


class LegacyConnection(Connection):
    """A connection with a session, which is renewed if the server forgets it."""

    asks_during_calls = True

    def __init__(self, link: Link, revision: str) -> None:
        super().__init__(link)
        self.revision = revision
        self._http = cast("Http", link.transport) if link.transport.streams else None
        self._renewing = asyncio.Lock()
        self._stream: asyncio.Task[None] | None = None
        self._listeners: dict[int, tuple[Call, Json]] = {}
        self._uris: Counter[str] = Counter()
        link.unrouted = self._on_notification

    async def initialize(self) -> None:
        """The first half of the handshake."""
        link, options = self.link, self.link.options
        hello = {
            "protocolVersion": self.revision,
            "capabilities": downgrade.capabilities(
                options.capabilities, revisions.LEGACY[self.revision]
            ),
            "clientInfo": options.info,
        }
        with link.waiting("initialize") as pending:
            data = messages.encode(messages.request(pending.id, "initialize", hello))
            result = await link.transport.request(data, {}, pending)
        if isinstance(result, ProtocolError):
            raise result
        agreed = str(result.get("protocolVersion"))
        if agreed not in revisions.LEGACY or options.revision not in (None, agreed):
            raise no_common_revision(self.label, [agreed], options.revision)
        if not isinstance(result.get("capabilities"), dict):
            raise self.garbled("initialize", "has no capabilities object")
        self.revision = agreed
        self.discovered = {
            **{name: result[name] for name in ("capabilities", "instructions") if name in result},
            "supportedVersions": [agreed],
            "_meta": {messages.SERVER_INFO: result.get("serverInfo")},
        }
        session = {_SESSION: pending.session} if pending.session else {}
        link.headers = {"MCP-Protocol-Version": agreed, **session}

    async def begin(self) -> None:
        """The second half, and whatever else a new session must be told."""
        link, options = self.link, self.link.options
        try:
            await link.send(messages.notification("notifications/initialized", {}))
        except TransportError as error:
            raise self._if_forgotten(error) from None
        if options.log_level and self.offers("logging"):
            with contextlib.suppress(ProtocolError):
                await link.request("logging/setLevel", {"level": options.log_level})
        for uri in list(self._uris):
            with contextlib.suppress(ProtocolError):
                await link.request("resources/subscribe", {"uri": uri})
        # Servers may send questions and logs on the GET stream, not only changes.
        if options.capabilities or options.log_level:
            await self._open_stream()

    async def abandon(self) -> None:
        """Call this instead of `begin`. It ends the session, and leaves the link open.

        A stdio session cannot be ended. Its change notifications find no listener here.
        """
        with contextlib.suppress(TransportError, TimeoutError):
            await asyncio.wait_for(self._end_session(), CLOSE_SECONDS)
        self.link.headers = {}

    async def handle(self, call: Call, timeout: float | None = None) -> Outcome:
        """Make a call. Discovery and subscriptions are emulated."""
        if call.method == "server/discover":
            return Finished(self.discovered)
        if call.method == messages.LISTEN:
            return await self._listen(call)
        if not self._has_agreed_to(call.method):
            raise ProtocolError(METHOD_NOT_FOUND, f"{self.label} does not offer {call.method}.")
        return Finished(await self._request(call.method, call.params, call, timeout))

    async def ping(self, timeout: float) -> None:
        """Send `ping`."""
        await self._request("ping", {}, None, timeout)

    async def close(self) -> None:
        """End the session, and close the link."""
        if self._stream:
            self._stream.cancel()
        await self.link.close(self._end_session)

    def _has_agreed_to(self, method: str) -> bool:
        if method == "completion/complete":
            is_undeclarable = "completions" in revisions.LEGACY[self.revision].lacks_fields
            return is_undeclarable or self.offers("completions")
        kind = method.partition("/")[0]
        return kind not in ("tools", "prompts", "resources") or self.offers(kind)

    async def _request(
        self, method: str, params: Json, call: Call | None = None, timeout: float | None = None
    ) -> Json:
        if self._renewing.locked():
            async with self._renewing:
                pass
        headers = self.link.headers
        try:
            return await self.link.request(method, params, call, None, timeout)
        except TransportError as error:
            if not _session_is_lost(error, headers):
                raise _as_protocol_error(error) from None
            # A 404 always calls for a new session, but it may also be this request's own failure.
            own_failure = details(error).rpc_error if error.may_have_run else None
        with self.link.waiting("initialize", timeout=timeout):
            await self._renew(headers)
        if own_failure:
            raise own_failure
        try:
            return await self.link.request(method, params, call, None, timeout)
        except TransportError as error:
            raise self._if_forgotten(error) from None

    def _if_forgotten(self, error: TransportError) -> Exception:
        if not _session_is_lost(error, self.link.headers):
            return _as_protocol_error(error)
        return DetailedTransportError(
            f"{self.label} answered HTTP {error.status} to the session id that it had just given. "
            "If it has several workers, they need sticky routing or shared sessions.",
            kind="session",
            may_have_run=False,
            status=error.status,
        )

    async def _renew(self, lost: dict[str, str]) -> None:
        async with self._renewing:
            if self.link.headers is lost:  # Otherwise another call has done it.
                await self.initialize()
                if self._stream and self._stream is not asyncio.current_task():
                    self._stream.cancel()
                    self._stream = None
                try:
                    await self.begin()
                except BaseException:
                    self.link.headers = lost  # The next call must start the handshake afresh.
                    raise
                if self._listeners:
                    await self._open_stream()
                # Anything may have changed while there was no session to hear of it.
                for method in messages.LIST_CHANGES.values():
                    self._on_notification(method, {})
                for uri in list(self._uris):
                    self._on_notification(messages.RESOURCE_UPDATED, {"uri": uri})

    async def _end_session(self) -> None:
        if self._http and _SESSION in self.link.headers:
            with self.link.waiting("the session's end", closing=True) as pending:
                await self._http.delete(self.link.headers, pending)

    async def _listen(self, call: Call) -> Outcome:
        wanted = call.params["notifications"]
        agreed: Json = {
            name: True
            for name in messages.LIST_CHANGES
            if wanted.get(name) and self.offers(name.removesuffix("ListChanged"))
        }
        uris = []
        if self.offers("resources", "subscribe"):
            uris = wanted.get("resourceSubscriptions", [])
        self._listeners[id(call)] = call, agreed
        self._uris.update(uris)
        try:
            await self._open_stream()
            if uris:
                agreed["resourceSubscriptions"] = uris
            for uri in uris:
                await self._request("resources/subscribe", {"uri": uri})
            call.notify(messages.ACKNOWLEDGED, {"notifications": agreed})
            return await asyncio.Future[Outcome]()
        finally:
            del self._listeners[id(call)]
            self._uris -= Counter(uris)
            for uri in uris:
                if uri not in self._uris:
                    self.link.in_background(self._unsubscribe(uri))

    async def _unsubscribe(self, uri: str) -> None:
        await self.link.request("resources/unsubscribe", {"uri": uri})

    def _on_notification(self, method: str, params: Json) -> None:
        if method != messages.RESOURCE_UPDATED and method not in messages.LIST_CHANGES.values():
            return self.link.options.notify(method, params)
        for call, agreed in list(self._listeners.values()):
            lists = [messages.LIST_CHANGES.get(name) for name in agreed]
            if method in lists or params.get("uri") in agreed.get("resourceSubscriptions", ()):
                call.notify(method, params)

    async def _open_stream(self) -> None:
        if self._http and not self._stream:
            opened = asyncio.Event()
            self._stream = asyncio.create_task(self._keep_stream(self._http, opened))
            # Some servers hold back the headers until they have something to send.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(opened.wait(), 1)

    async def _keep_stream(self, http: "Http", opened: asyncio.Event) -> None:
        events, failures = Events(self.link.options.limits.message_bytes), 0
        while failures < _MOST_FAILED_STREAMS:
            headers, had_opened = self.link.headers, bool(events.streams)
            try:
                with self.link.waiting("its notification stream") as pending:
                    pending.disable_timeout()
                    await http.listen(headers, events, pending, opened.set)
                failures = 0
            except TransportError as error:
                opened.set()
                failures += 1
                if had_opened and _session_is_lost(error, headers):
                    events.last_id = ""
                    with contextlib.suppress(TransportError, ProtocolError):
                        await self._renew(headers)
                    continue
                if details(error).kind == "closed" or (error.status or 500) < 500:
                    return  # The server offers no such stream, which is allowed.
            await asyncio.sleep(min(events.retry * 2**failures, 30))
        log.warning("%s keeps refusing its notification stream; changes will be missed", self.label)


def no_common_revision(label: str, theirs: list[object], pinned: str | None) -> TransportError:
    """The error for a server that offers no revision that the client may use."""
    if pinned:
        ours = f"the client is set to use only {pinned}"
        fix = "Leave out --revision or the option revision."
    else:
        ours = f"Ferrule supports {', '.join(revisions.REVISIONS)}"
        fix = "Upgrade the older of the two."
    return DetailedTransportError(
        f"No protocol version in common: {label} offers {brief(theirs, 200)}, and {ours}. {fix}",
        kind="version",
        may_have_run=False,
    )


def _session_is_lost(error: TransportError, headers: dict[str, str]) -> bool:
    """The specification says 404, but many servers say 400."""
    says_so = error.status == 400 and NO_SESSION.search(details(error).server_text)
    return _SESSION in headers and bool(error.status == 404 or says_so)


def _as_protocol_error(error: TransportError) -> Exception:
    rpc_error = details(error).rpc_error
    return rpc_error if rpc_error and error.status == 400 else error
