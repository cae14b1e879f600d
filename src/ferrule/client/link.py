"""Requests over a transport: ids, timeouts, cancellation and routing. Alike in both eras."""

import asyncio
import contextlib
import functools
import itertools
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any

from ferrule.client.auth.options import Auth
from ferrule.client.errors import Silence, TransportError, closed, copy_of
from ferrule.client.pending_request import PendingRequest
from ferrule.client.trace import Trace
from ferrule.client.transports.base import Decode, Transport
from ferrule.core import telemetry
from ferrule.core.call import Call, Notify
from ferrule.core.caller import Caller
from ferrule.core.limits import Limits
from ferrule.wire import messages
from ferrule.wire.errors import INTERNAL_ERROR, METHOD_NOT_FOUND, ProtocolError, brief
from ferrule.wire.messages import WORKING, Id, Json, Notification, Request

log = logging.getLogger("ferrule.client")

# Answers a server's question. It is given the call that prompted it, if that is certain.
Ask = Callable[[str, Json, Call | None], Awaitable[Json]]

# How long the last messages of a session may take.
CLOSE_SECONDS = 2
_MOST_BACKGROUND = 1000


@dataclass(frozen=True)
class Options:
    """The settings and callbacks of one connection."""

    info: Json
    # What a legacy handshake declares. A modern call brings its own.
    capabilities: Json
    ask: Ask
    # Hears the notifications that belong to no call.
    notify: Notify
    log_level: str | None = None
    revision: str | None = None
    auth: Auth | None = None
    timeout: float = 60
    max_timeout: float = 3600
    limits: Limits = field(default_factory=Limits)
    trace: Trace | None = None
    # Whether a span may hold an error's message.
    records_errors: bool = True
    # Who an in-process server sees.
    caller: Caller | None = None
    decode: Decode = messages.decode


class Link:
    """Sends requests over a transport, and routes the messages that come back."""

    def __init__(self, transport: Transport, options: Options) -> None:
        self.transport = transport
        self.options = options
        # What a legacy session adds to every message.
        self.headers: dict[str, str] = {}
        self.unrouted: Notify = options.notify
        self._ids = itertools.count(1)
        self._pending: dict[Id, PendingRequest] = {}
        self._background: set[asyncio.Task[None]] = set()
        self._answering: dict[Id, asyncio.Task[None]] = {}
        self._closed = False
        self._is_traced = telemetry.is_on()
        transport.decode = options.decode
        transport.on_message = self._on_message
        transport.on_oversized_request = self._refuse_oversized

    async def open(self) -> None:
        """Open the transport, within the timeout."""
        with self.waiting("the connection") as pending:
            await self.transport.open(pending)

    async def request(
        self,
        method: str,
        params: Json,
        call: Call | None = None,
        headers: dict[str, str] | None = None,
        timeout: float | None = None,
    ) -> Json:
        """`headers` are a modern request's. Without them, the session's are sent."""
        pending = None
        try:
            with self.waiting(method, call, timeout) as pending:
                if method in WORKING:
                    # Always asked for, because progress is what extends the wait.
                    params = {
                        **params,
                        "_meta": {**params.get("_meta", {}), "progressToken": pending.id},
                    }
                if call and self._is_traced:
                    telemetry.note_sent(call, pending.id, self.headers.get("Mcp-Session-Id"))
                data = messages.encode(messages.request(pending.id, method, params))
                if len(data) > self.options.limits.message_bytes:
                    raise messages.too_large(self.options.limits.message_bytes)
                try:
                    reply = await self.transport.request(data, headers or self.headers, pending)
                except asyncio.CancelledError:
                    # Over modern HTTP, closing the stream has told the server already.
                    is_told = headers and self.transport.streams
                    if call and not is_told and not pending.is_queued:
                        cancel = messages.notification(
                            messages.CANCELLED, {"requestId": pending.id}
                        )
                        self.in_background(self.send(cancel, closing=True))
                    raise
        except UnicodeEncodeError:
            raise ValueError("The request holds text that is not valid Unicode.") from None
        except (asyncio.CancelledError, TransportError) as error:
            if pending and self.transport.trace:
                reason = str(error) if isinstance(error, TransportError) else "cancelled"
                self.transport.trace.unanswered(pending.id, reason)
            raise
        if isinstance(reply, ProtocolError):
            raise reply
        return reply

    async def send(self, message: Json, closing: bool = False) -> None:
        """Send a notification or a response."""
        with self.waiting(message.get("method", "an answer"), closing=closing) as pending:
            await self.transport.send(messages.encode(message), self.headers, pending)

    @contextlib.contextmanager
    def waiting(
        self,
        what: str,
        call: Call | None = None,
        timeout: float | None = None,
        closing: bool = False,
    ) -> Iterator[PendingRequest]:
        """Bound a wait. Closing the link ends it, unless it is a part of that `closing`."""
        if self._closed and not closing:
            raise self._closed_error(may_have_run=False)
        id, options = next(self._ids), self.options
        overdue = functools.partial(self._timeout_error, id, what)
        with PendingRequest(
            id, call, timeout or options.timeout, options.max_timeout, overdue
        ) as pending:
            if not closing:
                self._pending[id] = pending
            try:
                yield pending
            finally:
                self._pending.pop(id, None)

    def in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        """Run what nobody waits for. A server cannot make us hold any amount of it."""
        if len(self._background) >= _MOST_BACKGROUND:
            work.close()
            return None
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._finished)
        return task

    async def close(self, before_close: Callable[[], Awaitable[None]] | None = None) -> None:
        """Fail the pending requests, run `before_close`, and close the transport."""
        self._closed = True
        for pending in self._pending.values():
            pending.abort(self._closed_error(may_have_run=not pending.is_queued))
        for task in self._answering.values():
            task.cancel()
        try:
            with contextlib.suppress(TransportError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    while self._pending or self._background:  # noqa: ASYNC110
                        await asyncio.sleep(0.001)  # Aborted calls send their cancellations.
                    if before_close:
                        await before_close()
        finally:
            for task in self._background:
                task.cancel()
            await self.transport.close()

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._background.discard(task)
        if not task.cancelled() and task.exception():
            log.debug("A message to %s was lost: %r", self.transport.label, task.exception())

    def _closed_error(self, may_have_run: bool) -> TransportError:
        """A link that was closed because it had failed reports that failure."""
        failure = self.transport.failure
        return copy_of(failure, may_have_run) if failure else closed(may_have_run)

    def _timeout_error(self, id: Id, what: str, seconds: float, at_ceiling: bool) -> Silence:
        label, pending = self.transport.label, self._pending.get(id)
        if pending and pending.is_queued:
            return Silence(
                f"{label} did not read its earlier input within {seconds:g} s, so {what} was not "
                "sent. Check that it is not stuck, or raise the timeout.",
                may_have_run=False,
            )
        if at_ceiling:
            return Silence(f"{label} did not finish {what} in {seconds:g} s. Raise max_timeout.")
        return Silence(
            f"{label} did not answer {what} within {seconds:g} s. "
            "Check that it is an MCP server and not stuck, or raise the timeout."
            + self.transport.diagnostics()
        )

    def _refuse_oversized(self, id: Id) -> None:
        error = messages.too_large(self.options.limits.message_bytes)
        self.in_background(self.send(messages.response(id, error)))

    def _on_message(self, message: Request | Notification, pending: PendingRequest | None) -> None:
        if isinstance(message, Request):
            task = self.in_background(self._answer(message, pending))
            if task:
                self._answering[message.id] = task
                task.add_done_callback(lambda _: self._answering.pop(message.id, None))
            return
        method, params = message.method, message.params
        if method == "notifications/progress":
            pending = self._find(params.get("progressToken"))
            if not pending:
                return
            pending.extend()
        elif method == messages.CANCELLED:
            self._on_cancelled(params.get("requestId"))
            return
        elif messages.SUBSCRIPTION_ID in params.get("_meta", ()):
            pending = self._find(params["_meta"][messages.SUBSCRIPTION_ID])
            if not pending:
                return
        call = pending.call if pending else None
        is_subscription = call is not None and call.method == messages.LISTEN
        if pending and is_subscription and method == messages.ACKNOWLEDGED:
            pending.disable_timeout()
        is_change = method == messages.RESOURCE_UPDATED or method.endswith("/list_changed")
        try:
            if call and (is_subscription or not is_change):
                call.notify(method, params)
            else:
                self.unrouted(method, params)
        except Exception as error:
            self._report_callback_error(pending, error)

    def _on_cancelled(self, id: Any) -> None:
        """The server withdraws a request of its own, or ends a subscription of ours."""
        if type(id) in (int, str) and id in self._answering:
            self._answering[id].cancel()
            return
        pending = self._find(id)
        if pending and pending.call and pending.call.method == messages.LISTEN:
            pending.abort(TransportError(f"{self.transport.label} ended the subscription."))

    def _find(self, id: Any) -> PendingRequest | None:
        return self._pending.get(id) if type(id) is int else None

    def _active_calls(self) -> list[PendingRequest]:
        return [one for one in self._pending.values() if one.call and one.call.method in WORKING]

    async def _answer(self, question: Request, pending: PendingRequest | None) -> None:
        """A shared channel does not say which call a question belongs to, so all of them wait."""
        if pending:
            candidates, call = [pending], pending.call
        else:
            candidates, call = self._active_calls(), None
        pending = candidates[0] if len(candidates) == 1 else None
        reply: Json | ProtocolError = {}
        try:
            if question.method != "ping":
                with contextlib.ExitStack() as stack:
                    for candidate in candidates:
                        stack.enter_context(candidate.paused())
                    reply = await self.options.ask(question.method, question.params, call)
        except ProtocolError as error:
            reply = error
        except Exception as error:
            self._report_callback_error(pending, error)
            reply = ProtocolError(INTERNAL_ERROR, "The client failed to answer.")
        await self.send(messages.response(question.id, reply))

    def _report_callback_error(self, pending: PendingRequest | None, error: Exception) -> None:
        """A callback's exception goes to the caller whose call set it off, if that is known."""
        candidates = [pending] if pending else self._active_calls()
        if len(candidates) == 1:
            candidates[0].abort(error)
        else:
            log.error("A callback failed", exc_info=error)


def unsupported_request(method: str) -> ProtocolError:
    """The error for a server's request that this client has no callback for."""
    return ProtocolError(METHOD_NOT_FOUND, f"This client does not answer {brief(method)}.")
