"""A server's tools, resources, templates and prompts as one list that can be searched."""

import unicodedata
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ferrule.client.results import Item
from ferrule.doctor import tools

KINDS = ("tool", "resource", "template", "prompt")

# The field that a request names an item by.
ADDRESS_FIELDS = {"tool": "name", "resource": "uri", "template": "uriTemplate", "prompt": "name"}


@dataclass(frozen=True, eq=False)
class Entry:
    """One listed item.

    Attributes:
        key: Tells it from all others, and stays the same when the list changes.
        address: Its name, URI or URI template.
        tokens: What a tool's listing costs, by the doctor's estimate. 0 for other kinds.
    """

    kind: str
    key: str
    item: Item
    name: str
    address: str
    tokens: int

    def text(self, field: str) -> str:
        """A field that should be text. Empty if it is missing or is something else."""
        value = self.item.get(field)
        return value if isinstance(value, str) else ""

    def hint(self, name: str) -> object:
        """One of its annotations, or None."""
        annotations = self.item.get("annotations")
        return annotations.get(name) if isinstance(annotations, dict) else None

    @property
    def title(self) -> str:
        """Its name for people, if it has one."""
        title = self.text("title") or self.hint("title")
        return title if isinstance(title, str) else ""

    @property
    def effect(self) -> str:
        """What a tool says it does: `read-only`, `destructive`, or nothing."""
        if self.hint("readOnlyHint") is True:
            return "read-only"
        return "destructive" if self.hint("destructiveHint") is True else ""


class Catalog:
    """The entries of some lists, in the server's order. `lists` has the items of each kind."""

    def __init__(self, lists: Mapping[str, Sequence[Item]]) -> None:
        self.entries = {
            entry.key: entry for kind in KINDS for entry in _entries(kind, lists.get(kind, ()))
        }
        self.counts = Counter(entry.kind for entry in self.entries.values())
        self.tokens = sum(entry.tokens for entry in self.entries.values())
        self._texts = [(entry, _fold(entry.name), _words(entry)) for entry in self.entries.values()]

    def search(self, query: str, kinds: Container[str] = KINDS) -> list[Entry]:
        """The entries that contain every word. In each kind, matches in the name come first.

        A word may be any part of the text, so Chinese needs no spaces.
        """
        words = _fold(query).split()
        ranked = []
        for entry, name, text in self._texts:
            if entry.kind in kinds and all(word in text for word in words):
                is_elsewhere = not all(word in name for word in words)
                ranked.append(((KINDS.index(entry.kind), [name] != words, is_elsewhere), entry))
        return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


def _entries(kind: str, items: Sequence[Item]) -> Iterator[Entry]:
    seen: Counter[str] = Counter()
    for item in items:
        address = str(item.get(ADDRESS_FIELDS[kind], ""))
        seen[address] += 1  # A faulty server lists a name twice.
        name = str(item.get("name") or address or "?")
        tokens = tools.tokens(tools.shown_to_model(item)) if kind == "tool" else 0
        yield Entry(kind, f"{kind}:{seen[address]}:{address}", item, name, address, tokens)


def _words(entry: Entry) -> str:
    schema = entry.item.get("inputSchema")
    parameters = schema.get("properties") if isinstance(schema, dict) else None
    parts = [entry.name, entry.address, entry.title, entry.text("description"), entry.effect]
    if isinstance(parameters, dict):
        parts += parameters
    return _fold("\n".join(parts))


def _fold(text: str) -> str:
    """Letter case and full-width letters make no difference."""
    return unicodedata.normalize("NFKC", text).casefold()
