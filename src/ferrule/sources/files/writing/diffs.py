"""A change as a unified diff."""

import json
from collections.abc import Iterator

from ferrule.core import matching
from ferrule.core.matching import Block
from ferrule.sources import output

_CONTEXT_LINES = 3
_LONGEST_CONTEXT = 500
_AROUND = 60

# Some lines that were replaced: their range in the old text, then in the new one.
_Gap = tuple[int, int, int, int]


def hunks(old: str, new: str, budget: int) -> str:
    """A diff without its header, cut after about `budget` bytes of JSON."""
    shown = []
    for line in _diff_lines(old, new, budget):
        size = _size(line)
        if size > budget:
            part = output.clipped(line, budget)
            while _size(part) > budget:
                part = part[: len(part) * 3 // 4]
            if part:
                shown.append(part.removesuffix("\n") + "\n")
            shown.append(output.marker("The rest of the change is not shown.") + "\n")
            break
        shown.append(line)
        budget -= size
    return "".join(shown)


def _size(text: str) -> int:
    """The bytes that it takes in a result, where quotes and control characters are escaped."""
    return len(json.dumps(text, ensure_ascii=False).encode()) - len('""')


def _diff_lines(old: str, new: str, budget: int) -> Iterator[str]:
    """Only the part around the differences is split into lines, since a file may be large."""
    start, old_end, new_end = matching.difference(old, new)
    for _ in range(_CONTEXT_LINES + 1):
        start = old.rfind("\n", 0, start) if start > 0 else -1
        further = (old.find("\n", old_end) + 1 or len(old)) - old_end
        old_end, new_end = old_end + further, new_end + further
    start += 1
    skipped = old.count("\n", 0, start)
    old, new = old[start:old_end], new[start:new_end]
    old_count, new_count = _line_count(old), _line_count(new)
    if old_count + new_count <= matching.MOST_LINES:
        yield from _hunks(matching.lines_of(old), matching.lines_of(new), skipped, budget)
        return
    yield _header(skipped, (0, old_count), (0, new_count))
    yield from _marked("-", matching.lines_of(old[:budget]))
    yield from _marked("+", matching.lines_of(new[:budget]))


def _hunks(old: list[str], new: list[str], skipped: int, budget: int) -> Iterator[str]:
    for gaps in _groups(old, new):
        above = min(_CONTEXT_LINES, gaps[0][0])
        below = min(_CONTEXT_LINES, len(old) - gaps[-1][1])
        position, end = gaps[0][0] - above, gaps[-1][1] + below
        yield _header(skipped, (position, end), (gaps[0][2] - above, gaps[-1][3] + below))
        for old_start, old_end, new_start, new_end in gaps:
            yield from _context(old[position:old_start])
            removed, added = _abridged(old[old_start:old_end], new[new_start:new_end], budget)
            yield from _marked("-", removed)
            yield from _marked("+", added)
            position = old_end
        yield from _context(old[position:end])


def _abridged(old: list[str], new: list[str], budget: int) -> tuple[list[str], list[str]]:
    """If lines are too long to show, leave out most of what both versions begin and end with."""
    old_text, new_text = "".join(old), "".join(new)
    if not old or not new or output.fits(old_text + new_text, budget // 2):
        return old, new
    span = matching.difference(old_text, new_text)
    return _around(old_text, span.start, span.old_end), _around(new_text, span.start, span.new_end)


def _around(text: str, start: int, end: int) -> list[str]:
    """The lines of a range, with a little of their text on each side."""
    above, below = text[:start], text[end:]
    if len(above) > _AROUND:
        above = "..." + above[-_AROUND:]
    if len(below) > _AROUND:
        below = below[:_AROUND] + "...\n"
    return matching.lines_of(above + text[start:end] + below)


def _groups(old: list[str], new: list[str]) -> list[list[_Gap]]:
    """Gaps that are near each other share a hunk."""
    groups: list[list[_Gap]] = []
    old_start = new_start = 0
    for block in [*matching.blocks(old, new), Block(len(old), len(new), 0)]:
        if (old_start, new_start) != (block.old, block.new):
            if not groups or old_start - groups[-1][-1][1] > 2 * _CONTEXT_LINES:
                groups.append([])
            groups[-1].append((old_start, block.old, new_start, block.new))
        old_start, new_start = block.old + block.size, block.new + block.size
    return groups


def _header(skipped: int, *ranges: tuple[int, int]) -> str:
    old, new = (f"{skipped + start + (end > start)},{end - start}" for start, end in ranges)
    return f"@@ -{old} +{new} @@\n"


def _line_count(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def _context(lines: list[str]) -> Iterator[str]:
    for line in lines:
        is_long = len(line) > _LONGEST_CONTEXT
        yield from _marked(" ", [f"{line[:_LONGEST_CONTEXT]}...\n" if is_long else line])


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        ending = "" if line.endswith("\n") else "\n\\ No newline at end of file\n"
        yield mark + line + ending
