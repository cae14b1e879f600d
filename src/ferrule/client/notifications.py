"""Passing a server's notifications to the user's callbacks."""

import contextlib
import functools
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

from ferrule.client.callbacks import CallbackQueue
from ferrule.client.results import Item
from ferrule.core.call import Notify
from ferrule.wire import messages
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule.client")

OnProgress = Callable[[float, float | None, str | None], Any]
# Takes the kind of thing that has changed, and the URI if it is one resource.
OnChange = Callable[[str, str | None], Any]


class Notifications:
    """`invalidate` is called for each change before `on_change`, which may then fetch afresh."""

    def __init__(
        self,
        on_progress: OnProgress | None,
        on_log: Callable[[Item], Any] | None,
        on_change: OnChange | None,
        invalidate: OnChange,
    ) -> None:
        self.on_change = on_change
        self._on_progress = on_progress
        self._on_log = on_log
        self._invalidate = invalidate
        self._queue = CallbackQueue(lambda error: log.error("A callback failed", exc_info=error))

    def notify(self, method: str, params: Json) -> None:
        """Take a notification that belongs to no call."""
        self._route(self._queue, None, method, params)

    @contextlib.asynccontextmanager
    async def of_call(self, on_progress: OnProgress | None = None) -> AsyncIterator[Notify]:
        """Takes one call's notifications. Their callbacks have all run when the block ends."""
        queue = CallbackQueue()
        try:
            yield functools.partial(self._route, queue, on_progress or self._on_progress)
            if queue.task:
                await queue.task
        finally:
            if queue.task:
                queue.task.cancel()

    def changed(self, kind: str, uri: str | None) -> None:
        """Report that a list or a resource has changed, or may have."""
        self._invalidate(kind, uri)
        if self.on_change:
            try:
                self._queue.call(self.on_change, kind, uri)
            except Exception:
                log.exception("on_change failed")

    def cancel(self) -> None:
        """Cancel an async callback that is still running."""
        if self._queue.task:
            self._queue.task.cancel()

    def _route(
        self, queue: CallbackQueue, on_progress: OnProgress | None, method: str, params: Json
    ) -> None:
        if method == "notifications/progress":
            if on_progress and isinstance(params.get("progress"), int | float):
                queue.call(
                    on_progress, params["progress"], params.get("total"), params.get("message")
                )
        elif method == "notifications/message":
            if self._on_log:
                queue.call(self._on_log, Item({"level": "info", "data": None} | params))
        elif method == messages.RESOURCE_UPDATED:
            self.changed("resource", str(params.get("uri")))
        elif method in messages.LIST_CHANGES.values():
            self.changed(method.split("/")[1], None)
