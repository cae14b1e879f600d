"""The store for one machine: a SQLite file that all its workers open."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

import msgspec

from ferrule.core.store import RECOVERED, Store, stamp_record
from ferrule.core.task_table import TaskChange, TaskTable
from ferrule.store.batches import Batch, Batches
from ferrule.store.database import Database
from ferrule.store.sqlite_tasks import SqliteTasks, can_share_a_commit

T = TypeVar("T")

# Its origin, channel, data and time.
_Event = tuple[bytes, str, bytes, float]

_POLL_SECONDS = 0.02
_SWEEP_SECONDS = 1
_EVENT_SECONDS = 60
# Not infinity, which some versions of SQLite dump as SQL that they cannot load.
_NEVER = 1e12


class SqliteStore(Store):
    """The file is opened at first use, so a stdio server that needs none makes none."""

    lag = 2.5 * _POLL_SECONDS

    def __init__(self, path: Path, migrates: bool = True) -> None:
        """Without `migrates`, an older format stays as it is, and only records may be used."""
        super().__init__()
        self._database = Database(path, self.outages, migrates)
        self._heads = Batches(self._database.submit, _write_heads)
        self._events = Batches(self._database.submit, _insert_events)
        self._origin = os.urandom(8)
        self._joined = False
        self._last_event = 0
        self._next_sweep = 0.0
        self._recoveries = 0

    async def join(self) -> None:
        loop = asyncio.get_running_loop()

        def start(db: Connection) -> None:
            self._last_event = _last_event(db)

        if not self._joined:
            await self._run(start)
            self._database.repeat(lambda db: self._poll(db, loop), _POLL_SECONDS)
            self._joined = True

    async def close(self) -> None:
        await self._database.close()

    async def secret(self) -> bytes:
        def create(db: Connection) -> bytes:
            db.execute("INSERT OR IGNORE INTO settings VALUES ('secret', ?)", [os.urandom(32)])
            return bytes(
                db.execute("SELECT value FROM settings WHERE name = 'secret'").fetchone()[0]
            )

        return await self._run(create)

    async def read(self, record: str) -> dict[str, Any]:
        rows = await self._run(
            lambda db: db.execute(
                "SELECT field, value FROM records WHERE record = ? AND expires > ?",
                [record, time.time()],
            ).fetchall()
        )
        return {field: msgspec.json.decode(value) for field, value in rows}

    async def write(self, record: str, field: str, value: Any, expires: float) -> None:
        if value is None:
            await self._execute("DELETE FROM records WHERE record = ? AND field = ?", record, field)
        else:
            row = record, field, msgspec.json.encode(value), expires
            await self._execute("REPLACE INTO records VALUES (?, ?, ?, ?)", *row)

    async def swap(self, record: str, field: str, old: Any, new: Any) -> bool:
        def put(db: Connection, record: str, field: str, value: Any) -> None:
            row = record, field, msgspec.json.encode(value), _NEVER
            db.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)

        def compare_and_set(db: Connection) -> bool:
            where = "FROM records WHERE record = ? AND field = ?"
            db.execute("BEGIN IMMEDIATE")
            with db:
                found = db.execute(f"SELECT value {where}", [record, field]).fetchone()
                if (msgspec.json.decode(found[0]) if found else None) != old:
                    return False
                if new is None:
                    db.execute(f"DELETE {where}", [record, field])
                else:
                    put(db, record, field, new)
                put(db, stamp_record(record), "stamp", os.urandom(8).hex())
                return True

        return await self._run(compare_and_set)

    async def count(self, record: str, more: int, seconds: float) -> tuple[int, float]:
        def add(db: Connection) -> tuple[int, float]:
            now = time.time()
            ((total, expires),) = db.execute(
                "INSERT INTO records VALUES (:record, 'count', :more, :ends) ON CONFLICT DO UPDATE"
                " SET value = iif(expires > :now, value, 0) + :more,"
                " expires = iif(expires > :now, expires, :ends) RETURNING value, expires",
                {"record": record, "more": more, "now": now, "ends": now + seconds},
            ).fetchall()
            return total, expires - now

        return await self._run(add)

    def with_tasks(self, work: Callable[[TaskTable], T]) -> Future[T]:
        return self._database.submit(lambda db: work(SqliteTasks(db)))

    def write_task(self, change: TaskChange) -> Future[bool]:
        if can_share_a_commit(change):
            return self._heads.add(change)
        return self.with_tasks(lambda table: table.write(change))

    def read_task(self, id: str) -> Future[bytes | None]:
        return self.with_tasks(lambda table: table.get(id))

    def _broadcast(self, channel: str, event: Any) -> Future[None] | None:
        if not self._joined:
            return None
        return self._events.add((self._origin, channel, msgspec.json.encode(event), time.time()))

    async def _run(self, work: Callable[[Connection], T]) -> T:
        return await self.wait(self._database.submit(work))

    async def _execute(self, sql: str, *values: object) -> None:
        await self._run(lambda db: db.execute(sql, values).close())

    def _poll(self, db: Connection, loop: asyncio.AbstractEventLoop) -> None:
        last = _last_event(db)
        if last > self._last_event:
            rows = db.execute(
                "SELECT channel, event FROM events"
                " WHERE id > ? AND id <= ? AND origin != ? ORDER BY id",
                [self._last_event, last, self._origin],
            ).fetchall()
            self._last_event = last
            if rows:
                loop.call_soon_threadsafe(self._receive, rows)
        if self._recoveries != self._database.recoveries:
            self._recoveries = self._database.recoveries
            # Another file may have taken this one's place, with events that count from less.
            self._last_event = last
            loop.call_soon_threadsafe(self.deliver, RECOVERED, None)
        now = time.time()
        if now > self._next_sweep:
            # Stands if this fails, so that a lock is not waited on again.
            self._next_sweep = now + 60
            db.execute(
                "DELETE FROM events WHERE id < coalesce("
                "(SELECT id FROM events WHERE created > ? ORDER BY id LIMIT 1), 1e18)",
                [now - _EVENT_SECONDS],
            )
            db.execute("DELETE FROM task_heads WHERE expires < ?", [now])
            db.execute("DELETE FROM records WHERE expires < ?", [now])
            self._next_sweep = now + _SWEEP_SECONDS

    def _receive(self, events: list[tuple[str, bytes]]) -> None:
        for channel, event in events:
            self.deliver(channel, msgspec.json.decode(event))


def _write_heads(db: Connection, batch: Batch[TaskChange]) -> None:
    results = SqliteTasks(db).write_all([change for change, _ in batch])
    for (_, done), is_written in zip(batch, results, strict=True):
        done.set_result(is_written)


def _insert_events(db: Connection, batch: Batch[_Event]) -> None:
    rows = ", ".join(["(NULL, ?, ?, ?, ?)"] * len(batch))
    db.execute(f"INSERT INTO events VALUES {rows}", [value for row, _ in batch for value in row])
    for _, done in batch:
        done.set_result(None)


def _last_event(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])
