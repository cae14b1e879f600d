"""The parts of a result, whatever shape the server gave it."""

import base64
import mimetypes
import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

import msgspec

from ferrule.wire.messages import Json

# "value" is structured content, or anything that is not a proper block.
Kind = Literal["text", "binary", "link", "value"]

_PAGE_CHARACTERS = 20_000
_LISTS = {"tools/call": "content", "resources/read": "contents", "prompts/get": "messages"}
_BY_SUFFIX = {
    "md": "text/markdown",
    "markdown": "text/markdown",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "svg": "image/svg+xml",
}


@dataclass
class Block:
    """One thing to show. `content` is its text, its base64, or its JSON value."""

    kind: Kind
    content: Any
    media_type: str = ""
    uri: str = ""
    role: str = ""
    # It is the result's structured content, or the same thing as text.
    is_structured: bool = False

    @property
    def file_name(self) -> str:
        """A name to save it under, with no folder in it."""
        last = unquote(re.split(r"[?#]", self.uri)[0]).replace("\\", "/").rpartition("/")[2]
        name = re.sub(r"[^\w. -]", "_", last).strip(". ")[-100:] or "result"
        usual = {"text": ".txt", "value": ".json"}.get(self.kind, ".bin")
        return name if "." in name else name + (mimetypes.guess_extension(self.media_type) or usual)

    def decode(self) -> bytes:
        """The bytes of a binary block. Raises ValueError if it is not base64."""
        return base64.b64decode("".join(self.content.split()), validate=True)


def blocks_of(method: str, result: Json) -> list[Block]:
    """A result's blocks. Structured content is one more, unless a text says the same."""
    items = result.get(_LISTS.get(method, ""))
    has_structured = result.get("structuredContent") is not None
    if items is None and has_structured:
        items = []
    if not isinstance(items, list):
        return [Block("value", result)]
    if method == "prompts/get":
        return [block for message in items for block in _message(message)]
    blocks = [_resource(item) if method == "resources/read" else _block(item) for item in items]
    if has_structured:
        structured = result["structuredContent"]
        if len(blocks) == 1 and _repeats(blocks[0], structured):
            blocks[0].is_structured = True
        else:
            blocks.append(Block("value", structured, is_structured=True))
    return blocks


def json_in(text: str) -> Any:
    """The object or list that a text holds, or None."""
    if not text[:1000].lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return None
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None


def page_starts(text: str) -> list[int]:
    """Where each page of a text begins: after a paragraph or a line, if one ends near enough."""
    starts = [0]
    while len(text) - starts[-1] > _PAGE_CHARACTERS:
        latest = starts[-1] + _PAGE_CHARACTERS
        for ending in ("\n\n", "\r\n\r\n", "\n", ""):
            found = text.rfind(ending, latest - _PAGE_CHARACTERS // 4, latest)
            if found >= 0:
                starts.append(found + len(ending))
                break
    return starts


def _message(message: Any) -> list[Block]:
    if not isinstance(message, dict) or "content" not in message:
        return [Block("value", message)]
    content = message["content"]
    blocks = [_block(item) for item in (content if isinstance(content, list) else [content])]
    for block in blocks:
        block.role = str(message.get("role"))[:40]
    return blocks


def _block(item: Any) -> Block:
    match item:
        case {"type": "text", "text": str(text)}:
            return Block("text", text)
        case {"type": "image" | "audio", "data": str(data)}:
            return Block("binary", data, _media_type(item))
        case {"type": "resource", "resource": dict(resource)}:
            return _resource(resource)
        case {"type": "resource_link", "uri": str(uri)}:
            return Block("link", item, _media_type(item), uri)
    return Block("value", item)


def _resource(item: Any) -> Block:
    match item:
        case {"text": str(text)}:
            return Block("text", text, _media_type(item), str(item.get("uri", "")))
        case {"blob": str(data)}:
            return Block("binary", data, _media_type(item), str(item.get("uri", "")))
    return Block("value", item)


def _media_type(item: Json) -> str:
    given = str(item.get("mimeType") or "")[:100].partition(";")[0].strip().lower()
    return given or _BY_SUFFIX.get(str(item.get("uri")).rpartition(".")[2].lower(), "")


def _repeats(block: Block, structured: Any) -> bool:
    """Servers send a value that is not an object as {"result": value}."""
    if block.kind != "text":
        return False
    if structured == {"result": block.content}:
        return True
    try:
        value = msgspec.json.decode(block.content)
    except (ValueError, RecursionError):
        return False
    return structured in (value, {"result": value})
