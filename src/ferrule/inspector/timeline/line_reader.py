"""The lines of a JSON Lines file that another program is writing."""

import os
from pathlib import Path

import msgspec

from ferrule.wire.framing import Lines

# What is compared to tell a file that has grown from one that was written again.
_TAIL_BYTES = 256


class LineReader:
    """Reads a file from its start, and goes on as it grows, is truncated or is rotated."""

    def __init__(self, path: Path, longest_line: int, chunk_bytes: int = 128 * 1024) -> None:
        """Raises OSError if the file cannot be opened."""
        # "truncated" or "rotated", for the caller to take and reset.
        self.event = ""
        self._path = path
        self._longest_line = longest_line
        self._chunk_bytes = chunk_bytes
        self._file = path.open("rb", buffering=0)
        self._tail = b""
        self._start_again()

    @property
    def share_read(self) -> float:
        """How much of the file has been read, from 0 to 1."""
        size = os.fstat(self._file.fileno()).st_size
        return self._position / size if self._position < size else 1

    def read(self) -> list[bytes | None] | None:
        """The lines that the next chunk completes, or None if there is nothing new.

        In the list, None stands for a line that is too long.
        """
        self._file.seek(self._position - len(self._tail))
        data = self._file.read(len(self._tail) + self._chunk_bytes)
        if not data.startswith(self._tail):
            return self._leave("truncated")
        chunk = data[len(self._tail) :]
        if chunk:
            if b"\n" in chunk:
                self._line_start = self._position + chunk.rindex(b"\n") + 1
            self._position += len(chunk)
            self._tail = data[-_TAIL_BYTES:]
            return self._lines.feed(chunk)
        if self._is_last_line_whole():
            self._line_start = self._position
            return self._lines.feed(b"\n")
        # Only now, so that the end of a rotated file is not lost.
        if self._is_replaced():
            replacement = self._path.open("rb", buffering=0)
            self._file.close()
            self._file = replacement
            return self._leave("rotated")
        return None

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def _start_again(self) -> None:
        self._lines = Lines(self._longest_line)
        self._position = 0
        self._line_start = 0
        self._judged_at = 0
        self._tail = b""

    def _leave(self, event: str) -> list[bytes | None]:
        """Returns the half-written line that will now never be finished, if there is one."""
        rest = self._lines.feed(b"\n")
        self.event = event
        self._start_again()
        return rest

    def _is_last_line_whole(self) -> bool:
        """An editor may save no final line break. A whole object cannot be half of a line."""
        length = self._position - self._line_start
        if self._judged_at == self._position or not 0 < length <= self._longest_line:
            return False
        self._judged_at = self._position
        if not self._tail.rstrip().endswith(b"}"):
            return False
        self._file.seek(self._line_start)
        try:
            msgspec.json.decode(self._file.read(length).decode("utf-8-sig"), type=msgspec.Raw)
        except (ValueError, RecursionError):
            return False
        return True

    def _is_replaced(self) -> bool:
        try:
            return not os.path.samestat(os.fstat(self._file.fileno()), self._path.stat())
        except FileNotFoundError:
            return False  # It was moved away, and its writer has yet to make the next.
