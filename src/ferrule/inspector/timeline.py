"""The traffic of a session."""

from collections import deque

from ferrule.wire.messages import Json


class Timeline:
    """Keeps the newest trace records."""

    def __init__(self) -> None:
        self.records: deque[Json] = deque(maxlen=1000)

    def add(self, record: Json) -> None:
        """Take one trace record. This is a Client's `trace`."""
        self.records.append(record)

    def close(self) -> None:
        """Release what was kept."""
        self.records.clear()
