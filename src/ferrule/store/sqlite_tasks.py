"""The task table in SQLite.

A write compares the head's bytes. It also counts a version, which earlier releases compare.
"""

import time
from collections.abc import Iterator, Sequence
from sqlite3 import Connection

from ferrule.core.task_table import TaskChange

_LARGEST_SHARED_HEAD = 16_384

_COLUMNS = ("id", "old", "data", "due", "expires", "suspect")
_OPEN_TASKS = "SELECT count(*) FROM task_heads WHERE due IS NOT NULL"
# The values have names, because Python 3.12.0 to 3.12.3 warn about numbered ones.
_ADD = f"""
INSERT INTO task_heads (id, version, data, due, expires, suspect)
SELECT :id, 1, :data, :due, :expires, :suspect WHERE ({_OPEN_TASKS}) < :backlog
"""
_REPLACE = """
UPDATE task_heads
SET version = version + 1, data = :data, due = :due, expires = :expires, suspect = :suspect
WHERE id = :id AND data = :old AND expires > :now
"""
# Makes all of the changes or none. It is one statement, and not a transaction of many, because
# other workers would be locked out while this thread waits for Python's GIL between statements.
_WRITE_TOGETHER = f"""
WITH changes ({", ".join(_COLUMNS)}) AS (VALUES {{rows}}),
    given (now, new, backlog) AS (VALUES (?, ?, ?))
INSERT INTO task_heads (id, version, data, due, expires, suspect)
SELECT id, 1, data, due, expires, suspect FROM changes
WHERE NOT EXISTS (
    SELECT 1 FROM given, changes LEFT JOIN task_heads AS stored USING (id)
    WHERE stored.data IS NOT old OR stored.expires <= now
) AND (SELECT new = 0 OR new + ({_OPEN_TASKS}) <= backlog FROM given)
ON CONFLICT (id) DO UPDATE SET version = version + 1, data = excluded.data, due = excluded.due,
    expires = excluded.expires, suspect = excluded.suspect
"""


def can_share_a_commit(change: TaskChange) -> bool:
    """Whether a change is only a small head."""
    write = change.write
    return not write.parts and not write.deletes_parts and len(write.head) <= _LARGEST_SHARED_HEAD


class SqliteTasks:
    """`TaskTable` describes the methods."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def get(self, id: str) -> bytes | None:
        sql = "SELECT data FROM task_heads WHERE id = ? AND expires > ?"
        rows = self._db.execute(sql, [id, time.time()]).fetchall()
        return rows[0][0] if rows else None

    def parts(self, id: str) -> dict[str, bytes]:
        return dict(self._db.execute("SELECT name, data FROM task_parts WHERE task = ?", [id]))

    def write(self, change: TaskChange) -> bool:
        now = time.time()
        sql = _ADD if change.old is None else _REPLACE
        row = zip(_COLUMNS, _row(change, now), strict=True)
        values = dict(row, now=now, backlog=change.backlog)
        db, write = self._db, change.write
        if not write.parts and not write.deletes_parts:
            return db.execute(sql, values).rowcount == 1
        with db:
            db.execute("BEGIN IMMEDIATE")
            if db.execute(sql, values).rowcount != 1:
                return False
            if write.deletes_parts:
                db.execute("DELETE FROM task_parts WHERE task = ?", [change.id])
            rows = ((change.id, name, data) for name, data in write.parts.items())
            db.executemany("REPLACE INTO task_parts VALUES (?, ?, ?)", rows)
            return True

    def write_all(self, changes: Sequence[TaskChange]) -> Iterator[bool]:
        """Like `write` for each, in one commit if all of them can be made."""
        is_done = len(changes) > 1 and self._write_together(changes)
        for change in changes:
            yield is_done or self.write(change)

    def has_due(self) -> bool:
        sql = "SELECT 1 FROM task_heads WHERE suspect IN (0, 1) AND due <= ? LIMIT 1"
        return bool(self._db.execute(sql, [time.time()]).fetchall())

    def take_due(self, most: int, postpone: float, suspects: bool = False) -> list[str]:
        now = time.time()
        due = "SELECT rowid FROM task_heads WHERE suspect = ? AND due <= ? ORDER BY due LIMIT ?"
        values = [suspects, now, most]
        if not self._db.execute(due, values).fetchall():
            return []  # Reading takes no lock, and most of the time nothing is due.
        sql = f"UPDATE task_heads SET due = ? WHERE rowid IN ({due}) RETURNING id"
        return [id for (id,) in self._db.execute(sql, [now + postpone, *values])]

    def _write_together(self, changes: Sequence[TaskChange]) -> bool:
        has_rivals = len({change.id for change in changes}) < len(changes)
        if has_rivals or not all(map(can_share_a_commit, changes)):
            return False
        now = time.time()
        values = [value for change in changes for value in _row(change, now)]
        backlogs = [change.backlog for change in changes if change.old is None]
        values += now, len(backlogs), min(backlogs, default=0)
        rows = ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(changes))
        before = self._db.total_changes  # `rowcount` ignores a statement that begins with WITH.
        self._db.execute(_WRITE_TOGETHER.format(rows=rows), values)
        return self._db.total_changes != before


def _row(change: TaskChange, now: float) -> tuple[object, ...]:
    write = change.write
    due = None if write.due_in is None else now + write.due_in
    return change.id, change.old, write.head, due, now + write.keep, int(write.is_suspect)
