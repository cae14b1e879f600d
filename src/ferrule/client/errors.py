"""Why a server could not be reached or understood."""

import re
from typing import Literal

from ferrule.wire.errors import ProtocolError

Kind = Literal[
    "reach",
    "status",
    "auth",
    "exit",
    "silence",
    "version",
    "session",
    "garbled",
    "dropped",
    "closed",
]


# How servers say that they do not know an MCP session, as against any other kind of session.
NO_SESSION = re.compile(
    r"session[- ]?id|(unknown|invalid|missing) session"
    r"|session (not found|.{0,9}(expired|terminated))",
    re.IGNORECASE,
)


class TransportError(Exception):
    """A request got no proper answer. The text names the cause and the likely fix.

    `may_have_run` is False only when the server surely did not act, so that repeating the
    request is safe. `status` is the HTTP status, if there was one.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: Kind = "garbled",
        may_have_run: bool = True,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run
        self.status = status
        self._kind = kind
        # The gist of an HTTP refusal's body, and the JSON-RPC error in it.
        self._words = ""
        self._said: ProtocolError | None = None


class Silence(TransportError, TimeoutError):
    def __init__(self, message: str) -> None:
        super().__init__(message, kind="silence")


def closed(may_have_run: bool) -> TransportError:
    return TransportError(
        "The client is closed. Use it inside `async with`.",
        kind="closed",
        may_have_run=may_have_run,
    )
