"""Tasks as a store knows them: a small head that changes, and parts that are written once."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol


class TaskWrite(NamedTuple):
    """One atomic write to a task. Times are seconds from now."""

    head: bytes
    # When a worker should look at it. None is never.
    due_in: float | None
    keep: float
    # Parts to add, by name.
    parts: Mapping[str, bytes] = {}
    deletes_parts: bool = False
    # It waits in a second queue, so that it can be found among many ordinary tasks.
    is_suspect: bool = False


class TaskChange(NamedTuple):
    """A write, and the condition on which it is made."""

    id: str
    # The head that the task must still have. None for a new task.
    old: bytes | None
    write: TaskWrite
    # A new task is refused if this many have a due time already.
    backlog: int = 0


class TaskTable(Protocol):
    """Every method blocks. Heads and parts are opaque to the store."""

    def get(self, id: str) -> bytes | None:
        """A task's head."""

    def parts(self, id: str) -> dict[str, bytes]:
        """All of a task's parts."""

    def write(self, change: TaskChange) -> bool:
        """Add or change a task. False if the condition does not hold."""

    def has_due(self) -> bool:
        """Whether any task is due, in either queue."""

    def take_due(self, most: int, postpone: float, suspects: bool = False) -> list[str]:
        """The tasks that have been due the longest. They are postponed, so no other takes them."""
