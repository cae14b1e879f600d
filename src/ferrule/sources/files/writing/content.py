"""A file's bytes as the text that callers read, and edits that leave all other bytes alone."""

import codecs
import itertools
import re
from collections.abc import Sequence

from ferrule.core import matching
from ferrule.core.errors import ToolError
from ferrule.sources.files.text import not_text

BOM = "\ufeff"

_LINE_END = re.compile(r"\r\n|\r|\n")
# These encodings add a BOM to whatever they encode. Their plain forms do not.
_PLAIN_FORMS = {
    "utf-8-sig": ("utf-8",),
    "utf-16": ("utf-16-le", "utf-16-be"),
    "utf-32": ("utf-32-le", "utf-32-be"),
}


class Content:
    """`text` has no BOM, and its lines end with \\n. Positions are in `text`.

    Raises ToolError if the bytes are not text in this encoding.
    """

    def __init__(self, path: str, data: bytes, encoding: str) -> None:
        self._path = path
        self._encoding = encoding
        self._codec = encoding
        if encoding in _PLAIN_FORMS:
            forms = _PLAIN_FORMS[encoding]
            data = data or BOM.encode(forms[0])
            marked = [form for form in forms if data.startswith(BOM.encode(form))]
            if len(forms) > 1 and not marked:
                raise not_text(path, encoding)
            self._codec = (marked or forms)[0]
        self._data = data
        try:
            self._raw = codecs.decode(data, self._codec)
        except UnicodeError:
            raise not_text(path, encoding) from None
        if "\0" in self._raw:
            raise not_text(path, encoding)
        self._has_bom = self._raw.startswith(BOM)
        self.text = with_plain_ends(self._raw.removeprefix(BOM))

    def line_ends(self, start: int, end: int) -> list[str]:
        """The line ends in a range, as the file has them."""
        return _LINE_END.findall(self._raw, self._raw_position(start), self._raw_position(end))

    def first_line_end(self) -> str:
        """How the file's first line ends."""
        found = _LINE_END.search(self._raw)
        return found[0] if found else "\n"

    def with_exactly(self, text: str) -> bytes:
        """The file with a text in place of all of its own, with the line ends that this has."""
        if self._has_bom:
            text = text.removeprefix(BOM)
        return self._spliced(self._has_bom, len(self._raw), text)

    def edited(self, position: int, old: str, new: str) -> bytes:
        """The file with `new` in place of the `old` at a position.

        Lines that both have keep their ends, which may differ from line to line.
        """
        same, old_end, new_end = matching.difference(old, new)
        start, end = position + same, position + old_end
        old, new = old[same:old_end], new[same:new_end]
        old_ends = self.line_ends(start, end)
        usual = self._line_end_near(self._raw_position(start))
        ends = old_ends + [usual] * new.count("\n")
        if len(set(old_ends)) > 1 and len(ends) <= matching.MOST_LINES:
            for block in matching.blocks(matching.lines_of(old), matching.lines_of(new)):
                kept = old_ends[block.old : block.old + block.size]
                ends[block.new : block.new + len(kept)] = kept
        return self.replaced(start, end, new, ends)

    def replaced(self, start: int, end: int, new: str, line_ends: Sequence[str] = ()) -> bytes:
        """The file with `new` in place of a range. Raises ToolError if it cannot hold that text.

        The new lines end with `line_ends`, and after those as the lines nearby do.
        """
        first, last = self._raw_position(start), self._raw_position(end)
        inserted = _with_ends(new, line_ends, self._line_end_near(first))
        following = self._raw[last : last + 1]
        if self._raw.endswith("\r", 0, first) and (inserted or following).startswith("\n"):
            inserted = "\n" + inserted  # Or two line ends would become one.
        if inserted.endswith("\r") and following == "\n":
            inserted += "\n"
        return self._spliced(first, last, inserted)

    def _spliced(self, first: int, last: int, inserted: str) -> bytes:
        if "\0" in inserted:
            raise ToolError("The text has a NUL character, which no text file has. Remove it.")
        before, after = self._raw[:first], self._raw[last:]
        # Not encoded anew as a whole, since some encodings have two codes for one character.
        head = self._data[: len(before.encode(self._codec))]
        tail = self._data[len(self._data) - len(after.encode(self._codec)) :]
        data = head + self._encoded(inserted) + tail
        if data.decode(self._codec, "replace") != before + inserted + after:
            raise ToolError(
                f"{self._path} is in {self._encoding}, which would not keep this text as it is. "
                "Use other characters, or convert the files to UTF-8."
            )
        return data

    def _encoded(self, text: str) -> bytes:
        try:
            return text.encode(self._codec)
        except UnicodeEncodeError as error:
            character = text[error.start]
            raise ToolError(
                f"{self._path} is in {self._encoding}, which cannot hold {character!r} "
                f"(U+{ord(character):04X}). Use another character."
            ) from None

    def _raw_position(self, position: int) -> int:
        raw = position + self._has_bom
        counted = 0
        # Each \r\n on the way is one character in `text`, and two in the file.
        while counted < raw:
            pairs = self._raw.count("\r\n", counted, raw + 1)
            counted, raw = raw, raw + pairs
        return raw

    def _line_end_near(self, raw: int) -> str:
        """The end of the line above a position, or else of the first line."""
        above = self._raw.rfind("\n", 0, raw)
        if above < 0:
            return self.first_line_end()
        return "\r\n" if self._raw.endswith("\r", 0, above) else "\n"


def with_plain_ends(text: str) -> str:
    """The text with every line ended by \\n."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _with_ends(text: str, ends: Sequence[str], usual: str) -> str:
    """Lines take `ends` in order, and then `usual`."""
    if set(ends) <= {usual}:
        return text.replace("\n", usual)
    *lines, rest = text.split("\n")
    pieces: list[str] = []
    for line, end in zip(lines, itertools.chain(ends, itertools.repeat(usual)), strict=False):
        joins_last_end = end == "\n" and not line and pieces and pieces[-1].endswith("\r")
        pieces.append(line + ("\r\n" if joins_last_end else end))
    return "".join(pieces) + rest
