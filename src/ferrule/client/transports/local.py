"""A Server in this process. Messages are still encoded, so a test sees what a host would."""

import asyncio
import contextlib
from collections.abc import Callable

from ferrule.client.pending import Pending, either
from ferrule.client.targets import InProcess
from ferrule.client.trace import Trace
from ferrule.client.transports.base import Channel
from ferrule.core.limits import Limits


class Local(Channel):
    label = "The in-process server"

    def __init__(self, server: InProcess, limits: Limits, trace: Trace | None) -> None:
        super().__init__(limits, trace)
        self._server = server
        self._life: asyncio.Task[None] | None = None

    async def open(self, pending: Pending) -> None:
        ready: asyncio.Future[Callable[[bytes], None]] = asyncio.Future()
        self._life = asyncio.create_task(self._live(ready))
        await either(ready, self._life)
        if not ready.done():
            life, self._life = self._life, None
            life.result()  # The lifespan's own exception.
        self._take = ready.result()

    async def write(self, data: bytes, pending: Pending) -> None:
        if self.trace:
            self.trace.data("client", data)
        self._take(data)

    async def close(self) -> None:
        await super().close()
        if self._life:
            self._life.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._life

    async def _live(self, ready: asyncio.Future[Callable[[bytes], None]]) -> None:
        """Its own task, so that the client can be closed from any other."""
        async with self._server._connect(self.receive) as take:
            ready.set_result(take)
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Future()
