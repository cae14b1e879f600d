"""Accepting connections in a thread, for Windows.

Its event loop ties a listening socket to one process, so workers could not share the socket. That
loop also closes the socket for good if a client resets its connection before it is accepted.
"""

import asyncio
import contextlib
import select
import socket
import threading
import time
from collections.abc import Callable
from concurrent import futures

_POLL_SECONDS = 0.1


class Acceptor:
    """Gives each new connection to the running loop, until it is closed."""

    def __init__(
        self, listener: socket.socket, new_protocol: Callable[[], asyncio.Protocol]
    ) -> None:
        self._listener = listener
        self._new_protocol = new_protocol
        self._loop = asyncio.get_running_loop()
        self._is_closed = False
        listener.setblocking(False)
        threading.Thread(target=self._accept_all, name="ferrule-accept", daemon=True).start()

    def close(self) -> None:
        """Accept no more, and close this process's copy of the socket."""
        self._is_closed = True
        self._listener.close()

    def _accept_all(self) -> None:
        while not self._is_closed:
            try:
                if select.select([self._listener], [], [], _POLL_SECONDS)[0]:
                    connection, _ = self._listener.accept()
                    handing_over = self._hand_over(connection)
                    # A worker whose loop is blocked must leave further connections to the others.
                    futures.wait([asyncio.run_coroutine_threadsafe(handing_over, self._loop)])
            except (BlockingIOError, ConnectionError):
                pass  # Another worker has taken it, or the client has gone.
            except (OSError, ValueError):
                time.sleep(_POLL_SECONDS)  # The socket is closed, or the system lacks resources.

    async def _hand_over(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):  # The client has gone.
            await self._loop.connect_accepted_socket(self._new_protocol, connection)
