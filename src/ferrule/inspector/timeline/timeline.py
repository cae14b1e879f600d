"""The traffic of a session or a file: a row in memory for each exchange, and records on disk."""

from collections import deque
from collections.abc import Collection
from pathlib import Path

from ferrule.inspector.timeline import rows
from ferrule.inspector.timeline.pairing import Pairing
from ferrule.inspector.timeline.rows import Row
from ferrule.inspector.timeline.spool import Place, Spool
from ferrule.replay.secrets import hide_in_texts
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json

MOST_ROWS = 200_000
MOST_BYTES = 512 * 1024 * 1024
# A trace's messages nest up to 200 levels, within their record.
NESTING = 210

_MOST_CONNECTIONS = 5000
_MOST_CALLERS = 1000
_DROPS_PER_SWEEP = 20_000
_LONGEST_BATCH = 1000
_LONGEST_JUNK = 2000


class Timeline:
    """Takes trace records and audit records. Past its limits, it drops the oldest rows."""

    def __init__(self, most_rows: int = MOST_ROWS, most_bytes: int = MOST_BYTES) -> None:
        self.rows: deque[Row] = deque()
        # Grows with each change.
        self.version = 0
        self.dropped = 0
        self.is_audit = False
        self.callers: set[str] = set()
        self.spool = Spool(most_bytes)
        # What a server was given, and may repeat. The page shows them, but an export does not.
        self.secrets: Collection[str] = ()
        # The file that is followed, what last happened to it, and the part that has been read.
        self.path: Path | None = None
        self.file_event = ""
        self.share_read = 1.0
        self._most_rows = most_rows
        self._last_number = 0
        self._is_sweep_due = False
        self._connections: dict[str, Pairing] = {}

    def add(self, record: Json) -> None:
        """Take one trace record. This is a Client's `trace`."""
        pairing = self._pairing(rows.label(record.get("connection")))
        for one in _unbatched(record):
            pairing.add(one, self._store(one))
        if self._is_sweep_due:
            self._is_sweep_due = False
            for other in self._connections.values():
                other.forget_dropped()

    def add_line(self, line: bytes) -> None:
        """Take one line of a file, whatever it holds."""
        try:
            record = messages.decode(line, NESTING)
        except ProtocolError:
            record = None
        if rows.is_trace_record(record):
            self.add(record)
        elif rows.is_audit_record(record):
            self._add_audit(record)
        else:
            text = line[:_LONGEST_JUNK].decode("utf-8-sig", errors="replace").strip()
            row = Row("junk", name=rows.label(text), status="invalid", size=len(line))
            row.places = (self.spool.append(text.encode() + b"\n"),)
            self._note_change(row)

    def records(self, row: Row) -> list[Json]:
        """A row's records, in their order. A line that was no record comes as `{"line": text}`."""
        found = []
        for data in filter(None, map(self.spool.read, row.places)):
            if row.kind == "junk" and not row.sender:
                found.append({"line": data.decode().strip()})
            else:
                found.append(messages.decode(data, NESTING))
        return found

    def exported(self, place: Place) -> bytes:
        """A record's line, without `secrets` and without the passwords and keys in its URLs."""
        data = self.spool.read(place)
        lines = (line for secret in self.secrets for line in secret.splitlines())
        if b"://" not in data and not any(messages.encode(line)[1:-1] in data for line in lines):
            return data
        try:
            record = messages.decode(data, NESTING)
        except ProtocolError:
            text: str = hide_in_texts(data.decode(), self.secrets)
            return text.encode()
        return messages.encode(hide_in_texts(record, self.secrets)) + b"\n"

    def clear(self) -> None:
        """Forget all rows. A file that is followed does not change."""
        for row in self.rows:
            row.places = ()
        self.rows.clear()
        self.callers.clear()
        self.spool.clear()
        self._connections.clear()
        self.dropped = 0
        self.file_event = ""
        self.version += 1

    def close(self) -> None:
        """Release the temporary file."""
        self.clear()

    def _add_audit(self, record: Json) -> None:
        row = rows.audit_row(record)
        row.places = (self._store(record),)
        self.is_audit = True
        if row.sender and len(self.callers) < _MOST_CALLERS:
            self.callers.add(row.sender)
        self._note_change(row)

    def _store(self, record: Json) -> Place:
        # Encoded anew, so that a search need not know how the file escaped its text.
        return self.spool.append(messages.encode(record) + b"\n")

    def _pairing(self, connection: str) -> Pairing:
        """The connections that were used last are remembered."""
        pairing = self._connections.pop(connection, None) or Pairing(self._note_change)
        self._connections[connection] = pairing
        if len(self._connections) > _MOST_CONNECTIONS:
            del self._connections[next(iter(self._connections))]
        return pairing

    def _note_change(self, row: Row) -> None:
        self.version += 1
        row.version = self.version
        if not row.number:
            self._last_number += 1
            row.number = self._last_number
            self.rows.append(row)
        while self.rows and self._is_over_limit():
            self.rows.popleft().places = ()
            self.dropped += 1
            if self.dropped % _DROPS_PER_SWEEP == 0:
                self._is_sweep_due = True

    def _is_over_limit(self) -> bool:
        return len(self.rows) > self._most_rows or not self.spool.holds(self.rows[0].places[0])


def _unbatched(record: Json) -> list[Json]:
    """A record for each message of a batch. `batch` says how many there were."""
    batch = record.get("message")
    if not isinstance(batch, list) or not 0 < len(batch) <= _LONGEST_BATCH:
        return [record]
    shared = {
        name: record[name] for name in ("time", "from", "connection", "exchange") if name in record
    }
    return [shared | {"batch": len(batch), "message": message} for message in batch]
