"""From the `store` setting to a store."""

import contextlib
import hashlib
import os
import re
from collections.abc import AsyncIterator
from pathlib import Path

import platformdirs

from ferrule.app.config import SQLITE
from ferrule.core import files
from ferrule.core.errors import SetupError, needs_extra
from ferrule.core.store import Store
from ferrule.store import database
from ferrule.store.sqlite import SqliteStore

_REDIS_SCHEMES = ("redis://", "rediss://", "unix://", "redis+sentinel://", "rediss+sentinel://")


def open_store(url: str | None, name: str, origin: str, migrates: bool = True) -> Store:
    """The store at `url`, or else the default one for the server with this name and origin."""
    if url is None:
        return SqliteStore(default_path(name, origin), migrates)
    if url.startswith(_REDIS_SCHEMES):
        try:
            from ferrule.store.redis import RedisStore
        except ImportError:
            raise needs_extra("A Redis store", "redis") from None
        return RedisStore(url, name, migrates)
    if not url.startswith(SQLITE) or url.removeprefix(SQLITE) in ("", ":memory:"):
        # The rest of a URL may hold a password.
        scheme = url.partition(":")[0][:40]
        raise SetupError(
            f"Cannot use a store that begins {scheme!r}. Write {SQLITE}FILE or redis://HOST."
        )
    return SqliteStore(_sqlite_path(url), migrates)


@contextlib.asynccontextmanager
async def open_for_command(
    url: str | None, name: str, origin: str, creates: bool = False
) -> AsyncIterator[Store]:
    """A server's store, for a command that uses its tokens or credentials.

    Workers of an earlier release may still use the store, so its format stays as it is. For the
    same reason, a missing SQLite file is made only with `creates`. Otherwise it reads as empty.
    """
    import tempfile  # A server's start does not need it.

    async with contextlib.AsyncExitStack() as stack:
        if not creates and _is_missing(url, name, origin):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ferrule-"))
            url = f"{SQLITE}{folder}/empty.db"
        store = open_store(url, name, origin, migrates=False)
        stack.push_async_callback(store.close)
        yield store


def _is_missing(url: str | None, name: str, origin: str) -> bool:
    if url is None:
        return files.is_missing(default_path(name, origin))
    is_file = url.startswith(SQLITE) and url != f"{SQLITE}:memory:"
    return is_file and files.is_missing(_sqlite_path(url))


def problem_with(url: str) -> str | None:
    """Why a store cannot be used, or None. Nothing is written, so it is not upgraded."""
    open_store(url, "", "")  # It refuses a wrong URL.
    if url.startswith(_REDIS_SCHEMES):
        from ferrule.store import redis_client

        return redis_client.problem_with(url)
    path = _sqlite_path(url)
    if path.is_file() and os.access(path, os.W_OK):
        return database.problem_with(path)
    if path.exists() or not files.can_write_in(path.parent):
        return f"Cannot write to {path}. Check its permissions, or change `store` under [server]."
    return None


def _sqlite_path(url: str) -> Path:
    return Path(os.path.expanduser(url.removeprefix(SQLITE))).resolve()


def default_path(name: str, origin: str) -> Path:
    """Apart for each server: two may share a name, but not also the file that defines them."""
    digest = hashlib.sha256(os.fsencode(f"{name}\0{origin}")).hexdigest()[:12]
    label = re.sub(r"[^\w-]+", "-", name)[:40]
    return platformdirs.user_state_path("ferrule", appauthor=False) / f"{label}-{digest}.db"
