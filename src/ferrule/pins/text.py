"""JSON text in which a reviewer can see every character."""

import json
import re
from typing import Any

# Python calls these printable, but they show as nothing: fillers, and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_NOT_PLAIN = re.compile(r"[^\n -~]")


def visible(value: Any, indent: int | None = None, sort_keys: bool = True) -> str:
    """JSON in which only characters that are invisible or steer others are escaped."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=sort_keys)
    return _NOT_PLAIN.sub(_escape_if_hidden, text)


def label(name: str) -> str:
    """A name as it is, or in quotes if it has anything unusual."""
    quoted = visible(name)
    return name if re.fullmatch(r'"[\w$/-]+"', quoted) else quoted


def is_same(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal. To Python, true is equal to 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For `json.loads`. The last of two equal keys would win, though a reviewer sees both."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key[:100]!r} appears twice in one object")
        members[key] = value
    return members


def _escape_if_hidden(found: re.Match[str]) -> str:
    character = found[0]
    if character.isprintable() and not _BLANK.match(character):
        return character
    return json.dumps(character)[1:-1]
