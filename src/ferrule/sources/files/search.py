"""Finding a text in every file. There is no index, so nothing can be stale."""

import os
import re
from collections.abc import Iterator

from ferrule.core.errors import ToolError
from ferrule.sources.files.text import Document
from ferrule.sources.files.tree import Folder, Parts, Tree, open_file

_GLANCE_BYTES = 128 * 1024
_AROUND = 80


class Search:
    def __init__(self, tree: Tree, encoding: str, query: str) -> None:
        self.unreadable: list[str] = []
        self._tree = tree
        self._encoding = encoding
        self._pattern = re.compile(re.escape(query), re.IGNORECASE)
        self._needle = query.encode().lower()
        self._has_case = query.lower() != query.upper()
        # Bytes fold only ASCII's case, which is all that Chinese and English need.
        foreign = "".join(character for character in query if not character.isascii())
        self._can_glance = encoding == "utf-8" and foreign.lower() == foreign.upper()

    def hits(self, start: Parts) -> Iterator[str]:
        for parts, folder, entries in self._tree.walk(start):
            for name in entries.files:
                if name in entries.links or not self._surely_lacks(folder, name):
                    document = Document(self._tree, (*parts, name), self._encoding)
                    try:
                        yield from self._in(document)
                    except ToolError:
                        self.unreadable.append(document.path)

    def _surely_lacks(self, folder: Folder, name: str) -> bool:
        """Most files do not match, and a small one can show that without being split into lines."""
        if not self._can_glance:
            return False
        try:
            descriptor = open_file(folder, name)
            try:
                data = os.read(descriptor, _GLANCE_BYTES)
            finally:
                os.close(descriptor)
            if len(data) == _GLANCE_BYTES or self._needle in (
                data.lower() if self._has_case else data
            ):
                return False
            return data.isascii() or bool(data.decode())  # One in another encoding is reported.
        except (OSError, UnicodeError):
            return False

    def _in(self, document: Document) -> Iterator[str]:
        line = 1
        for piece in document.pieces():
            at = 0
            while found := self._pattern.search(piece, at):
                begin = piece.rfind("\n", 0, found.start()) + 1
                end = piece.find("\n", found.end()) % (len(piece) + 1)
                line += piece.count("\n", at, begin)
                left, right = max(begin, found.start() - _AROUND), min(end, found.end() + _AROUND)
                excerpt = "..." * (left > begin) + piece[left:right].strip() + "..." * (right < end)
                yield f"{document.path}:{line}: {excerpt}"
                at = end
            line += piece.count("\n", at)
