"""A tool that sets a context variable, and does not reset it."""

import contextvars

from ferrule import Server

server = Server("remembering")
last = contextvars.ContextVar("last", default="unset")


@server.tool
async def swap(value: str) -> str:
    before = last.get()
    last.set(value)
    return before
