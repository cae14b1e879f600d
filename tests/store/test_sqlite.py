import contextlib
import sqlite3

import pytest

from ferrule.core.store import StoreError
from ferrule.core.task_table import TaskChange, TaskWrite
from ferrule.store.sqlite import SqliteStore


async def secret_of(path):
    store = SqliteStore(path)
    try:
        return await store.secret()
    finally:
        await store.close()


async def test_the_file_is_its_owners_alone_and_keeps_the_secret(tmp_path):
    path = tmp_path / "new/state.db"
    assert await secret_of(path) == await secret_of(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("ours", "change", "complaint"),
    [
        (True, "PRAGMA user_version = 99", "newer Ferrule"),
        (False, "CREATE TABLE t (x)", "another program"),
    ],
)
async def test_a_file_that_we_cannot_read_is_refused_untouched(tmp_path, ours, change, complaint):
    path = tmp_path / "state.db"
    if ours:
        await secret_of(path)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute(change)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=complaint):
        await secret_of(path)
    assert path.read_bytes() == before


async def test_what_has_expired_leaves_the_file(tmp_path):
    store = SqliteStore(tmp_path / "state.db")
    await store.write("session", "field", 1, 0)
    expired = TaskWrite(b"", None, -1, {"part": b""})
    assert store.write_task(TaskChange("task", None, expired, 1)).result()
    await store.join()
    await store.close()
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as db:
        for table in ("task_heads", "task_parts", "records"):
            assert db.execute(f"SELECT 1 FROM {table}").fetchall() == []
