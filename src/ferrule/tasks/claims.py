"""Taking due tasks from the store. This blocks, and runs in the store's own thread."""

import secrets
from collections.abc import Collection

from ferrule.core.task_table import TaskTable
from ferrule.tasks import storage
from ferrule.tasks.capacity import Capacity, Slot
from ferrule.tasks.record import Task
from ferrule.tasks.settings import Settings
from ferrule.wire.errors import INTERNAL_ERROR, ProtocolError


class Claims:
    """One look at the store. What it has found stays here, even if the store then fails."""

    def __init__(
        self, capacity: Capacity, own_leases: Collection[str | None], settings: Settings
    ) -> None:
        # Each with its head as it is now stored.
        self.claimed: list[tuple[Task, bytes, Slot]] = []
        # Those that must not run again, and have now failed.
        self.failed: list[Task] = []
        # False once it is known that no task is waiting for this worker.
        self.may_have_more = True
        self._capacity = capacity
        self._own_leases = own_leases
        self._settings = settings

    def look(self, table: TaskTable) -> None:
        """Claim as much as there is room for, suspects first."""
        left = self._take_queue(table, suspects=True)
        if any(map(self._capacity.accepts_when_empty, left)) and self._capacity.may_empty_soon():
            return
        left += self._take_queue(table, suspects=False)
        self.may_have_more = bool(left) or self._capacity.places <= 0

    def _take_queue(self, table: TaskTable, suspects: bool) -> list[Task]:
        """Returns the tasks that had to be left to other workers."""
        ids = table.take_due(max(self._capacity.places, 0), self._settings.lease, suspects)
        return [task for id in ids if (task := self._take(table, id))]

    def _take(self, table: TaskTable, id: str) -> Task | None:
        """Returns the task if it had to be left."""
        settings = self._settings
        declined: list[Task] = []

        def claim(task: Task) -> bool:
            if task.status != "working" or task.lease in self._own_leases:
                return False
            if task.lease and not task.rerun:
                task.end(not_rerun())
            elif task.attempts >= settings.attempts:
                task.end(_out_of_attempts(task.attempts))
            elif self._capacity.accepts(task):
                task.lease = new_lease()
                task.attempts += 1
            else:
                declined.append(task)
                return False
            return True

        head = storage.amend(table, id, claim, settings)
        if declined:
            storage.put_back(table, id, declined[0].updated, settings)
            return declined[0]
        if head:
            task = storage.decode_head(head)
            if task.is_over:
                self.failed.append(task)
            elif storage.make_whole(table, task):
                self.claimed.append((task, head, self._capacity.add(task)))
        return None


def new_lease() -> str:
    """A name for one run of a task."""
    return secrets.token_hex(8)


def not_rerun() -> ProtocolError:
    """The error of an interrupted task whose tool has `rerun=False`."""
    return _interrupted("and its tool does not allow a rerun")


def _out_of_attempts(attempts: int) -> ProtocolError:
    times = "once" if attempts == 1 else f"{attempts} times"
    return _interrupted(f"{times} without finishing a step (tasks.attempts)")


def _interrupted(why: str) -> ProtocolError:
    return ProtocolError(
        INTERNAL_ERROR, f"The task was interrupted {why}. It may have run in part."
    )
