"""Records on disk, in a file of bounded size."""

import tempfile
from typing import IO

# Where a record is, and how long. One number, since there are many. Later records have larger ones.
Place = int

_LENGTHS = 2**32


class Spool:
    """A private temporary file, in which the newest records overwrite the oldest.

    The system removes the file when it is closed, even if this process is killed.
    """

    def __init__(self, capacity: int) -> None:
        # Why a record could not be written, if one could not.
        self.failure = ""
        self._capacity = capacity
        self._file: IO[bytes] | None = None
        self._written = 0

    def append(self, data: bytes) -> Place:
        """Store a record. If the disk is full, it will read as empty."""
        room = self._capacity - self._written % self._capacity
        if len(data) > room:
            self._written += room  # A record never wraps around the end.
        start = self._written
        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(buffering=0, prefix="ferrule-traffic-")  # noqa: SIM115
            self._file.seek(start % self._capacity)
            rest = memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self.failure = error.strerror or str(error)
            return start * _LENGTHS
        self._written += len(data)
        return start * _LENGTHS + len(data)

    def holds(self, place: Place) -> bool:
        """Whether a record has not been overwritten yet."""
        return place // _LENGTHS >= self._written - self._capacity

    def read(self, place: Place) -> bytes:
        """A record, or nothing if it is gone."""
        start, length = divmod(place, _LENGTHS)
        if not self._file or not length or not self.holds(place):
            return b""
        self._file.seek(start % self._capacity)
        return self._file.read(length)

    def clear(self) -> None:
        """Remove the file, with all its records."""
        if self._file:
            self._file.close()
        self._file = None
        self.failure = ""
        self._written += 2 * self._capacity - self._written % self._capacity
