"""The changes that can be undone, and the lock under which all changes are made.

The folder holds `format`, `lock`, and a folder for each author with a record for each change. A
record is first written as `pending`, so that the next holder of the lock can tidy up after a crash.
An author's `size` is at least what its records count for. It may be deleted at any time.
"""

import contextlib
import logging
import math
import os
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from ferrule.core import files
from ferrule.core.errors import ToolError
from ferrule.sources.files.writing import disk, location, record
from ferrule.sources.files.writing.change import Change
from ferrule.sources.files.writing.folders import OpenFolder
from ferrule.sources.files.writing.record import Header, Record
from ferrule.wire.errors import brief

log = logging.getLogger("ferrule")

_FORMAT = b"1"
_LOCK_SECONDS = 30
_POLL_SECONDS = 0.005
# A small record counts as this much, which bounds the number of records too.
_LEAST_BYTES = 32 * 1024
# An id is the time at which its change expires, and a random part.
_ID = re.compile(r"[0-9a-f]{8,10}-[0-9a-f]{12}")
_AUTHOR = re.compile(r"[0-9a-f]{32}")
_UNDONE = ".undone"
_SIZE = "size"


class HistoryError(Exception):
    """The history cannot be used. The text is for the operator."""


class History:
    """Every method blocks. All servers that share the folder take turns."""

    def __init__(self, folder: Path, keep_seconds: float, most_bytes: int) -> None:
        self.folder = folder
        self._keep_seconds = keep_seconds
        self._most_bytes = most_bytes
        self._pending = folder / "pending"

    @contextlib.contextmanager
    def locked(self, seconds: float = _LOCK_SECONDS) -> Iterator[None]:
        """Be the only one to change files. Raises HistoryError, or filelock.Timeout."""
        with contextlib.ExitStack() as stack:
            with self._naming_faults():
                location.make_private(self.folder)
                self._has_format()  # A newer history must not even get a lock file.
                lock = filelock.FileLock(self.folder / "lock", mode=0o600)
                stack.enter_context(lock.acquire(seconds, _POLL_SECONDS))
                if not self._has_format():
                    files.replace(self.folder / "format", _FORMAT + b"\n", 0o600)
                self._recover()
            yield

    def tidy(self) -> None:
        """Remove expired records, and what a crash has left. Raises HistoryError."""
        with contextlib.suppress(filelock.Timeout), self.locked(1), self._naming_faults():
            for folder in self.folder.iterdir():
                if _AUTHOR.fullmatch(folder.name) and not self._expire(folder):
                    with contextlib.suppress(OSError):
                        folder.rmdir()

    def find(self, author: str, id: str) -> Record:
        """A change that this author may undo. Raises ToolError for any other."""
        if _ID.fullmatch(id) and expiry_of(id) > time.time():
            file = self.folder / author / id
            if file.with_suffix(_UNDONE).exists():
                raise ToolError(
                    f"Change {id} is already undone. To redo it, undo the change that undid it."
                )
            try:
                return Record(file.read_bytes())
            except FileNotFoundError:
                pass
            except ValueError:
                raise ToolError(f"The record of change {id} is damaged.") from None
        raise ToolError(
            f"There is no change {brief(id)} to undo. Give the id from a tool's result. "
            "Only its author can undo a change, and only until it has expired."
        )

    def make(self, change: Change, author: str) -> str:
        """Record a change, make it, and return its id. The lock must be held."""
        id = f"{math.ceil(time.time() + self._keep_seconds):08x}-{secrets.token_hex(6)}"
        made_folders = disk.missing_folders(change.target)
        data = record.encode(change, id, author, made_folders)
        try:
            with self._naming_faults():
                self._make_room(author, len(data), is_undo=change.undoes is not None)
                self._write_pending(data)
            disk.apply(change, id)
        except (OSError, ToolError, HistoryError):
            disk.remove_empty(made_folders)
            with contextlib.suppress(OSError):
                self._pending.unlink()
            raise
        disk.remove_empty(change.spare_folders)
        with contextlib.suppress(OSError):  # The change is made. `_recover` will try this again.
            self._keep(author, id, change.undoes)
        return id

    def _has_format(self) -> bool:
        try:
            found = (self.folder / "format").read_bytes().strip()
        except FileNotFoundError:
            return False
        if found != _FORMAT:
            raise HistoryError(
                f"The history of changes in {self.folder} has a newer format than this version of "
                "Ferrule knows. Upgrade Ferrule, or set history under [files] to another folder."
            )
        return True

    @contextlib.contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except filelock.Timeout:
            raise
        except OSError as error:
            raise HistoryError(
                f"Cannot keep the history of changes in {self.folder}: {error.strerror}. "
                "Make it a private, writable folder, or set history under [files] to another."
            ) from error

    def _make_room(self, author: str, size: int, is_undo: bool) -> None:
        """No record goes before its time. A full history refuses changes, but not yet undos."""
        folder = self.folder / author
        folder.mkdir(mode=0o700, exist_ok=True)
        needed = max(size, _LEAST_BYTES)
        most = self._most_bytes * (2 if is_undo else 1)
        used = _noted_size(folder)
        if used is None or used + needed > most:
            used = self._expire(folder)
        if used + needed > most:
            raise ToolError(
                "Nothing was changed, because this caller's history of changes is full. Wait until "
                "old changes expire, or ask the operator to raise history_bytes under [files]."
            )
        with open(os.open(folder / _SIZE, os.O_WRONLY | os.O_CREAT, 0o600), "w") as note:
            note.write(f"{used + needed:20}")

    def _expire(self, folder: Path) -> int:
        """Remove an author's expired records, and return how much the others count for."""
        (folder / _SIZE).unlink(missing_ok=True)
        now, used = time.time(), 0
        with os.scandir(folder) as entries:
            for entry in entries:
                id = entry.name.removesuffix(_UNDONE)
                if not _ID.fullmatch(id):
                    continue
                if expiry_of(id) > now:
                    used += max(entry.stat().st_size, _LEAST_BYTES)
                else:
                    os.unlink(entry)
        return used

    def _write_pending(self, data: bytes) -> None:
        with contextlib.closing(OpenFolder(str(self.folder))) as folder:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(folder.open(self._pending.name, flags), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            folder.sync()

    def _keep(self, author: str, id: str, undoes: str | None) -> None:
        """Put the pending record among its author's."""
        folder = self.folder / author
        folder.mkdir(mode=0o700, exist_ok=True)
        if undoes:
            with contextlib.suppress(FileNotFoundError):
                (folder / undoes).replace(folder / (undoes + _UNDONE))
        self._pending.replace(folder / id)
        with contextlib.closing(OpenFolder(str(folder))) as opened:
            opened.sync()

    def _recover(self) -> None:
        """Finish after a process that died while it held the lock."""
        try:
            pending = Record(self._pending.read_bytes())
        except FileNotFoundError:
            return
        except ValueError:
            self._pending.unlink()  # It died before it touched the served folder.
            return
        header = pending.header
        _remove_leftovers(header)
        is_made = _is_made(pending)
        log.warning(
            "A change to %r was interrupted. It %s.",
            header.path,
            f"is complete, and has the id {header.id}" if is_made else "was not made",
        )
        # Kept in any case: a person may have edited the file since, so this may be the only copy.
        self._keep(header.author, header.id, header.undoes if is_made else None)


def expiry_of(id: str) -> int:
    """The time until which a change can be undone."""
    return int(id.partition("-")[0], 16)


def _noted_size(folder: Path) -> int | None:
    """Counting a long history for each change would be slow."""
    try:
        return int((folder / _SIZE).read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _remove_leftovers(header: Header) -> None:
    folder = Path(header.to or header.path).parent
    with contextlib.suppress(OSError):
        (folder / disk.temporary_name(header.id)).unlink()
    with contextlib.suppress(OSError):
        if header.to:
            # A move gives the file its new name first. Take that back if it still has the old one.
            old, new = Path(header.path), Path(header.to)
            # By the listing, since a disk that ignores letter case finds a file under both.
            has_both = all(one.name in os.listdir(one.parent) for one in (old, new))
            status = old.lstat()
            if has_both and os.path.samestat(status, new.lstat()) and status.st_nlink > 1:
                new.unlink()
    disk.remove_empty(header.made_folders)


def _is_made(pending: Record) -> bool:
    path = Path(pending.header.path)
    if pending.after is None:
        return not os.path.lexists(path)
    try:
        return path.is_file() and path.read_bytes() == pending.after
    except OSError:
        return False
