"""A model's reply, built from the chunks of a stream."""

import json
from dataclasses import dataclass, field
from typing import Any

import msgspec

from ferrule.core.errors import ToolError
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json

# Where endpoints put a model's reasoning. Each wants its own field back in later requests.
REASONING_TEXTS = ("reasoning_content", "reasoning")
REASONING_BLOCKS = "reasoning_details"

# The types of block that are streamed in pieces, and the key that holds each piece.
_STREAMED_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass
class Reply:
    """The text, tool calls and reasoning that have arrived so far."""

    text: str = ""
    calls: list[Json] = field(default_factory=list)
    finish: str | None = None
    size: int = 0
    _reasoning: Json = field(default_factory=dict)
    # Mistral's reasoning, which comes as a part of the content.
    _thinking: str = ""
    _by_index: dict[Any, Json] = field(default_factory=dict)

    def message(self) -> Json:
        """The reply as an assistant message for the conversation."""
        message: Json = {"role": "assistant", "content": self.text, **self._reasoning}
        if self.calls:
            message["tool_calls"] = self.calls
            if self._thinking:
                thinking = {"type": "thinking", "thinking": _as_parts(self._thinking)}
                message["content"] = [thinking, *_as_parts(self.text)]
        return message

    def add_chunk(self, choice: Json) -> str:
        """Add a chunk, and return its text."""
        delta = choice.get("delta") or {}
        self.size += len(str(delta))
        if choice.get("finish_reason"):
            # Gemini adds details after a colon.
            self.finish = choice["finish_reason"].partition(":")[0].lower()
        text = _text_of(delta.get("content") or delta.get("refusal"))
        self.text += text
        self._add_reasoning(delta)
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        return text

    def _add_reasoning(self, delta: Json) -> None:
        for key in REASONING_TEXTS:
            if isinstance(delta.get(key), str):
                self._reasoning[key] = self._reasoning.get(key, "") + delta[key]
        for piece in delta.get(REASONING_BLOCKS) or ():
            _add_block(self._reasoning.setdefault(REASONING_BLOCKS, []), piece)
        if isinstance(delta.get("content"), list):
            for part in delta["content"]:
                if isinstance(part, dict) and part.get("type") == "thinking":
                    self._thinking += _text_of(part.get("thinking"))

    def _add_to_call(self, part: Json) -> None:
        call, id = self._by_index.get(part.get("index")), part.get("id")
        # Some endpoints give every call the same index, or none.
        if call is None or (id and call["id"] and id != call["id"]):
            call = {"id": id, "type": "function", "function": {"name": "", "arguments": ""}}
            self.calls.append(call)
            self._by_index[part.get("index")] = call
        call["id"] = call["id"] or id
        if "extra_content" in part:
            call["extra_content"] = part["extra_content"]
        function, more = call["function"], part.get("function") or {}
        if more.get("name") not in (None, function["name"]):
            function["name"] += more["name"]
        arguments = more.get("arguments") or ""
        function["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def parse_arguments(function: Json) -> Json | ToolError:
    """A call's arguments, or the error for the model. `function` is left with valid JSON."""
    text = function["arguments"].strip() or "{}"
    try:
        arguments = msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        function["arguments"] = "{}"  # Some endpoints refuse a history that is not JSON.
        return ToolError(
            f"The arguments {brief(text, 300)} are not one JSON object ({error}). Call again."
        )
    function["arguments"] = text
    return arguments


def _text_of(content: Any) -> str:
    """Content is text, or a list of typed parts."""
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    if isinstance(content, dict):
        return _text_of(content.get("text")) if content.get("type") == "text" else ""
    return "" if content is None else str(content)


def _as_parts(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text else []


def _add_block(blocks: list[Json], piece: Json) -> None:
    """Join the pieces of one block, because its signature is valid only for the whole text."""
    key = _STREAMED_KEYS.get(piece.get("type", ""))
    if not (key and blocks and _continues(blocks[-1], piece)):
        blocks.append(dict(piece))
        return
    block = blocks[-1]
    joined = (block.get(key) or "") + (piece.get(key) or "")
    block.update({name: value for name, value in piece.items() if value})
    block[key] = joined


def _continues(block: Json, piece: Json) -> bool:
    """The index alone does not tell: some models give every block the same one."""
    if block.get("signature") and piece.get("text"):
        return False
    return all(block.get(key) == piece.get(key) for key in ("type", "index"))
