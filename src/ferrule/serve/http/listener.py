"""Running the endpoint on uvicorn."""

import asyncio
import signal
import socket
from types import FrameType

import uvicorn

from ferrule.serve.http.endpoint import Endpoint, Options
from ferrule.serve.service import Service


async def serve(service: Service, options: Options, listener: socket.socket) -> None:
    """Serve until a signal comes, then let running calls finish."""
    config = uvicorn.Config(
        Endpoint(service, options),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than proxies and clients keep an idle connection, so they are the ones to close.
        timeout_keep_alive=125,
        timeout_graceful_shutdown=int(service.limits.drain_seconds) + 3,
    )
    await _Server(config, service).serve([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Uvicorn's own would raise the signal again before the lifespan has ended.
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        draining = asyncio.create_task(self._service.drain())
        await super().shutdown(sockets)
        if not self.force_exit:
            await draining
