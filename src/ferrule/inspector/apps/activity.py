"""What an App did, as texts of a bounded size."""

from collections import deque

from ferrule.inspector.texts import shortened
from ferrule.wire import messages
from ferrule.wire.errors import ProtocolError
from ferrule.wire.messages import Json, Malformed, Message, Notification, Request

MOST_LINES = 100
LONGEST_NOTE = 2000
_LONGEST_LINE = 400


class Activity:
    """The record of one App.

    Attributes:
        lines: The latest messages in both directions. `count` counts all.
        notes: The latest "link", "message" and "context" that the App gave the host.
    """

    def __init__(self) -> None:
        self.lines: deque[str] = deque(maxlen=MOST_LINES)
        self.count = 0
        self.notes: dict[str, str] = {}

    def record(self, arrow: str, message: Message) -> None:
        """Add a message's line."""
        line = shortened(f"{arrow} {_described(message)}", _LONGEST_LINE)
        self.lines.append(" ".join(line.splitlines()))
        self.count += 1

    def note(self, kind: str, params: Json) -> None:
        """Keep the content that the App meant for the chat or the model."""
        content = params.get("content") or []
        # The specification has one block here, and the official library a list.
        blocks = content if isinstance(content, list) else [content]
        parts = [_text_of(block) for block in blocks]
        if "structuredContent" in params:
            parts.append(_json(params["structuredContent"]))
        self.notes[kind] = shortened("\n".join(parts), LONGEST_NOTE)


def _described(message: Message) -> str:
    if isinstance(message, Request):
        return f"{message.method} #{message.id} {_json(message.params)}"
    if isinstance(message, Notification):
        return f"{message.method} {_json(message.params)}"
    if isinstance(message, Malformed):
        return message.error.message
    if isinstance(message.outcome, ProtocolError):
        return f"error #{message.id} {message.outcome}"
    return f"result #{message.id} {_json(message.outcome)}"


def _text_of(block: object) -> str:
    if isinstance(block, dict) and isinstance(block.get("text"), str):
        return str(block["text"])
    return _json(block)


def _json(value: object) -> str:
    return messages.encode(value)[: 4 * LONGEST_NOTE].decode(errors="ignore")
