"""Streamable HTTP as it was from 2025-03-26 to 2025-11-25: POST, GET and DELETE in a session."""

import asyncio
import contextlib
import time
from typing import Any

from ferrule.core.store import StoreError
from ferrule.transport.exchange import Exchange
from ferrule.transport.http.reply import Reply
from ferrule.transport.http.request import Refusal
from ferrule.transport.legacy import adapter, batch
from ferrule.transport.legacy.session import Session, event_for
from ferrule.transport.legacy.sessions import Sessions, SharedSession
from ferrule.transport.legacy.watch import Watch
from ferrule.transport.service import Service
from ferrule.wire import framing, messages, revisions
from ferrule.wire.errors import NO_SESSION, ProtocolError
from ferrule.wire.messages import Json, Malformed, Message, Request

_VERSIONS = frozenset(name.encode() for name in revisions.LEGACY)


def claims(reply: Reply, request: Request) -> bool:
    """Whether a request with no modern metadata is legacy, rather than modern and malformed."""
    version = reply.headers.get(b"mcp-protocol-version")
    return (
        version is None
        or version in _VERSIONS
        or request.method == "initialize"
        or b"mcp-session-id" in reply.headers
    )


class Streamable:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._sessions = Sessions(service)

    async def post(self, reply: Reply, message: Message) -> None:
        if type(message) is Request and message.method == "initialize":
            return await self._initialize(reply, message)
        session = await self._session(reply)
        reply.expect_wait()
        data = await self._take(reply, session, message)
        await reply.finish(data, 200 if type(message) is Request else 202)

    async def post_batch(self, reply: Reply, values: list[Any]) -> None:
        session = await self._session(reply)
        parts = batch.split(values, session.revision, self._service.limits)
        reply.expect_wait()
        data = await batch.join(self._take(reply, session, part) for part in parts)
        asked = any(isinstance(part, Request | Malformed) for part in parts)
        await reply.finish(data, 200 if asked else 202)

    async def get(self, reply: Reply) -> None:
        session = await self._session(reply)
        exchange = reply.listener()
        session.exchanges.add(exchange)
        try:
            await reply.hold(self._service, exchange, self._watch(reply, session, exchange))
        finally:
            session.exchanges.discard(exchange)

    async def delete(self, reply: Reply) -> None:
        await (await self._session(reply)).share("end")
        await reply.finish(None, 204)

    async def _initialize(self, reply: Reply, request: Request) -> None:
        id, session = await self._sessions.open(*adapter.negotiate(request.params), reply.caller)
        reply.request.add_header(b"mcp-session-id", id)
        await reply.finish(await self._take(reply, session, request), 200)

    async def _session(self, reply: Reply) -> SharedSession:
        id, version = (
            reply.headers.get(b"mcp-session-id"),
            reply.headers.get(b"mcp-protocol-version"),
        )
        if not id:
            raise Refusal(
                400,
                "The Mcp-Session-Id header is missing. POST initialize first, and send the id from "
                f"its reply with every request. Or use {revisions.MODERN}, which needs no session.",
                NO_SESSION,
            )
        session = await self._sessions.find(id, reply.caller)
        if session is None:
            raise Refusal(
                404,
                "This Mcp-Session-Id is unknown, ended or expired. Start again with initialize.",
                NO_SESSION,
            )
        if version is not None and version not in _VERSIONS:
            raise Refusal(
                400, f"Send MCP-Protocol-Version: {session.revision.name}, as this session agreed."
            )
        return session

    async def _take(self, reply: Reply, session: Session, message: Message) -> bytes | None:
        if isinstance(message, Request):
            exchange = reply.exchange(message, drop_cancels=False)
            session.exchanges.add(exchange)
            work = adapter.serve(self._service, session, exchange, reply.caller, reply.headers)
            try:
                return await self._service.answer(exchange, work)
            finally:
                session.exchanges.discard(exchange)
        if isinstance(message, Malformed):
            return messages.encode(messages.response(message.id, message.error))
        if event := event_for(message):
            await session.share(*event)
        return None

    async def _watch(self, reply: Reply, session: Session, exchange: Exchange) -> Json:
        number = max(time.time_ns(), max(session.streams, default=0) + 1)

        def notify(method: str, params: Json) -> None:
            # A message may go on only one of a session's streams; the newest is surest to be read.
            if number >= max(session.streams, default=0):
                exchange.notify(method, params)

        watch = Watch(self._service.listen, session, notify, reply.caller, reply.headers)
        try:
            with contextlib.suppress(StoreError):
                await session.share("opened", number)
            reply.write_frame(framing.KEEPALIVE)
            return await asyncio.Future[Json]()
        finally:
            watch.close()
            with contextlib.suppress(ProtocolError):
                await session.share("closed", number)
