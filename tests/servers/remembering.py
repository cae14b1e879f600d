"""Tools that look at what a connection keeps between its requests."""

import contextvars
import gc
import socket

from ferrule import Server
from ferrule.transport.http.protocol import Protocol

server = Server("remembering")
last = contextvars.ContextVar("last", default="unset")


@server.tool
async def swap(value: str) -> str:
    before = last.get()
    last.set(value)
    return before


@server.tool
async def writes_at_once() -> bool:
    (connection,) = [one for one in gc.get_objects() if type(one) is Protocol]
    opened = connection.transport.get_extra_info("socket")
    return bool(opened.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
