"""An upstream's connections. There is one, unless its questions make users take turns."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from ferrule.client.errors import TransportError
from ferrule.core.errors import ToolError
from ferrule.gateway import settings
from ferrule.gateway.connection import PooledConnection, UpstreamCall
from ferrule.wire.errors import ProtocolError

log = logging.getLogger("ferrule")

# A quick call is waited for, so that a server which keeps state is not needlessly doubled.
TURN_SECONDS = 0.25
# How long a tool's first call may have the connection to itself, to show whether it asks.
TRIAL_SECONDS = 1.0
IDLE_SECONDS = 60.0
_RETRY_OPEN_SECONDS = 5
_MOST_TRIED = 10_000


class Pool:
    """It lasts as long as its first connection, which also carries lists and subscriptions.

    `on_unusable` is called if that connection must be replaced although it has not failed.
    `hide` takes secrets out of what is logged.
    """

    def __init__(
        self,
        first: PooledConnection,
        name: str,
        table: settings.Upstream,
        connect: Callable[[], Awaitable[PooledConnection]],
        on_unusable: Callable[[], None],
        hide: Callable[[str], str] = str,
    ) -> None:
        self.first = first
        self.asks_during_calls = first.client.asks_during_calls and bool(table.asks)
        self.is_closed = False
        self._name = name
        self._table = table
        self._connect = connect
        self._on_unusable = on_unusable
        self._hide = hide
        self._connections = [first]
        self._takes_turns = False
        # The tools that have run to their end while the upstream has never asked.
        self._tried: set[str] = set()
        # The calls that wait for a connection, oldest first.
        self._waiting: dict[UpstreamCall, None] = {}
        self._changed = asyncio.Event()
        self._growing: asyncio.Task[None] | None = None
        first.on_ambiguous_question = self._begin_taking_turns

    async def acquire(self, call: UpstreamCall) -> PooledConnection | None:
        """Wait for a connection on which the call's questions will be its own. None if closed."""
        if not self.asks_during_calls:
            return self.first
        began = time.monotonic()
        self._waiting[call] = None
        try:
            while not self.is_closed:
                waited = time.monotonic() - began
                connection = (
                    self._in_turn(call) if self._takes_turns else self._shared(call, waited)
                )
                if connection:
                    return connection
                if waited > self._table.timeout:
                    raise ToolError(
                        f"The upstream {self._name} is busy with other users' calls, and did not "
                        "run this one. Try again, or raise its setting `connections`."
                    )
                if self._takes_turns and waited >= TURN_SECONDS:
                    self._grow_soon()
                await self._wait_for_change()
        finally:
            del self._waiting[call]
            self._wake()
        return None

    def release(self, call: UpstreamCall, has_finished: bool) -> None:
        """Note that a call has left its connection."""
        if has_finished and self.asks_during_calls and len(self._tried) < _MOST_TRIED:
            self._tried.add(_tool_of(call))
        self._wake()

    async def close_idle(self) -> None:
        """Close the extra connections that have failed, or have not been used for a while."""
        oldest = time.monotonic() - IDLE_SECONDS
        await self._close_spare(lambda connection: connection.last_used < oldest)

    def stop_accepting(self) -> None:
        """Make `acquire` return None, also for the calls that wait."""
        self.is_closed = True
        self._wake()

    async def close(self) -> None:
        """Close each connection when its calls have ended, or at once if this is cancelled."""

        async def close_when_free(connection: PooledConnection) -> None:
            try:
                while connection.calls and not connection.client.has_failed:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            finally:
                await connection.client.close()

        if self._growing:
            self._growing.cancel()
        await asyncio.gather(*map(close_when_free, self._connections), return_exceptions=True)

    def _shared(self, call: UpstreamCall, waited: float) -> PooledConnection | None:
        """Most servers never ask, so calls share the connection unless a tool is on trial."""
        first = self.first
        if first.client.has_stream_per_call or first.can_share_with(call):
            return first
        is_tried = self._tried.issuperset(map(_tool_of, (call, *first.calls.values())))
        return first if is_tried or waited >= TRIAL_SECONDS else None

    def _in_turn(self, call: UpstreamCall) -> PooledConnection | None:
        limit = self._table.connections
        # One connection is kept for callers who cannot be asked, however many questions wait.
        is_full = sum(one.askable_count > 0 for one in self._connections) >= limit - 1
        needs_turn = limit == 1 or (call.ask is not None and is_full)
        if needs_turn and next(iter(self._waiting)).user != call.user:
            return None  # The user who has waited longest goes first.
        for connection in self._connections:
            if connection.client.has_failed or not connection.can_share_with(call):
                continue
            is_the_kept_one = limit > 1 and is_full and not connection.askable_count
            if not call.ask or not (
                is_the_kept_one or connection.is_abandoned_by_another(call.user)
            ):
                return connection
        return None

    def _begin_taking_turns(self) -> None:
        self._takes_turns = True

    def _grow_soon(self) -> None:
        if not self._growing or self._growing.done():
            self._growing = asyncio.create_task(self._grow())

    async def _grow(self) -> None:
        await self._close_spare(lambda connection: bool(connection.abandoned_by))
        if len(self._connections) < self._table.connections:
            try:
                self._connections.append(await self._connect())
            except (TransportError, ProtocolError) as error:
                problem = self._hide(str(error))
                log.warning(
                    "Cannot open another connection to upstream %s: %r", self._name, problem
                )
                await asyncio.sleep(_RETRY_OPEN_SECONDS)
            self._wake()
        elif self._table.connections == 1 and self.first.abandoned_by and not self.first.calls:
            log.warning(
                "Upstream %s is restarted, because a cancelled call may still request input",
                self._name,
            )
            self.stop_accepting()
            self._on_unusable()

    async def _close_spare(self, is_unwanted: Callable[[PooledConnection], bool]) -> None:
        spare = [
            connection
            for connection in self._connections[1:]
            if not connection.calls and (connection.client.has_failed or is_unwanted(connection))
        ]
        self._connections = [one for one in self._connections if one not in spare]
        await asyncio.gather(*(connection.client.close() for connection in spare))

    async def _wait_for_change(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TURN_SECONDS):
                await self._changed.wait()

    def _wake(self) -> None:
        if self._waiting:
            self._changed.set()
            self._changed.clear()


def _tool_of(call: UpstreamCall) -> str:
    return f"{call.call.method} {str(call.call.params.get('name'))[:128]}"
