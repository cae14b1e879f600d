"""The part of the authorization code flow that passes through a person's browser."""

import asyncio
import inspect
import secrets
import socket
from collections.abc import Callable
from typing import Any

from aiohttp import web

from ferrule.client.auth.discovery import failure
from ferrule.client.transports.web import URL

_SECONDS = 300


def listen(port: int, required: bool) -> socket.socket:
    """A loopback socket for the redirect, on `port` if that can be had."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if not required:
            return listen(0, required=True)
        raise failure(
            f"Cannot listen for the redirect on port {port}: {error.strerror}. "
            "Stop the program that uses it, or choose another redirect port."
        ) from None


async def redirect_query(
    page: URL, listener: socket.socket, open_url: Callable[[str], Any]
) -> dict[str, str]:
    """Open the login page, and wait for the redirect with the authorization code."""
    state = secrets.token_urlsafe(24)
    arrived: asyncio.Future[dict[str, str]] = asyncio.Future()

    async def receive(request: web.BaseRequest) -> web.Response:
        # Anything on this machine can call here, so only our own state ends the wait.
        if not secrets.compare_digest(request.query.get("state", "").encode(), state.encode()):
            return web.Response(status=400, text="This is not the login that Ferrule started.")
        if not arrived.done():
            arrived.set_result(dict(request.query))
        return web.Response(text="You can close this page and go back to Ferrule.")

    runner = web.ServerRunner(web.Server(receive, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        async with asyncio.timeout(_SECONDS):
            opening = open_url(str(page.update_query(state=state)))
            if inspect.isawaitable(opening):
                await opening
            return await arrived
    except TimeoutError:
        raise failure(f"Nobody logged in within {_SECONDS} s. Try again.") from None
    finally:
        await runner.cleanup()
