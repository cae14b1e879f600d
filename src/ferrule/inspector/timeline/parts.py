"""A row's records, sorted into what its details show."""

from dataclasses import dataclass, field

from ferrule.inspector.timeline.rows import Row
from ferrule.wire.messages import Json


@dataclass
class Parts:
    """Each list holds whole records, in their order."""

    # What began the row, with its HTTP request line.
    sent: list[Json] = field(default_factory=list)
    # What came of it: the HTTP status, the reply, or why there is none.
    received: list[Json] = field(default_factory=list)
    notifications: list[Json] = field(default_factory=list)


def parts_of(row: Row, records: list[Json]) -> Parts:
    """Sort the records of a row."""
    parts = Parts()
    for record in records:
        message = record.get("message")
        has_method = isinstance(message, dict) and "method" in message
        if row.kind not in ("request", "notification", "http"):
            parts.sent.append(record)
        elif row.kind == "request" and has_method and "id" not in record["message"]:
            parts.notifications.append(record)
        elif has_method or ("http" in record and record["from"] == "client"):
            parts.sent.append(record)
        else:
            parts.received.append(record)
    return parts
