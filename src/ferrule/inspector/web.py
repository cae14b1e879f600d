"""Serving the inspector's page on loopback."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.staticfiles import StaticFiles
from nicegui import app, ui

from ferrule.core import redaction
from ferrule.core.errors import SetupError
from ferrule.inspector.access import Access, Gate
from ferrule.inspector.apps.sandbox import Sandbox

_STATIC = Path(__file__).parent / "static"
# A page keeps what was typed through this long a break in its socket.
_RECONNECT_SECONDS = 30


async def serve(
    build: Callable[[Request], None], port: int, ready: Callable[[Access], None]
) -> None:
    """Serve the page that `build` makes, until this is cancelled.

    `ready` is called once a browser may come. NiceGUI is global, so a process can do this once.
    """
    with _listen(port) as listener, _listen(0) as sandbox_listener:
        access = Access(listener.getsockname()[1])
        sandbox = app.state.sandbox = Sandbox(sandbox_listener.getsockname()[1], access)
        access.frame_sources = [sandbox.origin]
        _log_without(access.prefix[1:])
        config = uvicorn.Config(
            sandbox.beside(Gate(_application(build, access), access)),
            interface="asgi3",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener, sandbox_listener]))
        try:
            while not (server.started or serving.done()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            if server.started:
                ready(access)
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            await asyncio.wait([serving])


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The command handles them, because it also has a subprocess to end.


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        # Without the address, which `create_server` adds. `os.strerror` lacks Windows' codes.
        cause = str(error.strerror).partition(" (")[0]
        raise SetupError(f"Cannot listen on port {port}: {cause}. Choose another --port.") from None


def _application(build: Callable[[Request], None], access: Access) -> FastAPI:
    @ui.page("/")
    def index(request: Request) -> None:
        # An inline frame would otherwise find the secret in its `document.baseURI`.
        ui.add_head_html('<base href="/">')
        for file in sorted(_STATIC.glob("*.css"), key=lambda one: (one.stem != "base", one)):
            ui.add_head_html(f'<link rel="stylesheet" href="{access.prefix}/static/{file.name}">')
        for name in ("page.js", "call.js"):
            ui.add_head_html(f'<script defer src="{access.prefix}/static/{name}"></script>')
        build(request)

    app.state.access = access
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.config.socket_io_js_transports = ["websocket"]
    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        mount_path=access.prefix,
        title="Ferrule",
        favicon=(_STATIC / "icon.svg").read_text("utf-8"),
        dark=None,
        reconnect_timeout=_RECONNECT_SECONDS,
        gzip_middleware_factory=None,
        tailwind=False,
        show_welcome_message=False,
    )
    return outer


def _log_without(secret: str) -> None:
    """Log warnings to stderr. Libraries log the paths of requests, which hold the secret."""

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return redaction.without(super().format(record), [secret])

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
