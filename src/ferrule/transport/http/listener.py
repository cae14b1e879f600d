"""Serving the endpoint on a port, and stopping without losing a request."""

import asyncio
import contextlib
import functools
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator

from ferrule.core.console import STOP_SIGNALS
from ferrule.transport.http import port
from ferrule.transport.http.acceptor import Acceptor
from ferrule.transport.http.deadlines import Deadlines
from ferrule.transport.http.endpoint import Endpoint
from ferrule.transport.http.protocol import Protocol
from ferrule.transport.http.socket_request import ServerState
from ferrule.transport.service import Service

# At shutdown, a connection with no request stays open this long, as one may be on its way.
_IDLE_SECONDS = 1
_POLL_SECONDS = 0.02
# Where new connections cannot be refused, the queue may never be empty.
_QUEUE_SECONDS = 5
_LAST_REPLIES_SECONDS = 2


async def serve(
    service: Service,
    listener: socket.socket,
    ready: Callable[[], None],
    port_closed: Callable[[], None] | None,
) -> None:
    """Serve until a signal comes, then answer every request that has arrived.

    `port_closed` is given under a supervisor, whose other workers may go on with the same socket.
    """
    # Connections inherit it. Only uvloop would set it, and without it a stream's events wait.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        # Otherwise megabytes wait in the kernel, and a slow reader looks like a stalled one.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 128 * 1024)
    await _Listener(service, listener, port_closed).serve(ready)


class _Listener:
    def __init__(
        self, service: Service, listener: socket.socket, port_closed: Callable[[], None] | None
    ) -> None:
        self._service = service
        self._socket = listener
        self._port_closed = port_closed
        self._loop = asyncio.get_running_loop()
        self._state = ServerState(Endpoint(service).serve)
        self._connections: set[Protocol] = set()
        self._stop = asyncio.Event()
        self._is_stopping = False
        # A second Ctrl-C ends all waiting.
        self._is_forced = False

    async def serve(self, ready: Callable[[], None]) -> None:
        with self._handling_signals():
            server = await self._open_port()
            ready()
            deadlines = Deadlines(self._service.limits)
            while not self._is_stopping:
                self._state.update_date()
                deadlines.enforce(self._connections)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await self._stop.wait()
            await self._shut_down(server)

    async def _open_port(self) -> asyncio.Server | Acceptor:
        new_protocol = functools.partial(Protocol, self._state, self._connections)
        if sys.platform == "win32":
            return Acceptor(self._socket, new_protocol)
        return await self._loop.create_server(new_protocol, sock=self._socket, backlog=2048)

    @contextlib.contextmanager
    def _handling_signals(self) -> Iterator[None]:
        # Not the loop's own handlers: Windows lacks them, and they wait while the loop is blocked.
        is_main = threading.current_thread() is threading.main_thread()
        with contextlib.ExitStack() as cleanup:
            for number in STOP_SIGNALS if is_main else ():
                cleanup.callback(signal.signal, number, signal.signal(number, self._on_signal))
            yield

    def _on_signal(self, number: int, frame: object) -> None:
        self._is_forced |= self._is_stopping and number == signal.SIGINT
        self._is_stopping = True
        self._loop.call_soon_threadsafe(self._stop.set)

    async def _shut_down(self, server: asyncio.Server | Acceptor) -> None:
        deadline = self._loop.time() + self._service.limits.drain_seconds
        self._state.keeps_alive = False
        self._service.begin_closing()
        await self._close_port(server)
        await self._finish_requests(deadline)
        if not self._is_forced:
            await self._service.drain(deadline - self._loop.time())
        await self._write_last_replies()
        for task in self._state.tasks.values():
            task.cancel()

    async def _close_port(self, server: asyncio.Server | Acceptor) -> None:
        if not self._port_closed:
            port.refuse_new_connections(self._socket)
        seconds = min(_QUEUE_SECONDS, self._service.limits.drain_seconds)
        await port.wait_until_accepted(self._socket, seconds)
        server.close()
        if self._port_closed:
            self._port_closed()

    async def _finish_requests(self, deadline: float) -> None:
        """Serve until every connection has closed, and close those that stay idle."""
        # Polls are counted, not time, so that a blocked loop reads what has come before it closes.
        idle_polls: dict[Protocol, int] = {}
        while not self._is_forced and self._loop.time() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            if not self._connections:
                return
            idle_polls = {
                connection: idle_polls.get(connection, 0) + 1
                for connection in self._connections
                if not (connection.is_answering or connection.is_in_head)
            }
            for connection, polls in idle_polls.items():
                if polls * _POLL_SECONDS > _IDLE_SECONDS:
                    connection.transport.close()

    async def _write_last_replies(self) -> None:
        deadline = self._loop.time() + _LAST_REPLIES_SECONDS
        while self._connections or self._state.tasks:
            for connection in list(self._connections):
                if not connection.is_answering or connection.is_in_body:
                    connection.transport.close()
            if self._is_forced or self._loop.time() > deadline:
                return
            await asyncio.sleep(_POLL_SECONDS)
