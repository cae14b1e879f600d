"""One request that awaits its reply, and the bound on that wait."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any

from ferrule.core.call import Call
from ferrule.wire.messages import Id


async def wait_for_either(first: asyncio.Future[Any], second: asyncio.Future[Any]) -> None:
    """Wait until one of two futures is done."""
    await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED)


@dataclass(slots=True)
class CallWithHeaders(Call):
    """A call whose HTTP request has headers in place of the connection's. None removes one."""

    headers: Mapping[str, str | None] = field(default_factory=dict, repr=False)


class PendingRequest:
    """A context manager that, like `asyncio.timeout`, can end its block from outside."""

    def __init__(
        self,
        id: Id,
        call: Call | None,
        timeout: float,
        ceiling: float,
        overdue: Callable[[float, bool], BaseException],
    ) -> None:
        self.id = id
        self.call = call
        # The Mcp-Session-Id that came with the reply.
        self.session: str | None = None
        # True while the message waits for its turn, so that the server has seen none of it.
        self.is_queued = False
        self._timeout = timeout
        self._ceiling = max(ceiling, timeout)
        self._overdue = overdue
        self._loop = asyncio.get_running_loop()
        self._began = self._last_activity = self._loop.time()
        self._pauses = 0
        self._pauses_left = 100
        self._error: BaseException | None = None
        self._cancelled = False

    def __enter__(self) -> "PendingRequest":
        self._task = asyncio.current_task()
        assert self._task
        self._cancelling = self._task.cancelling()
        self._timer = self._loop.call_later(min(self._timeout, 3600), self._check)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._timer.cancel()
        task, self._task = self._task, None
        if task and self._cancelled and task.uncancel() > self._cancelling:
            return  # The caller was cancelled as well, and that comes first.
        if self._error and (self._cancelled or kind is not asyncio.CancelledError):
            raise self._error from self._error.__cause__

    def extend(self) -> None:
        """Restart the timeout, because the server has shown progress."""
        self._last_activity = self._loop.time()

    def disable_timeout(self) -> None:
        """An acknowledged subscription may stay quiet for ever."""
        self._timer.cancel()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Time that a person spends on a question or a login is not the server's."""
        self._pauses_left -= 1
        if self._pauses_left < 0:
            yield  # A server that asks without end must still run out of time.
            return
        self._pauses += 1
        since = self._loop.time()
        try:
            yield
        finally:
            self._pauses -= 1
            self.extend()
            self._began = min(self._last_activity, self._began + self._last_activity - since)

    def abort(self, error: BaseException) -> None:
        """End the block with `error`. Only the first error counts."""
        if not self._error:
            self._error = error
            self._loop.call_soon(self._cancel)

    @property
    def is_aborted(self) -> bool:
        """Whether `abort` has been called. The block may not have ended yet."""
        return self._error is not None

    def _cancel(self) -> None:
        if self._task:
            self._cancelled = self._task.cancel()

    def _check(self) -> None:
        now = self._loop.time()
        quiet, total = self._last_activity + self._timeout, self._began + self._ceiling
        due = now + self._timeout if self._pauses else min(quiet, total)
        if due > now:
            self._timer = self._loop.call_later(min(due - now, 3600), self._check)
        elif quiet <= total:
            self.abort(self._overdue(self._timeout, False))
        else:
            self.abort(self._overdue(self._ceiling, True))
