"""A Client that also reports on its connection. It is not public."""

import asyncio
import dataclasses
from collections.abc import Callable
from typing import Any

from ferrule.client.client import Client
from ferrule.client.errors import TransportError
from ferrule.client.targets import Remote, Target
from ferrule.client.trace import Trace
from ferrule.client.transports.http import Http
from ferrule.wire.messages import Json


class WatchedClient(Client):
    """For a program that shows whether the server is there, even while it makes no call."""

    def __init__(self, target: Target, *, trace: Callable[[Json], object], **options: Any) -> None:
        """`trace` also learns of the server's exit, and of each request that gets no reply."""
        super().__init__(target, **options)
        self._options = dataclasses.replace(self._options, trace=Trace(trace, with_endings=True))

    @property
    def transport(self) -> str:
        """The name of the transport in use."""
        if not isinstance(self._target, Remote):
            return "stdio"
        return "Streamable HTTP" if self._connection.has_stream_per_call else "HTTP+SSE"

    @property
    def is_logged_in(self) -> bool:
        """Whether requests now carry a token that came from a login."""
        transport = self._connection.link.transport
        return isinstance(transport, Http) and transport.sends_token

    async def failure(self) -> TransportError:
        """Wait until the subprocess or the event stream ends. Streamable HTTP has no such end."""
        connection, failed = self._connection, asyncio.Event()
        connection.on_failure(failed.set)
        while connection.link.transport.failure is None:
            await failed.wait()
        return connection.link.transport.failure

    async def ping(self) -> None:
        """Send a request that has no effect."""
        await self._connection.ping(self._options.timeout)
