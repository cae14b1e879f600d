"""The HTTP+SSE transport of 2024-11-05: POSTs in, and one event stream out."""

import asyncio
import contextlib
import dataclasses
import secrets
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from ferrule.core.caller import Caller
from ferrule.core.store import Listener, StoreError
from ferrule.transport.connection import Connection
from ferrule.transport.exchange import Exchange
from ferrule.transport.http.reply import Reply
from ferrule.transport.http.request import Refusal
from ferrule.transport.service import Service
from ferrule.wire import framing
from ferrule.wire.errors import NO_SESSION
from ferrule.wire.messages import Json

QUERY = "stream"


class Streams:
    """The worker that holds a stream runs its calls. The others pass its POSTs on."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._store = service.store
        self._open: dict[str, tuple[Listener, list[str | None]]] = {}

    async def get(self, reply: Reply, post_path: str) -> None:
        exchange = reply.listener()
        await reply.hold(self._service, exchange, self._serve(reply, exchange, post_path))

    async def post(self, reply: Reply, id: str, value: Any) -> None:
        name = f"stream {id}"
        receive, owner = self._open.get(name, (None, None))
        if (owner or (await self._store.read(name)).get("owner")) != _owner(reply.caller):
            raise Refusal(404, "This stream has closed. Open a new one with GET.", NO_SESSION)
        if receive:
            receive((reply.caller.roles, value))
        else:
            await self._store.publish(name, (reply.caller.roles, value))
        await reply.finish(None, 202)

    async def _serve(self, reply: Reply, exchange: Exchange, post_path: str) -> Json:
        id = secrets.token_urlsafe(24)
        name, owner = f"stream {id}", _owner(reply.caller)
        limits = self._service.limits
        expires = time.time() + limits.session_seconds

        def write_reply(data: bytes) -> None:
            if not reply.write(data):
                exchange.stop()  # Replies cannot be dropped, so an unread stream has to end.

        connection = Connection(
            self._service, reply.write, write_reply, reply.caller, reply.headers, reply.request
        )

        def receive(event: tuple[Iterable[str], Any]) -> None:
            # Roles come from each request, not from the one that opened the stream.
            connection.caller = dataclasses.replace(reply.caller, roles=tuple(event[0]))
            connection.receive(event[1])

        self._open[name] = receive, owner
        try:
            with self._store.subscribed(receive, name):
                try:
                    await self._store.write(name, "owner", owner, expires)
                    endpoint = f"{quote(post_path)}?{QUERY}={id}".encode()
                    reply.write_frame(framing.event(endpoint, b"endpoint"))
                    return await asyncio.Future[Json]()
                finally:
                    # When the server is closing, running calls still need the stream.
                    await connection.close(limits.drain_seconds if exchange.ending else 0)
        finally:
            del self._open[name]
            with contextlib.suppress(StoreError):
                await self._store.write(name, "owner", None, expires)


def _owner(caller: Caller) -> list[str | None]:
    return [caller.name, caller.tenant]
