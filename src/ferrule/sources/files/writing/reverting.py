"""Taking one edit out of a text that has changed again since."""

from typing import NamedTuple

from ferrule.core import matching
from ferrule.sources.files.writing.alignment import Alignment
from ferrule.sources.files.writing.content import Content

# Within a line, this many words and separators on each side of the edit must be unchanged too.
# Otherwise a common word in a rewritten sentence could pass for the edit.
_MARGIN = 2
_LONGEST_SPLIT_INTO_WORDS = 200_000


class _Reversal(NamedTuple):
    """Put `before[source_start:source_end]` in place of `now[start:end]`."""

    start: int
    end: int
    source_start: int
    source_end: int


def reverted(before: Content, after: Content, now: Content) -> bytes | None:
    """`now` without the edit from `before` to `after`. None if later changes have touched it."""
    # Whether the last line has an end must not make it another line.
    old, new, current = (_ended(one.text) for one in (before, after, now))
    reversal = _reversal(old, new, current)
    if reversal is None:
        return None
    restored = old[reversal.source_start : reversal.source_end]
    wanted = current[: reversal.start] + restored + current[reversal.end :]
    is_as_edited = now.text.endswith("\n") == after.text.endswith("\n")
    is_at_the_end = reversal.end >= len(now.text)
    ends_like = before.text if is_as_edited and is_at_the_end else now.text
    if _ended(ends_like) != ends_like and not wanted.endswith("\n\n"):
        wanted = wanted.removesuffix("\n")

    line_ends: list[str] = []
    if now.first_line_end() == after.first_line_end():  # No editor has converted the file.
        line_ends = before.line_ends(reversal.source_start, reversal.source_end)
    start, end = reversal.start, reversal.end
    if now.text[:start] + restored + now.text[end:] == wanted and end <= len(now.text):
        return now.replaced(start, end, restored, line_ends)
    span = matching.difference(now.text, wanted)  # The end of the last line comes or goes.
    return now.replaced(span.start, span.old_end, wanted[span.start : span.new_end])


def _ended(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


def _reversal(before: str, after: str, now: str) -> _Reversal | None:
    old, new, current = map(matching.lines_of, (before, after, now))
    first, old_end, new_end = matching.difference(old, new)
    if first == old_end == new_end:
        return None
    source = _length(old[:first]), _length(old[:old_end])
    lines = Alignment(new, current)
    line = lines.gap_at(first) if first == new_end else lines.place_of(first, new_end)
    if line is not None:
        start = _length(current[:line])
        return _Reversal(start, start + _length(new[first:new_end]), *source)
    if first in (old_end, new_end):
        return None  # Whole lines came or went, so there is no smaller part to look for.
    if lines.is_matched(first, new_end):
        return None  # They may be a lookalike, and so may their words.

    top, bottom = lines.replacement_of(first, new_end)
    inner = _reversal_of_words(
        "".join(old[first:old_end]), "".join(new[first:new_end]), "".join(current[top:bottom])
    )
    if inner is None:
        return None
    start = _length(current[:top])
    return _Reversal(
        start + inner.start,
        start + inner.end,
        source[0] + inner.source_start,
        source[0] + inner.source_end,
    )


def _reversal_of_words(before: str, after: str, now: str) -> _Reversal | None:
    """For lines of which a later change has touched another part."""
    if max(len(before), len(after), len(now)) > _LONGEST_SPLIT_INTO_WORDS:
        return None
    # With the end of the line above, so that the start of a line is something to match.
    old, new, current = (matching.words_of("\n" + text) for text in (before, after, now))
    first, old_end, new_end = matching.difference(old, new)
    low, high = max(0, first - _MARGIN), min(len(new), new_end + _MARGIN)
    found = Alignment(new, current).place_of(low, high)
    if found is None:
        return None
    start = _length(current[: found + first - low]) - 1
    end = start + _length(new[first:new_end])
    return _Reversal(start, end, _length(old[:first]) - 1, _length(old[:old_end]) - 1)


def _length(pieces: list[str]) -> int:
    return sum(map(len, pieces))
