"""Reading a user's file, writing one safely, and noticing that one has changed."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ferrule.core.errors import SetupError

Stamp = tuple[int, ...] | None

_RETRY_SECONDS = 2
_PAUSE_SECONDS = 0.02


class Versioned(msgspec.Struct):
    """What every version of one of Ferrule's JSON files has."""

    version: Annotated[int, msgspec.Meta(ge=1)]


def is_missing(path: Path) -> bool:
    """Whether there is no such file. One that may not be looked at is not missing."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def check_version(data: Any, path: Path, newest: int) -> None:
    """Raises SetupError for a file from a later release, and ValueError if it has no version."""
    version = msgspec.convert(data, Versioned).version
    if version > newest:
        raise SetupError(
            f"{path} has version {version}, and this Ferrule reads only up to {newest}. "
            "Upgrade Ferrule."
        )


def read_text(path: Path, newline: str | None = None) -> str:
    """A UTF-8 file's text, without any BOM. `newline` is as for `open`. Raises SetupError."""
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            return file.read()
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8. Save it as UTF-8.") from None


def replace(path: Path, data: bytes, mode: int) -> None:
    """Write a file so that a crash leaves the old content or the new, never a part."""
    import tempfile

    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.chmod(temporary, mode)
        retry_while_open(lambda: os.replace(temporary, path))
    except BaseException:
        os.unlink(temporary)
        raise


def retry_while_open(change: Callable[[], None]) -> None:
    """Windows does not rename, replace or remove a file while anyone reads it, even Ferrule."""
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return change()
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() > deadline:
                raise
        time.sleep(_PAUSE_SECONDS)


def open_to_append(path: Path | str) -> int:
    """A descriptor whose writes stay whole among those of other processes."""
    if sys.platform == "win32":
        from ferrule.core import windows_files

        return windows_files.open_to_append(os.fspath(path))
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def can_write_in(folder: Path) -> bool:
    """Whether files could be made in a folder, which may itself have to be made first."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def is_batch_file(program: str) -> bool:
    """Whether Windows would run a program through cmd.exe, which reads its arguments as code."""
    return sys.platform == "win32" and program.lower().endswith((".bat", ".cmd"))


def stamp(file: Path) -> Stamp:
    """A value that changes whenever a file is written or replaced. None if there is no file."""
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
