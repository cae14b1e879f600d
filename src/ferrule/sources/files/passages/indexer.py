"""The threads that keep one index in step with its folders."""

import collections
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from ferrule.sources.files.passages.database import (
    CACHE,
    MEMORY,
    SQLITE_ERRORS,
    Database,
    is_damage,
)
from ferrule.sources.files.passages.store import is_busy
from ferrule.sources.files.passages.updates import Job, Updater
from ferrule.sources.files.scanner import is_showable
from ferrule.sources.files.tree import Parts, Tree

log = logging.getLogger("ferrule")

# A job's turn. Each turn is one transaction.
_TURN_SECONDS = 0.2
# A server whose callers never search works no longer than this.
_UNASKED_SECONDS = 30
# Searches wait this long, in all, for a new index.
_PATIENCE_SECONDS = 3
# A search has all files checked again after this long, since a network drive announces nothing.
_RECHECK_SECONDS = 60
_UNWATCHED_RECHECK_SECONDS = 1
# More changes than this are found by checking all files.
_MOST_CHANGES = 5000
_MOST_JOBS = 16
_MOST_REBUILDS = 3


class Indexer:
    """It starts at once. Every method is safe from any thread.

    `on_progress` is called in its thread, whenever the index may have changed.
    """

    def __init__(
        self, tree: Tree, encoding: str, key: str, on_progress: Callable[[], None]
    ) -> None:
        # None until it is open, and while it is being replaced.
        self.database: Database | None = None
        self._tree = tree
        self._encoding = encoding
        self._key = key
        self._on_progress = on_progress
        self._stopping = threading.Event()
        self._watch_began = threading.Event()
        self._recheck_seconds = _RECHECK_SECONDS
        # It guards all below.
        self._state = threading.Condition()
        self._changed: set[Parts] = set()
        self._has_jobs = False
        self._is_caught_up = False
        self._fault: Exception | None = None
        self._checked_at = time.monotonic()
        self._needs_recheck = False
        self._was_asked = False
        self._patient_until: float | None = None
        self._threads = [
            threading.Thread(target=work, name="ferrule-index", daemon=True)
            for work in (self._watch, self._run)
        ]
        for thread in self._threads:
            thread.start()

    def prepare_for_search(self) -> bool:
        """Have the index brought up to date, wait a moment for that, and say whether it is."""
        with self._state:
            now = time.monotonic()
            self._was_asked = True
            if self.database and self.database.is_replaced():
                self.report_fault(self.database, FileNotFoundError())
            if self._is_caught_up and now - self._checked_at > self._recheck_seconds:
                self._checked_at = now
                if self._recheck_seconds == _RECHECK_SECONDS:
                    self._needs_recheck = True
                else:
                    self._changed.add(())
            self._state.notify_all()
            if not self._is_complete:
                self._patient_until = self._patient_until or now + _PATIENCE_SECONDS
                self._state.wait_for(
                    lambda: self._is_complete or self._stopping.is_set(), self._patient_until - now
                )
            return self._is_complete

    def report_changes(self, places: Iterable[Parts]) -> None:
        """Have some files or folders read again."""
        with self._state:
            self._changed.update(places)
            if len(self._changed) > _MOST_CHANGES:
                self._changed = {()}
            self._state.notify_all()

    def report_fault(self, database: Database, error: Exception) -> None:
        """Have the index opened again, and rebuilt if the error shows damage."""
        with self._state:
            if database is self.database:
                self._fault = error
                self._state.notify_all()

    def stop(self) -> None:
        """Ask its threads to end. What is indexed so far is kept."""
        with self._state:
            self._stopping.set()
            self._state.notify_all()

    def join(self, seconds: float) -> bool:
        """Wait for its threads to end, and say whether they have."""
        for thread in self._threads:
            thread.join(seconds)
        return not any(thread.is_alive() for thread in self._threads)

    @property
    def _is_complete(self) -> bool:
        """Whether every file and every known change is in the index."""
        return self._is_caught_up and not (self._changed or self._has_jobs or self._fault)

    def _run(self) -> None:
        place = CACHE
        failures = 0
        while not self._stopping.is_set():
            database = None
            try:
                database = Database(self._key, place)
                self._work(database)
            except (OSError, *SQLITE_ERRORS) as error:
                failures = 1 if self._is_caught_up else failures + 1
                is_replaced = database and database.is_replaced()
                is_curable = is_replaced or is_damage(error) or is_busy(error)
                if database and is_damage(error):
                    log.warning("The index of passages is damaged, and is rebuilt: %s", error)
                    is_curable = database.delete()
                if not is_curable or failures > _MOST_REBUILDS:
                    log.warning(
                        "Cannot keep the index of passages on disk: %s. It will be rebuilt at "
                        "each start. Make the cache folder writable. On Linux, XDG_CACHE_HOME "
                        "moves it.",
                        error,
                    )
                    self._stopping.wait(_RECHECK_SECONDS if place == MEMORY else 0)
                    place = min(place + 1, MEMORY)
            finally:
                with self._state:
                    self.database = self._fault = None
                    self._is_caught_up = False
                if database:
                    database.close()

    def _work(self, database: Database) -> None:
        """Changes take turns with the check of all files, so that neither waits for the other."""
        self.database = database
        self._watch_began.wait()  # Otherwise an edit could fall between the check and the watch.
        updater = Updater(self._tree, self._encoding, database.writer)
        check: Job | None = updater.update(())
        jobs = collections.deque[Job]()
        worked = 0.0
        while True:
            with self._state:
                while not (self._stopping.is_set() or self._fault):
                    has_work = check or jobs or self._changed or self._needs_recheck
                    if has_work and (self._was_asked or worked < _UNASKED_SECONDS):
                        break
                    self._state.wait()
                if self._stopping.is_set():
                    return
                if self._fault:
                    raise self._fault
                if self._changed and len(jobs) < _MOST_JOBS:
                    jobs.appendleft(_update_each(updater, self._changed))
                    self._changed = set()
                    self._has_jobs = True
                if self._needs_recheck:
                    check = check or updater.update(())
                    self._needs_recheck = False
            began = time.monotonic()
            if jobs and _take_turn(job := jobs.popleft()):
                jobs.append(job)
            if check and not _take_turn(check):
                check = None
            database.writer.commit()
            worked += time.monotonic() - began
            self._end_turn(is_checking=check is not None, has_jobs=bool(jobs))

    def _end_turn(self, is_checking: bool, has_jobs: bool) -> None:
        with self._state:
            self._has_jobs = has_jobs
            self._is_caught_up |= not is_checking
            if is_checking:
                self._checked_at = time.monotonic()
            if self._is_complete:
                self._patient_until = None
            self._state.notify_all()
        self._on_progress()

    def _watch(self) -> None:
        try:
            while not self._stopping.is_set():
                self._watch_until_replaced()
        except (OSError, RuntimeError) as error:
            log.warning("Cannot watch for edits, so searches will check all files: %s", error)
            self._recheck_seconds = _UNWATCHED_RECHECK_SECONDS
        finally:
            self._watch_began.set()

    def _watch_until_replaced(self) -> None:
        """A watch stays with a folder that is moved or deleted, so its successor needs another."""
        tops = self._tree.tops()
        inodes = _inodes(tops)
        has_gap = self._watch_began.is_set()
        try:
            for changed, deleted in self._batches(list(inodes)):
                self._watch_began.set()
                if has_gap:
                    self.report_changes([()])
                    has_gap = False
                if places := [place for path in changed for place in self._places_of(path)]:
                    self.report_changes(places)
                # A new folder may be given the inode of a deleted one.
                if _inodes(tops) != inodes or not deleted.isdisjoint(tops):
                    return
        except FileNotFoundError:
            if _inodes(tops) == inodes:
                raise

    def _batches(self, folders: list[str]) -> Iterator[tuple[set[str], set[str]]]:
        """The paths that changed, and those of them that were deleted. Both are often empty."""
        import watchfiles

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        for batch in watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=300,
            stop_event=self._stopping,
            rust_timeout=50,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            deleted = {path for kind, path in batch if kind == watchfiles.Change.deleted}
            yield {path for _, path in batch}, deleted

    def _places_of(self, path: str) -> list[Parts]:
        # A change may be announced under the name of a link to its folder.
        folder, name = os.path.split(path)
        places = self._tree.places_of(os.path.join(os.path.realpath(folder), name))
        return [one for one in places if is_showable("".join(one)) and self._tree.allows(one, True)]


def _inodes(folders: list[str]) -> dict[str, int]:
    """The inode of each folder that exists."""
    inodes = {}
    for folder in folders:
        with contextlib.suppress(OSError):
            inodes[folder] = os.stat(folder).st_ino
    return inodes


def _update_each(updater: Updater, places: set[Parts]) -> Job:
    for place in places:
        yield from updater.update(place)


def _take_turn(job: Job) -> bool:
    """Whether there is more to do."""
    deadline = time.monotonic() + _TURN_SECONDS
    return any(time.monotonic() > deadline for _ in job)
