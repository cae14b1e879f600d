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
# How long a tool's first call may have the channel to itself, to show whether it asks.
_TRIAL_SECONDS = 1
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
        # The tools that have run to their end, and the calls that wait for a lane, in order.
        self._tried: set[str] = set()
        self._waiting: dict[Visit, None] = {}
        self._freed: asyncio.Future[None] | None = None
        self._growing: asyncio.Task[None] | None = None

    async def lane_for(self, visit: Visit) -> Lane | None:
        """None once the pool is spent."""
        if not self.may_ask:
            return self.first
        began = time.monotonic()
        self._waiting[visit] = None
        try:
            while not self.is_spent:
                waited = time.monotonic() - began
                if lane := self._choose(visit, waited):
                    return lane
                if waited > self._table.timeout:
                    raise ToolError(
                        f"The upstream {self._name} is busy with other users' calls, and did not "
                        "run this one. Try again, or raise its connections."
                    )
                is_growing = self._growing and not self._growing.done()
                if self._has_asked and waited >= _TURN_SECONDS and not is_growing:
                    self._growing = asyncio.create_task(self._grow())
                self._freed = self._freed or asyncio.Future()
                await asyncio.wait([self._freed], timeout=_TURN_SECONDS)
        finally:
            del self._waiting[visit]
            self.release()
        return None

    def release(self, ended: Visit | None = None) -> None:
        if ended and self.may_ask and len(self._tried) < 10_000:
            self._tried.add(_subject(ended))
        if self._freed:
            self._freed.set_result(None)
            self._freed = None

    def _choose(self, visit: Visit, waited: float) -> Lane | None:
        first, most = self.first, self._table.connections
        self._has_asked |= any(lane.asks_blindly for lane in self._lanes)
        if not self._has_asked:
            # Most servers never ask, and over HTTP a question comes on its own call's stream.
            shares = (
                first.connection.link.transport.streams
                or first.suits(visit, False)
                or waited >= _TRIAL_SECONDS
                or self._tried.issuperset(map(_subject, (visit, *first.visits.values())))
            )
            return first if shares else None
        # Callers who cannot be asked keep a place, however many questions go unanswered.
        asking = sum(lane.has_askable for lane in self._lanes)
        is_full = asking >= max(most - 1, 1) or most == 1
        if is_full and (visit.ask or most == 1) and next(iter(self._waiting)).party != visit.party:
            return None  # Whoever has waited longest goes first.
        for lane in self._lanes:
            takes_last_place = visit.ask and is_full and most > 1 and not lane.has_askable
            if not lane.has_failed and not takes_last_place and lane.suits(visit, True):
                return lane
        return None

    async def trim(self, is_spare: Callable[[Lane], bool] | None = None) -> None:
        def is_stale(lane: Lane) -> bool:
            return lane.has_failed or time.monotonic() - lane.last_used > _IDLE_SECONDS

        spare = [one for one in self._lanes[1:] if not one.visits and (is_spare or is_stale)(one)]
        self._has_asked |= any(lane.asks_blindly for lane in spare)
        self._lanes = [lane for lane in self._lanes if lane not in spare]
        await asyncio.gather(*(lane.connection.close() for lane in spare))

    async def retire(self) -> None:
        """Take no more calls, and close each lane when its own have ended, or if cancelled."""

        async def close(lane: Lane) -> None:
            try:
                while lane.visits and not lane.has_failed:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            finally:
                await lane.connection.close()

        if self._growing:
            self._growing.cancel()
        await asyncio.gather(*map(close, self._lanes), return_exceptions=True)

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
            log.warning(
                "Upstream %s is restarted, since a cancelled call may still ask", self._name
            )
            self.is_spent = True
            self.troubled.set()


def _subject(visit: Visit) -> str:
    return f"{visit.call.method} {str(visit.call.params.get('name'))[:128]}"
