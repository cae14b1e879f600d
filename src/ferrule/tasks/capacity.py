"""Which tasks a worker may begin. No I/O.

A task that was interrupted again and again is a suspect: it may be what kills its workers. Suspects
run apart from ordinary tasks, in ever smaller groups, until each records a step or ends.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ferrule.registry.entry import ToolEntry
from ferrule.tasks.record import Task
from ferrule.tasks.settings import Settings

# The longest that ordinary tasks are held back for one suspect.
HOLD_BACK_SECONDS = 30
# After this long, a task begins even beside ordinary ones, or on a worker that lacks its tool.
LONGEST_WAIT_SECONDS = 120


@dataclass
class Slot:
    """The part of a worker that one running task takes."""

    needs_thread: bool
    # For a suspect, the most that may run together.
    group_size: int | None
    began: float


class Capacity:
    """A worker's spare capacity at one moment. `add` uses some of it up."""

    def __init__(
        self,
        settings: Settings,
        slots: list[Slot],
        places: int,
        lost_threads: int,
        find_tool: Callable[[str], ToolEntry | None],
    ) -> None:
        """`lost_threads` are those in which a cancelled task has not stopped."""
        self.places = places
        self._settings = settings
        self._slots = slots
        self._threads = settings.concurrency - lost_threads
        self._find_tool = find_tool

    def accepts(self, task: Task) -> bool:
        """Whether a queued task could begin here now."""
        tool = self._find_tool(task.params["name"])
        if self.places <= 0 or not self.accepts_when_empty(task):
            return False
        if tool and tool.needs_thread and not self._has_free_thread():
            return False
        size = self._settings.group_size(task.attempts)
        if size is None:
            return not any(_is_young(one) for one in self._slots if one.group_size)
        sizes = [one.group_size for one in self._slots if one.group_size]
        has_ordinary = len(sizes) < len(self._slots)
        return len(sizes) < min([size, *sizes]) and (_has_waited_long(task) or not has_ordinary)

    def accepts_when_empty(self, task: Task) -> bool:
        """Whether a queued task could begin here if nothing else ran."""
        tool = self._find_tool(task.params["name"])
        if tool is None:
            return _has_waited_long(task)
        return not tool.needs_thread or self._threads > 0

    def add(self, task: Task) -> Slot:
        """Count a task whose run has just been added to its attempts."""
        tool = self._find_tool(task.params["name"])
        size = self._settings.group_size(task.attempts - 1)
        slot = Slot(bool(tool and tool.needs_thread), size, time.monotonic())
        self._slots.append(slot)
        self.places -= 1
        return slot

    def may_empty_soon(self) -> bool:
        """Whether it is worth taking nothing, so that a waiting suspect can have this worker."""
        return all(map(_is_young, self._slots))

    def _has_free_thread(self) -> bool:
        return sum(one.needs_thread for one in self._slots) < self._threads


def _has_waited_long(task: Task) -> bool:
    return time.time() - task.updated > LONGEST_WAIT_SECONDS


def _is_young(slot: Slot) -> bool:
    return time.monotonic() - slot.began < HOLD_BACK_SECONDS
