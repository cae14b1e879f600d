"""Which tools a model is offered. If there are too many, it searches, and gets those it finds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ferrule.core.errors import ToolError
from ferrule.host import translation
from ferrule.host.reply import parse_arguments
from ferrule.host.servers import Tool
from ferrule.search import summary
from ferrule.search.tool_index import ToolIndex
from ferrule.wire.listings import ToolListing
from ferrule.wire.messages import Json

# Every other name has a prefix that ends in _, so this one cannot clash.
SEARCH = "search-tools"

_FOUND_BY_A_SEARCH = 5
_SEARCH_SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What you want to do, in keywords."}},
    "required": ["query"],
}


class ToolMenu:
    """It keeps nothing of a conversation, so the messages alone decide what is offered."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._tools: Mapping[str, Tool] = {}
        self._index: ToolIndex | None = None

    def close(self) -> None:
        """Free the index, if there is one."""
        if self._index:
            self._index.close()
            self._index = None

    def update(self, tools: Mapping[str, Tool]) -> None:
        """Take the servers' current tools."""
        self._tools = tools
        if len(tools) <= self._most:
            self.close()
            return
        self._index = self._index or ToolIndex()
        self._index.update(tool.listing | {"name": name} for name, tool in tools.items())

    def is_search(self, name: str) -> bool:
        """Whether the model's call to this name is a search."""
        return name == SEARCH and self._index is not None

    def functions(self, messages: list[Json]) -> list[Json]:
        """All tools if they fit. Otherwise the search, and the tools last found or called."""
        if not self._index:
            return [translation.function(name, one.listing) for name, one in self._tools.items()]
        names: dict[str, None] = {}
        for name in self._recent_names(messages):
            if len(names) == self._most - 1:
                break
            if name in self._tools:
                names[name] = None
        found = [translation.function(name, self._tools[name].listing) for name in sorted(names)]
        return [translation.function(SEARCH, self._search_listing()), *found]

    def search(self, query: Any) -> str:
        """What the model is told of a search. The schemas reach it as functions."""
        lines = [
            f"{tool['name']}: {' '.join(str(tool.get('description', '')).split())[:200]}"
            for tool in self._find(query)
        ]
        if not lines:
            return "No tool matches. Try other words, or the language of the tools' descriptions."
        return "\n".join(["You can now call these tools:", *lines])

    def _find(self, query: Any) -> list[ToolListing]:
        if not self._index or not isinstance(query, str):
            return []
        return self._index.search(query, min(_FOUND_BY_A_SEARCH, self._most - 1))

    def _recent_names(self, messages: list[Json]) -> Iterator[str]:
        for message in reversed(messages):
            for call in message.get("tool_calls") or ():
                function = call["function"]
                if function["name"] != SEARCH:
                    yield function["name"]
                else:
                    yield from (tool["name"] for tool in self._find(query_of(function)))

    def _search_listing(self) -> ToolListing:
        groups: defaultdict[str, list[ToolListing]] = defaultdict(list)
        for tool in self._tools.values():
            groups[tool.server].append(tool.listing)
        description = (
            f"Find tools for a job, which you can then call. There are {len(self._tools)} tools, "
            f"about: {summary.summarise(groups)}."
        )
        return {"name": SEARCH, "description": description, "inputSchema": _SEARCH_SCHEMA}


def query_of(function: Json) -> Any:
    """The query in a model's call to the search. None if the call is malformed."""
    arguments = parse_arguments(function)
    return None if isinstance(arguments, ToolError) else arguments.get("query")
