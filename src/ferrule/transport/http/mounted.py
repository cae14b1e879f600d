"""The endpoint inside somebody else's ASGI server."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any

from ferrule.core.errors import report_crash
from ferrule.transport.http.asgi import AsgiRequest, Receive, Scope, Send
from ferrule.transport.http.endpoint import Endpoint
from ferrule.transport.service import Service
from ferrule.wire import messages
from ferrule.wire.errors import UNAVAILABLE, ProtocolError


class Mounted:
    """Frameworks pass no lifespan events to a mounted app, so the first request starts it."""

    def __init__(
        self, start: Callable[[], contextlib.AbstractAsyncContextManager[Service]]
    ) -> None:
        self._start = start
        self._life: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Endpoint]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._follow_lifespan(receive, send)
        if scope["type"] != "http":
            return
        request = AsgiRequest(scope, receive, send)
        try:
            endpoint = await self._endpoint()
        except Exception as error:
            failure = ProtocolError(UNAVAILABLE, report_crash("start-up", error))
            body = messages.encode(messages.response(None, failure))
            await request.respond(503, b"application/json", body)
        else:
            await endpoint.serve(request)

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Start now and stop cleanly. Fits `FastAPI(lifespan=...)`."""
        await self._endpoint()
        try:
            yield
        finally:
            if self._life:
                self._life.cancel()
                await asyncio.wait([self._life])

    async def _endpoint(self) -> Endpoint:
        if self._life is None or self._life.done():
            self._ready = asyncio.get_running_loop().create_future()
            self._life = asyncio.create_task(self._live(self._ready))
        return self._ready.result() if self._ready.done() else await asyncio.shield(self._ready)

    async def _live(self, ready: asyncio.Future[Endpoint]) -> None:
        """Its own task, because the author's lifespan must end in the task that began it."""
        try:
            async with self._start() as service:
                ready.set_result(Endpoint(service))
                _on_exit_signal(service.begin_closing)
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.Future()
                await service.drain()
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)

    async def _follow_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        phase = "startup"
        try:
            async with self.lifespan():
                await send({"type": "lifespan.startup.complete"})
                await receive()
                phase = "shutdown"
        except Exception as error:
            await send({"type": f"lifespan.{phase}.failed", "message": report_crash(phase, error)})
        else:
            await send({"type": "lifespan.shutdown.complete"})


def _on_exit_signal(action: Callable[[], None]) -> None:
    """A host server waits for open streams before it tells its apps anything, so listen in."""
    loop = asyncio.get_running_loop()

    def chain(number: int, previous: Callable[..., Any]) -> None:
        def handle(*details: Any) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(action)
            previous(*details)

        signal.signal(number, handle)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(previous := signal.getsignal(number)):
                chain(number, previous)
