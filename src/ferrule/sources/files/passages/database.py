"""The file that holds an index. It is a cache: anyone may delete it, and it is made again."""

import contextlib
import os
import secrets
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from ferrule.sources.files.passages.store import Store

# Raise it after any change to the tables, the splitter or the terms.
_FORMAT = 3
_KEEP_UNUSED_SECONDS = 30 * 24 * 3600
_BUSY_SECONDS = 0.5
_MOST_IDLE_READERS = 2

# Where an index is kept, in order of preference.
CACHE, TEMPORARY, MEMORY = range(3)
# Python fails to decode an error message of SQLite's that quotes a damaged schema.
SQLITE_ERRORS = (sqlite3.Error, UnicodeDecodeError)


class Database:
    """One opening of an index. One thread uses `writer`, and any thread may use `reading`.

    Raises OSError or one of SQLITE_ERRORS if the place cannot be used.
    """

    def __init__(self, key: str, place: int) -> None:
        self._idle: list[Store] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self._temporary = tempfile.mkdtemp(prefix="ferrule-") if place == TEMPORARY else None
        self._path: Path | None = None
        if place == MEMORY:
            self._uri = f"file:/{secrets.token_hex(8)}?vfs=memdb"
            self.writer = self._open_writer()
            return
        cache = platformdirs.user_cache_path("ferrule", appauthor=False)
        folder = Path(self._temporary or cache).absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = folder / f"passages-{_FORMAT}-{key}.db"
        self._uri = f"{self._path.as_uri()}?mode=rw"
        with _locked(folder):
            try:
                self.writer = self._open_file(self._path)
            except SQLITE_ERRORS as error:
                if not is_damage(error):
                    raise
                _delete(self._path)
                self.writer = self._open_file(self._path)
            self._inode = self._path.stat().st_ino
            _delete_unused(folder, self._path)

    def is_replaced(self) -> bool:
        """Whether the file has been deleted, and perhaps made again by another worker."""
        try:
            return self._path is not None and self._path.stat().st_ino != self._inode
        except OSError:
            return True

    @contextlib.contextmanager
    def reading(self) -> Iterator[Store]:
        """The index as it is at this moment, whatever is written meanwhile."""
        with self._lock:
            store = self._idle.pop() if self._idle else Store(self._connect())
        try:
            with store.snapshot():
                yield store
        finally:
            with self._lock:
                if self._is_closed or len(self._idle) >= _MOST_IDLE_READERS:
                    store.close()
                else:
                    self._idle.append(store)

    def delete(self) -> bool:
        """Remove a damaged file, unless another worker already has. False if it has to stay."""
        if not self._path:
            return True
        try:
            with _locked(self._path.parent):
                if not self.is_replaced():
                    self.close()  # Windows does not delete a file that anyone has open.
                    _delete(self._path)
        except OSError:
            return False
        return True

    def close(self) -> None:
        """Close its connections. One that is in use is closed after that use."""
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()
        self.writer.close()
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)

    def _open_file(self, path: Path) -> Store:
        if not path.exists():
            _delete(path)  # The journal of a deleted file must not be applied to a new one.
            path.touch(mode=0o600)
        os.utime(path)
        return self._open_writer()

    def _open_writer(self) -> Store:
        store = Store(self._connect())
        try:
            store.create()
        except SQLITE_ERRORS:
            store.close()
            raise
        return store

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self._uri,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )


def is_damage(error: Exception) -> bool:
    """Whether the fault is in the file's content, so that a new file would not have it."""
    code = getattr(error, "sqlite_errorcode", None)
    if code is None:  # Not SQLite but Python found it, such as text that is not UTF-8.
        return type(error) in (sqlite3.DatabaseError, sqlite3.OperationalError, UnicodeDecodeError)
    return code & 0xFF in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
        sqlite3.SQLITE_ERROR,
        sqlite3.SQLITE_CONSTRAINT,
    )


def _locked(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / "passages.lock", timeout=10, mode=0o600)


def _delete(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _delete_unused(folder: Path, own: Path) -> None:
    for path in folder.glob("passages-*.db"):
        with contextlib.suppress(OSError):
            if path != own and time.time() - path.stat().st_mtime > _KEEP_UNUSED_SECONDS:
                _delete(path)
