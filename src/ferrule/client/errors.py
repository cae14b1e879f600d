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
    """A request got no valid answer. The message names the cause and the likely fix.

    For example, the server could not be reached, refused the credentials, exited, or sent a
    reply that cannot be read. An error for a timeout is also a `TimeoutError`.

    Args:
        message: What went wrong, and how to fix it.
        may_have_run: The value of the attribute `may_have_run`.
        status: The value of the attribute `status`.

    Attributes:
        may_have_run: False only if the server surely did not act on the request. It is then
            safe to send the request again.
        status: The HTTP status, or None if there was none.
    """

    def __init__(
        self, message: str, *, may_have_run: bool = True, status: int | None = None
    ) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run
        self.status = status


class DetailedTransportError(TransportError):
    """A TransportError with the details that retries and the doctor need. It is not public.

    Attributes:
        kind: The category of the failure.
        server_text: A summary of the body of an HTTP error response.
        rpc_error: The JSON-RPC error in that body, if there was one.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: Kind = "garbled",
        may_have_run: bool = True,
        status: int | None = None,
        server_text: str = "",
        rpc_error: ProtocolError | None = None,
    ) -> None:
        super().__init__(message, may_have_run=may_have_run, status=status)
        self.kind = kind
        self.server_text = server_text
        self.rpc_error = rpc_error


# Telemetry reports this name as `error.type`, so it must be the public one.
DetailedTransportError.__name__ = TransportError.__name__


class Silence(DetailedTransportError, TimeoutError):
    """The server did not answer in time."""

    def __init__(self, message: str, may_have_run: bool = True) -> None:
        super().__init__(message, kind="silence", may_have_run=may_have_run)


def details(error: TransportError) -> DetailedTransportError:
    """The details of any TransportError. One that has none counts as a garbled reply."""
    if isinstance(error, DetailedTransportError):
        return error
    return DetailedTransportError(str(error), may_have_run=error.may_have_run, status=error.status)


def copy_of(error: TransportError, may_have_run: bool) -> TransportError:
    """One caller's own copy of an error that several callers share."""
    if isinstance(error, Silence):
        return Silence(str(error), may_have_run)
    return DetailedTransportError(
        str(error), kind=details(error).kind, may_have_run=may_have_run, status=error.status
    )


def closed(may_have_run: bool) -> TransportError:
    """The error for a request on a closed client."""
    return DetailedTransportError(
        "The client is closed. Use it inside `async with`.",
        kind="closed",
        may_have_run=may_have_run,
    )
