"""What two versions of a text have in common, in bounded time."""

import collections
import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

# Longer texts are not split into lines, which would take too much time and memory.
MOST_LINES = 500_000
# difflib can take cubic time, so it is given only pieces whose lengths multiply to this.
_MOST_PAIRS = 40_000
# After looking at this many items, the rest counts as different.
_MOST_WORK = 4_000_000


class Block(NamedTuple):
    """A run of equal items."""

    old: int
    new: int
    size: int


class Span(NamedTuple):
    """Where two sequences differ: `old[start:old_end]` became `new[start:new_end]`."""

    start: int
    old_end: int
    new_end: int


def lines_of(text: str) -> list[str]:
    """Lines with their ends. Unlike `splitlines`, only \\n ends one."""
    return re.findall(r".*\n|.+", text)


def words_of(text: str) -> list[str]:
    """Words, and each character between them. Each Han or kana character is a word."""
    return re.findall(r"[^\W\u3040-\u9fff]+|.", text, re.DOTALL)


def difference(old: Sequence[object], new: Sequence[object]) -> Span:
    """The shortest single span that holds all differences."""
    shortest = min(len(old), len(new))
    start = common_start(old, new)
    same_end = min(common_start(old[::-1], new[::-1]), shortest - start)
    return Span(start, len(old) - same_end, len(new) - same_end)


def blocks(old: Sequence[str], new: Sequence[str]) -> list[Block]:
    """The runs that both have, in order. Neighbouring runs are joined."""
    found: list[Block] = []
    unmatched = [(0, len(old), 0, len(new))]
    work = 0
    while unmatched and work < _MOST_WORK:
        old_start, old_end, new_start, new_end = unmatched.pop()
        work += old_end - old_start + new_end - new_start
        span = difference(old[old_start:old_end], new[new_start:new_end])
        old_tail, new_tail = old_start + span.old_end, new_start + span.new_end
        found.append(Block(old_start, new_start, span.start))
        found.append(Block(old_tail, new_tail, old_end - old_tail))
        old_start, new_start = old_start + span.start, new_start + span.start
        left, right = old[old_start:old_tail], new[new_start:new_tail]
        if not left or not right:
            continue
        if len(left) * len(right) <= _MOST_PAIRS:
            work += len(left) * len(right)
            matches = difflib.SequenceMatcher(None, left, right, False).get_matching_blocks()
            found += [Block(old_start + one.a, new_start + one.b, one.size) for one in matches]
            continue
        anchor = _anchor(left, right)
        if anchor is not None:
            old_middle, new_middle = old_start + left.index(anchor), new_start + right.index(anchor)
            unmatched.append((old_start, old_middle, new_start, new_middle))
            unmatched.append((old_middle, old_tail, new_middle, new_tail))
    return _joined(sorted(one for one in found if one.size))


def common_start(old: Sequence[object], new: Sequence[object]) -> int:
    """How many first items are equal. It halves, since slices compare far quicker than items."""
    same, most = 0, min(len(old), len(new))
    while same < most:
        middle = (same + most + 1) // 2
        if old[same:middle] == new[same:middle]:
            same = middle
        else:
            most = middle - 1
    return same


def _anchor(old: Sequence[str], new: Sequence[str]) -> str | None:
    """The middle one of the items that each side has exactly once."""
    in_new = collections.Counter(new)
    unique = [one for one, count in collections.Counter(old).items() if count == in_new[one] == 1]
    return unique[len(unique) // 2] if unique else None


def _joined(ordered: list[Block]) -> list[Block]:
    joined: list[Block] = []
    for block in ordered:
        last = joined[-1] if joined else None
        if last and (last.old + last.size, last.new + last.size) == (block.old, block.new):
            joined[-1] = last._replace(size=last.size + block.size)
        else:
            joined.append(block)
    return joined
