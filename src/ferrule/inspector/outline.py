"""Which rows of a JSON value are visible. No row is made before it is shown."""

import collections
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ferrule.inspector.texts import shortened
from ferrule.wire.messages import Json

# A longer list or object is shown as ranges, and so are more ranges than this.
MOST_CHILDREN = 100
MOST_ROWS = 1000
_ROWS_AT_FIRST = 60
_LINE_CHARACTERS = 200
_PART_CHARACTERS = 4000
_MOST_PARTS = 20
_KINDS = {bool: "boolean", int: "number", float: "number", type(None): "null"}


@dataclass(frozen=True)
class Node:
    """A value, or a range of the items or characters of one."""

    # The positions that lead here from the root, such as "0.3.1".
    id: str
    name: str | None
    value: Any
    span: range | None = None
    # It is the text itself, shown under a string that is too long for a line.
    is_text: bool = False

    @property
    def can_open(self) -> bool:
        """Whether there are rows under it."""
        if isinstance(self.value, str):
            is_long = len(self.value) > _LINE_CHARACTERS or "\n" in self.value
            return is_long and not self.is_text
        return isinstance(self.value, dict | list) and bool(self.value)

    def content(self) -> Any:
        """The value, or the part of it in the range."""
        if self.span is None:
            return self.value
        if isinstance(self.value, dict):
            return dict(itertools.islice(self.value.items(), self.span.start, self.span.stop))
        return self.value[self.span.start : self.span.stop]

    def children(self) -> list["Node"]:
        """The nodes directly under it."""
        span = self.span or range(len(self.value))
        is_string = isinstance(self.value, str)
        step = _PART_CHARACTERS if is_string else MOST_CHILDREN
        if len(span) > step:
            most = _MOST_PARTS if is_string else MOST_CHILDREN
            while len(span) > step * most:
                step *= 10
            parts = [span[start : start + step] for start in range(0, len(span), step)]
            return [
                Node(f"{self.id}.{place}", f"[{part[0]} … {part[-1]}]", self.value, part)
                for place, part in enumerate(parts)
            ]
        content = self.content()
        if is_string:
            return [Node(f"{self.id}.0", None, content, is_text=True)]
        pairs = content.items() if isinstance(content, dict) else zip(span, content, strict=True)
        return [
            Node(f"{self.id}.{place}", shortened(str(name), _LINE_CHARACTERS), item)
            for place, (name, item) in enumerate(pairs)
        ]


class Outline:
    """A JSON value, and which of its nodes are open. At first, as many levels as fit a screen."""

    def __init__(self, value: Any) -> None:
        self._root = Node("0", None, value)
        # The children of each open node, in the order in which the nodes were opened.
        self._open: dict[str, list[Node]] = {}
        waiting = collections.deque([self._root])
        while waiting:
            node = waiting.popleft()
            if not node.can_open:
                continue
            if node is not self._root and (node.span or isinstance(node.value, str)):
                continue
            children = node.children()
            if node is self._root or self._size() + len(children) <= _ROWS_AT_FIRST:
                self._open[node.id] = children
                waiting.extend(children)

    def find(self, id: str) -> Node | None:
        """The visible node with this id."""
        parent, _, _ = id.rpartition(".")
        nodes = self._open.get(parent, []) if parent else [self._root]
        return next((node for node in nodes if node.id == id), None)

    def toggle(self, id: str) -> None:
        """Open or close a node. If too many rows result, those opened first are closed."""
        node = self.find(id)
        if id in self._open:
            self._close(id)
        elif node and node.can_open:
            self._open[id] = node.children()
            for other in list(self._open):
                if self._size() > MOST_ROWS and not f"{id}.".startswith(f"{other}."):
                    self._close(other)

    def rows(self) -> list[Json]:
        """What the browser draws. Values are text, so that it cannot round a big integer."""
        return [self._row(node) for node in self._visible()]

    def _visible(self) -> Iterator[Node]:
        waiting = [self._root]
        while waiting:
            node = waiting.pop()
            yield node
            waiting.extend(reversed(self._open.get(node.id, [])))

    def _size(self) -> int:
        return sum(map(len, self._open.values()))

    def _close(self, id: str) -> None:
        for other in list(self._open):
            if f"{other}.".startswith(f"{id}."):
                del self._open[other]

    def _row(self, node: Node) -> Json:
        row: Json = {"id": node.id, "level": node.id.count("."), "name": node.name}
        is_open = node.id in self._open
        if node.can_open:
            row["open"] = is_open
        value = node.value
        if node.span:
            return row | {"kind": "range", "text": ""}
        if node.is_text:
            return row | {"kind": "text", "text": value}
        if node.can_open:
            row["size"] = f"{len(value):,}"
        if isinstance(value, dict | list):
            brackets = "{}" if isinstance(value, dict) else "[]"
            return row | {"kind": "group", "text": brackets if is_open else preview(value)}
        kind = _KINDS.get(type(value), "string")
        return row | {"kind": kind, "text": preview(value, 40 if is_open else _LINE_CHARACTERS)}


def preview(value: Any, length: int = 120) -> str:
    """The beginning of a value's JSON, at a cost that does not depend on its size."""
    text = ""
    for piece in _pieces(value, length):
        text += piece
        if len(text) > length + 2:
            return shortened(text, length)
    return text


def _pieces(value: Any, length: int) -> Iterator[str]:
    if isinstance(value, dict):
        yield "{"
        for place, (name, item) in enumerate(value.items()):
            yield ", " if place else ""
            yield from _pieces(name, length)
            yield ": "
            yield from _pieces(item, length)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for place, item in enumerate(value):
            yield ", " if place else ""
            yield from _pieces(item, length)
        yield "]"
    else:
        short = value[: length + 1] if isinstance(value, str) else value
        yield json.dumps(short, ensure_ascii=False, default=str)
