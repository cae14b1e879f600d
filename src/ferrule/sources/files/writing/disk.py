"""Making a change on disk, so that a crash at any moment leaves the old file or the new one."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ferrule.core import files
from ferrule.core.errors import ToolError
from ferrule.sources.files.tree import TEMPORARY_PREFIX
from ferrule.sources.files.writing.change import LARGEST_BYTES, Attributes, Change, Place
from ferrule.sources.files.writing.folders import OpenFolder, folder_of

_ACCESS_LIST = "system.posix_acl_access"


class Snapshot(NamedTuple):
    """A file as it was read."""

    data: bytes
    attributes: Attributes
    # Over 1 if it has hard links.
    name_count: int


def read(place: Place) -> Snapshot:
    """A file that is about to be changed. Raises ToolError if it must not be."""
    with folder_of(place) as folder:
        return _read(folder, place)


def missing_folders(place: Place) -> list[str]:
    """The folders that a file at this place would need, the outermost first."""
    above = (os.path.join(place.root, *place.inner[:end]) for end in range(1, len(place.inner)))
    return [folder for folder in above if not os.path.lexists(folder)]


def remove_empty(folders: Sequence[str]) -> None:
    """Remove those of some nested folders that hold nothing."""
    for folder in reversed(folders):
        if os.path.realpath(folder) == folder:
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def temporary_name(id: str) -> str:
    """The name under which a change writes, beside its target."""
    return TEMPORARY_PREFIX + id


def apply(change: Change, id: str) -> None:
    """Make a change, unless another program has changed the file since it was planned."""
    name = change.place.inner[-1]
    with folder_of(change.place, makes_missing=change.before is None) as folder:
        if change.to:
            _move(change, folder, id)
        elif change.after is None:
            _if_unchanged(folder, change, lambda: folder.remove(name))
        else:
            with _written(folder, change, id) as temporary:
                if change.before is None:
                    folder.rename(temporary, folder, name)
                else:
                    _if_unchanged(folder, change, lambda: folder.replace(temporary, folder, name))
        folder.sync()


def _move(change: Change, folder: OpenFolder, id: str) -> None:
    name, new_name = change.place.inner[-1], change.target.inner[-1]
    with folder_of(change.target, makes_missing=True) as other:
        old, found = folder.status(name), other.status(new_name)
        if old and found and os.path.samestat(old, found) and new_name not in other.names():
            # To this disk, the two spellings are one name.
            _if_unchanged(folder, change, lambda: folder.replace(name, other, new_name))
            return
        try:
            _if_unchanged(folder, change, lambda: folder.rename(name, other, new_name))
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _move_between_disks(change, folder, other, id)
        other.sync()


def _move_between_disks(change: Change, folder: OpenFolder, other: OpenFolder, id: str) -> None:
    new_name = change.target.inner[-1]
    with _written(other, change, id) as temporary:
        other.rename(temporary, other, new_name)
    other.sync()
    try:
        _if_unchanged(folder, change, lambda: folder.remove(change.place.inner[-1]))
    except (OSError, ToolError):
        if folder.status(change.place.inner[-1]):
            other.remove(new_name)
            raise


def _read(folder: OpenFolder, place: Place) -> Snapshot:
    name = place.inner[-1]
    with open(folder.open(name, os.O_RDONLY), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{place.path} is not a plain file.")
        if not status.st_mode & 0o222 or not folder.may_write(name):
            raise ToolError(f"{place.path} is read-only. Its owner must make it writable first.")
        if status.st_size > LARGEST_BYTES:
            raise too_large(place)
        attributes = Attributes(
            stat.S_IMODE(status.st_mode),
            status.st_uid,
            status.st_gid,
            status.st_mtime_ns,
            _extended_attributes(file.fileno()),
        )
        return Snapshot(file.read(), attributes, status.st_nlink)


def too_large(place: Place) -> ToolError:
    """The error for a file that is, or would be, over the limit."""
    return ToolError(
        f"{place.path} is too large. Only files of up to {LARGEST_BYTES // 1024**2} MiB can be "
        "changed. Put new text in another file."
    )


def _if_unchanged(folder: OpenFolder, change: Change, step: Callable[[], None]) -> None:
    """Take the step that replaces, moves or removes the file. Each attempt checks it again."""

    def attempt() -> None:
        _check_unchanged(folder, change)
        step()

    files.retry_while_open(attempt)


def _check_unchanged(folder: OpenFolder, change: Change) -> None:
    """Editors do not take our lock, so look once more at the last moment."""
    now = _read(folder, change.place)
    if (now.data, now.attributes) != (change.before, change.attributes):
        raise ToolError(
            f"Another program has just changed {change.place.path}, so it was left as it is. "
            "Read it again, and then repeat the call."
        )


@contextlib.contextmanager
def _written(folder: OpenFolder, change: Change, id: str) -> Iterator[str]:
    """The name of a temporary file that holds the new bytes durably."""
    name = temporary_name(id)
    mode = 0o600 if change.attributes else 0o666
    descriptor = folder.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(change.after or b"")
            file.flush()
            if change.attributes:
                _set_attributes(descriptor, change.attributes, change)
            os.fsync(descriptor)
        yield name
    finally:
        with contextlib.suppress(OSError):
            folder.remove(name)


def _set_attributes(descriptor: int, attributes: Attributes, change: Change) -> None:
    if sys.platform == "win32":
        return
    status = os.fstat(descriptor)
    try:
        if status.st_gid != attributes.group:
            os.fchown(descriptor, -1, attributes.group)
        if status.st_uid != attributes.owner:
            os.fchown(descriptor, attributes.owner, -1)
    except OSError:
        if change.before is not None:  # A deleted file must come back, whoever then owns it.
            raise ToolError(
                f"{change.place.path} belongs to another user or group, and a change would take "
                "it from them. Run the server as its owner."
            ) from None
    if sys.platform == "linux":
        if _ACCESS_LIST in _extended_attributes(descriptor):
            os.removexattr(descriptor, _ACCESS_LIST)  # The folder's default, not this file's.
        for key, value in attributes.extended.items():
            os.setxattr(descriptor, key, value)
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != attributes.mode:
        os.fchmod(descriptor, attributes.mode)
    if change.before is None or change.to:
        os.utime(descriptor, ns=(attributes.modified_ns, attributes.modified_ns))


def _extended_attributes(descriptor: int) -> dict[str, bytes]:
    if sys.platform != "linux":
        return {}
    try:
        keys = os.listxattr(descriptor)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    # The system sets the other kinds by itself, and some depend on the content.
    kept = [key for key in keys if key.startswith(("user.", "system.")) and key.isprintable()]
    return {key: os.getxattr(descriptor, key) for key in kept}
