"""One HTTP request and its response, as an ASGI application receives and sends them."""

import asyncio
import contextvars
import email.utils
import logging
from collections.abc import Awaitable, Callable, MutableMapping
from http import HTTPStatus
from typing import Any

from ferrule.transport.http.reply import Receive, Scope, Send

log = logging.getLogger("ferrule")

_STATUS_LINES = {int(one): f"HTTP/1.1 {one:d} {one.phrase}\r\n".encode() for one in HTTPStatus}
_NO_CONTENT = 204
# Reading pauses while this much of a body waits for the application.
_WAITING_BODY_BYTES = 64 * 1024


class Site:
    """What all connections to one port share."""

    def __init__(self, application: Callable[[Scope, Receive, Send], Awaitable[None]]) -> None:
        self.application = application
        self.loop = asyncio.get_running_loop()
        # Each request starts from a copy, so that it sees no variable that another has set.
        self.context = contextvars.copy_context()
        self.tasks: set[asyncio.Task[None]] = set()
        # If false, each response tells its client not to use the connection again.
        self.keeps_alive = True
        self.update_date()

    def update_date(self) -> None:
        """Call this once a second."""
        self.date_line = f"date: {email.utils.formatdate(usegmt=True)}\r\n".encode()


class Cycle:
    """Runs the application for one request.

    Attributes:
        has_begun: Whether the response's head has been written.
        is_answered: Whether the whole response has been written.
        has_whole_body: Whether the request's body has arrived.
    """

    has_begun = False
    is_answered = False
    has_whole_body = False
    _has_unread_end = False
    _has_sent_continue = False
    _is_chunked = False
    _waiter: asyncio.Future[None] | None = None

    def __init__(
        self,
        site: Site,
        transport: asyncio.Transport,
        is_writable: asyncio.Event,
        scope: Scope,
        keeps_alive: bool,
    ) -> None:
        self._site = site
        self._transport = transport
        self._is_writable = is_writable
        self._scope = scope
        self._keeps_alive = keeps_alive
        self._parts: list[bytes] = []
        self._waiting_bytes = 0

    def start(self, on_answered: Callable[[], None]) -> None:
        """`on_answered` is called when the connection is free for the next response."""
        site = self._site
        self._on_answered = on_answered
        self._task = site.loop.create_task(self._run(), context=site.context.copy())
        site.tasks.add(self._task)

    def add_body(self, part: bytes) -> None:
        """Take a part of the request's body. What comes after the response is dropped."""
        if not self.is_answered:
            self._parts.append(part)
            self._waiting_bytes += len(part)
            if self._waiting_bytes > _WAITING_BODY_BYTES:
                self._transport.pause_reading()
            self.wake()

    def end_body(self) -> None:
        """Note that the request's body is complete."""
        self.has_whole_body = self._has_unread_end = True
        self.wake()

    def wake(self) -> None:
        """Let a waiting `receive` look again."""
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def _run(self) -> None:
        try:
            await self._site.application(self._scope, self._receive, self._send)
        except Exception:
            log.exception("An HTTP request failed")
        finally:
            self._site.tasks.discard(self._task)
            del self._task
            if not self.is_answered:
                refusal = last_response(500, "The request failed. The server's log has the cause.")
                self._write(b"" if self.has_begun else refusal)
                self._transport.close()

    async def _receive(self) -> MutableMapping[str, Any]:
        while not (self.is_answered or self._transport.is_closing()):
            if self._parts or self._has_unread_end:
                body = b"".join(self._parts)
                self._parts, self._waiting_bytes, self._has_unread_end = [], 0, False
                if self.has_whole_body and len(body) > _WAITING_BODY_BYTES:
                    self._transport.resume_reading()  # Only a read finds a disconnection.
                return {"type": "http.request", "body": body, "more_body": not self.has_whole_body}
            if not self.has_whole_body:
                self._ask_for_body()
            self._waiter = self._site.loop.create_future()
            await self._waiter
        return {"type": "http.disconnect"}

    def _ask_for_body(self) -> None:
        self._transport.resume_reading()
        if self._awaits_continue():
            self._has_sent_continue = True
            self._write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _awaits_continue(self) -> bool:
        return not self._has_sent_continue and any(
            name == b"expect" and value.lower() == b"100-continue"
            for name, value in self._scope["headers"]
        )

    async def _send(self, message: MutableMapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            self._start_message = message  # It leaves with the body, in one packet.
            return
        if not self._is_writable.is_set():
            await self._is_writable.wait()
        head = b"" if self.has_begun else self._head()
        body = b"" if self._scope["method"] == "HEAD" else message["body"]
        is_last = not message.get("more_body")
        if self._is_chunked:
            body = b"%x\r\n%s\r\n" % (len(body), body) if body else b""
            body += b"0\r\n\r\n" if is_last else b""
        self._write(head + body)
        if is_last:
            self._end()

    def _head(self) -> bytes:
        status, headers = self._start_message["status"], self._start_message["headers"]
        lines = b"".join([b"%s: %s\r\n" % pair for pair in headers])
        if not lines.count(b"\n") == lines.count(b"\r") == len(headers):
            raise ValueError("A header of the response holds a line break.")
        head = _STATUS_LINES[status] + self._site.date_line + lines
        if b"\ncontent-length:" not in head and status != _NO_CONTENT:
            # For HTTP/1.0, the end of the connection is the end of the body.
            self._is_chunked = self._scope["http_version"] == "1.1"
            head += b"transfer-encoding: chunked\r\n" if self._is_chunked else b""
        # A client that was never asked for its body may send it, or may send its next request.
        is_unclear = not self.has_whole_body and self._awaits_continue()
        if b"\nconnection: close\r" in head:
            self._keeps_alive = False
        elif is_unclear or not (self._keeps_alive and self._site.keeps_alive):
            self._keeps_alive = False
            head += b"connection: close\r\n"
        self.has_begun = True
        return head + b"\r\n"

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _end(self) -> None:
        self.is_answered = True
        self._parts.clear()
        self.wake()
        if not self._keeps_alive:
            self._transport.close()
        elif not self._transport.is_closing():
            self._on_answered()


def last_response(status: int, reason: str) -> bytes:
    """A response in plain text, after which the connection is closed."""
    text = f"{reason}\n".encode()
    headers = b"content-type: text/plain\r\ncontent-length: %d\r\nconnection: close" % len(text)
    return b"%s%s\r\n\r\n%s" % (_STATUS_LINES[status], headers, text)
