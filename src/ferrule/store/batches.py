"""Small jobs of one moment share a commit or a round trip."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, Generic, TypeVar

from ferrule.core.store import StoreError

Job = TypeVar("Job")
Connection = TypeVar("Connection")
# Each job, with the future that its caller waits for.
Batch = list[tuple[Job, Future[Any]]]

LARGEST_BATCH = 32


class Batches(Generic[Connection, Job]):
    """A batch takes jobs only while it waits for its thread, so no job waits for company.

    `submit` queues work for the store's thread. There, `run` sets each job's result as soon as it
    is certain. If it raises, the jobs that have no result get that error.
    """

    def __init__(
        self,
        submit: Callable[[Callable[[Connection], None]], Future[None]],
        run: Callable[[Connection, Batch[Job]], None],
    ) -> None:
        self._submit = submit
        self._run = run
        self._open: Batch[Job] | None = None
        self._lock = threading.Lock()

    def add(self, job: Job) -> Future[Any]:
        """Safe from any thread. A job that is cancelled before its batch begins is left out."""
        done: Future[Any] = Future()
        with self._lock:
            if self._open and len(self._open) < LARGEST_BATCH:
                self._open.append((job, done))
                return done
            batch = [(job, done)]
            work = self._submit(functools.partial(self._begin, batch))
            self._open = batch
        work.add_done_callback(functools.partial(self._end, batch))
        return done

    def _begin(self, batch: Batch[Job], connection: Connection) -> None:
        self._close(batch)
        batch[:] = [(job, done) for job, done in batch if done.set_running_or_notify_cancel()]
        if not batch:
            raise CancelledError  # To return would count as a sign that the store works.
        self._run(connection, batch)

    def _end(self, batch: Batch[Job], work: Future[None]) -> None:
        if work.cancelled():
            error: BaseException | None = StoreError("it is closed", "The store is closed.")
        else:
            error = work.exception()
        if error:
            self._close(batch)  # The work may have failed before it began.
            for _, done in batch:
                if done.running() or (not done.done() and done.set_running_or_notify_cancel()):
                    done.set_exception(error)

    def _close(self, batch: Batch[Job]) -> None:
        with self._lock:
            if self._open is batch:
                self._open = None
