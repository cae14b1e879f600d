"""One run's right to write to its task."""

import concurrent.futures
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ferrule.core.store import Store, StoreError
from ferrule.core.task_table import TaskTable
from ferrule.tasks import storage
from ferrule.tasks.record import Task
from ferrule.tasks.settings import Settings
from ferrule.wire.messages import Json

_RETRY_SECONDS = 0.5

_Change = Callable[[Task], None]


class _Snapshot(NamedTuple):
    """What a write will have stored."""

    began: float
    progress: Json | None
    steps: dict[str, bytes]


class Lease:
    """Every write checks that the task still names this lease, so a stale run changes nothing.

    Safe from any thread. `on_lost` and `on_progress` may be called from any.
    """

    def __init__(
        self,
        task: Task,
        head: bytes,
        store: Store,
        settings: Settings,
        on_lost: Callable[[], None],
        on_progress: Callable[[], None],
    ) -> None:
        self.progress: Json | None = task.progress
        # Asks the run to stop at its next step.
        self.is_stopping = False
        self.is_over = False
        self.has_saved_a_step = False
        self._id = task.id
        self._token = task.lease
        # The head as this lease last stored it, so that a write need not read it first.
        self._head: bytes | None = head
        self._store = store
        self._settings = settings
        self._on_lost = on_lost
        self._on_progress = on_progress
        self._known_steps = set(_steps_in(task.state))
        self._unsaved_steps: dict[str, bytes] = {}
        self._saved_progress = task.progress
        self._confirmed = time.monotonic()
        self._renewal: concurrent.futures.Future[bool] | None = None

    def is_held(self) -> bool:
        """False if the process has stalled for so long that another may have taken over."""
        return not self.is_over and time.monotonic() - self._confirmed < self._settings.lease

    def ended_task(self) -> Task | None:
        """The task as it is stored, if this lease has ended it."""
        head = self._head
        task = storage.decode_head(head) if head else None
        return task if task and task.is_over else None

    def add_step(self, key: str, step: Json) -> None:
        """Have the next write record a step."""
        name, data = storage.step_part(key, step)
        self._unsaved_steps[name] = data
        self._known_steps.add(key)

    def without_known_steps(self, state: Any) -> Any:
        """A journal's state, less the steps that are stored or about to be."""
        steps = _steps_in(state)
        if not steps:
            return state
        return {**state, "steps": {key: steps[key] for key in steps.keys() - self._known_steps}}

    def save(self) -> concurrent.futures.Future[bool]:
        """Store the added steps, and renew if needed. The result is False if the run must stop."""
        return self._submit(None)

    def confirm(self) -> concurrent.futures.Future[bool]:
        """Renew the lease now. The result is False if the task was cancelled or taken over."""
        return self.write(lambda task: None)

    def renew_if_due(self) -> None:
        """Renew the lease before it runs out, and store any new progress."""
        is_due = time.monotonic() - self._confirmed > self._settings.lease / 4
        is_free = not self._renewal or self._renewal.done()
        if is_free and not self.is_over and (is_due or self.progress is not self._saved_progress):
            self._renewal = self.write(lambda task: None)

    def write(self, change: _Change) -> concurrent.futures.Future[bool]:
        """Change the task. The result is False if another run has it now."""
        return self._submit(change)

    def _submit(self, change: _Change | None) -> concurrent.futures.Future[bool]:
        """Without a change, nothing is written if all is saved already."""
        done: concurrent.futures.Future[bool] = concurrent.futures.Future()
        done.set_running_or_notify_cancel()
        if self.is_over:
            done.set_result(False)
        elif change is None and self._is_saved():
            done.set_result(True)
        else:
            try:
                self._write_over_last_head(change, done)
            except Exception as error:
                done.set_exception(error)
        return done

    def _write_over_last_head(
        self, change: _Change | None, done: concurrent.futures.Future[bool]
    ) -> None:
        """The store refuses this if the task has changed meanwhile. It is then read first."""
        # A second write over the same head would only be refused.
        head, self._head = self._head, None
        snapshot = self._snapshot()
        fenced = self._fenced(change, snapshot)
        planned = head and storage.amendment(head, fenced, self._settings, snapshot.steps)
        if not planned:
            self._attempt(change, done)
            return

        def settle(attempt: concurrent.futures.Future[bool]) -> None:
            if attempt.exception() or not attempt.result():
                self._attempt(change, done)
            else:
                self._note_written(planned.write.head, snapshot)
                done.set_result(True)

        self._store.write_task(planned).add_done_callback(settle)

    def _read_and_write(self, table: TaskTable, change: _Change | None) -> bool:
        if change is None and self._is_saved():
            return True
        snapshot = self._snapshot()
        fenced = self._fenced(change, snapshot)
        head = storage.amend(table, self._id, fenced, self._settings, snapshot.steps)
        if not head:
            self.is_over = True
            self._on_lost()
            return False
        self._note_written(head, snapshot)
        return True

    def _is_saved(self) -> bool:
        return not self._unsaved_steps and self.is_held()

    def _snapshot(self) -> _Snapshot:
        return _Snapshot(time.monotonic(), self.progress, self._unsaved_steps.copy())

    def _fenced(self, change: _Change | None, snapshot: _Snapshot) -> Callable[[Task], bool]:
        def fenced(task: Task) -> bool:
            if task.lease != self._token:
                return False
            if snapshot.steps:
                task.attempts = 1
            # Always the newest, so that writes which overtake each other cannot go backwards.
            task.progress = self.progress
            if change:
                change(task)
            return True

        return fenced

    def _note_written(self, head: bytes, snapshot: _Snapshot) -> None:
        self._head = head
        for name in snapshot.steps:
            self._unsaved_steps.pop(name, None)
            self.has_saved_a_step = True
        self._confirmed = max(self._confirmed, snapshot.began)
        if snapshot.progress is not self._saved_progress:
            self._saved_progress = snapshot.progress
            self._on_progress()

    def _attempt(self, change: _Change | None, done: concurrent.futures.Future[bool]) -> None:
        """Retries for as long as the store is away: a finished step is worth waiting for."""

        def settle(attempt: concurrent.futures.Future[bool]) -> None:
            error = attempt.exception()
            if isinstance(error, StoreError):
                timer = threading.Timer(_RETRY_SECONDS, self._attempt, (change, done))
                timer.daemon = True
                timer.start()
            elif error:
                done.set_exception(error)
            else:
                done.set_result(attempt.result())

        if self.is_over:
            done.set_result(False)
        else:
            writing = self._store.with_tasks(lambda table: self._read_and_write(table, change))
            writing.add_done_callback(settle)


def _steps_in(state: Any) -> Json:
    steps: Json = state.get("steps", {}) if isinstance(state, dict) else {}
    return steps
