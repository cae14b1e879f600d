"""The SQLite file: its format, and the one thread that talks to it."""

import asyncio
import contextlib
import logging
import os
import queue
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from ferrule.core.store import DEADLINE_SECONDS, Outages, StoreError
from ferrule.store.sqlite_files import OpenFiles

log = logging.getLogger("ferrule")

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

_APPLICATION_ID = int.from_bytes(b"Frul")
_BUSY_SECONDS = 5
# Format N is what the first N entries make. A released entry never changes.
_FORMATS = [
    [
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
        """CREATE TABLE records (
            record TEXT, field TEXT, value BLOB NOT NULL, expires REAL NOT NULL,
            PRIMARY KEY (record, field)
        ) WITHOUT ROWID""",
        "CREATE INDEX records_by_expiry ON records (expires)",
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            origin BLOB NOT NULL, channel TEXT NOT NULL, event BLOB NOT NULL, created REAL NOT NULL
        )""",
        """CREATE TABLE tasks (
            id TEXT NOT NULL UNIQUE, version INTEGER NOT NULL, due REAL, expires REAL NOT NULL,
            data BLOB NOT NULL
        )""",
        "CREATE INDEX tasks_by_due ON tasks (due) WHERE due IS NOT NULL",
        "CREATE INDEX tasks_by_expiry ON tasks (expires)",
    ],
    [
        # Renamed, so that a worker of format 1 which is still running cannot misread a task.
        "ALTER TABLE tasks RENAME TO task_heads",
        "ALTER TABLE task_heads ADD COLUMN suspect INTEGER NOT NULL DEFAULT 0",
        "DROP INDEX tasks_by_due",
        "CREATE INDEX tasks_by_due ON task_heads (suspect, due) WHERE due IS NOT NULL",
        """CREATE TABLE task_parts (
            task TEXT NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (task, name)
        )""",
        """CREATE TRIGGER parts_go_with_their_task AFTER DELETE ON task_heads
        BEGIN DELETE FROM task_parts WHERE task = old.id; END""",
    ],
]


class Database:
    """Runs work on the file's one connection, in order."""

    def __init__(self, path: Path, outages: Outages, migrates: bool = True) -> None:
        self._path = path
        self._migrates = migrates
        self._jobs: queue.SimpleQueue[tuple[Work[Any] | None, Future[Any]]] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._connection: sqlite3.Connection | None = None
        self._chore: tuple[Work[None], float] | None = None
        self._outages = outages
        self._files: OpenFiles | None = None
        self.recoveries = 0

    def submit(self, work: Work[T]) -> Future[T]:
        """The first use must be from the event loop's thread."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="ferrule-store", daemon=True)
            self._thread.start()
        done: Future[T] = Future()
        self._jobs.put((work, done))
        return done

    def repeat(self, chore: Work[None], seconds: float) -> None:
        self._chore = chore, seconds
        self._jobs.put((chore, Future()))

    async def close(self) -> None:
        if self._thread is not None:
            self._thread = self._chore = None
            done: Future[None] = Future()
            self._jobs.put((None, done))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(done), DEADLINE_SECONDS)

    def _serve(self) -> None:
        due, doomed = 0.0, 0
        while True:
            chore = self._chore
            if chore and time.monotonic() >= due:
                due = time.monotonic() + chore[1]
                with contextlib.suppress(StoreError):
                    self._attempt(chore[0])
            try:
                work, done = self._jobs.get(
                    timeout=max(0, due - time.monotonic()) if chore else None
                )
            except queue.Empty:
                continue
            wanted = done.set_running_or_notify_cancel()
            if work is None:
                self._disconnect()
                if wanted:
                    done.set_result(None)
                return
            if wanted:
                began = time.monotonic()
                try:
                    if doomed:
                        doomed -= 1
                        raise StoreError("database is locked", f"{self._path} is locked.")
                    done.set_result(self._attempt(work))
                except Exception as error:
                    if time.monotonic() - began >= _BUSY_SECONDS:
                        # What queued up behind a lock would each wait as long again.
                        doomed = self._jobs.qsize()
                    done.set_exception(error)

    def _attempt(self, work: Work[T]) -> T:
        try:
            result = work(self._connected())
        except (sqlite3.Error, OSError) as error:
            # Starting afresh next time also drops any half-done transaction.
            self._disconnect()
            cause = getattr(error, "strerror", None) or str(error)
            raise self._outages.begin(cause, _cannot_use(self._path, cause)) from None
        self.recoveries += self._outages.end()
        return result

    def _connected(self) -> sqlite3.Connection:
        if self._connection and self._files and self._files.have_moved():
            self._files.restore(self._connection)
            self._disconnect()
            self.recoveries += 1
        if not self._connection:
            self._connection = _connect(self._path, self._migrates)
            if sys.platform != "win32":  # There, an open file cannot be deleted or replaced.
                self._files = OpenFiles(self._path)
        return self._connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


def problem_with(path: Path) -> str | None:
    """Why a file that exists cannot be the store, or None. It is only read."""
    # Unless a server has the file open, reading must not leave side files behind.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as db:
            _format(db)
    except sqlite3.Error as error:
        return _cannot_use(path, str(error))
    return None


def _cannot_use(path: Path, cause: str) -> str:
    return f"Cannot use the store {path}: {cause}. Fix that, or use another store."


def _connect(path: Path, migrates: bool) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < (3, 35):
        raise sqlite3.DatabaseError(
            f"it needs SQLite 3.35, and Python has {sqlite3.sqlite_version}"
        )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The file holds the sealing key. SQLite gives its side files the same mode.
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
    try:
        found = _format(db)
        if found == 0 or (migrates and found < len(_FORMATS)):
            _migrate(db)
            if found:
                log.warning("The store %s is converted, and an older Ferrule cannot open it", path)
        _use_wal(db)
        db.execute("PRAGMA synchronous = NORMAL")
        _format(db)  # A read, which opens the side files.
    except BaseException:
        db.close()
        raise
    return db


def _format(db: sqlite3.Connection) -> int:
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database")
    if version > len(_FORMATS):
        raise sqlite3.DatabaseError(
            f"a newer Ferrule wrote it in format {version}, and this one reads up to "
            f"{len(_FORMATS)}, so upgrade Ferrule"
        )
    return int(version)


def _migrate(db: sqlite3.Connection) -> None:
    db.execute("BEGIN IMMEDIATE")
    for statements in _FORMATS[_format(db) :]:  # Another worker may have been quicker.
        for statement in statements:
            db.execute(statement)
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(_FORMATS)}")
    db.execute("COMMIT")


def _use_wal(db: sqlite3.Connection) -> None:
    # Workers that start together race here, and this pragma does not wait its turn.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
