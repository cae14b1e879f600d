"""The one shape that servers, clients, middleware and gateways share."""

import re
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from ferrule.wire.errors import ProtocolError
from ferrule.wire.headers import Headers
from ferrule.wire.messages import Json
from ferrule.wire.messages import Kind as Kind


@dataclass(frozen=True, slots=True)
class Caller:
    """Who is calling. `name` is None until something has identified the caller."""

    name: str | None = None
    roles: tuple[str, ...] = ()
    tenant: str | None = None


ANONYMOUS = Caller()
# Stands for the caller's tenant in the configuration.
TENANT = "{tenant}"
Notify = Callable[[str, Json], None]


def plain_tenant(tenant: str | None) -> str | None:
    """None unless it can stand in a path or a URI without changing its shape."""
    return tenant if tenant and re.fullmatch(r"\w[\w.@ -]{0,127}(?<![. ])", tenant) else None


class Keeper(Protocol):
    """Makes a run's journal durable. Safe from any thread."""

    # The worker is closing, so no further step should begin.
    leaving: bool

    def is_held(self) -> bool: ...

    def save(self, state: Any = None) -> Future[bool]:
        """The result is False if this run has been replaced."""


@dataclass(slots=True)
class Call:
    """One run of one request, in the newest revision's terms whatever the client speaks."""

    method: str
    params: Json
    revision: str
    capabilities: Json
    # Sends a notification to the caller. For the event loop's thread only.
    notify: Notify
    caller: Caller = ANONYMOUS
    # The least severe level that the caller wants to hear; None for no log messages.
    log_level: str | None = None
    # The replies to the previous run's NeedsInput, and the state that it left.
    answers: Json | None = None
    state: Any = None
    _headers: Headers | None = field(default=None, repr=False)
    # Whether the transport promised to mirror marked arguments in headers.
    _mirrored: bool = field(default=False, repr=False)
    # Set when the call is a task's run.
    _keeper: Keeper | None = field(default=None, repr=False)
    # The policy's say on a tool's final arguments: an outcome instead of running it, or None.
    _admit: "Callable[[Json], Outcome | None] | None" = field(default=None, repr=False)
    _refused: bool = field(default=False, repr=False)

    def header(self, name: str) -> str | None:
        """An HTTP header of the request. Other transports have none."""
        value = self._headers.get(name.lower().encode()) if self._headers else None
        return None if value is None else value.decode("latin-1")


@dataclass(slots=True)
class Finished:
    """The call is over. `result` is the protocol's result object."""

    result: Json


@dataclass(slots=True)
class NeedsInput:
    """The call runs again once the client has answered `requests`.

    `requests` maps keys to `{"method": ..., "params": ...}`. `state` is any JSON value; the
    client can neither read nor change it.
    """

    requests: dict[str, Json]
    state: Any = None
    # To be called once it is certain that no answer will come, with the client's error if any.
    _abandon: Callable[[ProtocolError | None], None] | None = field(
        default=None, repr=False, compare=False
    )


@dataclass(slots=True)
class Started:
    """The call goes on as a task. `task` is the extension's Task object."""

    task: Json


Outcome = Finished | NeedsInput | Started
Handler = Callable[[Call], Awaitable[Outcome]]
Middleware = Callable[[Call, Handler], Awaitable[Outcome]]
# Records a refusal that no call carries, and its reason.
TurnedAway = Callable[[Caller, str], None]
Predicate = Callable[[Caller, Kind, str], bool | Awaitable[bool]]


def wrapped(handler: Handler, middleware: Middleware | None) -> Handler:
    return (lambda call: middleware(call, handler)) if middleware else handler
