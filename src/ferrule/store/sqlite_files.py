"""Noticing that a SQLite store was deleted or replaced while it is open.

SQLite would go on with the deleted file, while a new worker made another. The two would disagree.
"""

import contextlib
import logging
import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

log = logging.getLogger("ferrule")

_CHECK_SECONDS = 0.02


class OpenFiles:
    """The database and its two side files, as they were when a connection opened them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        files = [Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")]
        self._identities = {file: _identity(file) for file in files}
        self._next_check = 0.0

    def have_moved(self) -> bool:
        """Whether any of them is gone from its place. This looks at most every 20 ms."""
        now = time.monotonic()
        if now < self._next_check:
            return False
        self._next_check = now + _CHECK_SECONDS
        return not all(map(self._is_in_place, self._identities))

    def restore(self, db: sqlite3.Connection) -> None:
        """Put back what the connection can still read. Connect again after this."""
        log.error(
            "The store %s was deleted or replaced while in use. If it is missing, it is written "
            "again from the open file. To start with an empty store, stop every worker first.",
            self._path,
        )
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(self._path.parent):
            if self._is_in_place(self._path) or not self._path.exists():
                self._write_again(db)
            else:
                self._remove_old_files()

    def _write_again(self, db: sqlite3.Connection) -> None:
        """Always a new file: other workers may still write their old log into the old one."""
        with tempfile.NamedTemporaryFile(dir=self._path.parent) as copy:
            with contextlib.closing(sqlite3.connect(copy.name)) as target:
                db.backup(target)
            self._remove_old_files()
            with contextlib.suppress(FileExistsError):  # A new worker was quicker.
                os.link(copy.name, self._path)

    def _remove_old_files(self) -> None:
        """Side files must not be taken for the next database's."""
        for file in filter(self._is_in_place, self._identities):
            file.unlink(missing_ok=True)

    def _is_in_place(self, file: Path) -> bool:
        return _identity(file) == self._identities[file]


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    import fcntl  # Here, because Windows lacks it.

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _identity(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino
