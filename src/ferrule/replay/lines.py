"""Two texts line by line, side by side, at a bounded cost."""

import difflib
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ferrule.core import matching

# Aligning lines takes quadratic time at worst, so it is done this many at a time.
_WINDOW = 1000
_LEAD = 30


class Row(NamedTuple):
    """A line of each side. None where a side has no line. A gap stands for `lines` equal lines."""

    kind: Literal["same", "changed", "gap"]
    old: str | None = None
    new: str | None = None
    lines: int = 1


def rows(old: Sequence[str], new: Sequence[str], context: int) -> Iterator[Row]:
    """Each changed line, with `context` equal lines around it. They are made as they are read."""
    at_old = at_new = 0
    while True:
        count = 0
        while at_old + count < len(old) and at_new + count < len(new):
            if old[at_old + count] != new[at_new + count]:
                break
            count += 1
        is_last = at_old + count == len(old) and at_new + count == len(new)
        head = context if at_old or at_new or is_last else 0
        yield from _equal(old[at_old : at_old + count], head, 0 if is_last else context)
        if is_last:
            return
        at_old, at_new = at_old + count, at_new + count
        left, right = old[at_old : at_old + _WINDOW], new[at_new : at_new + _WINDOW]
        changes = difflib.SequenceMatcher(None, left, right).get_opcodes()
        # The window's edge may have cut the last change short, so the next window starts before it.
        while len(changes) > 1 and changes[-1][0] != "equal":
            changes.pop()
        for tag, start, end, new_start, new_end in changes[:-1] or changes:
            if tag == "equal":
                yield from _equal(left[start:end], context, context)
            else:
                pairs = itertools.zip_longest(left[start:end], right[new_start:new_end])
                yield from (Row("same" if a == b else "changed", a, b) for a, b in pairs)
        at_old, at_new = at_old + end, at_new + new_end


def excerpts(old: str | None, new: str | None, length: int) -> tuple[str | None, str | None]:
    """Two texts cut to about `length` characters, so that their first difference is in view."""
    if max(len(old or ""), len(new or "")) <= length:
        return old, new
    start = max(matching.common_start(old or "", new or "") - _LEAD, 0)

    def cut(text: str | None) -> str | None:
        if text is None:
            return None
        before = "…" if start else ""
        after = "…" if len(text) > start + length else ""
        return f"{before}{text[start : start + length]}{after}"

    return cut(old), cut(new)


def split_at_change(line: str, other: str) -> tuple[str, str, str]:
    """The start that a line shares with another, the part that differs, and the end they share."""
    start, end, _ = matching.difference(line, other)
    return line[:start], line[start:end], line[end:]


def _equal(lines: Sequence[str], head: int, tail: int) -> Iterator[Row]:
    hidden = len(lines) - head - tail
    if hidden < 2:
        yield from (Row("same", line, line) for line in lines)
        return
    yield from (Row("same", line, line) for line in lines[:head])
    yield Row("gap", lines=hidden)
    yield from (Row("same", line, line) for line in lines[head + hidden :])
