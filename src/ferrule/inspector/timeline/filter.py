"""Choosing rows of a timeline, and exporting them, in steps that let the event loop run."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import TypeVar

from ferrule.inspector.timeline.rows import FAILURES, Row
from ferrule.inspector.timeline.timeline import Timeline

T = TypeVar("T")

SLOW_MILLISECONDS = 1000

_STEP_SECONDS = 0.01
_CHUNK_BYTES = 256 * 1024


@dataclass(frozen=True)
class Filter:
    """What a row must have. An empty field asks for nothing."""

    text: str = ""
    kind: str = ""
    caller: str = ""
    errors_only: bool = False
    slow_only: bool = False


class Matches:
    """The rows that pass a filter. An update judges only the rows that have changed."""

    def __init__(self, timeline: Timeline, wanted: Filter) -> None:
        self.filter = wanted
        self.rows: list[Row] = []
        self._timeline = timeline
        self._version = -1
        self._numbers: set[int] = set()
        self._has_waiting = False
        text = wanted.text.strip().casefold()
        # A quote or a backslash is escaped within a string of JSON.
        self._spellings = {text, json.dumps(text, ensure_ascii=False)[1:-1]} if text else set()

    async def update(self) -> None:
        """Catch up with the timeline. It is safe to cancel this."""
        version = self._timeline.version
        # A request that waits becomes slow without any change.
        is_timed = self._has_waiting
        if version == self._version and not is_timed:
            return
        rows = list(self._timeline.rows)
        if self.filter != Filter():
            seen = self._version
            changed = [r for r in rows if r.version > seen or (is_timed and r.status == "pending")]
            has_waiting = self.filter.slow_only and any(map(_may_become_slow, changed))
            async for row in _in_steps(changed):
                if self._passes(row):
                    self._numbers.add(row.number)
                else:
                    self._numbers.discard(row.number)
            self._has_waiting = has_waiting
            rows = [row for row in rows if row.number in self._numbers]
            if len(self._numbers) > 2 * len(rows):
                self._numbers = {row.number for row in rows}
        self.rows = rows
        self._version = version

    async def export(self) -> AsyncIterator[bytes]:
        """The rows' records as JSON Lines, each once and in the order in which they came."""
        places = {place async for row in _in_steps(self.rows) for place in row.places}
        chunk = bytearray()
        async for place in _in_steps(sorted(places)):
            chunk += self._timeline.exported(place)
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)

    def _passes(self, row: Row) -> bool:
        wanted = self.filter
        if wanted.kind and row.kind != wanted.kind:
            return False
        if wanted.caller and row.sender != wanted.caller:
            return False
        if wanted.errors_only and row.status not in FAILURES:
            return False
        if wanted.slow_only and not _is_slow(row):
            return False
        return not self._spellings or self._has_text(row)

    def _has_text(self, row: Row) -> bool:
        for place in row.places:
            text = self._timeline.spool.read(place).decode().casefold()
            for spelling in self._spellings:
                if spelling in text:
                    return True
        return False


def _may_become_slow(row: Row) -> bool:
    return row.status == "pending" and not _is_slow(row)


def _is_slow(row: Row) -> bool:
    if row.status == "pending" and row.time:
        return (time.time() - row.time) * 1000 >= SLOW_MILLISECONDS
    return (row.milliseconds or 0) >= SLOW_MILLISECONDS


async def _in_steps(items: Iterable[T]) -> AsyncIterator[T]:
    due = time.monotonic() + _STEP_SECONDS
    for item in items:
        yield item
        if time.monotonic() > due:
            await asyncio.sleep(0)
            due = time.monotonic() + _STEP_SECONDS
