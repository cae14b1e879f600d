"""Messages on byte streams: lines for stdio, events for HTTP."""

import codecs
from typing import NamedTuple

KEEPALIVE = b": keep-alive\n\n"


class Lines:
    """Splits a stream into lines, and never holds more than `limit` bytes of one."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._skipping = False

    def feed(self, chunk: bytes) -> list[bytes | None]:
        """The lines that `chunk` completes. None stands for one that passed the limit."""
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0] = b"" if self._skipping else bytes(self._partial) + whole[0]
            self._partial.clear()
            self._skipping = False
        lines = [
            line if len(line) <= self._limit else None
            for line in whole
            if len(line) > self._limit or (line and not line.isspace())
        ]
        if not self._skipping:
            self._partial += rest
            if len(self._partial) > self._limit:
                self._partial.clear()
                self._skipping = True
                lines.append(None)
        return lines


class Event(NamedTuple):
    name: str
    data: bytes


class Events:
    """Reads server-sent events, and remembers where and when to resume the stream."""

    def __init__(self, limit: int) -> None:
        self.last_id = ""
        self.retry = 1.0
        # How many streams it has begun to read.
        self.streams = 0
        self._limit = limit

    def restart(self) -> None:
        """Call before each stream."""
        self.streams += 1
        self._partial = bytearray()
        self._after_cr = False
        self._name, self._id = "", self.last_id
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[Event | None]:
        """The events that `chunk` completes. None means past the limit: stop reading."""
        skip, self._after_cr = self._after_cr and chunk.startswith(b"\n"), chunk.endswith(b"\r")
        found: list[Event | None] = []
        for piece in chunk[skip:].splitlines(keepends=True):
            self._partial += piece
            ending = len(piece) - len(piece.rstrip(b"\r\n"))
            # The allowance is for the field's name.
            if self._size + len(self._partial) - ending > self._limit + 16:
                return [*found, None]
            if ending:
                line = bytes(self._partial).rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
                self._partial.clear()
                if line:
                    self._field(line)
                    continue
                if (data := b"\n".join(self._data)) and not data.isspace():
                    found.append(Event(self._name or "message", data))
                self.last_id, self._name, self._data, self._size = self._id, "", [], 0
        return found

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data.append(value)
            self._size += len(value) + 1
        elif name == b"event":
            self._name = value.decode(errors="replace")
        elif name == b"id" and (text := value.decode(errors="replace")).isprintable():
            self._id = text
        elif name == b"retry" and value.isdigit():
            self.retry = max(int(value[:9]), 10) / 1000


def event(data: bytes, name: bytes = b"message") -> bytes:
    """A server-sent event. `data` is one line."""
    return b"event: %s\ndata: %s\n\n" % (name, data)
