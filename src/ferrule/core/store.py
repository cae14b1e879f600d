"""What workers share: a secret, small records, events and tasks."""

import abc
import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from ferrule.core.task_table import TaskChange, TaskTable
from ferrule.wire.errors import UNAVAILABLE, ProtocolError

log = logging.getLogger("ferrule")

T = TypeVar("T")
Listener = Callable[[Any], object]

# The channel on which a worker hears that it may have missed events.
RECOVERED = "recovered"
# The longest that a request waits for the store, whatever the store itself does.
DEADLINE_SECONDS = 6


class StoreError(ProtocolError):
    """The store cannot be used at the moment. `detail` is for the operator alone."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(
            UNAVAILABLE,
            f"The server's store is unavailable ({cause}). Try again shortly; "
            "the server's log has the details.",
        )
        self.detail = detail


def stamp_record(record: str) -> str:
    """The record whose field "stamp" holds the stamp of another."""
    return f"stamp of {record}"


async def finished(work: Future[Any], seconds: float | None = None) -> None:
    """Wait until work in another thread is done, or for `seconds`.

    It is cheaper than `asyncio.wrap_future` with `asyncio.timeout`, and cancels nothing.
    """
    loop = asyncio.get_running_loop()
    waiter = loop.create_future()

    def wake() -> None:
        if not waiter.done():
            waiter.set_result(None)

    def wake_from_thread(_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(wake)

    work.add_done_callback(wake_from_thread)
    timer = None if seconds is None else loop.call_later(seconds, wake)
    try:
        await waiter
    finally:
        if timer:
            timer.cancel()


class Outages:
    """Logs when the store goes away and when it is back, and not at every call between."""

    def __init__(self) -> None:
        # Whether the last attempt to use the store failed.
        self.is_failing = False
        self._has_worked = False
        self._since: dict[str, float] = {}

    def begin(self, cause: str, detail: str) -> StoreError:
        """Note a failure, and return its error."""
        self.is_failing = True
        if self._has_worked and cause not in self._since:
            log.error("%s", detail)
        self._since[cause] = time.monotonic()
        return StoreError(cause, detail)

    def end(self) -> bool:
        """Whether there was an outage. Reads may work while writes fail, so it must have ceased."""
        self._has_worked = True
        self.is_failing = False
        if not self._since or time.monotonic() - max([0, *self._since.values()]) < 3:
            return False
        self._since = {}
        log.info("The store works again")
        return True


class Store(abc.ABC):
    """Values and events are JSON. Methods are for the event loop's thread, unless they say not."""

    # The time within which other workers hear an event, when all is well.
    lag: float

    def __init__(self) -> None:
        self.outages = Outages()
        self._listeners: dict[str, dict[Listener, None]] = {}

    @abc.abstractmethod
    async def join(self) -> None:
        """Start to exchange events with other workers. Until then events stay in this one."""

    @abc.abstractmethod
    async def close(self) -> None: ...

    @abc.abstractmethod
    async def secret(self) -> bytes:
        """Random bytes, made once and the same for all workers."""

    @abc.abstractmethod
    async def read(self, record: str) -> dict[str, Any]:
        """A record's fields. A missing or expired record has none."""

    @abc.abstractmethod
    async def write(self, record: str, field: str, value: Any, expires: float) -> None:
        """Set one field, or delete it if `value` is None."""

    @abc.abstractmethod
    async def swap(self, record: str, field: str, old: Any, new: Any) -> bool:
        """Set a field that never expires to `new`, only if it is still `old`. None means absent.

        In the same step, the record gets a new `stamp`. Do not also use `write` on that record.
        """

    async def stamp(self, record: str) -> str | None:
        """A value that changes at each `swap`, and is cheap to read. None before the first."""
        return (await self.read(stamp_record(record))).get("stamp")

    @abc.abstractmethod
    async def count(self, record: str, more: int, seconds: float) -> tuple[int, float]:
        """Add to a count that lasts `seconds` from its start. The total, and the time left."""

    @abc.abstractmethod
    def with_tasks(self, work: Callable[[TaskTable], T]) -> Future[T]:
        """Run blocking `work` in the store's own thread. Safe from any thread."""

    @abc.abstractmethod
    def write_task(self, change: TaskChange) -> Future[bool]:
        """`TaskTable.write`, which may share its commit with others. Safe from any thread."""

    @abc.abstractmethod
    def read_task(self, id: str) -> Future[bytes | None]:
        """`TaskTable.get`, after every earlier `write_task`."""

    @abc.abstractmethod
    def _broadcast(self, channel: str, event: Any) -> Future[Any] | None:
        """Have every other worker that has joined call `deliver`, in order. None before `join`."""

    async def wait(self, work: Future[T]) -> T:
        """The result of work in the store's thread. Work that is given up may still land."""
        try:
            await finished(work, DEADLINE_SECONDS)
        except asyncio.CancelledError:
            work.cancel()
            raise
        if work.done():
            return work.result()
        work.cancel()
        detail = f"The store has not answered for {DEADLINE_SECONDS} s. Check its disk or server."
        raise self.outages.begin("it does not answer", detail)

    async def publish(self, channel: str, event: Any) -> None:
        self.deliver(channel, event)
        sending = self._broadcast(channel, event)
        if sending:
            await self.wait(sending)

    def publish_nowait(self, channel: str, event: Any) -> None:
        """Publish an event that other workers may miss, if the store is away."""
        self.deliver(channel, event)
        self._broadcast(channel, event)

    def subscribe(self, channel: str, listener: Listener) -> None:
        self._listeners.setdefault(channel, {})[listener] = None

    @contextlib.contextmanager
    def subscribed(self, listener: Listener, *channels: str) -> Iterator[None]:
        """A subscription for the length of a block."""
        for channel in channels:
            self.subscribe(channel, listener)
        try:
            yield
        finally:
            for channel in set(channels):
                del self._listeners[channel][listener]
                if not self._listeners[channel]:
                    del self._listeners[channel]

    def deliver(self, channel: str, event: Any) -> None:
        """Give an event to the listeners in this worker only."""
        for listener in list(self._listeners.get(channel, ())):
            try:
                listener(event)
            except Exception:
                log.exception("A listener to %s failed", channel)
