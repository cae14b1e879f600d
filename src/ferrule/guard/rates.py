"""Counting each caller's calls, in windows that all workers share."""

import asyncio
import math
import time
from collections.abc import Awaitable
from dataclasses import dataclass, field

from ferrule.core.call import Call, Finished, Handler, Outcome, scope_of
from ferrule.core.caller import Caller
from ferrule.core.errors import tool_error
from ferrule.core.store import Store, StoreError
from ferrule.guard.grants import Grants
from ferrule.registry.routes import Routes
from ferrule.wire.errors import RATE_LIMITED, ProtocolError
from ferrule.wire.messages import TASK_TOOLS, WORKING, encode

_RETRY_STORE_SECONDS = 5
# How long a call waits for the store, before it is counted by this worker alone.
_PATIENCE_SECONDS = 0.12
_LAST_MOMENT_SECONDS = 0.03
_MOST_IDLE = 10_000
# A worker reserves the calls that a caller would make in this time, at its present pace.
_BLOCK_SECONDS = 0.25
# But only this share of what the caller has left, since other workers cannot use them.
_BLOCK_SHARE = 0.01


class RateLimit:
    """Refuses a caller's calls to tools, prompts and resources past its rate."""

    def __init__(self, grants: Grants, routes: Routes, store: Store) -> None:
        self._grants = grants
        self._routes = routes
        self._counter = RateCounter(store)

    def check(self, call: Call, next: Handler) -> Awaitable[Outcome]:
        """Middleware that counts the call."""
        caller = scope_of(call).caller
        rate = self._grants.of(caller).rate
        if not rate or call.method not in WORKING:
            return next(call)
        name = call.params["name"] if call.method == "tools/call" else ""
        if name in TASK_TOOLS and self._routes.follows_tasks(name):
            return next(call)
        most, seconds = rate
        if self._counter.take_reserved(caller, most, seconds):
            return next(call)
        return self._count(call, rate, next)

    async def _count(self, call: Call, rate: tuple[int, int], next: Handler) -> Outcome:
        scope = scope_of(call)
        wait = math.ceil(await self._counter.take(scope.caller, *rate))
        if not wait:
            return await next(call)
        text = scope.refusal = f"This caller has reached its rate limit. Try again in {wait} s."
        scope.refusal_kind = "rate"
        if call.method == "tools/call":
            return Finished(tool_error(text))
        raise ProtocolError(RATE_LIMITED, text, {"retryAfterSeconds": wait})


@dataclass(eq=False)
class _Window:
    name: str
    seconds: int
    # As far as this worker knows.
    count: int = 0
    ends: float = 0
    # Calls that the store has not been told of.
    unreported: int = 0
    # Each call that waits for the store, and its number as this worker alone would count it.
    waiting: dict[asyncio.Future[int], int] = field(default_factory=dict)
    # When the first of them came that is in no report yet.
    waiting_since: float | None = None
    reporting: asyncio.Task[None] | None = None
    patience: asyncio.TimerHandle | None = None
    # The numbers that the store has counted ahead for this worker, and until when they hold.
    next_reserved: int = 1
    last_reserved: int = 0
    reserved_until: float = 0
    # When the last report began, and how many calls have come since.
    reported_at: float = -math.inf
    recent: int = 0

    def take_reserved(self, most: int) -> bool:
        """Use up a reserved number, if there is one within the limit."""
        number = self.next_reserved
        if number > self.last_reserved or number > most or time.monotonic() >= self.reserved_until:
            return False
        self.next_reserved += 1
        self.recent += 1
        return True

    def next_block(self, most: int, now: float) -> int:
        """How many calls to reserve with the report that begins now. 0 for a slow caller."""
        calls, seconds = self.recent, now - self.reported_at
        self.recent, self.reported_at = 0, now
        at_this_pace = calls * _BLOCK_SECONDS / max(seconds, _BLOCK_SECONDS / 2)
        return max(int(min(at_this_pace, (most - self.count) * _BLOCK_SHARE)), 0)


class RateCounter:
    """A window opens at a caller's first call. If the store is slow, each worker counts alone."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._windows: dict[tuple[str | None, str | None, int], _Window] = {}
        # The windows whose report to the store is overdue.
        self._overdue: set[_Window] = set()
        self._alone_until = 0.0
        self._sweep_at = _MOST_IDLE

    def take_reserved(self, caller: Caller, most: int, seconds: int) -> bool:
        """Whether the call may go ahead at once, because the store has counted it already."""
        window = self._windows.get((caller.name, caller.tenant, seconds))
        return window is not None and window.take_reserved(most)

    async def take(self, caller: Caller, most: int, seconds: int) -> float:
        """0 if the call may go ahead, or else how many seconds to wait."""
        key = caller.name, caller.tenant, seconds
        now = time.monotonic()
        window = self._windows.get(key)
        if not window:
            self._sweep(now)
            window = self._windows[key] = _Window(f"rate {encode(key).decode()}", seconds)
        if now >= window.ends:
            # Only calls that still wait for their number carry over.
            window.count = window.unreported = min(window.unreported, len(window.waiting))
            window.ends = now + seconds
        if window.count >= most and not window.waiting:
            return window.ends - now
        window.count += 1
        window.unreported += 1
        window.recent += 1
        number = window.count
        if not self._overdue and now >= self._alone_until:
            numbered = self._loop.create_future()
            window.waiting[numbered] = number
            window.waiting_since = window.waiting_since or now
            if not window.reporting:
                window.reporting = self._loop.create_task(self._report(window, most))
            number = await numbered
        return 0 if number <= most else max(window.ends - time.monotonic(), 0.001)

    async def _report(self, window: _Window, most: int) -> None:
        """Tell each waiting call its number. Those that came together share one round trip."""
        while window.waiting:
            batch = list(window.waiting)
            more, window.unreported = window.unreported, 0
            now = time.monotonic()
            block = window.next_block(most, now)
            patience = (window.waiting_since or now) + _PATIENCE_SECONDS - now
            window.waiting_since = None
            window.patience = self._loop.call_later(patience, self._look_again, window)
            try:
                total, left = await self._store.count(window.name, more + block, window.seconds)
            except StoreError:
                self._alone_until = time.monotonic() + _RETRY_STORE_SECONDS
                window.waiting_since = None
                _release(window, window.waiting.copy())
            else:
                first = total - block - len(batch) + 1
                _release(window, {numbered: first + n for n, numbered in enumerate(batch)})
                # The store's window may end at any time between these two.
                window.reserved_until, window.ends = now + left, time.monotonic() + left
                # Calls that were counted alone in the meantime have used up part of the block.
                used = min(window.unreported - len(window.waiting), block)
                window.unreported -= used
                window.next_reserved, window.last_reserved = total - block + used + 1, total
                _serve_from_reserved(window, most)
                window.count = total + window.unreported
            window.patience.cancel()
            self._overdue.discard(window)
        window.reporting = None

    def _look_again(self, window: _Window) -> None:
        """It may be this process that has stalled, so the store gets one more moment."""
        window.patience = self._loop.call_later(_LAST_MOMENT_SECONDS, self._count_alone, window)

    def _count_alone(self, window: _Window) -> None:
        self._overdue.add(window)
        window.waiting_since = None
        _release(window, window.waiting.copy())

    def _sweep(self, now: float) -> None:
        if len(self._windows) >= self._sweep_at:
            self._windows = {
                key: one for key, one in self._windows.items() if one.reporting or now < one.ends
            }
            self._sweep_at = max(_MOST_IDLE, 2 * len(self._windows))


def _serve_from_reserved(window: _Window, most: int) -> None:
    """Calls that came during a report need no report of their own."""
    for numbered in list(window.waiting):
        if not window.take_reserved(most):
            return
        window.unreported -= 1
        window.recent -= 1  # It was counted as it came.
        _release(window, {numbered: window.next_reserved - 1})
    window.waiting_since = None


def _release(window: _Window, numbers: dict[asyncio.Future[int], int]) -> None:
    for numbered, number in numbers.items():
        window.waiting.pop(numbered, None)
        if not numbered.done():
            numbered.set_result(number)
