"""Ending connections that send no request, or read no reply."""

import logging
from collections.abc import Collection

from ferrule.core.limits import Limits
from ferrule.transport.http.protocol import Protocol

log = logging.getLogger("ferrule")

# All unread replies together may take this many times limits.queued_bytes.
_UNREAD_IN_ALL = 8
# Longer than proxies and clients keep an idle connection, so they are the ones to close.
_KEEP_ALIVE_SECONDS = 125


class Deadlines:
    """Looking at all connections once a second costs a request nothing, unlike a timer for each."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # For each connection that owes a head: how far it had come, and the seconds since.
        self._unattended: dict[Protocol, tuple[object, int]] = {}
        # For each connection with a backlog: its size, and for how many seconds it has not shrunk.
        self._backlogs: dict[Protocol, tuple[int, int]] = {}

    def enforce(self, connections: Collection[Protocol]) -> None:
        """Call this once a second."""
        self._drop_stalled(list(connections))
        self._drop_silent(list(connections))

    def _drop_silent(self, connections: list[Protocol]) -> None:
        before, self._unattended = self._unattended, {}
        request_seconds = self._limits.request_seconds
        for connection in connections:
            if connection.is_answering:
                continue
            stage = connection.request, connection.is_idle
            last_stage, seconds = before.get(connection, (None, 0))
            seconds = seconds + 1 if last_stage == stage else 0
            self._unattended[connection] = stage, seconds
            if seconds >= (_KEEP_ALIVE_SECONDS if connection.is_idle else request_seconds):
                connection.time_out()

    def _drop_stalled(self, connections: list[Protocol]) -> None:
        """A reply that is never read would otherwise be kept for ever."""
        limits, before, self._backlogs = self._limits, self._backlogs, {}
        for connection in connections:
            size = connection.transport.get_write_buffer_size()
            if size:
                last, seconds = before.get(connection, (-1, 0))
                self._backlogs[connection] = size, seconds + 1 if size == last else 0
        total = sum(size for size, _ in self._backlogs.values())
        for connection, (size, seconds) in self._backlogs.items():
            is_too_much = total > _UNREAD_IN_ALL * limits.queued_bytes
            if seconds > limits.unread_seconds or (seconds > 2 and is_too_much):
                log.warning("A client has not read its reply for %d s, and is dropped", seconds)
                connection.transport.abort()
                total -= size
