"""A record of what crosses the wire, with timing and without secrets."""

import itertools
import os
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from ferrule.core import redaction
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Id, Json

Side = Literal["client", "server"]

_LONGEST_TEXT = 2000
_MOST_OPEN = 10_000


class Trace:
    """Records one connection's traffic.

    Each record has `time`, `from`, `connection`, and one of `message`, `text`, `stderr` or `http`.
    Those of one HTTP request and its response have the same `exchange`.
    """

    def __init__(self, sink: Callable[[Json], object], with_endings: bool = False) -> None:
        """`with_endings` adds the kinds `exit` and `unanswered`, which a sink may not expect."""
        self._sink = sink
        self._with_endings = with_endings
        # Random, because several processes may append to one file.
        self._connection = os.urandom(4).hex()
        self._exchanges = itertools.count(1)
        self._has_exited = False
        self._began: dict[tuple[bool, Any], float] = {}

    def for_new_connection(self) -> "Trace":
        """A trace with the same sink, in which request ids begin again."""
        return Trace(self._sink, self._with_endings)

    def data(self, side: Side, data: bytes, exchange: int | None = None) -> None:
        """Record a message, or bytes that are not JSON."""
        fields: Json = {"exchange": exchange} if exchange else {}
        fields["bytes"] = len(data)
        try:
            message = messages.decode(data, 200)
        except ProtocolError:
            return self.note(side, **fields, text=data[:_LONGEST_TEXT].decode(errors="replace"))
        id = message.get("id") if isinstance(message, dict) else None
        if isinstance(id, int | str):
            if "method" not in message:
                began = self._began.pop((side != "client", id), None)
                if began:
                    fields["elapsed_ms"] = round((time.perf_counter() - began) * 1000, 2)
            elif len(self._began) < _MOST_OPEN:
                self._began[side == "client", id] = time.perf_counter()
        self.note(side, **fields, message=redaction.value(message))

    def http_request(self, line: str, headers: Iterable[tuple[str, str]]) -> int:
        """Record an HTTP request line with its headers, and return the exchange's number."""
        exchange = next(self._exchanges)
        self.note("client", exchange=exchange, http=line, headers=redaction.headers(headers))
        return exchange

    def http_response(self, exchange: int, line: str, headers: Iterable[tuple[str, str]]) -> None:
        """Record an HTTP status line with its headers."""
        self.note("server", exchange=exchange, http=line, headers=redaction.headers(headers))

    def unanswered(self, id: Id, reason: str) -> None:
        """Record that the client no longer waits for a request's reply."""
        if self._with_endings and self._began.pop((True, id), 0.0) > 0:
            self.note("client", unanswered=id, reason=reason)

    def exit(self, status: int) -> None:
        """Record the end of a subprocess, once."""
        if self._with_endings and not self._has_exited:
            self._has_exited = True
            self.note("server", exit=status)

    def note(self, side: Side, **fields: Any) -> None:
        """Record any fields, with the time, the side and the connection."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self._sink({"time": now, "from": side, "connection": self._connection, **fields})
