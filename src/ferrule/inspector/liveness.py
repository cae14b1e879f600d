"""Noticing that a server has gone, and that it is worth another attempt."""

import asyncio
import contextlib
from typing import NoReturn

from yarl import URL

from ferrule.client.errors import DetailedTransportError, Silence
from ferrule.client.targets import Remote, Resolved
from ferrule.client.watched_client import WatchedClient
from ferrule.wire.errors import ProtocolError
from ferrule.wire.headers import is_loopback

_PORT_SECONDS = 0.5
_PING_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 30


async def watch(client: WatchedClient, target: Resolved) -> NoReturn:
    """Raise a TransportError when the server has gone.

    A local server's port is tried, which is quick and puts nothing among its traffic.
    """
    if client.transport == "stdio":
        raise await client.failure()
    if client.transport == "HTTP+SSE":
        raise DetailedTransportError(str(await client.failure()), kind="reach")
    address = _local_address(target)
    if address:
        while await _is_open(address):  # noqa: ASYNC110
            await asyncio.sleep(_PORT_SECONDS)
        message = f"The server has stopped. Nothing listens on port {address[1]}."
        raise DetailedTransportError(message, kind="reach")
    while True:
        await asyncio.sleep(_PING_SECONDS)
        # A server that refuses a ping is there, and a silent one may be busy.
        with contextlib.suppress(ProtocolError, Silence):
            await client.ping()


async def wait_for_return(target: Resolved, failures: int) -> None:
    """Wait until a server at a URL may be back, after so many failures in a row."""
    address = _local_address(target)
    if address and not await _is_open(address):
        while not await _is_open(address):  # noqa: ASYNC110
            await asyncio.sleep(_PORT_SECONDS)
    else:
        await asyncio.sleep(min(2 ** min(failures, 10) / 2, _LONGEST_PAUSE_SECONDS))


def _local_address(target: Resolved) -> tuple[str, int] | None:
    if not isinstance(target, Remote):
        return None
    try:
        url = URL(target.url)
    except ValueError:
        return None
    # A server with TLS would log each attempt as a failed handshake.
    if url.scheme == "http" and url.host and url.port and is_loopback(url.host):
        return url.host, url.port
    return None


async def _is_open(address: tuple[str, int]) -> bool:
    try:
        _, writer = await asyncio.open_connection(*address)
    except OSError:
        return False
    writer.close()
    return True
