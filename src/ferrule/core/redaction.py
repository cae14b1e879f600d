"""Keeping secrets out of traces, logs and error texts."""

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit, urlunsplit

HIDDEN = "[redacted]"

_SECRET = re.compile(
    r"passw(or)?d|passphrase|(^|[-_])pwd$|secret|(?<!progress)token$|(api|access|private)[-_ ]?key"
    r"|authorization|cookie|credential|^requestState$|密码|密钥|口令",
    re.IGNORECASE,
)
_SECRET_HEADER = re.compile(
    r"^(?!www-).*(auth|key|token|secret|passw|cookie|dpop|sign)", re.IGNORECASE
)


def value(data: Any, parent: str = "") -> Any:
    """A copy of a JSON value without what is stored under a secret's name."""
    if isinstance(data, list):
        return [value(item) for item in data]
    if isinstance(data, str) and data.startswith(("{", "[")):
        # Structured content comes a second time, as the text of its JSON.
        with contextlib.suppress(ValueError, RecursionError):
            if (hidden := value(inner := json.loads(data))) != inner:
                return json.dumps(hidden, ensure_ascii=False)
    if not isinstance(data, dict):
        return data
    # A schema only describes a password.
    return {
        name: HIDDEN if _SECRET.search(name) and parent != "properties" else value(item, name)
        for name, item in data.items()
    }


def headers(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    shown = {}
    for name, text in pairs:
        if _SECRET_HEADER.search(name):
            text = HIDDEN
        elif name.lower() == "mcp-session-id":
            text = f"{text[: min(len(text) // 3, 24)]}..."  # Enough to tell sessions apart.
        elif name.lower() == "location":
            text = url(text)
        shown[name] = text
    return shown


def url(text: str) -> str:
    """Without its user and password, and without its query's values, which are often keys."""
    try:
        parts = urlsplit(text)
    except ValueError:
        return HIDDEN
    query = re.sub(r"=[^&]+", f"={HIDDEN}", parts.query)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))
