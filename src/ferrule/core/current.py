"""The request that the running code serves, for log lines, audit lines and spans.

It is set only if one of those is configured.
"""

import contextvars
import os
from typing import Final, Literal, Protocol

from ferrule.wire.headers import Headers
from ferrule.wire.messages import Request


class HttpFacts(Protocol):
    """What a span says of an HTTP request."""

    headers: Headers
    http_version: str
    client: tuple[str, int] | None


# How a request came. None for a client in this process.
Channel = HttpFacts | Literal["stdio"] | None
STDIO: Final = "stdio"

_current: contextvars.ContextVar["Current | None"] = contextvars.ContextVar("current", default=None)


class Current:
    """As a context manager, it holds in a block, and in the threads and tasks that it starts."""

    __slots__ = ("_token", "channel", "id", "is_over", "request")

    def __init__(self, id: str, request: Request | None = None, channel: Channel = None) -> None:
        """A task's run has only an id, which is that of the call that started it."""
        self.id = id
        self.request = request
        self.channel = channel
        self.is_over = False

    def __enter__(self) -> "Current":
        self._token = _current.set(self)
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        # What the request started may live on and serve others, as an upstream's reader does.
        self.is_over = True
        if kind is not GeneratorExit:  # The collector closes a coroutine in any context.
            _current.reset(self._token)

    @staticmethod
    def get() -> "Current | None":
        """None outside a request."""
        found = _current.get()
        return None if found is None or found.is_over else found


def new_id() -> str:
    """An id that no caller can choose or repeat, unlike a JSON-RPC id."""
    return os.urandom(8).hex()


def call_id() -> str | None:
    """The id of the request that is being served, if it has one."""
    found = Current.get()
    return found.id if found else None
