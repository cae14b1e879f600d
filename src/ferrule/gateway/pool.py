"""An upstream's connections. There is one, unless questions make callers take turns."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from ferrule.client.errors import TransportError
from ferrule.core.errors import ToolError
from ferrule.gateway import settings
from ferrule.gateway.lane import Lane, Visit
from ferrule.wire.errors import ProtocolError
from ferrule.wire.revisions import MODERN

log = logging.getLogger("ferrule")

# A quick call is waited for, so that a server which keeps state is not needlessly doubled.
_TURN_SECONDS = 0.25
_IDLE_SECONDS = 60


class Pool:
    """Lasts as long as its first lane, which also carries the lists and subscriptions."""

    def __init__(
        self, first: Lane, name: str, table: settings.Upstream, open: Callable[[], Awaitable[Lane]]
    ) -> None:
        self.first = first
        self.may_ask = first.connection.revision != MODERN and bool(table.asks)
        # Set when the pool must be made anew, or at least checked.
        self.troubled = asyncio.Event()
        self.is_spent = False
        self._name = name
        self._table = table
        self._open = open
        self._lanes = [first]
        self._has_asked = False
        self._freed: asyncio.Future[None] | None = None
        self._growing: asyncio.Task[None] | None = None

    async def lane_for(self, visit: Visit) -> Lane | None:
        """None once the pool is spent."""
        if not self.may_ask:
            return self.first
        began = time.monotonic()
        while not self.is_spent:
            self._has_asked |= any(lane.asks_blindly for lane in self._lanes)
            if self.first.connection.link.transport.streams and not self._has_asked:
                return self.first  # A question comes on its own call's stream.
            for lane in self._lanes:
                if not lane.has_failed and lane.suits(visit, self._has_asked):
                    return lane
            waited = time.monotonic() - began
            if waited > self._table.timeout:
                raise ToolError(
                    f"The upstream {self._name} is busy with other users' calls, and did not run "
                    "this one. Try again, or raise its connections."
                )
            if waited >= _TURN_SECONDS and (not self._growing or self._growing.done()):
                self._growing = asyncio.create_task(self._grow())
            self._freed = self._freed or asyncio.Future()
            await asyncio.wait([self._freed], timeout=_TURN_SECONDS)
        return None

    def release(self) -> None:
        if self._freed:
            self._freed.set_result(None)
            self._freed = None

    async def trim(self, is_spare: Callable[[Lane], bool] | None = None) -> None:
        def is_stale(lane: Lane) -> bool:
            return lane.has_failed or time.monotonic() - lane.last_used > _IDLE_SECONDS

        spare = [one for one in self._lanes[1:] if not one.visits and (is_spare or is_stale)(one)]
        self._has_asked |= any(lane.asks_blindly for lane in spare)
        self._lanes = [lane for lane in self._lanes if lane not in spare]
        await asyncio.gather(*(lane.connection.close() for lane in spare))

    async def close(self) -> None:
        self.is_spent = True
        self.release()
        if self._growing:
            self._growing.cancel()
            await asyncio.wait([self._growing])
        await asyncio.gather(*(lane.connection.close() for lane in self._lanes))

    async def _grow(self) -> None:
        await self.trim(lambda lane: lane.has_failed or (self._has_asked and lane.is_haunted))
        if len(self._lanes) < self._table.connections:
            try:
                lane = await self._open()
            except (TransportError, ProtocolError) as error:
                log.warning("Upstream %s gives no further connection: %r", self._name, str(error))
                await asyncio.sleep(5)
            else:
                self._lanes.append(lane)
                self.release()
        elif len(self._lanes) == 1 and self.first.is_haunted and not self.first.visits:
            self.is_spent = True  # Only a restart can end what a cancelled call left running.
            self.troubled.set()
