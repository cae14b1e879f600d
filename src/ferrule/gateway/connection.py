"""One connection to an upstream, and whose calls are on it.

Over stdio, a question that comes during a call does not say which call it belongs to. So it is
passed on only if every call that could have caused it is from the same user.
"""

import asyncio
import contextlib
import hashlib
import logging
import os
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass

import msgspec

from ferrule.client import negotiation
from ferrule.client.auth.options import ClientCredentials
from ferrule.client.connection import Connection
from ferrule.client.errors import TransportError
from ferrule.client.link import Options
from ferrule.client.targets import Command, Remote
from ferrule.client.variables import expand_home
from ferrule.core.call import Call, Notify, scope_of
from ferrule.core.errors import SetupError
from ferrule.core.limits import Limits
from ferrule.core.version import VERSION
from ferrule.gateway import settings
from ferrule.gateway.access import Access
from ferrule.wire import apps, encoded
from ferrule.wire.errors import INTERNAL_ERROR, ProtocolError
from ferrule.wire.headers import overridden
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

# Holds a digest of each command by which the gateways above this process started it.
_ANCESTRY = "_FERRULE_ANCESTRY"


@dataclass(slots=True, eq=False)
class UpstreamCall:
    """A call as it is sent to an upstream, and the user whom it is for."""

    call: Call
    user: Hashable
    # Sends the upstream's question to the caller. None if the caller cannot be asked.
    ask: Callable[[Json], Awaitable[Json]] | None = None
    open_questions: int = 0


def user_of(call: Call) -> Hashable:
    """A value that is equal for two calls only if they surely come from the same user."""
    if call.caller.name is not None or scope_of(call).headers is None:
        return call.caller.name, call.caller.tenant
    return call.header("Mcp-Session-Id") or object()


class PooledConnection:
    """`on_notification` is given the notifications that belong to no call."""

    client: Connection

    def __init__(self, upstream: str, on_notification: Notify) -> None:
        # By the id of each `Call`, oldest first.
        self.calls: dict[int, UpstreamCall] = {}
        # How many of those have a caller who can be asked.
        self.askable_count = 0
        self.last_used = time.monotonic()
        # Called when the upstream asks a question without saying for which call.
        self.on_ambiguous_question: Callable[[], None] = lambda: None
        # The users who left a call running here. It may still ask. Two are enough to remember.
        self.abandoned_by: set[Hashable] = set()
        self._past_users: set[Hashable] = set()
        self._upstream = upstream
        self._on_notification = on_notification

    async def open(self, table: settings.Upstream, limits: Limits, access: Access) -> None:
        """Connect to the upstream, or start it."""
        if isinstance(table, settings.FaultyUpstream):
            raise SetupError(table.problem)
        target = _remote(table, access) if table.url else _command(table, access)
        features: Json = {"elicitation": {"form": {}, "url": {}}}
        login = table.client_credentials
        options = Options(
            info={"name": "ferrule", "version": VERSION},
            capabilities=apps.with_apps({name: features.get(name, {}) for name in table.asks}),
            ask=self.route_question,
            notify=self._route_notification,
            log_level="debug",
            revision=table.revision,
            auth=ClientCredentials(**msgspec.structs.asdict(login)) if login else None,
            timeout=table.timeout,
            limits=limits,
            # They may repeat a credential. The caller's span has them without it.
            records_errors=False,
            decode=encoded.decode,
        )
        self.client = await negotiation.connect(target, options)

    def can_share_with(self, new: UpstreamCall) -> bool:
        """Whether the running calls and a new one could get each other's questions safely."""
        if not new.ask and not self.askable_count:
            return True
        return all(running.user == new.user for running in self.calls.values())

    def is_abandoned_by_another(self, user: Hashable) -> bool:
        """Whether another user's cancelled call may still ask here."""
        return bool(self.abandoned_by - {user})

    def add_user(self, user: Hashable) -> None:
        """Note that a user has used this connection, and so may appear in its log messages."""
        _remember(self._past_users, user)

    @contextlib.contextmanager
    def running(self, call: UpstreamCall) -> Iterator[None]:
        """Count a call as running here, for the length of a block."""
        self.calls[id(call.call)] = call
        self.askable_count += bool(call.ask)
        self.add_user(call.user)
        try:
            yield
        except asyncio.CancelledError:
            _remember(self.abandoned_by, call.user)
            raise
        except TransportError as error:
            if error.may_have_run:
                _remember(self.abandoned_by, call.user)
            raise
        finally:
            del self.calls[id(call.call)]
            self.askable_count -= bool(call.ask)
            self.last_used = time.monotonic()

    async def route_question(self, method: str, params: Json, call: Call | None) -> Json:
        """Get the answer to an upstream's question. `call` is None unless it is certain."""
        asker = self.calls.get(id(call)) if call else self._call_of_only_user()
        if method == "roots/list" and not (asker and asker.ask):
            return {"roots": []}  # Servers ask this at start, for nobody.
        if call is None:
            self.on_ambiguous_question()
        if not asker and self.calls:
            raise ProtocolError(
                INTERNAL_ERROR,
                "The gateway cannot tell which user this request is for. Call again.",
            )
        if not asker or not asker.ask:
            raise ProtocolError(INTERNAL_ERROR, f"This caller's client cannot answer {method}.")
        asker.open_questions += 1
        try:
            return await asker.ask({"method": method, "params": params})
        finally:
            asker.open_questions -= 1

    def _call_of_only_user(self) -> UpstreamCall | None:
        """Prefer a call that can be asked, then one with few open questions, then the newest."""
        calls = self.calls.values()
        if len({call.user for call in calls} | self.abandoned_by) > 1:
            return None
        return min(
            reversed(calls), key=lambda call: (not call.ask, call.open_questions), default=None
        )

    def _route_notification(self, method: str, params: Json) -> None:
        if method != "notifications/message":
            self._on_notification(method, params)
        elif len(self._past_users) == 1 and self.calls:
            # A log message may come long after its call, so past users count too.
            newest = next(reversed(self.calls.values()))
            newest.call.notify(method, params)
        else:
            log.debug("Upstream %s logged a message that is for no known caller", self._upstream)


def _remote(table: settings.Upstream, access: Access) -> Remote:
    return Remote(str(table.url), overridden(table.headers, access.headers), tokens=access.tokens)


def _command(table: settings.Upstream, access: Access) -> Command:
    """A host's settings may list the very gateway that serves them."""
    argv = [expand_home(str(table.command)), *table.args]
    ancestry = os.environ.get(_ANCESTRY, "")
    digest = hashlib.sha256(repr((argv, table.cwd)).encode()).hexdigest()[:16]
    if digest in ancestry:
        raise SetupError(
            "Its command starts this gateway itself. Remove it from the gateway's servers."
        )
    env = {**table.env, **access.env, _ANCESTRY: f"{ancestry} {digest}"}
    return Command(argv, env, table.cwd, sheltered=True, secrets=[access.secret or ""])


def _remember(users: set[Hashable], user: Hashable) -> None:
    if len(users) < 2:
        users.add(user)
