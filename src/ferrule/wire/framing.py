"""Messages on byte streams: lines for stdio, events for HTTP."""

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


def event(data: bytes, name: bytes = b"message") -> bytes:
    """A server-sent event. `data` is one line."""
    return b"event: %s\ndata: %s\n\n" % (name, data)
