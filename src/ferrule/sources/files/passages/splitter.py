"""Splitting a text into passages, a line at a time, so that its size does not matter."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ferrule.sources import output
from ferrule.sources.files import front_matter, links

# Sizes are in bytes of UTF-8, which follow tokens more closely than characters do.
# Paragraphs are joined up to this size.
_USUAL_BYTES = 1200
# A paragraph or a line is cut only above this size.
LONGEST_BYTES = 2400
_LONGEST_HEADING = 200
_MOST_FRONT_MATTER_LINES = 200
# A fence that is indented this much more than the opening one is a line of the code.
_CODE_INDENT = 4

_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t]|$)")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)[ \t]*$")
_FENCE = re.compile(r"[ \t]*(?:[-*+] +|\d+[.)] +)?(`{3,}(?=[^`]*$)|~{3,})")
_COMMENT = re.compile(r" {0,3}<!--")
_NOT_A_PARAGRAPH = re.compile(r" {4}|\t| *(?:[>|<]|[-*+] |\d+[.)] |[-*_=]{3})")
_TITLE = re.compile(r"title[ \t]*[:=](.*)", re.IGNORECASE)
_BREAKS = ("\n", "。", ". ", "；", "，", " ")


class Passage(NamedTuple):
    """A part of one section."""

    # The document's title, then each heading above the text.
    trail: tuple[str, ...]
    start_line: int
    end_line: int
    text: str


class _Line(NamedTuple):
    """A line with its end, or a part of a very long one."""

    number: int
    text: str
    size: int


def split(pieces: Iterable[str]) -> Iterator[Passage]:
    """The passages of a text, in order. Even an empty one has one, to be found by its name."""
    lines = _lines(pieces)
    opening = list(itertools.islice(lines, _MOST_FRONT_MATTER_LINES))
    length = front_matter.length([line.text for line in opening])
    passages = _Splitter(opening[:length]).passages(itertools.chain(opening, lines))
    yield next(passages, Passage((), 1, 1, ""))
    yield from passages


def fragments(text: str, most_bytes: int) -> Iterator[str]:
    """A text in parts, which end with a line, a sentence or a word where they can."""
    start = 0
    while start < len(text):
        part = output.clipped(text[start : start + most_bytes], most_bytes) or text[start]
        if start + len(part) < len(text):
            ends = (part.rfind(mark, len(part) // 2) + len(mark) for mark in _BREAKS)
            part = part[: next((end for end in ends if end > max(1, len(part) // 2)), None)]
        yield part
        start += len(part)


class _Splitter:
    def __init__(self, front: list[_Line]) -> None:
        self._front_matter_end = front[-1].number if front else 0
        titles = (_TITLE.match(line.text) for line in front)
        title = next((found[1].strip(" \t\"'") for found in titles if found), "")
        # By level. The title in the front matter has level 0.
        self._headings = {0: title[:_LONGEST_HEADING]}
        self._fence = ""
        self._fence_column = 0
        self._is_in_comment = False
        # The next passage: whole paragraphs, then the one that is being read.
        self._kept: list[_Line] = []
        self._paragraph: list[_Line] = []
        self._kept_size = self._paragraph_size = 0
        self._has_body = False

    def passages(self, lines: Iterable[_Line]) -> Iterator[Passage]:
        last_number = 0
        for line in lines:
            is_markup = line.number > max(last_number, self._front_matter_end)
            last_number = line.number
            if is_markup and not self._is_verbatim(line.text) and (heading := self._heading(line)):
                yield from self._begin_section(line, *heading)
                continue
            if self._paragraph_size + line.size > LONGEST_BYTES:
                yield from self._end_paragraph()
            self._paragraph.append(line)
            self._paragraph_size += line.size
            if line.text.isspace():
                yield from self._end_paragraph()
        yield from self._end_paragraph()
        yield from self._end_passage()

    def _is_verbatim(self, text: str) -> bool:
        """Whether a line is in fenced code or an HTML comment, where nothing is a heading."""
        if self._fence:
            mark = text.strip()
            is_fence = mark.startswith(self._fence) and not mark.strip(self._fence[0])
            if is_fence and text.index(mark) < self._fence_column + _CODE_INDENT:
                self._fence = ""
            return True
        if self._is_in_comment or _COMMENT.match(text):
            self._is_in_comment = "-->" not in text
            return True
        if found := _FENCE.match(text):
            self._fence, self._fence_column = found[1], found.start(1)
        return bool(found)

    def _heading(self, line: _Line) -> tuple[int, str, list[_Line]] | None:
        """Its level and text, and the line that it underlines if it is of that kind."""
        if found := _HEADING.match(line.text):
            text = line.text[found.end() :].strip()
            unclosed = text.rstrip("#")
            return len(found[1]), unclosed if unclosed[-1:] in " \t" else text, []
        if len(self._paragraph) == 1 and (found := _UNDERLINE.match(line.text)):
            above = self._paragraph[0].text
            if not _NOT_A_PARAGRAPH.match(above) and not _FENCE.match(above):
                underlined, self._paragraph, self._paragraph_size = self._paragraph, [], 0
                return 1 if found[1][0] == "=" else 2, above, underlined
        return None

    def _begin_section(
        self, line: _Line, level: int, text: str, underlined: list[_Line]
    ) -> Iterator[Passage]:
        yield from self._end_paragraph()
        # A heading with no text of its own stays with the section under it.
        if self._has_body or level <= max(self._headings) or self._kept_size > _USUAL_BYTES:
            yield from self._end_passage()
        self._headings = {above: one for above, one in self._headings.items() if above < level}
        self._headings[level] = " ".join(links.shown(text.strip()).split())[:_LONGEST_HEADING]
        self._kept += [*underlined, line]
        self._kept_size += sum(one.size for one in (*underlined, line))

    def _end_paragraph(self) -> Iterator[Passage]:
        if not self._paragraph:
            return
        is_full = self._kept_size + self._paragraph_size > _USUAL_BYTES
        if is_full and (self._has_body or self._kept_size > _USUAL_BYTES):
            yield from self._end_passage()
        self._has_body = self._has_body or any(
            line.number > self._front_matter_end and not line.text.isspace()
            for line in self._paragraph
        )
        self._kept += self._paragraph
        self._kept_size += self._paragraph_size
        self._paragraph, self._paragraph_size = [], 0

    def _end_passage(self) -> Iterator[Passage]:
        lines, self._kept, self._kept_size, self._has_body = self._kept, [], 0, False
        filled = [position for position, line in enumerate(lines) if not line.text.isspace()]
        if filled:
            lines = lines[filled[0] : filled[-1] + 1]
            trail = tuple(dict.fromkeys(filter(None, self._headings.values())))
            text = "".join(line.text for line in lines).removesuffix("\n")
            yield Passage(trail, lines[0].number, lines[-1].number, text)


def _lines(pieces: Iterable[str]) -> Iterator[_Line]:
    number = 1
    for piece in pieces:
        # Not `splitlines`, which also ends a line at characters that `read_markdown` does not.
        for text in re.findall(r".*\n|.+", piece):
            size = len(text.encode())
            if size <= LONGEST_BYTES:
                yield _Line(number, text, size)
            else:
                for part in fragments(text, LONGEST_BYTES):
                    yield _Line(number, part, len(part.encode()))
            number += text.endswith("\n")
